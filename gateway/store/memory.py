"""The store of a single process."""

from cachetools import TTLCache

from gateway.config.schema import Limits

_ENTRY_BYTES = 400  # about what an entry costs beside its value


def _size(value: bytes) -> int:
    return len(value) + _ENTRY_BYTES


class MemoryStore:
    """A `Store` in memory, bounded by `limits.stored_bytes` and `limits.stored_age`."""

    def __init__(self, limits: Limits) -> None:
        self._entries = _table(limits)

    def configure(self, limits: Limits) -> None:
        """Applies other limits, and keeps what fits them."""
        old = self._entries
        if (old.maxsize, old.ttl) != (limits.stored_bytes, limits.stored_age):
            self._entries = _table(limits)
            for key, value in list(old.items()):
                self._set(key, value)

    def expire(self) -> None:
        """Frees what has grown too old."""
        self._entries.expire()

    async def get(self, key: str) -> bytes | None:
        value = self._entries.get(key)
        if value is not None:
            self._set(key, value)
        return value

    async def put(self, key: str, value: bytes) -> None:
        self._set(key, value)

    async def take(self, key: str) -> bytes | None:
        return self._entries.pop(key, None)

    def _set(self, key: str, value: bytes) -> None:
        self._entries.pop(key, None)
        if _size(value) <= self._entries.maxsize:
            self._entries[key] = value


def _table(limits: Limits) -> TTLCache[str, bytes]:
    return TTLCache(limits.stored_bytes, limits.stored_age, getsizeof=_size)
