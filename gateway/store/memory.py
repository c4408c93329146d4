"""The store of a single process."""

from cachetools import TTLCache

from gateway.config.schema import Limits

_ENTRY_BYTES = 400  # about what an entry costs beside its value


def _size(value: bytes) -> int:
    return len(value) + _ENTRY_BYTES


class MemoryStore:
    """A `Store` in memory, bounded by `limits.stored_bytes` and `limits.stored_age`."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._tables: dict[str, TTLCache[str, bytes]] = {}  # by owner, of whom there are few

    def configure(self, limits: Limits) -> None:
        """Applies other limits, and keeps what fits them."""
        old, self._limits = self._limits, limits
        if (old.stored_bytes, old.stored_age) != (limits.stored_bytes, limits.stored_age):
            tables, self._tables = self._tables, {}
            for owner, table in tables.items():
                for key, value in list(table.items()):
                    self._set(owner, key, value)

    def expire(self) -> None:
        """Frees what has grown too old."""
        for table in self._tables.values():
            table.expire()

    async def get(self, owner: str, key: str) -> bytes | None:
        table = self._tables.get(owner)
        value = None if table is None else table.get(key)
        if table is not None and value is not None:
            table[key] = value
        return value

    async def put(self, owner: str, key: str, value: bytes) -> None:
        self._set(owner, key, value)

    def _set(self, owner: str, key: str, value: bytes) -> None:
        limit, tables = self._limits.stored_bytes, self._tables
        if owner not in tables:
            tables[owner] = TTLCache(limit, self._limits.stored_age, getsizeof=_size)
        tables[owner].pop(key, None)
        if _size(value) <= limit:
            tables[owner][key] = value
        while sum(table.currsize for table in tables.values()) > limit:
            max(tables.values(), key=lambda table: table.currsize).popitem()
