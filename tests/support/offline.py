"""Runs a command in a Linux network namespace that has only loopback."""

import fcntl
import os
import socket
import struct
import sys

SET_FLAGS, UP = 0x8914, 0x1


def is_offline():
    return [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        unshare = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-rn"]
        os.execvp("unshare", [*unshare, sys.executable, __file__, "--inside", *sys.argv[1:]])
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.execvp(sys.argv[2], sys.argv[2:])
