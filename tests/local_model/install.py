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


def install_llama():
    if not shutil.which("micromamba"):
        sys.exit("Put llama-server or micromamba on the PATH.")
    create = ["micromamba", "create", "-q", "-y", "-p", LLAMA / "env", "-c", "conda-forge"]
    subprocess.run([*create, "llama.cpp=*=cpu*"], check=True)


def convert():
    python_environment(CONVERTER, ["gguf", "numpy", "huggingface_hub"])
    script = Path(__file__).with_name("convert.py")
    subprocess.run([CONVERTER / "bin/python", script, REPOSITORY, MODEL], check=True)


if __name__ == "__main__":
    if not shutil.which("llama-server"):
        once(LLAMA, "llama.cpp", install_llama)
    once(MODEL, REPOSITORY, convert)
