"""The fake clock, for a test whose gateway, provider and client all share its event loop."""

import pytest

# The clock stands still while there is work, so a loaded machine cannot make a timeout fire. It
# jumps to the next timer once the sockets have been polled this many times and had nothing.
# Start the gateway inside the test, as fixtures run on the real clock. Do not use it with a
# process, or with bodies that fill a socket's buffer: the kernel paces those in real time.
fake_clock = pytest.mark.looptime(noop_cycles=300)
