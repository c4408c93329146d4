"""Reads a kept reply into parts that the page can show, as it was sent and with no repair.

The client's reply is read back from its bytes in the same way as the provider's, so the page
shows what really left the gateway.
"""

import contextlib

from gateway.core.errors import GatewayError
from gateway.core.events import (
    Break,
    BrokenCall,
    CallIndex,
    Choice,
    Finish,
    Fragment,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    Search,
    TextDelta,
    WireSpecific,
)
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import Json, loads, text_of
from gateway.core.ledger import Ledger
from gateway.core.prompt import AttemptContext
from gateway.core.quirks import Quirks
from gateway.wires import WIRES
from gateway.wires.errors.read import http_error
from gateway.wires.framing.framer import Framer, whole_documents
from gateway.wires.interface import Wire

_KINDS = {TextDelta: "text", ReasoningDelta: "reasoning", RefusalDelta: "refusal"}
_BINARY_STARTS = (b"\x00", b"\x01")


def read_reply(wire_name: str, status: int, data: bytes) -> Json:
    """The reply's parts, its finish reason and its error, as far as it has any of them."""
    parts, error = _Parts(), ""
    if status >= 300:
        error = http_error(status, data).message
    elif wire_name in WIRES:
        events: list[ProviderEvent] = []
        try:
            _read(WIRES[wire_name], data, events)
        except GatewayError as failure:
            error = failure.message
        except (TypeError, AttributeError, KeyError):
            error = "The reply has an unexpected shape."
        for event in events:
            parts.add(event)
    return {"parts": parts.joined(), "finish": parts.finish, "error": error}


def as_text(data: bytes) -> bytes:
    """A reply's body, with a binary event stream turned into one line for each event."""
    if data.startswith(_BINARY_STARTS):
        return b"\n".join(whole_documents(data))
    return data


def _documents(framer: Framer, data: bytes) -> list[bytes]:
    documents: list[bytes] = []
    with contextlib.suppress(GatewayError):  # what comes before a cut is still shown
        documents += framer.feed(data)
        documents += framer.close()
    return documents


def _read(wire: Wire, data: bytes, events: list[ProviderEvent]) -> None:
    context = AttemptContext(
        wire=wire.name,
        model="",
        issuer="",
        quirks=Quirks(),
        ledger=Ledger(),
        budget=HeldBytes(),
        same_wire=True,  # so that what only this wire has is kept
    )
    framer, reader = Framer(len(data)), wire.reader(context, False)
    sources = _documents(framer, data)
    reader.begin_batch(framer.streamed)
    for source in sources:
        try:
            document = loads(source)
        except ValueError:  # an end marker, a ping, or an event that was cut
            continue
        if isinstance(document, dict):
            reader.read(document, source, events)
    if reader.has_finish_reason:
        reader.close(events)


class _Parts:
    """Gathers events into parts. Fragments are joined by index alone, to show their faults."""

    def __init__(self) -> None:
        self.finish = ""
        self._parts: list[tuple[Json, list[str]]] = []  # each with the pieces of its text
        self._calls: dict[CallIndex, tuple[Json, list[str]]] = {}
        self._open_kind = ""

    def add(self, event: ProviderEvent) -> None:
        if isinstance(event, TextDelta | ReasoningDelta | RefusalDelta):
            if self._open_kind != _KINDS[type(event)]:
                self._begin(_KINDS[type(event)])
            self._parts[-1][1].append(event.text)
        elif isinstance(event, Fragment):
            self._add_fragment(event)
        elif isinstance(event, BrokenCall):
            self._begin("call", id="", name=event.name)[1].append(event.text)
        elif isinstance(event, WireSpecific) and event.content:
            self._begin("other", name=event.kind)[1].append(text_of(event.data))
        elif isinstance(event, MediaOutput):
            self._begin("other", name=event.mime)
        elif isinstance(event, Search):
            self._begin("other", name="web search")[1].append("\n".join(event.queries))
        elif isinstance(event, Break | Choice):
            self._open_kind = ""
        elif isinstance(event, Finish):
            self.finish = event.reason

    def joined(self) -> list[Json]:
        return [{**part, "text": "".join(pieces)} for part, pieces in self._parts]

    def _begin(self, kind: str, **fields: str) -> tuple[Json, list[str]]:
        self._open_kind = kind
        self._parts.append(({"kind": kind, **fields}, []))
        return self._parts[-1]

    def _add_fragment(self, fragment: Fragment) -> None:
        known = self._calls.get(fragment.index)
        if known is None or _begins_another(fragment, known[0]):
            known = self._calls[fragment.index] = self._begin("call", id="", name="")
        call, pieces = known
        call["id"], call["name"] = call["id"] or fragment.id, call["name"] or fragment.name
        # Some wires end a call by saying all of its arguments again.
        if not (fragment.whole and "".join(pieces) == fragment.arguments):
            pieces.append(fragment.arguments)


def _begins_another(fragment: Fragment, call: Json) -> bool:
    """Whether a fragment that shares a call's index has a header of its own."""
    is_same = fragment.id and (fragment.id, fragment.name) == (call["id"], call["name"])
    return bool(fragment.name and call["name"] and not is_same)
