"""Keeps responses for the requests that refer to them, by `previous_response_id` or by item."""

import contextlib

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError, bad_request
from gateway.core.fields import string
from gateway.core.jsontext import Json, dumps, loads
from gateway.store.interface import Kind, Store, StoreError
from gateway.store.lanes import Lane
from gateway.store.owners import Owners
from gateway.wires.interface import References
from gateway.wires.shared.writer import Writer

_VERSION = b"1\n"  # the first line of all that is stored here


class _Entry(Struct, kw_only=True):
    input: bytes = b"[]"
    output: bytes = b"[]"
    parent: str = ""
    seed: bytes = b""  # of its conversation, which keeps to one target and key
    account: str = ""  # the provider's account that keeps it too, if one does
    own_id: str = ""  # that provider's id for it
    response: bytes = b"null"  # as the client got it, without its output; null for an item
    is_on_socket: bool = False  # it was found in a socket's own history
    is_stored: bool = True  # false if only that history has it

    def packed(self) -> bytes:
        """The version and four lines of JSON, so that the items need no parsing until they are used."""
        head = dumps([self.parent, self.seed.hex(), self.account, self.own_id, self.is_stored])
        return _VERSION + b"\n".join([head, self.input, self.output, self.response])

    @classmethod
    def unpacked(cls, data: bytes) -> "_Entry":
        _, head, given, output, response = data.split(b"\n")
        parent, seed, account, own_id, is_stored = loads(head)
        return cls(
            input=given,
            output=output,
            parent=parent,
            seed=bytes.fromhex(seed),
            account=account,
            own_id=own_id,
            response=response,
            is_stored=is_stored,
        )


class Resolved(Struct):
    """A request with its references filled in, or else the error for the one that is missing."""

    body: Json | None = None
    miss: GatewayError | None = None
    held_by: set[str] = set()  # the accounts that also keep what it refers to
    has_local_ids: bool = False  # it refers to something that only the gateway keeps
    own_id: str = ""  # that account's id for the previous response
    is_parent_stored: bool = True  # false if only a socket has the previous response
    seed: bytes = b""
    size: int = 0  # of what was read from the store


class Found(Struct, frozen=True):
    """A stored response, and the provider's account that keeps it too, if one does."""

    response: Json
    account: str


class StoredResponses:
    """One client's view of the store: it finds only what was stored under its own name or key."""

    def __init__(
        self,
        store: Store,
        client: str,
        scope: str,
        references: References,
        lane: Lane | None = None,
        has_passthrough: bool = False,
    ) -> None:
        """With a passthrough provider, even a caller with no name has ids to keep from others."""
        self.owners = Owners(store, client, scope)
        self._notes_owners = bool(client) or has_passthrough
        self._prefix = f"response:{self.owners.identity}:"
        self._client = client
        self._store = store
        self._references = references
        self._lane = lane
        self._for_store: _Entry | None = None
        self._for_lane: _Entry | None = None
        self._loaded_size = 0

    def begin(self, body: Json, resolved: Resolved | None, seed: bytes) -> None:
        """Sets a request's input aside. It is kept only if the request succeeds."""
        references = self._references
        wants_stored = references.wants_stored(body)
        whole = resolved.body if resolved else body
        if self._lane and whole:  # a lane keeps one response, so that one holds all that led to it
            self._for_lane = _Entry(
                input=dumps(references.items(whole)), seed=seed, is_stored=wants_stored
            )
        if wants_stored and self._for_lane and resolved and not resolved.is_parent_stored:
            self._for_store = replace(self._for_lane)
        elif wants_stored:
            items, parent = references.items(body), references.previous_id(body)
            self._for_store = _Entry(input=dumps(items), parent=parent, seed=seed)

    @property
    def begun_size(self) -> int:
        return sum(len(entry.input) for entry in (self._for_store, self._for_lane) if entry)

    async def commit(self, writer: Writer, account: str = "", own_id: str = "") -> None:
        """Keeps the response to the request that has begun, and each of its items."""
        entry, for_lane = self._for_store, self._for_lane
        self._for_store = self._for_lane = None
        if entry is None and for_lane is None:
            return
        response, output = self._references.stored_reply(writer)
        response_id = string(response["id"])
        if self._lane and for_lane:
            kept = output if entry else self._references.self_contained(output)
            for_lane.output, for_lane.account = dumps(kept), account
            await self._lane.history.keep(response_id, self._lane.name, for_lane.packed())
        if entry is None:
            return
        entries = {}
        for item in output:
            if item_id := string(item.get("id")):
                holder = "" if self._references.is_minted(item_id) else account
                entries[item_id] = _Entry(output=dumps([item]), account=holder)
        entry.output, entry.response = dumps(output), dumps(response)
        entry.account, entry.own_id = account, own_id
        with contextlib.suppress(StoreError):  # the reply is paid for, and goes out all the same
            await self._put({**entries, response_id: entry})

    async def find(self, response_id: str) -> Found | None:
        entry = await self._get(response_id)
        if entry is None or (response := loads(entry.response)) is None:
            return None
        return Found({**response, "output": loads(entry.output)}, entry.account)

    async def input_of(self, response_id: str, most_bytes: int) -> list[Json]:
        """All that a response was made from, or only its own input if the rest has gone."""
        entry = await self._get(response_id) or _Entry()
        own: list[Json] = loads(entry.input)
        try:
            return await self._filled(await self._earlier_items(entry.parent) + own, most_bytes)
        except StoreError:
            raise
        except GatewayError:
            return own

    async def delete(self, found: Found) -> None:
        for each in (*found.response["output"], found.response):
            await self._store.delete(
                Kind.RESPONSES, self._client, self._prefix + string(each.get("id"))
            )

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
            if await self._is_unknown_to_providers(known_id, entry):
                resolved.has_local_ids = True
            if entry and known_id == previous:
                resolved.seed, resolved.own_id = entry.seed, entry.own_id
                resolved.is_parent_stored = entry.is_stored
        try:
            items = await self._filled(await self._earlier_items(previous) + own, most_bytes)
            resolved.body = references.with_items(body, items)
        except GatewayError as miss:
            resolved.miss = miss.changed()
        if self._lane and resolved.body:
            references.refuse_stray_results(references.items(resolved.body), len(own))
        elif self._lane and resolved.miss and not references.wants_stored(body):
            raise resolved.miss.changed()  # no provider has it either
        resolved.size = self._loaded_size
        return resolved

    async def _is_unknown_to_providers(self, known_id: str, entry: _Entry | None) -> bool:
        if entry:
            return entry.is_on_socket or not entry.account
        is_minted = self._references.is_minted(known_id)
        return is_minted or await self.owners.forbids_continuing(known_id)

    async def _earlier_items(self, previous: str) -> list[Json]:
        turns: dict[str, list[Json]] = {}
        link = previous
        while link:
            entry = await self._get(link)
            if entry is None or link in turns:
                message = f"Previous response with id '{previous[:128]}' not found."
                raise _miss(400, message, "previous_response_id", "previous_response_not_found")
            turns[link], link = loads(entry.input) + loads(entry.output), entry.parent
        items = [item for turn in reversed(turns.values()) for item in turn]
        return self._references.as_history(items)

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
        on_socket = await self._lane.history.find(known_id, self._lane.name) if self._lane else None
        data = on_socket or await self._store.get(
            Kind.RESPONSES, self._client, self._prefix + known_id
        )
        if not data or not data.startswith(_VERSION):
            return None
        self._loaded_size += len(data)
        entry = _Entry.unpacked(data)
        entry.is_on_socket = on_socket is not None
        return entry

    async def _put(self, entries: dict[str, _Entry]) -> None:
        values = {self._prefix + known_id: entry.packed() for known_id, entry in entries.items()}
        await self._store.put_many(Kind.RESPONSES, self._client, values)
        if self._notes_owners:
            await self.owners.claim(
                known_id for known_id, entry in entries.items() if entry.account
            )


def no_such_response(response_id: str) -> GatewayError:
    return bad_request(f"Response with id '{response_id[:128]}' not found.", status=404)


def _miss(status: int, message: str, param: str, code: str | None) -> GatewayError:
    # A target that keeps its own responses may still know the id.
    return GatewayError(Fault.UNSUPPORTED, status, message, param=param, code=code)
