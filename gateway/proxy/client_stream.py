"""Sends a generated reply to its client, with keep-alives while there is nothing else to send."""

import asyncio
import contextlib
from collections.abc import Awaitable
from functools import partial

from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.encode import ReplyEncoder
from gateway.proxy.answers import answer, reply_headers
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Exchange
from gateway.telemetry.record import RequestRecord

_STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


class ClientStream:
    """One request's way out, across all of its attempts, whether or not the client streams."""

    def __init__(self, encoder: ReplyEncoder, exchange: Exchange, keepalive_seconds: float) -> None:
        self.decoder: ReplyDecoder | None = None  # of the attempt whose reply is being read
        self._encoder = encoder
        self._exchange = exchange
        self._keepalive: asyncio.Task[None] | None = None
        if encoder.stream:
            head = partial(_head, exchange.observer.record, encoder.writer.content_type)
            exchange.downstream.prepare_stream(head, encoder.writer.fail)
            exchange.deadlines.keep_alive(keepalive_seconds, self._keepalive_due)

    def send(self, data: bytes) -> Awaitable[None]:
        return self._exchange.downstream.send(data, content=self._encoder.has_content)

    def end(self, last: bytes) -> Awaitable[None]:
        if self._encoder.stream:
            return self._exchange.downstream.end(last)
        return answer(self._exchange, last)

    def stop_keepalives(self) -> None:
        if self._encoder.stream:
            self._exchange.deadlines.stop_keepalives()
        if self._keepalive:
            self._keepalive.cancel()

    def _keepalive_due(self) -> None:
        if self._keepalive is None or self._keepalive.done():
            self._keepalive = asyncio.create_task(self._send_keepalive())

    async def _send_keepalive(self) -> None:
        with contextlib.suppress(ConnectionError):
            data = self._encoder.writer.keepalive(self.decoder.start if self.decoder else None)
            await self._exchange.downstream.send(data, content=False)


def _head(record: RequestRecord, content_type: str) -> Head:
    return Head(200, {**reply_headers(record, content_type), **_STREAM_HEADERS})
