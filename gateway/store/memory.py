"""The store of a single process."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cachetools import TLRUCache

from gateway.config.schema import Limits
from gateway.store.interface import ENTRY_BYTES, Kind, Store


class _Entry(NamedTuple):
    value: bytes
    age: float


def _size(entry: _Entry) -> int:
    return len(entry.value) + ENTRY_BYTES


def _expiry(key: str, entry: _Entry, now: float) -> float:
    return now + entry.age


class MemoryStore(Store):
    """A `Store` in memory."""

    def __init__(self, limits: Limits, clock: Callable[[], float] = time.time) -> None:
        self._limits = limits
        self._clock = clock
        # By kind, and then by owner, of whom there are few.
        self._tables: dict[Kind, dict[str, TLRUCache[str, _Entry]]] = {kind: {} for kind in Kind}

    def configure(self, limits: Limits) -> None:
        """Applies other limits, and keeps what fits them."""
        self._limits = limits
        for kind in Kind:
            self._make_room(kind)

    def expire(self) -> None:
        """Frees what has grown too old."""
        for tables in self._tables.values():
            for owner, table in list(tables.items()):
                table.expire()
                if not table:
                    del tables[owner]

    async def get_many(self, kind: Kind, owner: str, keys: Sequence[str]) -> list[bytes | None]:
        table = self._tables[kind].get(owner)
        if table is None:
            return [None] * len(keys)
        entries = [table.get(key) for key in keys]
        if kind.renews:
            table.update((key, entry) for key, entry in zip(keys, entries, strict=True) if entry)
        return [entry.value if entry else None for entry in entries]

    async def put_many(
        self, kind: Kind, owner: str, values: Mapping[str, bytes], age: float | None = None
    ) -> None:
        tables = self._tables[kind]
        if owner not in tables:
            tables[owner] = TLRUCache(math.inf, _expiry, self._clock, _size)
        for key, value in values.items():
            entry = _Entry(value, self._limits.stored_age if age is None else age)
            tables[owner].pop(key, None)
            if _size(entry) <= self._limits.stored_bytes:
                tables[owner][key] = entry
        self._make_room(kind)

    async def delete(self, kind: Kind, owner: str, key: str) -> bool:
        table = self._tables[kind].get(owner)
        return table is not None and table.pop(key, None) is not None

    def _make_room(self, kind: Kind) -> None:
        tables = self._tables[kind].values()
        while sum(table.currsize for table in tables) > self._limits.stored_bytes:
            with contextlib.suppress(KeyError):  # all that it had has just expired
                max(tables, key=lambda table: table.currsize).popitem()
