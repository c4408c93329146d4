"""Decompresses an HTTP body in bounded steps, so that a small one cannot fill memory at once."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ENCODINGS = "gzip, deflate, zstd"

_STEP_BYTES = 2**18
_MOST_MEMBERS = 10_000  # each one costs a new decompressor


def compress(data: bytes) -> bytes:
    """Shrinks something that the gateway keeps for itself, as quickly as it can."""
    return zstd.compress(data, level=1)


def decompress(data: bytes) -> bytes:
    """Undoes `compress`. Bytes from outside need an Inflater."""
    return zstd.decompress(data)


class Inflater:
    """Decompresses one body. Raises ValueError for an unknown encoding or damaged data."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower().removeprefix("x-")
        if self._encoding not in ENCODINGS.split(", "):
            raise ValueError(f"its encoding is not one of {ENCODINGS}")
        self._member: Any = None  # a body may be several compressed streams in a row
        self._members = 0

    def steps(self, data: bytes) -> Iterator[bytes]:
        """What these bytes hold, a piece at a time. A piece may be empty."""
        more = bool(data)
        while more:
            member = self._member = self._member or self._begin(data)
            try:
                piece = member.decompress(data, _STEP_BYTES)
            except (zlib.error, zstd.ZstdError):
                raise ValueError(f"it is not valid {self._encoding}") from None
            if member.eof:
                data, self._member = member.unused_data, None
                more = bool(data)
            else:
                data = getattr(member, "unconsumed_tail", b"")  # zstd keeps that to itself
                more = bool(data) or len(piece) == _STEP_BYTES
            yield piece

    def end(self) -> None:
        if self._member is not None:
            raise ValueError(f"its {self._encoding} data is cut short")

    def _begin(self, data: bytes) -> Any:
        self._members += 1
        if self._members > _MOST_MEMBERS:
            raise ValueError("it has too many parts")
        if self._encoding == "zstd":
            return zstd.ZstdDecompressor()
        # Some senders of deflate leave out the zlib header, which begins with the method, 8.
        is_bare = self._encoding == "deflate" and data[0] & 0x0F != 8
        return zlib.decompressobj(-zlib.MAX_WBITS if is_bare else zlib.MAX_WBITS | 32)


def inflater_for(encoding: str) -> Inflater | None:
    """None for a body that is not compressed."""
    return None if encoding.strip().lower() in ("", "identity", "none") else Inflater(encoding)
