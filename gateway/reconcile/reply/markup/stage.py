"""Recovers tool calls that a model wrote as text."""

from gateway.core.budget import MemoryBudget
from gateway.core.events import (
    Break,
    Finish,
    Fragment,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
    WireSpecific,
)
from gateway.core.ledger import Ledger, Repair
from gateway.reconcile.reply.markup.cursor import Found
from gateway.reconcile.reply.markup.splitter import Splitter
from gateway.reconcile.toolbox import Toolbox

_THINK_END = "</think>"


class Markup:
    """The stage that turns markup in the text or the reasoning into call fragments."""

    def __init__(self, toolbox: Toolbox, ledger: Ledger, budget: MemoryBudget) -> None:
        self._toolbox = toolbox
        self._ledger = ledger
        self._budget = budget
        self._text: Splitter | None = None
        self._reasoning: Splitter | None = None
        self._in_analysis = False  # the text is a harmony message that holds reasoning
        self._answered = False
        # Markup that so far ends the reasoning, and what came after it. It is a draft if an
        # answer follows, and a call if the reply ends.
        self._drafted: list[Found | ProviderEvent] = []
        # Calls found in the text. Some chat templates write the opening <think> themselves, so
        # a later </think> shows that those before it were drafts too.
        self._found: list[Found] = []
        self._before_think_end = 0
        self._tail = ""
        self._count = 0

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if type(event) is TextDelta:
            if not self._answered and self._holds_first_text(event, out):
                return
            self._text = self._text or Splitter(self._toolbox, self._budget)
            if not self._in_analysis and not self._found and self._text.passes(event.text):
                out.append(event)
            else:
                self._take_text(self._text.feed(event.text), out)
        elif type(event) is ReasoningDelta and not self._answered:
            self._reasoning = self._reasoning or Splitter(self._toolbox, self._budget)
            if not self._drafted and self._reasoning.passes(event.text):
                out.append(event)
            else:
                self._take_reasoning(self._reasoning.feed(event.text), out)
        elif type(event) in (Fragment, RefusalDelta):
            self._answer_follows(out)
            out.append(event)
        elif type(event) is Finish:
            self._end_blocks(out)
            self._release_drafts(event.reason in ("stop", "tool_calls"), out)
            for found in self._found:
                self._call(found, out)
            called = self._count and event.reason == "stop"
            out.append(Finish("tool_calls") if called else event)
        else:
            if type(event) is Break:
                self._end_blocks(out)
            elif type(event) is not WireSpecific:
                self._end_reasoning(out)
            (self._drafted if self._drafted else out).append(event)

    def _holds_first_text(self, event: TextDelta, out: list[ProviderEvent]) -> bool:
        """White space after drafted markup is no answer, and waits with it."""
        if event.text.isspace():
            self._end_reasoning(out)
        else:
            self._answer_follows(out)
        if self._drafted:
            self._budget.hold(len(event.text))
            self._drafted.append(event)
        return bool(self._drafted)

    def _take_text(self, pieces: list[str | Found], out: list[ProviderEvent]) -> None:
        for piece in pieces:
            if isinstance(piece, str):
                if self._found:
                    self._watch_for_think_end(piece, out)
                out.append(ReasoningDelta(piece) if self._in_analysis else TextDelta(piece))
                continue
            if piece.channel:
                self._ledger.repair_once(Repair.CHANNEL_TAGS)
                self._in_analysis = piece.channel == "reasoning"
            if self._in_analysis and piece.calls:
                out.append(ReasoningDelta(piece.source))
            elif piece.calls or not piece.channel:
                if piece.calls:
                    self._demote_to_reasoning(out)
                self._budget.hold(len(piece.source))
                self._found.append(piece)

    def _watch_for_think_end(self, text: str, out: list[ProviderEvent]) -> None:
        after = text
        if not self._before_think_end:
            _, closed, after = (self._tail + text).partition(_THINK_END)
            self._tail = (self._tail + text)[1 - len(_THINK_END) :]
            self._before_think_end = len(self._found) if closed else 0
        if after.strip():
            self._demote_to_reasoning(out)

    def _demote_to_reasoning(self, out: list[ProviderEvent]) -> None:
        if self._before_think_end:
            self._ledger.repair_once(Repair.THINK_TAGS)
        out += [ReasoningDelta(found.source) for found in self._found[: self._before_think_end]]
        del self._found[: self._before_think_end]
        self._before_think_end, self._tail = 0, ""

    def _take_reasoning(self, pieces: list[str | Found], out: list[ProviderEvent]) -> None:
        for piece in pieces:
            if isinstance(piece, Found):
                self._budget.hold(len(piece.source))
                self._drafted.append(piece)
            elif self._drafted and piece.isspace():
                self._budget.hold(len(piece))
                self._drafted.append(ReasoningDelta(piece))
            else:
                self._release_drafts(False, out)
                out.append(ReasoningDelta(piece))

    def _end_reasoning(self, out: list[ProviderEvent]) -> None:
        if self._reasoning:
            self._take_reasoning(self._reasoning.feed("", last=True), out)
            self._reasoning = None

    def _end_blocks(self, out: list[ProviderEvent]) -> None:
        self._end_reasoning(out)
        if self._text:
            self._take_text(self._text.feed("", last=True), out)

    def _answer_follows(self, out: list[ProviderEvent]) -> None:
        if not self._answered:
            self._answered = True
            self._end_reasoning(out)
            self._release_drafts(False, out)

    def _release_drafts(self, run: bool, out: list[ProviderEvent]) -> None:
        for held in self._drafted:
            if not isinstance(held, Found):
                out.append(held)
            elif run and held.channel in ("", "between"):
                self._call(held, out)
            else:
                out.append(ReasoningDelta(held.source))
        self._drafted = []

    def _call(self, found: Found, out: list[ProviderEvent]) -> None:
        for name, arguments in found.calls:
            self._count += 1
            self._ledger.repair(Repair.MARKUP_RECOVERED)
            out.append(
                Fragment(f"text {self._count}", "", name, arguments, whole=True, recovered=True)
            )
