"""`make fuzz ARGS="--seconds 120"`: coverage-guided fuzzing of each target in turn."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

FOUND = Path(__file__).with_name("found")
NAMES = ("framers", "readers", "markup", "bare_json", "carrier")


def seeds(name):
    """The gateway is imported late, as atheris must see it load."""
    from tests.wires.test_framing import BODIES

    from gateway.reconcile.carrier.envelope import EnvelopeReader, split_id
    from tests.reconcile.reply.markup_samples import NAMED, SAMPLES
    from tests.reconcile.reply.test_calls import END, READINGS
    from tests.support.offline_pipeline import Run
    from tests.support.replies import WIRES, Turn, frames

    turn = Turn("Hi.", "Hm.", "c2ln", [("a", "weather", {"city": "Oslo"})], piece=9)
    if name == "markup":
        quoted = ("%s", "<think>%s</think>", "```\n%s\n```", "`%s`")
        return [(form % sample).encode() for sample in SAMPLES.values() for form in quoted]
    if name == "bare_json":
        return [form.replace("%s", NAMED).encode() for form in ("%s\n%s", "```json\n[%s]\n```")]
    if name == "framers":
        return [*(body.encode() for body in BODIES.values()), b"".join(frames("bedrock", turn))]
    if name == "readers":
        replies = [bytes([n]) + b"".join(frames(WIRES[n % 5], turn, n % 3 > 0)) for n in range(80)]
        return replies + [b"\0" + b"".join([*case[0], *END]) for case in READINGS.values()]
    found = []
    for number, wire in enumerate(WIRES):
        (call_id,) = Run(wire).finish(*frames(wire, turn)).ids
        envelope = EnvelopeReader().open(split_id(call_id)[1])
        envelope.own_id = "own"
        found += [bytes([number]) + msgspec.json.encode(envelope), b"\xff" + call_id[10:].encode()]
    return found


def fuzz(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["gateway"]):
        from tests.fuzz.targets import TARGETS
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(name)):
            Path(corpus, str(number)).write_bytes(seed)
        flags = [f"-max_total_time={seconds}", f"-artifact_prefix={FOUND}/{name}-", "-timeout=10"]
        atheris.Setup([name, corpus, "-verbosity=0", "-print_final_stats=1", *flags], TARGETS[name])
        atheris.Fuzz()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--target", choices=NAMES)
    arguments = parser.parse_args()
    FOUND.mkdir(exist_ok=True)
    if arguments.target:
        fuzz(arguments.target, arguments.seconds)
    command = [sys.executable, "-m", "tests.fuzz.run", "--seconds", str(arguments.seconds)]
    # atheris ends its process, so each target gets one.
    sys.exit(max(subprocess.run([*command, "--target", name]).returncode for name in NAMES))
