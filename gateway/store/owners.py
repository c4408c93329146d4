"""Remembers whose each response is that a provider keeps, as all clients share that provider's key.

A note is small, so it outlasts the response's own entry in a full store.
"""

import hashlib
from collections.abc import Iterable, Mapping

from gateway.core.jsontext import dumps
from gateway.store.interface import Kind
from gateway.store.response_entry import ProviderCopy
from gateway.store.view import StoreView

_OWNERS = " owners"  # no client has this name
_VERSION = b"1\n"
_DELETED = _VERSION + b"deleted"
_NOTE_SECONDS = 30 * 86400  # for which OpenAI keeps a response


def identity_of(client: str, scope: str) -> str:
    """`client` is a name from `auth.keys`, if there is one. `scope` tells the others apart."""
    return hashlib.blake2s((client or scope).encode(errors="replace")).hexdigest()


class Owners:
    """One caller's view of the notes."""

    def __init__(self, store: StoreView, client: str, scope: str) -> None:
        self._store = store
        self.identity = identity_of(client, scope)
        self._note = _VERSION + self.identity.encode()
        self._is_named = bool(client)

    async def claim(self, ids: Iterable[str]) -> None:
        await self._write({f"owner:{known_id}": self._note for known_id in ids})

    async def mark_deleted(self, ids: Iterable[str]) -> None:
        await self._write({f"owner:{known_id}": _DELETED for known_id in ids})

    async def note_copies(self, copies: Mapping[str, ProviderCopy]) -> None:
        """Notes which response or item, by its id here, each provider's id now stands for."""
        await self._write(self._notes_of(copies))

    async def are_current(self, copies: Mapping[str, ProviderCopy]) -> bool:
        """False if a provider has since given one of these copies' ids to something else."""
        own = self._notes_of(copies)
        notes = await self._store.get_many(Kind.RESPONSES, _OWNERS, list(own))
        return all(note in (None, mine) for note, mine in zip(notes, own.values(), strict=True))

    def _notes_of(self, copies: Mapping[str, ProviderCopy]) -> dict[str, bytes]:
        return {
            f"copy:{copy.account}:{copy.id}": self._note + dumps(known_id)
            for known_id, copy in copies.items()
            if copy.id
        }

    async def forbids_reading(self, known_id: str) -> bool:
        return bool(await self._read([known_id]) - {self._note})

    async def forbids_continuing(self, ids: list[str]) -> bool:
        """With no `auth`, a caller may change its key in the middle of a conversation."""
        notes = await self._read(ids)
        return bool(notes - {self._note}) if self._is_named else _DELETED in notes

    async def _read(self, ids: list[str]) -> set[bytes]:
        keys = [f"owner:{known_id}" for known_id in ids]
        notes = await self._store.get_many(Kind.RESPONSES, _OWNERS, keys)
        return set(filter(None, notes))

    async def _write(self, notes: Mapping[str, bytes]) -> None:
        if notes:
            await self._store.put_many(Kind.RESPONSES, _OWNERS, notes, _NOTE_SECONDS)
