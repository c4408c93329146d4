"""Tells a signal that was sent to this process's group from one sent to this process alone.

The two look the same to a handler. So an idle process stands in the group with its signals blocked,
and is asked whether it has the same one pending.
"""

import os
import signal
import subprocess
import sys
from functools import partial

_PROGRAM = """
import os, signal
while asked := os.read(0, 1):
    is_pending = asked[0] in signal.sigpending()
    if is_pending:
        signal.sigwait(asked)
    os.write(1, bytes([is_pending]))
"""


class Witness:
    """The idle process. It ends when it is closed, or when this one ends."""

    def __init__(self) -> None:
        # Outside our environment's folder, or `pkill -f gateway` would look like a group's signal.
        python = os.path.realpath(sys.executable)
        self._process = subprocess.Popen(
            [python, "-I", "-S", "-c", _PROGRAM],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=partial(signal.pthread_sigmask, signal.SIG_BLOCK, signal.valid_signals()),
        )

    def has_had(self, number: int) -> bool:
        """Whether it got this signal since it was last asked. False if it has been killed."""
        process = self._process
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)  # it may have been stopped with the group
        try:
            process.stdin.write(bytes([number]))
        except BrokenPipeError:
            return False
        return process.stdout.read(1) == b"\x01"

    def close(self) -> None:
        with self._process:
            self._process.kill()
