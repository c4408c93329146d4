"""The seam between a request's life and the network. Whatever sends requests is a Transport."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from msgspec import Struct

from gateway.config.providers import Provider


class UpstreamRequest(Struct, frozen=True, kw_only=True):
    """One HTTP request to a provider."""

    provider: Provider
    method: str = "POST"
    url: str
    headers: dict[str, str]
    body: bytes = b""
    connect_timeout: float
    repeatable: bool = True  # sending it twice does no harm


class UpstreamResponse(Protocol):
    """A provider's answer, whose body is still arriving."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    async def read(self) -> bytes:
        """Whatever has arrived; empty at the end of the body."""

    def close(self, *, complete: bool = False) -> None:
        """Ends the exchange. With `complete`, the connection may serve another request."""


class Pushing(ABC):
    """An `UpstreamResponse` that can also hand its bytes on as they come, which costs less."""

    @abstractmethod
    async def push(self, take: Callable[[bytes], bool]) -> None:
        """Calls `take` with each read until it returns False, or the rest is for `read` to give."""


class Watched(Pushing):
    """A response that tells of each piece on its way to the reader, and of its closing."""

    def __init__(
        self,
        response: UpstreamResponse,
        *,
        on_data: Callable[[bytes], None] | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> None:
        self.status, self.headers = response.status, response.headers
        self._response = response
        self._on_data = on_data
        self._on_close = on_close

    async def read(self) -> bytes:
        return self._told(await self._response.read())

    async def push(self, take: Callable[[bytes], bool]) -> None:
        if isinstance(self._response, Pushing):
            await self._response.push(
                (lambda data: take(self._told(data))) if self._on_data else take
            )

    def close(self, *, complete: bool = False) -> None:
        self._response.close(complete=complete)
        if self._on_close:
            self._on_close()

    def _told(self, data: bytes) -> bytes:
        if self._on_data:
            self._on_data(data)
        return data


class Peeked(Watched):
    """A response whose first read has been taken, and is given again."""

    def __init__(self, response: UpstreamResponse, start: bytes) -> None:
        super().__init__(response)
        self._start = start

    async def read(self) -> bytes:
        start, self._start = self._start, b""
        return start or await super().read()


# Sends one request. The cache and the queue each wrap one of these in another.
Send = Callable[[UpstreamRequest], Awaitable[UpstreamResponse]]


class Transport(Protocol):
    """Sends requests to providers. One may wrap another."""

    def send(self, request: UpstreamRequest) -> Awaitable[UpstreamResponse]:
        """Returns once the status has come. Raises a GatewayError if none does."""

    def secrets_of(self, provider: Provider) -> list[str]:
        """The keys and tokens that it sends to a provider."""

    def reconfigure(self) -> None:
        """The config has been read again."""

    async def close(self) -> None: ...


async def read_all(response: UpstreamResponse, limit: int) -> bytes:
    """The body, or its first `limit` bytes."""
    pieces, size = [], 0
    while size < limit and (data := await response.read()):
        pieces.append(data)
        size += len(data)
    return b"".join(pieces)[:limit]
