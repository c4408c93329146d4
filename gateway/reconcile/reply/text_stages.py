"""Chains the stages that read a reply's text: split characters ─ think tags ─ markup."""

from msgspec import Struct

from gateway.core.budget import MemoryBudget
from gateway.core.events import ProviderEvent, Stage
from gateway.core.ledger import Ledger
from gateway.reconcile.reply.markup.stage import Markup
from gateway.reconcile.reply.surrogates import Surrogates
from gateway.reconcile.reply.think import ThinkTags
from gateway.reconcile.toolbox import Toolbox


class TextRules(Struct, frozen=True, kw_only=True):
    """What to look for in a reply's text."""

    think_tags: bool
    markup: bool
    bare_json_calls: bool  # a reply that is only a call in bare or fenced JSON counts
    pass_invalid: bool  # markup that does not parse stays text


class TextStages:
    """Finds the reasoning and the calls that a model wrote into one choice's text."""

    def __init__(
        self, toolbox: Toolbox, rules: TextRules, ledger: Ledger, budget: MemoryBudget
    ) -> None:
        self._ledger = ledger
        self._think = ThinkTags(ledger) if rules.think_tags else None
        self._stages: list[Stage[ProviderEvent]] = [self._think] if self._think else []
        if rules.markup and toolbox.callable:
            self._stages.append(Markup(toolbox, ledger, budget))

    def join_surrogates(self) -> None:
        """Adds the stage that joins split characters, once a reply turns out to need it."""
        if not self._stages or type(self._stages[0]) is not Surrogates:
            self._stages.insert(0, Surrogates(self._ledger))

    def run(self, event: ProviderEvent) -> list[ProviderEvent]:
        if self._think and self._think.done:
            self._stages.remove(self._think)
            self._think = None
        events = [event]
        for stage in self._stages:
            passed: list[ProviderEvent] = []
            for item in events:
                stage.feed(item, passed)
            events = passed
        return events
