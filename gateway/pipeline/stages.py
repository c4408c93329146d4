"""Chains one choice's stages: think tags ─ stops ─ markup ─ prefill ─ calls ─ review ─ carrier."""

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import (
    CUT_REASONS,
    ClientEvent,
    Finish,
    ProviderEvent,
    ReasoningDelta,
    ReconciledEvent,
    TextDelta,
    Usage,
    WireSpecific,
    is_commentary_mark,
)
from gateway.core.prompt import AttemptContext
from gateway.reconcile.carrier.compaction import Compaction
from gateway.reconcile.carrier.stage import Carrier, Slot
from gateway.reconcile.reply.calls.release import CallRules, Calls
from gateway.reconcile.reply.checks.asked import Asked
from gateway.reconcile.reply.checks.json_answer import JsonAnswer
from gateway.reconcile.reply.checks.lookback import Lookback
from gateway.reconcile.reply.options import ReplyOptions
from gateway.reconcile.reply.prefill import RepeatedPrefill
from gateway.reconcile.reply.prose_check import ProseCheck, any_prose
from gateway.reconcile.reply.review.so_far import ReplySoFar
from gateway.reconcile.reply.review.stage import Review
from gateway.reconcile.reply.text_stages import TextStages
from gateway.reconcile.toolbox import Toolbox
from gateway.wires.interface import Dialect


class Continuation(Struct):
    """What a re-ask takes over from the attempts before it."""

    so_far: ReplySoFar
    carrier: Carrier  # which may hold state for the first call that leaves
    usage: Usage | None  # the first input, and all output


class Stages:
    """Runs one choice's events through the reconciler, from a provider's to a client's."""

    def __init__(
        self,
        context: AttemptContext,
        toolbox: Toolbox,
        dialect: Dialect,
        slot: Slot,
        options: ReplyOptions,
        lookback: Lookback,
        earlier: Continuation | None = None,
    ) -> None:
        ledger, budget = context.ledger, context.budget
        wants_live = options.live_calls and options.stream and dialect.live_calls != "never"
        rules = CallRules(
            usable_id=dialect.usable_id,
            live=wants_live and options.review.mode != "none" and earlier is None,
            serial=dialect.live_calls == "serial",
            pass_invalid=options.pass_invalid and dialect.carries_invalid_arguments,
        )
        self.finish: Finish | None = None
        self._flowing: type | None = None  # the kind of delta that last passed all stages as it was
        self._passes: ProseCheck = any_prose  # all that more of that kind has to pass
        self._stops = options.review.stops
        self.text = TextStages(toolbox, options, ledger, budget, lookback)
        repetition = None if earlier and earlier.so_far.has_answer else options.repetition
        self._prefill = RepeatedPrefill(repetition, budget) if repetition else None
        self.calls = Calls(toolbox, rules, ledger, budget)
        self._json = None
        if wanted := options.review.answer:
            may_go_live = options.stream and not wanted.is_prompted and earlier is None
            self._json = JsonAnswer(wanted, ledger, budget, may_go_live=may_go_live)
        so_far = earlier.so_far if earlier else ReplySoFar()
        asked = Asked(options.review, toolbox, lookback, ledger, budget, so_far.doubted)
        self.review = Review(asked, so_far, self._json)
        self._compaction = Compaction(budget) if options.compacting else None
        self.carrier = earlier.carrier if earlier else Carrier(slot, context)

    def note_finish(self, finish: Finish) -> None:
        """Keeps a finish reason until the reply ends. A cut outranks any later reason."""
        if finish.stop_sequence is not None and finish.stop_sequence not in self._stops:
            # Servers name their own end tokens too, and some only say that a sequence was met.
            is_the_only_one = not finish.stop_sequence and len(self._stops) == 1
            finish.stop_sequence = self._stops[0] if is_the_only_one else None
        if not self.cut:
            self.finish = finish

    def expect_whole_text(self) -> None:
        """Says that the reply came as one document."""
        self._flowing = None
        self.text.expect_whole_text()
        if self._json:
            self._json.hold_all()

    def join_surrogates(self) -> None:
        """Says that the text may hold half characters."""
        self._flowing = None
        self.text.join_surrogates()

    @property
    def cut(self) -> bool:
        return self.finish is not None and self.finish.reason in CUT_REASONS

    @property
    def holds_answer(self) -> bool:
        """Whether a call has begun, or text that waits for the checks of a JSON answer."""
        return self.calls.begun or (self._json is not None and self._json.has_begun)

    def reasoning_check(self) -> ProseCheck | None:
        """All that more reasoning has to pass, if the last event was reasoning that left as it came."""
        return self._passes if self._flowing is ReasoningDelta else None

    def feed(self, event: ProviderEvent, out: list[ClientEvent]) -> None:
        # More prose of the kind that is flowing concerns few stages, and metadata amid it none.
        if type(event) is ReasoningDelta:
            if self._flowing is ReasoningDelta and self._passes(event.text):
                out.append(event)
                return
        elif type(event) is TextDelta:
            if self._flowing is TextDelta and self._passes(event.text):
                self.review.take_text(event, out)
                return
        elif type(event) is WireSpecific and self._flowing is ReasoningDelta:
            is_metadata = not (event.content or is_commentary_mark(event))
            if is_metadata and not self._json:
                out.append(event)
                return
        self.feed_found(self.text.run(event), out)
        self._flowing = None
        has_passed = bool(out) and out[-1] is event and not (self.calls.begun or self._compaction)
        if has_passed and (check := self.text.check_for(type(event))):
            self._flowing, self._passes = type(event), check

    def feed_found(self, events: list[ProviderEvent], out: list[ClientEvent]) -> None:
        """Takes events whose text has been searched already."""
        reconciled: list[ReconciledEvent] = []
        for event in self._prefill.run(events) if self._prefill else events:
            self.calls.feed(event, reconciled)
        promised_call = self.finish is not None and self.finish.reason == "tool_calls"
        was_stopped = self.text.stops is not None and bool(self.text.stops.met)
        self._pass_on(self.review.run(reconciled, promised_call and not was_stopped), out)

    def interrupt(self, error: GatewayError, out: list[ClientEvent]) -> None:
        """Takes a broken call that has ended the reply early."""
        released: list[ClientEvent] = []
        self.review.interrupt(error, released)
        self._pass_on(released, out)

    def _pass_on(self, released: list[ClientEvent], out: list[ClientEvent]) -> None:
        if self._compaction:
            released = self._compaction.summed_up(released)
        for ready in released:
            self.carrier.feed(ready, out)
