"""The store in a SQLite file, for one process whose state should survive a restart."""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from gateway.config.document import ConfigError
from gateway.config.schema import Limits
from gateway.store.bookings import Booking, Counters, Level, Line
from gateway.store.external import FORMAT_VERSION, ExternalStore, digest_of
from gateway.store.interface import ENTRY_BYTES, Kind, Report, StoreError

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"gway")
_SWEEP_SECONDS = 60
_TABLES = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};

-- `used` counts up with each use. Values have their own table, so that a use does not copy them.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, kind TEXT, owner TEXT, key TEXT,
    size INTEGER, age REAL, expires REAL, used INTEGER, UNIQUE (kind, owner, key)
);
CREATE INDEX entries_by_use ON entries (kind, owner, used);
CREATE INDEX entries_by_expiry ON entries (expires);
CREATE TABLE entry_values (id INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE owners (kind TEXT, owner TEXT, size INTEGER, PRIMARY KEY (kind, owner));
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO owners VALUES (new.kind, new.owner, new.size)
        ON CONFLICT (kind, owner) DO UPDATE SET size = size + new.size;
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE owners SET size = size - old.size WHERE kind = old.kind AND owner = old.owner;
    DELETE FROM entry_values WHERE id = old.id;
END;

CREATE TABLE counters (name TEXT PRIMARY KEY, spent INTEGER, held INTEGER, expires INTEGER);
CREATE TABLE bookings (
    id TEXT PRIMARY KEY, lines TEXT, settled INTEGER, lease_ends REAL, expires REAL
);
CREATE INDEX bookings_by_lease ON bookings (lease_ends) WHERE lease_ends IS NOT NULL;
COMMIT;
"""
_ENTRY = "kind = :kind AND owner = :owner AND key = :key"
_NEXT_USE = "(SELECT ifnull(max(used), 0) + 1 FROM entries WHERE kind = :kind AND owner = :owner)"


class SqliteStore(ExternalStore):
    """A `Store` in a file. Each call is one transaction, on a thread of its own."""

    failures = (sqlite3.Error, TimeoutError)

    def __init__(
        self, path: Path, limits: Limits, report: Report, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(limits, report, clock)
        try:
            self._database = _open(path)
            self._counters = _Counters(self._database)
            # Whatever is still open was left by a process that has ended.
            self._transact(partial(self._counters.lapse, math.inf))
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ConfigError(f"store: cannot use {path}: {cause}.") from None
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._swept = -math.inf
        self._sweep: asyncio.Task[None] | None = None

    async def get_many(self, kind: Kind, owner: str, keys: Sequence[str]) -> list[bytes | None]:
        return await self._run(lambda now: [self._get(kind, owner, key, now) for key in keys])

    async def put_many(
        self, kind: Kind, owner: str, values: Mapping[str, bytes], age: float | None = None
    ) -> None:
        age = self._limits.stored_age if age is None else age
        await self._run(partial(self._put, kind, owner, values, float(age)))

    async def delete(self, kind: Kind, owner: str, key: str) -> bool:
        statement = f"DELETE FROM entries WHERE {_ENTRY} AND expires > :now"
        entry = _entry(kind, owner, key)
        return await self._run(
            lambda now: self._database.execute(statement, {**entry, "now": now}).rowcount > 0
        )

    async def reserve(self, booking: Booking, limits: Mapping[str, int]) -> list[Level] | None:
        return await self._run(partial(self._counters.reserve, booking, limits))

    async def book(self, bookings: Sequence[Booking]) -> None:
        await self._run(partial(self._counters.book, bookings))

    async def levels(self, counters: Sequence[str]) -> list[Level]:
        return await self._run(partial(self._counters.levels, counters))

    def expire(self) -> None:
        if self._clock() - self._swept >= _SWEEP_SECONDS:
            self._swept = self._clock()
            self._sweep = asyncio.create_task(self._delete_expired())

    async def close(self) -> None:
        await super().close()
        if self._sweep:
            await self._sweep
        await asyncio.wrap_future(self._thread.submit(self._database.close))
        self._thread.shutdown()

    async def _delete_expired(self) -> None:
        def delete(now: float) -> None:
            for table in ("entries", "counters", "bookings"):
                self._database.execute(f"DELETE FROM {table} WHERE expires <= ?", (now,))

        with contextlib.suppress(StoreError):
            await self._run(delete)

    async def _probe(self) -> None:
        statement = f"PRAGMA user_version = {FORMAT_VERSION}"
        await self._on_thread(lambda now: self._database.execute(statement).close())

    async def _run(self, work: Callable[[float], T]) -> T:
        return await self._call(partial(self._on_thread, work))

    async def _on_thread(self, work: Callable[[float], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(self._transact, work))

    def _transact(self, work: Callable[[float], T]) -> T:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            return work(self._clock())

    def _get(self, kind: Kind, owner: str, key: str, now: float) -> bytes | None:
        execute, entry = self._database.execute, {**_entry(kind, owner, key), "now": now}
        query = "SELECT value FROM entries JOIN entry_values USING (id)"
        row = execute(f"{query} WHERE {_ENTRY} AND expires > :now", entry).fetchone()
        if row:
            renewal = ", expires = :now + age" if kind.renews else ""
            execute(f"UPDATE entries SET used = {_NEXT_USE}{renewal} WHERE {_ENTRY}", entry)
        return row[0] if row else None

    def _put(
        self, kind: Kind, owner: str, values: Mapping[str, bytes], age: float, now: float
    ) -> None:
        execute = self._database.execute
        execute("DELETE FROM entries WHERE expires <= ?", (now,))
        for key, value in values.items():
            entry, size = _entry(kind, owner, key), len(value) + ENTRY_BYTES
            execute(f"DELETE FROM entries WHERE {_ENTRY}", entry)
            if size <= self._limits.stored_bytes:
                added = execute(
                    "INSERT INTO entries VALUES "
                    f"(NULL, :kind, :owner, :key, :size, :age, :now + :age, {_NEXT_USE})",
                    {**entry, "size": size, "age": age, "now": now},
                )
                execute("INSERT INTO entry_values VALUES (?, ?)", (added.lastrowid, value))
        self._make_room(kind)

    def _make_room(self, kind: Kind) -> None:
        execute = self._database.execute
        sizes = "SELECT total(size), owner, max(size) FROM owners WHERE kind = ?"
        oldest = "SELECT id FROM entries WHERE kind = ? AND owner = ? ORDER BY used LIMIT 1"
        while True:
            total, largest_owner, _ = execute(sizes, (kind.value,)).fetchone()
            if total <= self._limits.stored_bytes:
                return
            execute(f"DELETE FROM entries WHERE id = ({oldest})", (kind.value, largest_owner))


class _Counters(Counters):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute

    def _level(self, counter: str) -> Level:
        query = "SELECT spent, held FROM counters WHERE name = ?"
        return Level(*self._execute(query, (counter,)).fetchone() or ())

    def _set_level(self, counter: str, level: Level, expires: int) -> None:
        self._execute("REPLACE INTO counters VALUES (?, ?, ?, ?)", (counter, *level, expires))

    def _load(self, booking_id: str) -> Booking | None:
        return next(iter(self._bookings("id = ?", booking_id)), None)

    def _save(self, booking: Booking, lease_ends: float | None, expires: float) -> None:
        lines = msgspec.json.encode(booking.lines).decode()
        row = (booking.id, lines, booking.settled, lease_ends, expires)
        self._execute("REPLACE INTO bookings VALUES (?, ?, ?, ?, ?)", row)

    def _leases_ending(self, due: float) -> list[Booking]:
        return self._bookings("lease_ends <= ?", due)

    def _bookings(self, condition: str, value: object) -> list[Booking]:
        rows = self._execute(f"SELECT id, lines, settled FROM bookings WHERE {condition}", (value,))
        return [
            Booking(booking_id, msgspec.json.decode(lines, type=list[Line]), bool(settled))
            for booking_id, lines, settled in rows
        ]


def _entry(kind: Kind, owner: str, key: str) -> dict[str, str]:
    return {"kind": kind.value, "owner": owner, "key": digest_of(key)}


def _open(path: Path) -> sqlite3.Connection:
    """Opens the file, or makes it. It leaves alone a database that is not of this format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)  # it will hold prompts
    database = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
    try:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
            database.executescript(_TABLES)
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise sqlite3.DatabaseError(f"it has format {version}, which needs a later release")
        # A commit then survives the process's death without waiting for the disk.
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    except sqlite3.Error:
        database.close()
        raise
    return database
