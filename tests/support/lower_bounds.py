"""Prints constraints.txt, with each package that pyproject.toml bounds at its lowest version."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def canonical(name):
    return re.sub(r"[_.]", "-", name).lower()


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
    declared = "\n".join(need for needs in (project["dependencies"], *extras) for need in needs)
    pinned = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    lowest = re.findall(r"^([\w.-]+)>=([\d.]+)", declared, re.MULTILINE)
    for name, version in {canonical(name): version for name, version in pinned + lowest}.items():
        print(f"{name}=={version}")


if __name__ == "__main__":
    main()
