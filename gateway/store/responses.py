"""Keeps responses for the requests that refer to them, by `previous_response_id` or by item."""

import contextlib
import hashlib

from msgspec import Struct

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import string
from gateway.core.jsontext import Json, dumps, loads
from gateway.store.interface import Kind, Store, StoreError
from gateway.wires.interface import References

_OWNERS = " owners"  # no client has this name
_VERSION = b"1\n"  # the first line of all that is stored here


class _Entry(Struct, kw_only=True):
    input: bytes = b"[]"
    output: bytes = b"[]"
    parent: str = ""
    seed: bytes = b""  # of its conversation, which keeps to one target and key
    account: str = ""  # the provider's account that keeps it too, if one does
    own_id: str = ""  # that provider's id for it

    def packed(self) -> bytes:
        """The version and three lines of JSON, so that the items need no parsing until they are used."""
        head = dumps([self.parent, self.seed.hex(), self.account, self.own_id])
        return _VERSION + b"\n".join([head, self.input, self.output])

    @classmethod
    def unpacked(cls, data: bytes) -> "_Entry":
        _, head, given, output = data.split(b"\n")
        parent, seed, account, own_id = loads(head)
        return cls(
            input=given,
            output=output,
            parent=parent,
            seed=bytes.fromhex(seed),
            account=account,
            own_id=own_id,
        )


class Resolved(Struct):
    """A request with its references filled in, or else the error for the one that is missing."""

    body: Json | None = None
    miss: GatewayError | None = None
    held_by: set[str] = set()  # the accounts that also keep what it refers to
    has_local_ids: bool = False  # it refers to something that only the gateway keeps
    own_id: str = ""  # that account's id for the previous response
    seed: bytes = b""
    size: int = 0  # of what was read from the store


class StoredResponses:
    """One client's view of the store: it finds only what was stored under its own name or key."""

    def __init__(self, store: Store, client: str, scope: str, references: References) -> None:
        """`client` is a name from `auth.keys`, if there is one. `scope` tells the others apart."""
        digest = hashlib.blake2s((client or scope).encode(errors="replace")).hexdigest()
        self._prefix = f"response:{digest}:"
        self._client = client
        self._store = store
        self._references = references
        self._begun: _Entry | None = None
        self._loaded_size = 0

    def begin(self, body: Json, seed: bytes) -> None:
        """Sets a request's input aside. It reaches the store only if the request succeeds."""
        items, parent = self._references.items(body), self._references.previous_id(body)
        self._begun = _Entry(input=dumps(items), parent=parent, seed=seed)

    @property
    def begun_size(self) -> int:
        return len(self._begun.input) if self._begun else 0

    async def commit(self, response_id: str, output: list[Json], account: str, own_id: str) -> None:
        """Keeps the response to the request that has begun, and each of its items."""
        entry, self._begun = self._begun, None
        if entry is None:
            return
        entries = {}
        for item in output:
            if item_id := string(item.get("id")):
                holder = "" if self._references.is_minted(item_id) else account
                entries[item_id] = _Entry(output=dumps([item]), account=holder)
        entry.output, entry.account, entry.own_id = dumps(output), account, own_id
        with contextlib.suppress(StoreError):  # the reply is paid for, and goes out all the same
            await self._put({**entries, response_id: entry})

    async def belongs_to_another(self, known_id: str) -> bool:
        """Whether a provider keeps this for another client, under the key that they share."""
        if not self._client:
            return False
        owner = await self._store.get(Kind.RESPONSES, _OWNERS, f"owner:{known_id}")
        return owner is not None and owner != _VERSION + dumps(self._client)

    async def resolve(self, body: Json, most_bytes: int) -> Resolved | None:
        """Fills in what a request refers to. None if it refers to nothing."""
        references = self._references
        previous, own = references.previous_id(body), references.items(body)
        item_ids = [found for found in map(references.referenced_id, own) if found is not None]
        if not previous and not item_ids:
            return None
        resolved = Resolved()
        for known_id in filter(None, [previous, *item_ids]):
            entry = await self._get(known_id)
            if entry and entry.account:
                resolved.held_by.add(entry.account)
            elif entry or references.is_minted(known_id) or await self.belongs_to_another(known_id):
                resolved.has_local_ids = True
            if entry and known_id == previous:
                resolved.seed, resolved.own_id = entry.seed, entry.own_id
        try:
            items = await self._filled(await self._earlier_items(previous) + own, most_bytes)
            resolved.body = references.with_items(body, items)
        except GatewayError as miss:
            resolved.miss = miss.changed()
        resolved.size = self._loaded_size
        return resolved

    async def _earlier_items(self, previous: str) -> list[Json]:
        turns: dict[str, list[Json]] = {}
        link = previous
        while link:
            entry = await self._get(link)
            if entry is None or link in turns:
                message = f"Previous response with id '{previous[:128]}' not found."
                raise _miss(400, message, "previous_response_id", "previous_response_not_found")
            turns[link], link = loads(entry.input) + loads(entry.output), entry.parent
        return [item for turn in reversed(turns.values()) for item in turn]

    async def _filled(self, items: list[Json], room: int) -> list[Json]:
        filled = []
        for item in items:
            item_id = self._references.referenced_id(item)
            if item_id is None:
                filled.append(item)
                continue
            entry = await self._get(item_id)
            if entry is None:
                raise _miss(404, f"Item with id '{item_id[:128]}' not found.", "input", None)
            room -= len(entry.output)
            if room < 0:
                message = "The referenced items are larger than limits.request_bytes."
                raise _miss(413, message, "input", "request_too_large")
            filled += loads(entry.output)
        return filled

    async def _get(self, known_id: str) -> _Entry | None:
        data = await self._store.get(Kind.RESPONSES, self._client, self._prefix + known_id)
        self._loaded_size += len(data or b"")
        return _Entry.unpacked(data) if data and data.startswith(_VERSION) else None

    async def _put(self, entries: dict[str, _Entry]) -> None:
        values = {self._prefix + known_id: entry.packed() for known_id, entry in entries.items()}
        await self._store.put_many(Kind.RESPONSES, self._client, values)
        # A note of the owner is small, and so outlasts the entry in a full store.
        notes = [f"owner:{known_id}" for known_id, entry in entries.items() if entry.account]
        if self._client and notes:
            owners = dict.fromkeys(notes, _VERSION + dumps(self._client))
            await self._store.put_many(Kind.RESPONSES, _OWNERS, owners)


def _miss(status: int, message: str, param: str, code: str | None) -> GatewayError:
    # A target that keeps its own responses may still know the id.
    return GatewayError(Fault.UNSUPPORTED, status, message, param=param, code=code)
