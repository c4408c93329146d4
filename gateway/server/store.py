"""Responses kept in memory for `previous_response_id` and `item_reference`.

It is bounded in bytes and age, and a client finds only what was stored under its own key.
"""

import hashlib
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from gateway.config.schema import Limits
from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import Json, dumps, loads
from gateway.wires.base import objects, string, without
from gateway.wires.openai_responses.ids import is_minted

_ENTRY_BYTES = 400  # about what an entry costs beside its items

Key = tuple[bytes, str]


class _Entry(Struct):
    input: bytes = b"[]"
    output: bytes = b"[]"
    parent: str = ""
    seed: bytes = b""  # of its conversation, which keeps to one target and key
    issuer: str = ""  # the Responses provider that keeps it too, if one does
    own_id: str = ""  # that provider's id for it
    used: float = 0

    @property
    def size(self) -> int:
        return len(self.input) + len(self.output) + _ENTRY_BYTES


class Resolved(Struct):
    """A request with its references filled in, or else the error for the one that is missing."""

    body: Json | None = None
    miss: GatewayError | None = None
    # Who else knows what it refers to; "" stands for nobody. Unknown ids add nothing.
    issuers: set[str] = set()
    own_id: str = ""  # the issuer's id for the previous response
    seed: bytes = b""


class ResponseStore:
    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.limits = limits
        self._now = clock
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._size = 0

    def begin(self, client_key: str, body: Json, seed: bytes) -> Key:
        """Takes the input now, so that an open stream holds no copy of it."""
        ticket = (_scope(client_key), secrets.token_hex(8))
        parent = string(body.get("previous_response_id"))
        self._put(ticket, _Entry(dumps(_items(body)), parent=parent, seed=seed))
        return ticket

    def finish(
        self, ticket: Key, response: Json | None, issuer: str = "", own_id: str = ""
    ) -> None:
        entry = self._pop(ticket)
        if response is None:
            return
        for item in objects(response.get("output")):
            if item_id := string(item.get("id")):
                self._put(
                    (ticket[0], item_id),
                    _Entry(output=dumps([item]), issuer="" if is_minted(item_id) else issuer),
                )
        if entry:
            entry.output = dumps(response.get("output", []))
            entry.issuer, entry.own_id = issuer, own_id
            self._put((ticket[0], string(response["id"])), entry)

    def resolve(self, client_key: str, body: Json) -> Resolved | None:
        """None if the request refers to nothing."""
        previous, own = string(body.get("previous_response_id")), _items(body)
        references = [string(item.get("id")) for item in own if _is_reference(item)]
        if not previous and not references:
            return None
        scope, resolved = _scope(client_key), Resolved()
        for known_id in filter(None, [previous, *references]):
            if entry := self._get((scope, known_id)):
                resolved.issuers.add(entry.issuer)
                if known_id == previous:
                    resolved.seed, resolved.own_id = entry.seed, entry.own_id
            elif is_minted(known_id):
                resolved.issuers.add("")
        try:
            items = self._filled(scope, self._earlier_items(scope, previous) + own)
            resolved.body = {**without(body, "previous_response_id"), "input": items}
        except GatewayError as miss:
            resolved.miss = miss
        return resolved

    def _earlier_items(self, scope: bytes, previous: str) -> list[Json]:
        turns: dict[str, list[Json]] = {}
        link = previous
        while link:
            entry = self._get((scope, link))
            if entry is None or link in turns:
                message = f"Previous response with id '{previous[:128]}' not found."
                raise _miss(400, message, "previous_response_id", "previous_response_not_found")
            turns[link], link = loads(entry.input) + loads(entry.output), entry.parent
        return [item for turn in reversed(turns.values()) for item in turn]

    def _filled(self, scope: bytes, items: list[Json]) -> list[Json]:
        filled, room = [], int(self.limits.request_bytes)
        for item in items:
            if not _is_reference(item):
                filled.append(item)
                continue
            entry = self._get((scope, item_id := string(item.get("id"))))
            if entry is None:
                raise _miss(404, f"Item with id '{item_id[:128]}' not found.", "input", None)
            room -= len(entry.output)
            if room < 0:
                message = "The referenced items are larger than limits.request_bytes."
                raise _miss(413, message, "input", "request_too_large")
            filled += loads(entry.output)
        return filled

    def _get(self, key: Key) -> _Entry | None:
        self.evict()
        entry = self._entries.get(key)
        if entry:
            entry.used = self._now()
            self._entries.move_to_end(key)
        return entry

    def _put(self, key: Key, entry: _Entry) -> None:
        self._pop(key)
        if entry.size <= self.limits.stored_bytes:
            entry.used = self._now()
            self._entries[key] = entry
            self._size += entry.size
            self.evict()

    def _pop(self, key: Key) -> _Entry | None:
        entry = self._entries.pop(key, None)
        self._size -= entry.size if entry else 0
        return entry

    def evict(self) -> None:
        too_old = self._now() - self.limits.stored_age
        while self._entries:
            key, oldest = next(iter(self._entries.items()))
            if self._size <= self.limits.stored_bytes and oldest.used >= too_old:
                break
            self._pop(key)


def _scope(client_key: str) -> bytes:
    return hashlib.blake2s(client_key.encode(errors="replace")).digest()


def _items(body: Json) -> list[Any]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _is_reference(item: Json) -> bool:
    return (item.get("type") or ("" if "role" in item else "item_reference")) == "item_reference"


def _miss(status: int, message: str, param: str, code: str | None) -> GatewayError:
    # A target that keeps its own responses may still know the id.
    return GatewayError(Fault.UNSUPPORTED, status, message, param=param, code=code)
