"""Closes the connections of clients that never finish their headers, or never read their reply."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import web

from gateway.config.schema import Limits

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Connection(web.RequestHandler):
    """One client's connection, which knows since when it has been waiting for that client."""

    def __init__(self, server: web.Server) -> None:
        self._clock = asyncio.get_running_loop().time
        # The gateway inflates bodies itself, and only those of admitted requests.
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            max_field_size=2**15,
            auto_decompress=False,
        )
        self.is_serving = False
        self.headers_due_since: float | None = self._clock()  # None while idle between requests
        self.socket: asyncio.Transport | None = None  # aiohttp forgets it while it still has bytes
        self.accepts: Callable[[int], bool] | None = None  # a WebSocket's say in what is read
        self._unsent = 0
        self._last_progress = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.socket = None
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self.is_serving and self.headers_due_since is None and data:
            self.headers_due_since = self._clock()
        if self.accepts is None or self.accepts(len(data)):
            super().data_received(data)

    @property
    def unsent_bytes(self) -> int:
        return self.socket.get_write_buffer_size() if self.socket else 0

    def close_if_stalled(self, now: float, limits: Limits) -> None:
        unsent = self.unsent_bytes
        if not self._unsent or unsent < self._unsent:
            self._last_progress = now
        self._unsent = unsent
        is_silent = (
            self.headers_due_since is not None
            and now - self.headers_due_since > limits.header_timeout
        )
        if self.socket and (is_silent or now - self._last_progress > limits.write_timeout):
            self.socket.abort()


class Server(web.Server):
    """aiohttp's server, with `Connection`s. A client that leaves ends its handler."""

    def __init__(self, handler: Handler) -> None:
        super().__init__(self._serve, handler_cancellation=True)
        self._handler = handler

    def __call__(self) -> Connection:
        return Connection(self)

    @property
    def clients(self) -> list[Connection]:
        return cast(list[Connection], self.connections)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.is_serving, connection.headers_due_since = True, None
        try:
            return await self._handler(request)
        finally:
            connection.is_serving = False
