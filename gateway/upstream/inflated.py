"""Decompresses a provider's reply, a bounded step for each read."""

import asyncio
from collections.abc import Iterator

from gateway.core.errors import bad_reply
from gateway.core.inflate import Inflater, inflater_for
from gateway.upstream.transport import UpstreamResponse


class InflatedResponse:
    """An `UpstreamResponse` around one that has a content encoding."""

    def __init__(self, compressed: UpstreamResponse, encoding: str) -> None:
        self.status, self.headers = compressed.status, compressed.headers
        self.close = compressed.close
        self._compressed = compressed
        self._encoding = encoding
        self._inflater: Inflater | None = None
        self._steps: Iterator[bytes] = iter(())

    async def read(self) -> bytes:
        try:
            inflater = self._inflater = self._inflater or inflater_for(self._encoding)
            return await (self._read(inflater) if inflater else self._compressed.read())
        except ValueError as error:
            raise bad_reply(f"The provider's reply could not be decoded: {error}.") from None

    async def _read(self, inflater: Inflater) -> bytes:
        while True:
            for piece in self._steps:
                await asyncio.sleep(0)  # other requests run between the steps
                if piece:
                    return piece
            data = await self._compressed.read()
            if not data:
                inflater.end()
                return b""
            self._steps = inflater.steps(data)
