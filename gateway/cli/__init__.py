"""The `gateway` command: `main.py` parses it, and each subcommand has a file."""

from gateway.cli.main import main

__all__ = ["main"]
