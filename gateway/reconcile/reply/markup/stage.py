"""Recovers tool calls that a model wrote as text."""

from gateway.core.events import (
    ASIDES,
    CUT_REASONS,
    Break,
    BrokenCall,
    Finish,
    Fragment,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
)
from gateway.core.held_bytes import HeldBytes
from gateway.core.ledger import Check, Ledger, Loss, Repair
from gateway.reconcile.reply.checks.lookback import Lookback
from gateway.reconcile.reply.checks.quotes import key_of_broken, keys_of
from gateway.reconcile.reply.markup.cursor import Found
from gateway.reconcile.reply.markup.held import HeldCalls
from gateway.reconcile.reply.markup.reasoning import CallsInReasoning
from gateway.reconcile.reply.markup.splitter import Broken, Piece, Splitter, markers
from gateway.reconcile.reply.prose_check import ProseCheck, any_prose
from gateway.reconcile.reply.think import LONGEST_TAG, THINK_END
from gateway.reconcile.toolbox import Toolbox


class Markup:
    """The stage that turns markup in the text or the reasoning into call fragments.

    It reads channels even where it does not look for `calls`. Once `done`, it only passes events.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        ledger: Ledger,
        budget: HeldBytes,
        lookback: Lookback,
        *,
        calls: bool,
        channels: bool,
        bare_json: bool,
        pass_invalid: bool,
        emulated: bool,
    ) -> None:
        self._toolbox = toolbox
        self._ledger = ledger
        self._budget = budget
        self._lookback = lookback
        self._finds_calls = calls
        self._pass_invalid = pass_invalid
        self._drops_cut_calls = emulated
        self._sought = markers(
            calls=calls, channels=channels, bare_json=bare_json, emulated=emulated
        )
        self._text = Splitter(toolbox, self._sought, budget)
        self._drafts = CallsInReasoning(toolbox, budget)
        self._held = HeldCalls(budget)
        self._broken: Broken | None = None  # all text after it may be part of it
        self._after_fault: list[str] = []
        self._tail = ""  # the end of that text
        self._in_analysis = False  # the text is a harmony message that holds reasoning
        self._reasoned = False
        self._answered = False
        self._native_names: set[str] = set()
        self._count = 0
        self.ends_in_thought = False  # the text opened with a think tag that never closed
        self.done = False

    def text_check(self) -> ProseCheck | None:
        """None unless the answer has begun, and nothing of it is held."""
        is_ordinary = not (self._in_analysis or self._held.entries or self._broken)
        return self._text.passes if self._answered and self._finds_calls and is_ordinary else None

    def reasoning_check(self) -> ProseCheck | None:
        return self._drafts.prose_check() if self._finds_calls else any_prose

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if type(event) is TextDelta:
            if not self._answered and self._holds_first_text(event, out):
                return
            ordinary = not (self._in_analysis or self._held.entries or self._broken)
            if ordinary and self._text.passes(event.text):
                out.append(event)
            else:
                self._read(event.text, out)
            if not self._finds_calls:
                self.done = self._text.plain and not (self._held.entries or self._broken)
        elif type(event) is ReasoningDelta and not self._answered:
            self._reasoned = True
            if self._finds_calls:
                self._drafts.feed(event, out)
            else:
                out.append(event)
        elif type(event) in (Fragment, RefusalDelta):
            self._answer_follows(out)
            if not self._native_names:
                self._as_reasoning(self._held.take_drafts(last_may_run=False), out)
            self._note_native(event.name if type(event) is Fragment else "")
            out.append(event)
        elif type(event) is Finish:
            self._finish(event, out)
        else:
            if type(event) not in ASIDES:
                self._drafts.end_block(out)
            if type(event) is Break:
                self._read("", out, last=True)
            (self._drafts.held or out).append(event)

    def _holds_first_text(self, event: TextDelta, out: list[ProviderEvent]) -> bool:
        """White space after drafted markup is no answer, and waits with it."""
        if event.text.isspace():
            self._drafts.end_block(out)
        else:
            self._answer_follows(out)
        if self._drafts.held:
            self._budget.hold(len(event.text))
            self._drafts.held.append(event)
        return bool(self._drafts.held)

    def _answer_follows(self, out: list[ProviderEvent]) -> None:
        if not self._answered:
            self._answered = True
            self._drafts.end_block(out)
            self._drafts.release(out)

    def _note_native(self, name: str) -> None:
        if name not in self._native_names:
            self._budget.hold(len(name))
            self._native_names.add(name)

    def _read(self, text: str, out: list[ProviderEvent], last: bool = False) -> None:
        while True:
            if self._broken is None:
                for piece in self._text.feed(text, last=last):
                    self._take(piece, out)
                if self._broken is None:
                    return
                text = self._broken.rest
            after_reasoning = self._follow_fault(text, out)
            if after_reasoning is None:
                return
            text = after_reasoning

    def _take(self, piece: Piece, out: list[ProviderEvent]) -> None:
        if isinstance(piece, str):
            self._say(piece, out)
        elif isinstance(piece, Broken):
            self._broken = piece
            self._hold_or_say(piece.source, out)
        else:
            if piece.channel:
                self._ledger.repair_once(Repair.CHANNEL_TAGS)
                self._in_analysis = piece.channel == "reasoning"
            if self._in_analysis and not piece.channel:
                out.append(ReasoningDelta(piece.source))
            elif piece.calls and self._is_quoted(keys_of(piece, self._toolbox)):
                self._say(piece.source, out)
            elif piece.calls or not piece.channel:
                self._held.add(piece)

    def _is_quoted(self, keys: list[str]) -> bool:
        """Whether the same markup stands in the conversation, and so is only being repeated."""
        is_quoted = self._lookback.is_quoted(keys)
        if is_quoted:
            self._ledger.fail(Check.QUOTED_CALL)
        return is_quoted

    def _say(self, text: str, out: list[ProviderEvent]) -> None:
        if text:
            self._held.note_prose(text)
            out.append(ReasoningDelta(text) if self._in_analysis else TextDelta(text))

    def _hold_or_say(self, text: str, out: list[ProviderEvent]) -> None:
        if self._pass_invalid and not self._drops_cut_calls:
            self._say(text, out)
        else:
            self._budget.hold(len(text))
            self._after_fault.append(text)

    def _follow_fault(self, text: str, out: list[ProviderEvent]) -> str | None:
        """Takes text after broken markup. If that proves to be a draft, returns the answer."""
        seen = self._tail + text
        end = None if self._reasoned else THINK_END.search(seen)
        if end is None:
            self._tail = seen[-LONGEST_TAG:]
            self._hold_or_say(text, out)
            return None
        cut = end.end() - len(self._tail)
        self._say("".join(self._after_fault) + text[:cut], out)
        self._broken, self._after_fault, self._tail, self._reasoned = None, [], "", True
        self._text = Splitter(self._toolbox, self._sought, self._budget)
        return text[cut:]

    def _as_reasoning(self, drafts: list[Found], out: list[ProviderEvent]) -> None:
        for draft in drafts:
            self._ledger.repair_once(Repair.THINK_TAGS)
            out.append(ReasoningDelta(draft.source))

    def _finish(self, finish: Finish, out: list[ProviderEvent]) -> None:
        whole = finish.reason not in CUT_REASONS
        self._drafts.end_block(out)
        self._text.was_cut = not whole
        self._read("", out, last=True)
        drafted = [held for held in self._drafts.held if isinstance(held, Found) and whole]
        keys = [key for found in drafted for key in keys_of(found, self._toolbox)]
        calls = self._drafts.release(out, run=whole and not (keys and self._is_quoted(keys)))
        last_may_run = whole and not (self._native_names or self._broken)
        drafts = self._held.take_drafts(last_may_run=last_may_run, unclosed=self.ends_in_thought)
        self._as_reasoning(drafts, out)
        failed = []
        if unsure := self._held.take_unsure():
            if whole and not self._pass_invalid:
                failed.append(_broken_call(unsure[0], unsure[0].source))
            elif not whole and self._drops_cut_calls:
                self._note_truncated()
            else:
                out += [TextDelta(found.source) for found in unsure[1]]
        if not whole:
            self._as_reasoning(self._held.take_talked_about(), out)
        if self._broken:
            failed += self._end_broken(self._broken, whole, out)
        for found in calls + [found for found, _ in self._held.entries]:
            self._call(found, out)
        out += failed
        out.append(Finish("tool_calls") if self._count and finish.reason == "stop" else finish)

    def _end_broken(
        self, broken: Broken, whole: bool, out: list[ProviderEvent]
    ) -> list[BrokenCall]:
        """Decides whether broken markup stays text, is dropped as cut, or is a broken call."""
        text, failed = "".join(self._after_fault), []
        markup, prose = _split_after_last(text, broken.closing)
        # A server that parses a call may leave some of its markup behind.
        is_left_over = broken.name in self._native_names
        stays_text = is_left_over or self.ends_in_thought or broken.lead.quotes(prose)
        if not (stays_text or (whole and self._is_quoted([key_of_broken(markup)]))):
            if whole and not self._pass_invalid:
                text, failed = prose, [_broken_call(broken, markup)]
            elif not whole and self._drops_cut_calls:
                text = prose
                self._note_truncated()
        self._say(text, out)
        return failed

    def _note_truncated(self) -> None:
        self._ledger.lose(Loss.CALL_TRUNCATED)
        self._ledger.calls.append("truncated")

    def _call(self, found: Found, out: list[ProviderEvent]) -> None:
        for name, arguments in found.calls:
            self._count += 1
            self._ledger.repair(
                Repair.BARE_JSON_RECOVERED if found.bare else Repair.MARKUP_RECOVERED
            )
            out.append(
                Fragment(f"text {self._count}", "", name, arguments, whole=True, recovered=True)
            )


def _split_after_last(text: str, closing: str) -> tuple[str, str]:
    """Broken markup, and the prose after its last closing tag."""
    end = text.rfind(closing)
    prose = text[end + len(closing) :]
    if end < 0 or not closing or "<" in prose:
        return text, ""
    return text[: end + len(closing)], prose


def _broken_call(broken: Broken, text: str) -> BrokenCall:
    call = f"a call to `{broken.name[:128]}`" if broken.name else "a tool call"
    problem = f"The model wrote {call} that does not parse: {broken.fault}."
    return BrokenCall(problem=problem, name=broken.name, text=text, written_as_text=True)
