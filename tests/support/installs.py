"""Installs other people's programs under .cache/, apart from the project's own environment."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"


def once(folder, recipe, install):
    """Runs `install` unless the folder was already made from this recipe."""
    stamp = folder / ".recipe"
    if not stamp.exists() or stamp.read_text() != repr(recipe):
        print(f"installing into {folder.relative_to(ROOT)}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        install()
        stamp.write_text(repr(recipe))


def python_environment(folder, packages):
    def install():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *packages], check=True)

    once(folder, packages, install)


def clean_environment(home, **more):
    """No real key, proxy or setting of the person who runs the tests reaches another program."""
    return {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "DO_NOT_TRACK": "1", **more}
