"""`make fuzz ARGS="--seconds 120"`: coverage-guided fuzzing of each target in turn."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

FOUND = Path(__file__).with_name("found")


def fuzz(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["gateway"]):
        from tests.fuzz.seeds import SEEDS  # late, as atheris must see the gateway load
        from tests.fuzz.targets import TARGETS
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[name]):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [f"-max_total_time={seconds}", f"-artifact_prefix={FOUND}/{name}-", "-timeout=10"]
        atheris.Setup([name, corpus, "-verbosity=0", "-print_final_stats=1", *flags], TARGETS[name])
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--target", help="a name in targets.py")
    arguments = parser.parse_args()
    FOUND.mkdir(exist_ok=True)
    if arguments.target:
        fuzz(arguments.target, arguments.seconds)
    from tests.fuzz.targets import TARGETS

    command = [sys.executable, "-m", "tests.fuzz.run", "--seconds", str(arguments.seconds)]
    # atheris ends its process, so each target gets one.
    sys.exit(max(subprocess.run([*command, "--target", name]).returncode for name in TARGETS))
