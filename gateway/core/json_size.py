"""Estimates the memory that JSON will take once it is parsed."""

import re
from collections.abc import Iterator

# A value, with its key and the objects that translation makes of it.
_VALUE_BYTES = 200
_ALL_BUT_OPENERS = bytes(set(range(256)) - set(b",[{"))
_STEP_BYTES = 2**19
# Python stores a whole string with four bytes a character if it has one emoji.
_WIDE = re.compile(rb"[\xf0-\xf4]|\\u[dD][89abAB]")


def rough_size(length: int, values: int) -> int:
    """A quick figure for a small document, from its length and the number of its values."""
    return length + values * _VALUE_BYTES


def sizes(data: bytes | bytearray) -> Iterator[int]:
    """The size so far, after each step through a large, unparsed document. The last is the whole."""
    total, carried = 0, b""
    in_string, length, width = False, 0, 1  # of the string that spans the step's edge
    for at in range(0, len(data), _STEP_BYTES):
        step = (carried + data[at : at + _STEP_BYTES]).replace(b"\\\\", b"__")
        carried = b"\\" if step.endswith(b"\\") else b""
        pieces = step.replace(b'\\"', b"__").split(b'"')
        outside, strings = pieces[in_string::2], pieces[not in_string :: 2]
        total += len(b"".join(outside).translate(None, _ALL_BUT_OPENERS)) * _VALUE_BYTES
        if in_string:
            first = strings.pop(0)
            length, width = length + len(first), max(width, _width(first))
        if len(pieces) > 1:
            in_string ^= len(pieces) % 2 == 0
            last = strings.pop() if in_string else b""
            whole = b"".join(strings)
            total += length * width + len(whole) * _width(whole)
            length, width = len(last), _width(last)
        yield total + length * width


def _width(text: bytes) -> int:
    """Bytes in memory for each byte of text. Writing it keeps a UTF-8 copy of any but ASCII."""
    if text.isascii() and b"\\u" not in text:
        return 1
    return 5 if _WIDE.search(text) else 3
