"""Chains one choice's stages: think tags ─ markup ─ calls ─ carrier."""

from msgspec import Struct

from gateway.core.events import CUT_REASONS, ClientEvent, Finish, ProviderEvent, Stage
from gateway.core.prompt import AttemptContext
from gateway.reconcile.carrier.compaction import Compaction
from gateway.reconcile.carrier.stage import Carrier, Slot
from gateway.reconcile.reply.calls.release import CallRules, Calls
from gateway.reconcile.reply.markup.stage import Markup
from gateway.reconcile.reply.surrogates import Surrogates
from gateway.reconcile.reply.think import ThinkTags
from gateway.reconcile.toolbox import Toolbox
from gateway.wires.interface import Dialect


class ReplyOptions(Struct, omit_defaults=True):
    """What decides how a reply is read. A capture stores it."""

    stream: bool = False  # the client's wish
    choices: int = 1
    compacting: bool = False
    markup: bool = True
    think_tags: bool = True
    live_calls: bool = False
    pass_invalid: bool = False
    carry: bool = True
    max_reasoning_tokens: int | None = None
    event_bytes: int = 2**25


class Stages:
    """Runs one choice's events through the reconciler, from a provider's to a client's."""

    def __init__(
        self,
        context: AttemptContext,
        toolbox: Toolbox,
        dialect: Dialect,
        slot: Slot,
        options: ReplyOptions,
    ) -> None:
        ledger, budget = context.ledger, context.budget
        self._ledger = ledger
        rules = CallRules(
            usable_id=dialect.usable_id,
            live=options.live_calls and options.stream and dialect.live_calls != "never",
            serial=dialect.live_calls == "serial",
            pass_invalid=options.pass_invalid and dialect.carries_invalid_arguments,
        )
        self.finish: Finish | None = None
        self._think = ThinkTags(ledger) if options.think_tags else None
        self._before_calls: list[Stage[ProviderEvent]] = [self._think] if self._think else []
        if options.markup and toolbox.callable:
            self._before_calls.append(Markup(toolbox, ledger, budget))
        self.calls = Calls(toolbox, rules, ledger, budget)
        self._compaction = Compaction(budget) if options.compacting else None
        self._carrier = Carrier(slot, context.issuer, context.same_wire, ledger)

    def join_surrogates(self) -> None:
        """Adds the stage that joins split characters, once a reply turns out to need it."""
        stages = self._before_calls
        if not stages or type(stages[0]) is not Surrogates:
            stages.insert(0, Surrogates(self._ledger))

    def note_finish(self, finish: Finish) -> None:
        """Keeps a finish reason until the reply ends. A cut outranks any later reason."""
        if not self.cut:
            self.finish = finish

    @property
    def cut(self) -> bool:
        return self.finish is not None and self.finish.reason in CUT_REASONS

    def feed(self, event: ProviderEvent, out: list[ClientEvent]) -> None:
        if self._think and self._think.done:
            self._before_calls.remove(self._think)
            self._think = None
        events = [event]
        for stage in self._before_calls:
            passed: list[ProviderEvent] = []
            for item in events:
                stage.feed(item, passed)
            events = passed
        released: list[ClientEvent] = []
        for item in events:
            self.calls.feed(item, released)
        if self._compaction:
            released = self._compaction.summed_up(released)
        for ready in released:
            self._carrier.feed(ready, out)
