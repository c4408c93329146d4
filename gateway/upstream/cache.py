"""Keeps a provider's bytes for a request, and plays them again for an equal one."""

import contextlib
import hashlib
from collections.abc import Mapping

from gateway.config.schema import Limits
from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps
from gateway.store.interface import Kind, StoreError
from gateway.store.view import StoreView
from gateway.upstream.transport import Send, UpstreamRequest, UpstreamResponse, Watched

_FORMAT = b"1\n"  # begins each value
_PIECE_BYTES = 2**16
_LEAST_ENTRIES = 8  # one reply may take this share of the cache, so it cannot push out all others
# They differ from one request or replica to the next, and do not change the answer.
_IGNORED_HEADERS = ("traceparent", "tracestate", "via", "user-agent")


class _Replay:
    """An `UpstreamResponse` out of the cache. It has no headers, as old rate limits mislead."""

    status = 200
    headers: Mapping[str, str] = {}

    def __init__(self, value: bytes) -> None:
        self._value = value
        self._at = len(_FORMAT)

    async def read(self) -> bytes:
        start, self._at = self._at, self._at + _PIECE_BYTES
        return self._value[start : self._at]

    def close(self, *, complete: bool = False) -> None:
        pass


class CacheEntry:
    """One attempt's way through the cache. With the store down, or no memory to spare, it misses."""

    def __init__(
        self,
        store: StoreView,
        client: str,
        scope: str,
        age: float,
        limits: Limits,
        *,
        refresh: bool,
    ) -> None:
        """With `refresh`, the provider is asked whatever is kept."""
        self.hit = False
        self._store = store
        self._owner = client
        self._scope = "" if client else scope  # a name outlasts its keys
        self._age = age
        self._memory = store.reservation
        self._most_bytes = min(limits.held_bytes, limits.stored_in_memory // _LEAST_ENTRIES)
        self._refresh = refresh
        self._key = ""
        self._copy: bytearray | None = None

    async def send(self, ask: Send, request: UpstreamRequest) -> UpstreamResponse:
        """The kept reply, or else the one that `ask` gets from the provider."""
        self._key = self._key_of(request)
        try:
            kept = (
                None if self._refresh else await self._store.get(Kind.CACHE, self._owner, self._key)
            )
        except GatewayError:
            return await ask(request)  # its reply should not wait for the store again
        if kept and kept.startswith(_FORMAT):
            self.hit = True
            return _Replay(kept)
        self._copy = bytearray(_FORMAT)
        return Watched(await ask(request), on_data=self._keep)

    async def settle(self, *, accepted: bool) -> None:
        """Keeps a new reply that the pipeline accepted, and drops a kept one that it did not."""
        with contextlib.suppress(StoreError):
            if self.hit and not accepted:
                await self._store.delete(Kind.CACHE, self._owner, self._key)
            elif accepted and self._copy:
                value, self._copy = bytes(self._copy), None
                await self._store.put_many(Kind.CACHE, self._owner, {self._key: value}, self._age)

    def close(self) -> None:
        """Lets go of the copy."""
        self._copy = None
        self._memory.release()

    def _keep(self, data: bytes) -> None:
        if self._copy is not None:
            size = len(self._copy) + len(data)
            if size <= self._most_bytes and self._memory.try_resize(size):
                self._copy += data
            else:
                self.close()

    def _key_of(self, request: UpstreamRequest) -> str:
        """The provider's key counts too, as ids and signatures in a reply belong to its account."""
        headers = sorted(
            pair for pair in request.headers.items() if pair[0] not in _IGNORED_HEADERS
        )
        about = [self._scope, float(self._age), request.provider.name, request.url, headers]
        digest = hashlib.sha256(dumps(about))
        digest.update(request.body)
        return digest.hexdigest()
