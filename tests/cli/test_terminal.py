"""`gateway run` under an interactive shell, on a pseudo-terminal."""

import fcntl
import os
import re
import select
import shlex
import signal
import subprocess
import termios

import pytest

from tests.support.installs import clean_environment
from tests.support.run import RUN, python

AGENT = """
import os, signal, sys, urllib.request
interrupts = []
def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b";\\n")
signal.signal(signal.SIGINT, lambda *_: (interrupts.append(1), say("interrupted")))
signal.signal(signal.SIGWINCH, lambda *_: say("columns", os.get_terminal_size().columns))
# Python would miss a signal that comes just before it blocks, so something must wake it.
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
say("ready")
for line in sys.stdin:
    if line == "suspend\\n":
        os.kill(os.getpid(), signal.SIGSTOP)
        say("resumed")
    elif line == "interrupt all\\n":
        os.killpg(0, signal.SIGINT)
    else:
        status = urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"]).status
        say("gateway", status, "interrupts", len(interrupts))
sys.exit(5)
"""
CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"


class Terminal:
    def __init__(self, home):
        self.master, slave = os.openpty()
        self._unread = ""
        self._shell = subprocess.Popen(
            ["bash", "--norc", "--noediting", "-i"],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=home,
            env=clean_environment(home, PS1="prompt>"),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.expect("prompt>")

    def type(self, keys, until):
        os.write(self.master, keys.encode())
        self.expect(until)

    def expect(self, pattern):
        while not (found := re.search(pattern, self._unread, re.DOTALL)):
            assert select.select([self.master], [], [], 30)[0], self._unread
            self._unread += os.read(self.master, 4096).decode()
        self._unread = self._unread[found.end() :]

    def close(self):
        os.close(self.master)
        self._shell.wait(30)


@pytest.fixture
def terminal(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    terminal = Terminal(tmp_path)
    terminal.type(shlex.join([*RUN, *python("import agent")]) + "\n", until="ready;")
    yield terminal
    terminal.close()


def test_ctrl_c_the_size_and_the_exit_status_are_the_commands(terminal):
    terminal.type(CTRL_C, until="interrupted;")
    termios.tcsetwinsize(terminal.master, (30, 111))
    terminal.expect("columns 111;")
    terminal.type("\n", until="gateway 200 interrupts 1;")
    terminal.type(CTRL_D, until="gateway: 0 requests.*prompt>")
    terminal.type("echo status $?\n", until="status 5")


@pytest.mark.parametrize("keys", [CTRL_Z, "suspend\n"], ids=["by the terminal", "by itself"])
def test_the_shell_takes_over_when_the_command_is_suspended(terminal, keys):
    terminal.type(keys, until="Stopped.*prompt>")
    terminal.type("fg\n", until="import agent")
    terminal.type("\n", until="gateway 200 interrupts 0;")


def test_an_interrupt_from_another_program_is_passed_on(terminal):
    os.kill(os.tcgetpgrp(terminal.master), signal.SIGINT)  # the group's leader alone
    terminal.expect("interrupted;")
    terminal.type("\n", until="gateway 200 interrupts 1;")


def test_an_interrupt_that_the_command_sends_its_group_does_not_come_back(terminal):
    terminal.type("interrupt all\n", until="interrupted;")
    terminal.type("\n", until="gateway 200 interrupts 1;")
