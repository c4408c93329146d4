"""Puts a reply's provider state where the client will keep it until the next turn."""

import secrets
from typing import Literal

from gateway.core.events import (
    ASIDES,
    Break,
    CallOpen,
    ClientEvent,
    Finish,
    Search,
    Signature,
    State,
    TextDelta,
    ToolCall,
)
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss
from gateway.core.prompt import STORED_ID_PREFIX, AttemptContext
from gateway.reconcile.carrier.envelope import Envelope, pack, pack_into_id

# id: in the call's id. signature: in a field of the call. block: in a reasoning block of its own.
# own_field: the client's wire is the provider's, and has its own place. drop: nowhere.
Slot = Literal["id", "signature", "block", "own_field", "drop"]


class Carrier:
    """The last stage: packs state into envelopes, and puts each in the client's slot."""

    def __init__(self, slot: Slot, context: AttemptContext) -> None:
        self._slot = slot
        self._issuer = context.issuer
        self._same_wire = context.same_wire
        self._ledger = context.ledger
        self._to_store = context.state_to_store
        self._waiting: list[Json] = []
        self._called = False
        self._after_text = False

    def feed(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        if type(event) is State:
            self._state(event, out)
            return
        if type(event) is Search and event.state:
            self._search(event, out)
        if self._slot == "block" and type(event) not in ASIDES:
            self._after_text = type(event) is TextDelta or (
                self._after_text and type(event) is Break
            )
            # Clients read a reply's last block as its answer, and state there is optional.
            if self._waiting and type(event) is not Break:
                if type(event) is not Finish or self._called:
                    out.append(Signature(pack(Envelope(self._issuer, before=self._waiting))))
                self._waiting = []
        if type(event) is ToolCall:
            self._load(event, out)
        elif type(event) is CallOpen:
            self._load(event.call, out)
        elif type(event) is Finish and self._waiting:
            if self._slot == "signature":
                out.append(Signature(pack(Envelope(self._issuer, before=self._waiting))))
            elif self._called:
                self._ledger.lose(Loss.STATE_DROPPED)
        out.append(event)

    def _state(self, state: State, out: list[ClientEvent]) -> None:
        if self._slot == "block" and not self._after_text:
            out.append(Signature(pack(Envelope(self._issuer, before=[state.data]))))
        elif self._slot == "own_field":
            out.append(state)
        elif self._slot == "drop":
            self._ledger.lose(Loss.STATE_DROPPED)
        else:
            self._waiting.append(state.data)

    def _search(self, search: Search, out: list[ClientEvent]) -> None:
        """A search's state goes just before it, or else with the next call."""
        if self._slot in ("block", "signature"):
            state, self._waiting = self._waiting + search.state, []
            out.append(Signature(pack(Envelope(self._issuer, before=state, has_search=True))))
        elif self._slot == "id":
            self._waiting += search.state
        else:
            self._ledger.lose(Loss.STATE_DROPPED)

    def _load(self, call: ToolCall, out: list[ClientEvent]) -> None:
        self._called = True
        if self._slot == "own_field" or not (self._waiting or call.state or call.own_id):
            return
        envelope = Envelope(self._issuer, self._waiting, call=call.state, own_id=call.own_id)
        self._waiting = []
        if not self._same_wire:
            call.state = None
        if self._slot == "id" and self._to_store is not None:
            # A provider's ids may repeat between conversations, so the store needs a new one.
            envelope.own_id = call.own_id or call.id
            call.id = STORED_ID_PREFIX + secrets.token_hex(12)
            self._to_store[call.id] = pack(envelope)
        elif self._slot == "id":
            call.id = pack_into_id(call.id, envelope)
        elif self._slot == "signature":
            call.signature = pack(envelope)
        elif self._slot == "block":
            envelope.for_id = call.id
            out.append(Signature(pack(envelope)))
        else:
            self._ledger.lose(Loss.STATE_DROPPED)
