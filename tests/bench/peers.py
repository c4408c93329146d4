"""Installs the peers that are named: `make bench PEERS="litellm tensorzero"`."""

import sys

from tests.support.installs import CACHE, python_environment

PACKAGES = {
    "litellm": ["litellm[proxy]==1.108.22"],
    "llmshim": ["llmshim==0.29.0"],
    "tensorzero": ["tensorzero==2026.6.0"],
}


def folder_of(name):
    return CACHE / "peers" / name


if __name__ == "__main__":
    for name in sys.argv[1:]:
        python_environment(folder_of(name), PACKAGES[name])
