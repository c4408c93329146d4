"""Watches a reply's reasoning for a call that ends it."""

from gateway.core.events import ProviderEvent, ReasoningDelta
from gateway.core.held_bytes import HeldBytes
from gateway.reconcile.reply.markup.cursor import Found
from gateway.reconcile.reply.markup.splitter import Piece, Splitter, markers
from gateway.reconcile.reply.prose_check import ProseCheck
from gateway.reconcile.toolbox import Toolbox


class CallsInReasoning:
    """Holds markup for as long as it ends the reasoning. It runs only if the reply ends there."""

    def __init__(self, toolbox: Toolbox, budget: HeldBytes) -> None:
        self._toolbox = toolbox
        self._budget = budget
        self._splitter: Splitter | None = None
        self.held: list[Found | ProviderEvent] = []  # the markup, and what came after it

    def prose_check(self) -> ProseCheck | None:
        """None while markup is held, or no block of reasoning is open."""
        return self._splitter.passes if self._splitter and not self.held else None

    def feed(self, event: ReasoningDelta, out: list[ProviderEvent]) -> None:
        self._splitter = self._splitter or Splitter(
            self._toolbox, markers(calls=True), self._budget, drafts=True
        )
        if not self.held and self._splitter.passes(event.text):
            out.append(event)
        else:
            self._take(self._splitter.feed(event.text), out)

    def end_block(self, out: list[ProviderEvent]) -> None:
        if self._splitter:
            self._take(self._splitter.feed("", last=True), out)
            self._splitter = None

    def release(self, out: list[ProviderEvent], *, run: bool = False) -> list[Found]:
        """Gives the markup back as reasoning. With `run`, its calls are returned instead."""
        calls = []
        for held in self.held:
            if not isinstance(held, Found):
                out.append(held)
            elif run and held.channel in ("", "between"):
                calls.append(held)
            else:
                out.append(ReasoningDelta(held.source))
        self.held = []
        return calls

    def _take(self, pieces: list[Piece], out: list[ProviderEvent]) -> None:
        for piece in pieces:
            if isinstance(piece, Found):
                self._budget.hold(len(piece.source))
                self.held.append(piece)
                continue
            assert isinstance(piece, str)
            if self.held and piece.isspace():
                self._budget.hold(len(piece))
                self.held.append(ReasoningDelta(piece))
            else:
                self.release(out)
                out.append(ReasoningDelta(piece))
