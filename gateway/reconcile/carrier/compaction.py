"""Answers a client that asks for its history to be compacted, for a provider that cannot."""

from gateway.core.errors import bad_reply
from gateway.core.events import (
    ClientEvent,
    Finish,
    ReasoningDelta,
    RefusalDelta,
    Signature,
    State,
    TextDelta,
)
from gateway.core.held_bytes import HeldBytes
from gateway.reconcile.carrier.envelope import Envelope, pack


class Compaction:
    """Turns a model's summary into the one opaque item that a compacting client expects."""

    def __init__(self, budget: HeldBytes) -> None:
        self._budget = budget
        self._summary: list[str] = []

    def summed_up(self, events: list[ClientEvent]) -> list[ClientEvent]:
        out: list[ClientEvent] = []
        for event in events:
            self._take(event, out)
        return out

    def _take(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        if type(event) is TextDelta:
            self._budget.hold(len(event.text))
            self._summary.append(event.text)
        elif type(event) is Finish:
            summary = "".join(self._summary)
            if event.reason != "stop" or not summary.strip():
                raise bad_reply(f"The model gave no complete summary (finish: {event.reason}).")
            out += [Signature(pack(Envelope(summary=summary)), compaction=True), event]
        elif type(event) not in (ReasoningDelta, RefusalDelta, State):
            out.append(event)
