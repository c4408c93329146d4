"""One choice's stages: think tags ─ markup ─ calls ─ carrier."""

from msgspec import Struct

from gateway.core.events import CUT_REASONS, Event, Finish, Stage
from gateway.core.prompt import Target
from gateway.reconcile.calls import CallRules, Calls
from gateway.reconcile.carrier import Carrier, Compaction, Slot
from gateway.reconcile.markup import Markup
from gateway.reconcile.surrogates import Surrogates
from gateway.reconcile.think import ThinkTags
from gateway.reconcile.toolbox import Toolbox
from gateway.wires.base import Dialect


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
    def __init__(
        self, target: Target, toolbox: Toolbox, dialect: Dialect, slot: Slot, options: ReplyOptions
    ) -> None:
        ledger = self._ledger = target.ledger
        live = options.live_calls and options.stream and dialect.live_calls != "never"
        passes = options.pass_invalid and dialect.carries_invalid_arguments
        rules = CallRules(dialect.usable_id, live, dialect.live_calls == "serial", passes)
        self.calls = Calls(toolbox, rules, ledger)
        self.finish: Finish | None = None
        self._stages: list[Stage] = []
        self._think = ThinkTags(ledger) if options.think_tags else None
        if self._think:
            self._stages.append(self._think)
        if options.markup and toolbox.callable:
            self._stages.append(Markup(toolbox, ledger))
        if options.compacting:
            self._stages.append(Compaction(ledger))
        self._stages += [self.calls, Carrier(slot, target.issuer, target.native, ledger)]

    def join_surrogates(self) -> None:
        """Added only once a reply turns out to need it."""
        if type(self._stages[0]) is not Surrogates:
            self._stages.insert(0, Surrogates(self._ledger))

    def note_finish(self, finish: Finish) -> None:
        """A finish reason is not yet the end. One that reports a cut outranks a later one."""
        if not self.cut:
            self.finish = finish

    @property
    def cut(self) -> bool:
        return self.finish is not None and self.finish.reason in CUT_REASONS

    def feed(self, event: Event, out: list[Event]) -> None:
        if self._think and self._think.done:
            self._stages.remove(self._think)
            self._think = None
        events = [event]
        for stage in self._stages:
            passed: list[Event] = []
            for item in events:
                stage.feed(item, passed)
            if not passed:
                return
            events = passed
        out += events
