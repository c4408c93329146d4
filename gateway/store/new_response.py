"""Stores a response once it is complete, and makes it say whether that worked."""

import contextlib

from cachetools import FIFOCache
from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.fields import string
from gateway.core.jsontext import Json, dumps
from gateway.pipeline.client_prompt import Resolved
from gateway.store.response_entry import Entry, ProviderCopy
from gateway.store.responses import AMBIGUOUS_ITEM, StoredResponses
from gateway.wires.interface import Storable

_MOST_IDS = 10_000
_SHORTEST_UNIQUE_ID = 24
_LARGEST_INPUT = 2**26  # storing makes several copies of it


class IssuedIds:
    """The providers' ids that responses have lately left with. Small servers repeat theirs."""

    def __init__(self) -> None:
        self._hashes = FIFOCache[int, bool](_MOST_IDS)

    def claim(self, response_id: str, *, leaves_early: bool) -> bool:
        """Returns False if another response has had this id, or may have had it.

        An id that `leaves_early`, at the start of a stream, cannot be looked up in the store first.
        """
        is_new = hash(response_id) not in self._hashes
        self._hashes[hash(response_id)] = True
        return is_new and not (leaves_early and len(response_id) < _SHORTEST_UNIQUE_ID)


class NewResponse:
    """A request's input, set aside until its response can be stored with it."""

    def __init__(
        self,
        stored: StoredResponses,
        body: Json,
        resolved: Resolved | None,
        seed: bytes,
        *,
        notes_owner: bool,
    ) -> None:
        """With `notes_owner`, other callers are kept from the provider's copy."""
        references = stored.references
        self._stored = stored
        self._notes_owner = notes_owner
        self._has_history = resolved is None or resolved.body is not None
        self._wants_stored = references.wants_stored(body)
        self._own: Entry | None = None  # for the store: this turn alone
        self._whole: Entry | None = None  # for a socket, which keeps only its latest response
        whole, parent = resolved.body if resolved else body, references.previous_id(body)
        if stored.lane and whole:
            self._whole = _input_entry(references.items(whole), "", seed)
        if self._wants_stored and self._whole and not (resolved and resolved.is_parent_stored):
            self._own = self._whole
        elif self._wants_stored:
            self._own = _input_entry(references.items(body), parent, seed)

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        entries = (self._own,) if self._own is self._whole else (self._own, self._whole)
        return sum(len(entry.input) for entry in entries if entry)

    async def commit(self, reply: Storable, copy: ProviderCopy) -> bool:
        """Keeps a finished reply. Returns False if it was to be stored, and now says that it is not."""
        own, whole = self._own, self._whole
        self._own = self._whole = None
        is_stored = False
        if own:
            with contextlib.suppress(GatewayError):  # the reply is paid for, so it still goes out
                is_stored = await self._store(reply, own, whole, copy)
        if not is_stored:
            reply.mark_not_stored()
        if whole and (lane := self._stored.lane):
            response, output = reply.finished()
            output = output if is_stored else self._stored.references.self_contained(output)
            kept = replace(whole, output=dumps(output), copy=copy, is_stored=is_stored)
            await lane.history.keep(response["id"], lane.name, kept.packed())
        return is_stored or not self._wants_stored

    async def _store(
        self, reply: Storable, own: Entry, whole: Entry | None, copy: ProviderCopy
    ) -> bool:
        stored = self._stored
        response, output = reply.finished()
        item_ids = [string(item.get("id")) for item in output]
        issued = [
            i for i in (response["id"], *item_ids) if i and not stored.references.is_minted(i)
        ]
        if self._notes_owner and copy.account:
            await stored.owners.claim(filter(None, [*issued, copy.id]))
        if not (self._has_history or copy.is_usable):
            return False  # nobody could go on from it
        taken = await stored.get(issued)
        if response["id"] in taken:  # before a restart, or on another replica
            reply.rename()
            response, _ = reply.finished()
        copies = {i: replace(copy, id=i if copy.id else "") for i in item_ids if i in issued}
        await stored.owners.note_copies({**copies, response["id"]: copy})
        items = {
            item_id: _item_entry(item, copies.get(item_id), taken.get(item_id))
            for item_id, item in zip(item_ids, output, strict=True)
            if item_id
        }
        document = dumps(response)  # it repeats the request's instructions and tools
        if len(document) + len(own.input) > _LARGEST_INPUT:
            return False
        # If the turns before it have gone meanwhile, a socket still has them.
        for given in (own, whole) if whole and own.parent else (own,):
            entry = replace(given, output=dumps(output), response=document, copy=copy)
            parents = {response["id"]: entry.parent} if entry.parent and self._has_history else {}
            if await stored.put({**items, response["id"]: entry}, parents):
                return True
        await stored.delete({**response, "output": output})
        return False


def _input_entry(items: list[Json], parent: str, seed: bytes) -> Entry | None:
    data = dumps(items)
    return Entry(input=data, parent=parent, seed=seed) if len(data) <= _LARGEST_INPUT else None


def _item_entry(item: Json, copy: ProviderCopy | None, earlier: Entry | None) -> Entry:
    entry = Entry(output=dumps([item]), copy=copy or ProviderCopy())
    return entry if earlier is None or earlier.output == entry.output else AMBIGUOUS_ITEM
