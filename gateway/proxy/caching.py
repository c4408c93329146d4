"""Decides whether an attempt goes through the response cache."""

from gateway.config.schema import OFF
from gateway.proxy.exchange import Attempt, Exchange
from gateway.store.interface import Store
from gateway.upstream.cache import CacheEntry

_LEAST_ENTRIES = 8  # one reply may take this share of the cache, so it cannot push out all others


def cache_entry(store: Store, exchange: Exchange, attempt: Attempt) -> CacheEntry | None:
    """None if the route has no cache, or the client says `Cache-Control: no-store`."""
    age, limits = attempt.route.options.cache, exchange.config.limits
    if age in (0, OFF):
        return None
    control = exchange.request.joined_header("cache-control").lower()
    directives = [directive.strip() for directive in control.split(",")]
    if "no-store" in directives:
        return None
    return CacheEntry(
        store,
        exchange.caller,
        age,
        exchange.memory.another(),
        most_bytes=min(limits.held_bytes, limits.stored_bytes // _LEAST_ENTRIES),
        refresh="no-cache" in directives or "max-age=0" in directives,
    )
