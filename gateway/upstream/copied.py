"""A provider's response that leaves a copy of its body as it is read."""

from collections.abc import Callable

from gateway.upstream.transport import Pushing, UpstreamResponse


class CopiedResponse(Pushing):
    """Hands each piece of a response to a function, on its way to the reader."""

    def __init__(self, response: UpstreamResponse, copy: Callable[[bytes], None]) -> None:
        self.status, self.headers, self.close = response.status, response.headers, response.close
        self._response = response
        self._copy = copy

    async def read(self) -> bytes:
        return self._copied(await self._response.read())

    async def push(self, take: Callable[[bytes], bool]) -> None:
        if isinstance(self._response, Pushing):
            await self._response.push(lambda data: take(self._copied(data)))

    def _copied(self, data: bytes) -> bytes:
        self._copy(data)
        return data
