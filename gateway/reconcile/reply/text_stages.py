"""Chains the stages that read a reply's text: split characters ─ think tags ─ markup."""

import re

from msgspec import Struct

from gateway.core.budget import MemoryBudget
from gateway.core.events import Finish, ProviderEvent, Stage, TextDelta
from gateway.core.ledger import Ledger
from gateway.reconcile.reply.markup.formats import CHANNELS
from gateway.reconcile.reply.markup.lone_end import LoneThinkEnd
from gateway.reconcile.reply.markup.stage import Markup
from gateway.reconcile.reply.surrogates import Surrogates
from gateway.reconcile.reply.think import THINK_TAGS, ThinkTags
from gateway.reconcile.toolbox import Toolbox

_FIRST_CHARACTERS = {tag[0] for tag in (*THINK_TAGS, *THINK_TAGS.values(), *CHANNELS)}
_TAG_START = re.compile(f"[{re.escape(''.join(_FIRST_CHARACTERS))}]")


class TextRules(Struct, frozen=True, kw_only=True):
    """What to look for in a reply's text."""

    think_tags: bool
    markup: bool
    bare_json_calls: bool  # a reply that is only a call in bare or fenced JSON counts
    pass_invalid: bool  # markup that does not parse stays text
    emulated_tools: bool = (
        False  # the gateway asked for markup, which then counts as native calls do
    )
    prompted_thinking: bool = False  # <thinking> stays text, though drafts in it do not run
    prompted_tags: tuple[str, ...] = ()  # so do these, and their closing tags when alone


class TextStages(Struct, eq=False):
    """Finds the reasoning and the calls that a model wrote into one choice's text."""

    _toolbox: Toolbox
    _rules: TextRules
    _ledger: Ledger
    _budget: MemoryBudget
    _has_begun: bool = False
    _is_whole: bool = False
    _joins_surrogates: bool = False
    _think: ThinkTags | None = None
    _markup: Markup | None = None
    _stages: list[Stage[ProviderEvent]] = []

    def expect_whole_text(self) -> None:
        """Says that the reply came as one document, so that a lone </think> can split its text."""
        if self._rules.think_tags and not self._is_whole:
            self._is_whole = True
            kept = self._rules.prompted_tags
            self._stages.insert(0, LoneThinkEnd(self._toolbox, self._ledger, self._budget, kept))

    def join_surrogates(self) -> None:
        """Adds the stage that joins split characters, once a reply turns out to need it."""
        if not self._joins_surrogates:
            self._joins_surrogates = True
            self._stages.insert(0, Surrogates(self._ledger))

    def passes(self, text: str) -> bool:
        """Takes text that no stage would change. If it says no, the text must go to `run`."""
        if self._markup is None:
            return not self._stages
        return len(self._stages) == 1 and self._markup.passes(text)

    def run(self, event: ProviderEvent) -> list[ProviderEvent]:
        if not self._has_begun:
            self._begin(event)
        if self._think and self._think.done:
            self._stages.remove(self._think)
            self._think = None
        if self._markup and self._markup.done:
            self._stages.remove(self._markup)
            self._markup = None
        if type(event) is Finish and self._think and self._markup:
            self._markup.ends_in_thought = self._think.is_in_kept_tag
        events = [event]
        for stage in self._stages:
            passed: list[ProviderEvent] = []
            for item in events:
                stage.feed(item, passed)
            events = passed
        return events

    def _begin(self, first: ProviderEvent) -> None:
        """Adds the stages that the reply needs. One that opens as prose has no reasoning in tags."""
        self._has_begun = True
        rules, toolbox = self._rules, self._toolbox
        if not self._joins_surrogates and is_plain_prose(first):
            self._stages.clear()  # there is no lone </think> in it to look for
        elif rules.think_tags:
            kept = rules.prompted_tags + (("<thinking>",) if rules.prompted_thinking else ())
            self._think = ThinkTags(self._ledger, kept)
            self._stages.append(self._think)
        calls = rules.markup and toolbox.callable
        bare_json = rules.bare_json_calls and toolbox.callable
        if calls or bare_json or self._think:
            self._markup = Markup(
                toolbox,
                self._ledger,
                self._budget,
                calls=calls,
                channels=rules.think_tags,
                bare_json=bare_json,
                pass_invalid=rules.pass_invalid,
                emulated=rules.emulated_tools,
            )
            self._stages.append(self._markup)


def is_plain_prose(event: ProviderEvent) -> bool:
    """Whether an event is words, with nothing in them that could begin a think or channel tag."""
    return (
        type(event) is TextDelta and bool(event.text.strip()) and not _TAG_START.search(event.text)
    )
