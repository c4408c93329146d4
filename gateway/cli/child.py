"""Runs a command so that the terminal, the signals and the exit status are its own.

The command stays in this process's group. So what is sent to the group, such as Ctrl-C, Ctrl-Z or
a new size, reaches it directly, and this process only has to live through it.
"""

import asyncio
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from gateway.cli.witness import Witness

_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTSTP", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_PR_SET_PDEATHSIG = 1


async def run_child(command: list[str], environ: dict[str, str]) -> int:
    """Its exit status, or minus the signal that ended it. Raises OSError if it cannot start."""
    loop, signals = asyncio.get_running_loop(), asyncio.Queue[int]()

    def on_signal(number: int, _: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(signals.put_nowait, number)

    for name in _SIGNALS:
        if (number := getattr(signal, name, None)) and not _is_ignored(number):
            signal.signal(number, on_signal)
    # Descriptors that the shell opened, as for <(...), are the command's. Ours are not inherited.
    child = subprocess.Popen(command, env=environ, close_fds=False, preexec_fn=_preparation())
    if sys.platform == "win32":  # a console signals all its processes
        return await asyncio.to_thread(child.wait)
    with contextlib.closing(Witness()) as witness:
        passing_on = asyncio.create_task(_pass_on(signals, child.pid, witness))
        try:
            return await asyncio.to_thread(_wait, child)
        finally:
            passing_on.cancel()


async def _pass_on(signals: asyncio.Queue[int], pid: int, witness: Witness) -> None:
    """Sends the command only what it has not had, as agents take a second Ctrl-C for an order to quit."""
    while True:
        number = await signals.get()
        with contextlib.suppress(ProcessLookupError):
            if not (_was_for_group(number, witness) and os.getpgid(pid) == os.getpgrp()):
                os.kill(pid, number)


def _was_for_group(number: int, witness: Witness) -> bool:
    if number == signal.SIGTSTP:  # the witness forgets this one when the job is continued
        return _foreground_group() == os.getpgrp()
    return witness.has_had(number)


def exit_like(status: int) -> int:
    """Dies of the signal that the command died of, so that a shell's loop ends on Ctrl-C."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would overwrite the command's
    with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
    return 128 - status


def _is_ignored(number: int) -> bool:
    """One that is ignored, as under nohup, stays so for the command too."""
    return signal.getsignal(number) == signal.SIG_IGN


def _foreground_group() -> int | None:
    """The process group that has the keyboard, or None without a terminal."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None


def _wait(child: subprocess.Popen[bytes]) -> int:
    """In a terminal, this process stops whenever the command does, so that the shell takes over."""
    if _foreground_group() is None:
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        signal.raise_signal(signal.SIGSTOP)
        os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def _preparation() -> Callable[[], object] | None:
    """On Linux, has the command end when this process does, or it could be left with no gateway."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))
