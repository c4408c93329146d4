"""Installs Ollama from conda-forge, converts Granite for it, and fetches BFCL's cases."""

import subprocess
import sys
import zipfile

from tests.local_model.install import convert, install_from_conda_forge
from tests.support.installs import CACHE, once

OLLAMA, MODEL, BFCL = (CACHE / "eval" / name for name in ("ollama", "model", "bfcl"))
OLLAMA_PACKAGE = "ollama=0.24.0=cpu*"
REPOSITORY = "ibm-granite/granite-4.0-350m"
BFCL_PACKAGE = "bfcl-eval==2026.3.23"


def fetch_bfcl():
    """Takes the data out of the wheel. Its code is neither installed nor run."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    options = ["--no-deps", "--only-binary", ":all:", "--dest", BFCL]
    subprocess.run([*download, *options, BFCL_PACKAGE], check=True)
    (path,) = BFCL.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(BFCL, [n for n in wheel.namelist() if n.startswith("bfcl_eval/data/")])
    path.unlink()


if __name__ == "__main__":
    once(OLLAMA, OLLAMA_PACKAGE, lambda: install_from_conda_forge(OLLAMA_PACKAGE, OLLAMA))
    once(MODEL, REPOSITORY, lambda: convert(REPOSITORY, MODEL))
    once(BFCL, BFCL_PACKAGE, fetch_bfcl)
