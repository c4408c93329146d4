"""Lets `python -m gateway` run the command."""

import sys

from gateway.cli import main

sys.exit(main())
