"""Chains the stages that read a reply's text: split characters ─ think tags ─ markup."""

from msgspec import Struct

from gateway.core.budget import MemoryBudget
from gateway.core.events import ProviderEvent, Stage
from gateway.core.ledger import Ledger
from gateway.reconcile.reply.markup.lone_end import LoneThinkEnd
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
    prompted_thinking: bool = False  # <thinking> stays text, though drafts in it do not run


class TextStages:
    """Finds the reasoning and the calls that a model wrote into one choice's text."""

    def __init__(
        self, toolbox: Toolbox, rules: TextRules, ledger: Ledger, budget: MemoryBudget
    ) -> None:
        self._ledger = ledger
        self._think = ThinkTags(ledger, rules.prompted_thinking) if rules.think_tags else None
        self._lone_end = LoneThinkEnd(toolbox, ledger, budget) if rules.think_tags else None
        self._markup: Markup | None = None
        calls = rules.markup and toolbox.callable
        bare_json = rules.bare_json_calls and toolbox.callable
        if calls or bare_json or rules.think_tags:
            self._markup = Markup(
                toolbox,
                ledger,
                budget,
                calls=calls,
                channels=rules.think_tags,
                bare_json=bare_json,
                pass_invalid=rules.pass_invalid,
            )
        self._stages: list[Stage[ProviderEvent]] = [
            stage for stage in (self._think, self._markup) if stage
        ]

    def expect_whole_text(self) -> None:
        """Says that the reply came as one document, so that a lone </think> can split its text."""
        if self._lone_end:
            self._stages.insert(0, self._lone_end)
            self._lone_end = None

    def join_surrogates(self) -> None:
        """Adds the stage that joins split characters, once a reply turns out to need it."""
        if not any(type(stage) is Surrogates for stage in self._stages):
            self._stages.insert(0, Surrogates(self._ledger))

    def passes(self, text: str) -> bool:
        """Takes text that no stage would change. If it says no, the text must go to `run`."""
        if self._markup is None:
            return not self._stages
        return len(self._stages) == 1 and self._markup.passes(text)

    def run(self, event: ProviderEvent) -> list[ProviderEvent]:
        if self._think and self._think.done:
            self._stages.remove(self._think)
            self._think = None
        if self._markup and self._markup.done:
            self._stages.remove(self._markup)
            self._markup = None
        events = [event]
        for stage in self._stages:
            passed: list[ProviderEvent] = []
            for item in events:
                stage.feed(item, passed)
            events = passed
        return events
