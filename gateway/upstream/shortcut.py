"""Hands on a streamed reply's bytes from the socket's own callback, with no task to wake.

A `Shortcut` stands in front of the HTTP client's protocol. Reads that are whole HTTP chunks skip
that protocol, and all else goes through it, so it still owns the end of the body and every error.
aiohttp does not document this use of its transport, so reading the body as usual always works too.
It saves a quarter of a paced stream's CPU.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Protocol, cast

_SIZE_LINE = re.compile(rb"0{0,8}([1-9a-fA-F][0-9a-fA-F]{0,5})\r\n")
_LARGEST_READ = 2**15  # after a larger one, the HTTP client may pause with bytes unparsed


class Body(Protocol):
    """Where the HTTP client puts the bytes that it has parsed."""

    def read_nowait(self) -> bytes: ...

    def is_eof(self) -> bool: ...

    def exception(self) -> object: ...


def whole_chunks(data: bytes) -> bytes:
    """The content of a read that is nothing but whole HTTP chunks, short of the last. Else empty."""
    line, _, rest = data.partition(b"\r\n")
    if line == b"%x" % (len(rest) - 2) and rest.endswith(b"\r\n"):  # the usual read is one chunk
        return rest[:-2]
    content, at = [], 0
    while size := _SIZE_LINE.match(data, at):
        start = size.end()
        at = start + int(size[1], 16) + 2
        if data[at - 2 : at] != b"\r\n":
            break
        content.append(data[start : at - 2])
        if at == len(data):
            return b"".join(content)
    return b""


def _shows_chunk_end(data: bytes, parsed: bytes) -> bool:
    """Whether a parser that made `parsed` of the read `data` must now be between two chunks.

    It must, if the read is whole chunks of just that content. Had the parser been inside a chunk,
    it would have taken the size for content. Had it been inside a size, it would have taken the
    line end after the chunk, and only in a later chunk's content could that pass unnoticed.
    """
    size = data.partition(b"\r")[0]
    if not parsed or parsed.startswith(size) or whole_chunks(data) != parsed:
        return False
    return len(data) == len(size) + len(parsed) + 4 or b"\r" not in parsed


class Shortcut(asyncio.Protocol):
    """Gives a body's bytes to `take` as they come, for as long as that returns True."""

    def __init__(
        self, socket: asyncio.Transport, body: Body, take: Callable[[bytes], bool]
    ) -> None:
        self._socket = socket
        self._behind = cast(asyncio.Protocol, socket.get_protocol())
        self._body = body
        self._take = take
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._in_front = False
        self._between_chunks = False  # the parser behind is known to be

    async def run(self) -> None:
        """Returns once the body must be read as usual again. It raises what `take` raises."""
        if waiting := self._body.read_nowait():
            self._take(waiting)
            return
        self._step_in()
        try:
            await self._over
        finally:
            self._step_out()

    def data_received(self, data: bytes) -> None:
        content = whole_chunks(data) if self._between_chunks and not self._over.done() else b""
        content = content or self._parsed_behind(data)
        if not content:
            return
        try:
            if not self._take(content):
                self._end()
        except Exception as error:
            self._over.set_exception(error)
            self._step_out()

    def eof_received(self) -> bool | None:
        self._end()
        return self._behind.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._behind.connection_lost(exc)

    def pause_writing(self) -> None:
        self._behind.pause_writing()

    def resume_writing(self) -> None:
        self._behind.resume_writing()

    def _parsed_behind(self, data: bytes) -> bytes:
        """Gives a read to the HTTP client, and returns its content if the shortcut can go on."""
        # The body may end here, and the socket then serves another request at once.
        self._step_out()
        self._behind.data_received(data)
        ended = self._body.is_eof() or self._body.exception() or self._socket.is_closing()
        if ended or len(data) > _LARGEST_READ or self._over.done():
            self._end()
            return b""
        parsed = self._body.read_nowait()
        self._between_chunks = _shows_chunk_end(data, parsed)
        self._step_in()
        return parsed

    def _step_in(self) -> None:
        self._in_front = True
        self._socket.set_protocol(self)

    def _step_out(self) -> None:
        if self._in_front:
            self._in_front = False
            self._socket.set_protocol(self._behind)

    def _end(self) -> None:
        self._step_out()
        if not self._over.done():
            self._over.set_result(None)
