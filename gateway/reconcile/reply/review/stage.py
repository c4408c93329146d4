"""Lets through the calls that the client may run."""

from gateway.core.errors import broken_call
from gateway.core.events import BrokenCall, ClientEvent, ReconciledEvent
from gateway.core.ledger import Ledger


class Review:
    """The stage after the reconciler. It fails the reply on a broken one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def feed(self, event: ReconciledEvent, out: list[ClientEvent]) -> None:
        if type(event) is BrokenCall:
            raise broken_call(event.problem)
        out.append(event)
