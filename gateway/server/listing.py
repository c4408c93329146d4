"""The model names that clients can ask for: the configured ones, and what providers list."""

import asyncio
import contextlib
import time

from gateway.config.providers import Provider
from gateway.core.errors import GatewayError
from gateway.core.jsontext import loads
from gateway.routing.table import RouteTable
from gateway.server import endpoints
from gateway.server.upstream import Upstream, read_all
from gateway.wires.base import mapping, objects, string

_PATHS = {
    "openai-chat": "/models",
    "openai-responses": "/models",
    "anthropic": "/v1/models?limit=1000",
    "gemini": "/models?pageSize=1000",
}
_FRESH_SECONDS = 300
_RETRY_SECONDS = 15
_TIMEOUT_SECONDS = 3
_LONGEST_LIST = 2**24


class ModelLists:
    def __init__(self, table: RouteTable, upstream: Upstream, via: str) -> None:
        self._table = table
        self._upstream = upstream
        self._via = via
        self._lists: dict[str, list[str]] = {}
        self._stale_at: dict[str, float] = {}
        self._refreshing = asyncio.Lock()

    async def names(self) -> list[str]:
        listings = self._table.listings()
        async with self._refreshing:
            now = time.monotonic()
            stale = [p for p, _ in listings if self._stale_at.get(p.name, 0) <= now]
            await asyncio.gather(*map(self._refresh, stale))
        names = list(self._table.names)
        for provider, prefix in listings:
            for model in self._lists.get(provider.name, ()):
                spellings = (prefix + model, f"{provider.name}/{model}")
                names += [n for n in spellings if self._table.leads_to(n, provider, model)][:1]
        return list(dict.fromkeys(names))

    async def _refresh(self, provider: Provider) -> None:
        """A provider that is down keeps its last list."""
        wait = _RETRY_SECONDS
        with contextlib.suppress(GatewayError, TimeoutError, ValueError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                self._lists[provider.name] = await self._fetch(provider)
            wait = _FRESH_SECONDS
        self._stale_at[provider.name] = time.monotonic() + wait

    async def _fetch(self, provider: Provider) -> list[str]:
        wire = next(iter(provider.base_urls))
        # Clouds list their catalogues, not what this account can call.
        if wire not in _PATHS or provider.preset.cloud or provider.forward_client_key:
            return []
        url = endpoints.url_of(provider, wire, "", _PATHS[wire])
        headers = endpoints.headers_for(provider, wire, next(iter(provider.keys), ""))
        headers["via"] = self._via
        reply = await self._upstream.send(provider, "GET", url, headers, b"", _TIMEOUT_SECONDS)
        try:
            if reply.status != 200:
                raise ValueError(reply.status)
            listed = loads(await read_all(reply, _LONGEST_LIST))
        finally:
            reply.close()
        entries = objects(listed) or objects(
            mapping(listed).get("data") or mapping(listed).get("models")
        )
        names = (string(entry.get("id") or entry.get("name")) for entry in entries)
        return [name.removeprefix("models/") for name in names if name]
