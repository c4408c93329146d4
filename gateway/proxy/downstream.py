"""The client's side of a request. It alone knows what the client has seen.

That decides what a failure can still become:

    WAITING        nothing                       a retry, or an error with its own status
    HEAD_SENT      a status 200, keep-alives     a retry, or an error inside the stream
    CONTENT_SENT   text, reasoning or a call     only an error inside the stream
    ENDED          everything                    nothing
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from enum import StrEnum, auto
from types import MappingProxyType
from typing import TYPE_CHECKING

from msgspec import Struct

from gateway.core.errors import GatewayError

if TYPE_CHECKING:
    from gateway.telemetry.feed.message import Message

# Some clients see an error only if it comes in a read of its own.
_ERROR_PIECE_SECONDS = 0.05
_NO_HEADERS: Mapping[str, str] = MappingProxyType({})


class Seen(StrEnum):
    """How much of its reply the client has been sent."""

    WAITING = auto()
    HEAD_SENT = auto()
    CONTENT_SENT = auto()
    ENDED = auto()


class _Sent(StrEnum):
    WHOLE_REPLY = auto()
    FILLER = auto()  # part of a stream that a retry may follow: a keep-alive, or progress
    CONTENT = auto()
    END = auto()


# Any other pair is a bug, and raises.
_TRANSITIONS = {
    (Seen.WAITING, _Sent.WHOLE_REPLY): Seen.ENDED,
    (Seen.WAITING, _Sent.FILLER): Seen.HEAD_SENT,
    (Seen.WAITING, _Sent.CONTENT): Seen.CONTENT_SENT,
    (Seen.WAITING, _Sent.END): Seen.ENDED,
    (Seen.HEAD_SENT, _Sent.FILLER): Seen.HEAD_SENT,
    (Seen.HEAD_SENT, _Sent.CONTENT): Seen.CONTENT_SENT,
    (Seen.HEAD_SENT, _Sent.END): Seen.ENDED,
    (Seen.CONTENT_SENT, _Sent.FILLER): Seen.CONTENT_SENT,
    (Seen.CONTENT_SENT, _Sent.CONTENT): Seen.CONTENT_SENT,
    (Seen.CONTENT_SENT, _Sent.END): Seen.ENDED,
}
_CONTENT_SENT = Seen.CONTENT_SENT  # looked up for each chunk, and an enum's attributes are slow


class Head(Struct, frozen=True):
    """A reply's status line and headers."""

    status: int
    headers: dict[str, str]


class Downstream(ABC):
    """Sends one reply to a client, whole or as a stream. A subclass moves the bytes."""

    def __init__(self) -> None:
        self.seen = Seen.WAITING
        self.status = 0  # the one that was sent
        self.has_failed = False  # the client was sent an error, of either form
        self.copy: Message | None = None  # for the inspector
        self.request_id = ""
        # Gives the headers that describe the latest attempt, for a whole reply or for a stream.
        self.describe_attempt: Callable[[bool], dict[str, str]] = lambda is_whole: {}
        # Ends the reply early, if it is the one with this id. Only a socket's client can ask that.
        self.interrupt: Callable[[str], None] | None = None
        self._stream_head: Head | None = None
        self._word_error: Callable[[GatewayError], list[bytes]] | None = None

    @property
    def is_stream(self) -> bool:
        return self._stream_head is not None

    def may_retry(self) -> bool:
        """Whether another attempt would go unnoticed."""
        return self.seen is Seen.WAITING or self.seen is Seen.HEAD_SENT

    def reply(
        self, status: int, body: bytes, headers: Mapping[str, str] = _NO_HEADERS
    ) -> Awaitable[None]:
        """Sends a reply that is not streamed."""
        self._advance(_Sent.WHOLE_REPLY)
        self.has_failed = status >= 400
        head = self._begin(Head(status, {"content-type": "application/json", **headers}), True)
        if self.copy:
            self.copy.add(body)
        return self._write_whole(head, body)

    def prepare_stream(
        self, head: Head, word_error: Callable[[GatewayError], list[bytes]] | None = None
    ) -> None:
        """Says how a stream begins and fails. Nothing is sent until its first bytes are."""
        self._stream_head, self._word_error = head, word_error

    def send(self, data: bytes, *, content: bool) -> Awaitable[None]:
        """Sends part of a stream, and waits for a client that is slow to read."""
        if self.seen is _CONTENT_SENT and not self.copy:
            return self._write(data)
        return self._send(data, _Sent.CONTENT if content else _Sent.FILLER)

    def send_at_once(self, data: bytes) -> bool:
        """Sends more of a stream if that needs no waiting. Returns False if it sent nothing."""
        return self.seen is _CONTENT_SENT and not self.copy and self._write_at_once(data)

    def end(self, data: bytes = b"") -> Awaitable[None]:
        """Sends the last part of a stream."""
        return self._send(data, _Sent.END)

    async def fail_in_stream(self, error: GatewayError) -> None:
        """Ends a stream that has begun. With no words for an error, it breaks the connection."""
        self.has_failed = True
        if self._word_error is None or self.seen is Seen.ENDED:
            self.seen = Seen.ENDED
            self._abort()
            return
        first, *others = self._word_error(error)
        await self.send(first, content=True)
        for piece in others:
            await asyncio.sleep(_ERROR_PIECE_SECONDS)
            await self.send(piece, content=True)
        await self.end()

    def _advance(self, sent: _Sent) -> None:
        self.seen = _TRANSITIONS[self.seen, sent]

    def _begin(self, head: Head, is_whole: bool) -> Head:
        """Adds the headers that every reply has."""
        ids = {"x-request-id": self.request_id, "request-id": self.request_id}
        head = Head(head.status, head.headers | ids | self.describe_attempt(is_whole))
        self.status = head.status
        if self.copy:
            self.copy.begin_reply(head.status, head.headers)
        return head

    async def _send(self, data: bytes, sent: _Sent) -> None:
        begins = self.seen is Seen.WAITING
        self._advance(sent)
        if begins:
            assert self._stream_head is not None
            await self._write_head(self._begin(self._stream_head, False))
        if self.copy:
            self.copy.add(data)
        await (self._write_last(data) if sent is _Sent.END else self._write(data))

    def _write_at_once(self, data: bytes) -> bool:
        return False

    @abstractmethod
    async def _write_whole(self, head: Head, body: bytes) -> None: ...

    @abstractmethod
    async def _write_head(self, head: Head) -> None: ...

    @abstractmethod
    def _write(self, data: bytes) -> Awaitable[None]: ...

    @abstractmethod
    async def _write_last(self, data: bytes) -> None: ...

    @abstractmethod
    def _abort(self) -> None: ...


class Discarded(Downstream):
    """Sends nothing, for a request that has no client."""

    async def _write_whole(self, head: Head, body: bytes) -> None:
        await self._write_head(head)
        await self._write(body)

    async def _write_head(self, head: Head) -> None:
        pass

    async def _write(self, data: bytes) -> None:
        pass

    async def _write_last(self, data: bytes) -> None:
        await self._write(data)

    def _abort(self) -> None:
        pass
