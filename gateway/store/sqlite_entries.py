"""Reads and writes the SQLite store's entries. Each function runs inside one transaction."""

import sqlite3
from collections.abc import Mapping, Sequence

from gateway.store.external import digest_of
from gateway.store.interface import ENTRY_BYTES, Kind, check_room

_OWN = "kind = :kind AND owner = :owner"
_ENTRY = f"{_OWN} AND key = :key"
_NEXT_USE = f"(SELECT ifnull(max(used), 0) + 1 FROM entries WHERE {_OWN})"
_WITH_CHAIN = f"""
WITH RECURSIVE chain (id, size, age) AS (
    SELECT id, size, age FROM entries WHERE {_ENTRY} AND expires > :now
    UNION ALL
    SELECT entries.id, entries.size, entries.age
    FROM chain JOIN links ON links.id = chain.id JOIN entries ON entries.id = links.parent
    WHERE expires > :now
)
"""
_OWN_AGE = f"(SELECT age FROM entries WHERE {_ENTRY})"
_RENEW = f"""{_WITH_CHAIN}
UPDATE entries SET used = {_NEXT_USE}, age = max(age, {_OWN_AGE}), expires = :now + max(age, {_OWN_AGE})
WHERE id IN (SELECT id FROM chain)
"""
_LINK = f"""
REPLACE INTO links SELECT id, (
    SELECT id FROM entries WHERE {_OWN} AND key = :parent AND id < child.id
) FROM entries AS child WHERE {_ENTRY}
"""


class Entries:
    """One owner's entries of one kind, at one moment."""

    def __init__(self, database: sqlite3.Connection, kind: Kind, owner: str, now: float) -> None:
        self._database = database
        self._kind = kind
        self._names = {"kind": kind.value, "owner": owner, "now": now}

    def get_many(self, keys: Sequence[str], room: float) -> list[bytes | None]:
        live = f"WHERE {_ENTRY} AND expires > :now"
        size = f"SELECT total(size - {ENTRY_BYTES}) FROM entries {live}"
        check_room(sum(int(self._run(size, key).fetchone()[0]) for key in keys), room)
        value = f"SELECT value FROM entries JOIN entry_values USING (id) {live}"
        use = f"UPDATE entries SET used = {_NEXT_USE} {live}"
        rows = [self._run(value, key).fetchone() for key in keys]
        for key, row in zip(keys, rows, strict=True):
            if row:
                self._run(_RENEW if self._kind.renews else use, key)
        return [row[0] if row else None for row in rows]

    def get_chain(self, key: str, room: float) -> list[bytes]:
        size = f"{_WITH_CHAIN} SELECT total(size - {ENTRY_BYTES}) FROM chain"
        check_room(int(self._run(size, key).fetchone()[0]), room)
        self._run(_RENEW, key)
        values = f"{_WITH_CHAIN} SELECT id, value FROM chain CROSS JOIN entry_values USING (id)"
        return [value for _, value in sorted(self._run(values, key), reverse=True)]

    def put_many(
        self, values: Mapping[str, bytes], age: float, parents: Mapping[str, str], most_bytes: int
    ) -> bool:
        self._run("DELETE FROM entries WHERE expires <= :now")
        for key, value in values.items():
            self._run(f"DELETE FROM entries WHERE {_ENTRY}", key)
            if (size := len(value) + ENTRY_BYTES) <= most_bytes:
                row = f"NULL, :kind, :owner, :key, :size, :age, :now + :age, {_NEXT_USE}"
                added = self._run(f"INSERT INTO entries VALUES ({row})", key, size=size, age=age)
                self._write_value(added.lastrowid or 0, value)
        for key, parent in parents.items():
            self._run(_LINK, key, parent=digest_of(parent))
        for key in parents.keys() & values.keys():
            self._run(_RENEW, key)
        self._make_room(most_bytes)
        return all(map(self._is_whole, values))

    def delete(self, key: str) -> bool:
        return self._run(f"DELETE FROM entries WHERE {_ENTRY} AND expires > :now", key).rowcount > 0

    def _write_value(self, entry_id: int, value: bytes) -> None:
        """SQLite would make two copies of a value that is given as a parameter."""
        empty = "INSERT INTO entry_values VALUES (?, zeroblob(?))"
        self._database.execute(empty, (entry_id, len(value)))
        with self._database.blobopen("entry_values", "value", entry_id) as blob:
            blob.write(value)

    def _is_whole(self, key: str) -> bool:
        """Whether an entry is there, with all its ancestors."""
        roots = (
            f"{_WITH_CHAIN} SELECT 1 FROM chain LEFT JOIN links USING (id) WHERE links.id IS NULL"
        )
        return bool(self._run(roots, key).fetchall())

    def _make_room(self, most_bytes: int) -> None:
        sizes = "SELECT total(size), owner, max(size) FROM owners WHERE kind = :kind"
        # A chain is used all at once, and loses its last entry first.
        oldest = f"SELECT id FROM entries WHERE {_OWN} ORDER BY used, id DESC LIMIT 1"
        while True:
            total, largest_owner, _ = self._run(sizes).fetchone()
            if total <= most_bytes:
                return
            self._run(f"DELETE FROM entries WHERE id = ({oldest})", owner=largest_owner)

    def _run(self, statement: str, key: str = "", **more: object) -> sqlite3.Cursor:
        return self._database.execute(statement, {**self._names, "key": digest_of(key), **more})
