"""Installs llama.cpp from conda-forge, and converts a small model for it."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.installs import CACHE, once, python_environment

LLAMA, CONVERTER, MODEL = (CACHE / "local-model" / name for name in ("llama", "converter", "model"))
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama_server():
    return shutil.which("llama-server") or LLAMA / "env/bin/llama-server"


def install_from_conda_forge(package, folder):
    """Puts the package's programs in FOLDER/env/bin."""
    if not shutil.which("micromamba"):
        sys.exit(f"Put micromamba on the PATH, to install {package}.")
    create = ["micromamba", "create", "-q", "-y", "-p", folder / "env", "-c", "conda-forge"]
    subprocess.run([*create, package], check=True)


def convert(repository, folder):
    """Downloads a model from Hugging Face, and writes FOLDER/model.gguf."""
    python_environment(CONVERTER, ["gguf", "numpy", "huggingface_hub"])
    script = Path(__file__).with_name("convert.py")
    subprocess.run([CONVERTER / "bin/python", script, repository, folder], check=True)


if __name__ == "__main__":
    if not shutil.which("llama-server"):
        once(LLAMA, "llama.cpp", lambda: install_from_conda_forge("llama.cpp=*=cpu*", LLAMA))
    once(MODEL, REPOSITORY, lambda: convert(REPOSITORY, MODEL))
