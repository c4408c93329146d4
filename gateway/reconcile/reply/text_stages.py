"""Chains the stages that read a reply's text: split characters ─ think tags ─ stops ─ markup."""

from gateway.core.events import (
    ASIDES,
    BrokenCall,
    Finish,
    Fragment,
    ProviderEvent,
    ReasoningDelta,
    Stage,
    TextDelta,
)
from gateway.core.held_bytes import HeldBytes
from gateway.core.ledger import Ledger
from gateway.reconcile.reply.checks.lookback import Lookback
from gateway.reconcile.reply.checks.stops import StopSequences
from gateway.reconcile.reply.citations import move_back
from gateway.reconcile.reply.markup.lone_end import LoneThinkEnd
from gateway.reconcile.reply.markup.stage import Markup
from gateway.reconcile.reply.options import ReplyOptions
from gateway.reconcile.reply.prose_check import ProseCheck, any_prose
from gateway.reconcile.reply.surrogates import Surrogates
from gateway.reconcile.reply.think import ThinkTags
from gateway.reconcile.toolbox import Toolbox


class TextStages:
    """Finds the reasoning and the calls that a model wrote into one choice's text."""

    def __init__(
        self,
        toolbox: Toolbox,
        options: ReplyOptions,
        ledger: Ledger,
        budget: HeldBytes,
        lookback: Lookback,
    ) -> None:
        self._toolbox = toolbox
        self._options = options
        self._ledger = ledger
        self._budget = budget
        self._lookback = lookback
        stops = options.review.stops
        self.stops = StopSequences(stops, ledger) if stops else None
        self._has_begun = False
        self._is_whole = False
        self._joins_surrogates = False
        self._think: ThinkTags | None = None
        self._markup: Markup | None = None
        self._stages: list[Stage[ProviderEvent]] = []
        self._trimmers: list[ThinkTags | LoneThinkEnd] = []  # they take reasoning off the text

    def expect_whole_text(self) -> None:
        """Says that the reply came as one document, so that a lone </think> can split its text."""
        if self._options.think_tags and not self._is_whole:
            self._is_whole = True
            kept = self._options.prompted_tags
            lone_end = LoneThinkEnd(self._toolbox, self._ledger, self._budget, kept)
            self._stages.insert(0, lone_end)
            self._trimmers.append(lone_end)

    def join_surrogates(self) -> None:
        """Adds the stage that joins split characters, once a reply turns out to need it."""
        if not self._joins_surrogates:
            self._joins_surrogates = True
            self._stages.insert(0, Surrogates(self._ledger))

    def check_for(self, kind: type) -> ProseCheck | None:
        """The check that more prose of this kind can take in place of `run`, until `run` is called."""
        if kind is TextDelta and len(self._stages) == bool(self._markup):
            return self._markup.text_check() if self._markup else any_prose
        if kind is ReasoningDelta and not (self._joins_surrogates or self._is_whole):
            return self._markup.reasoning_check() if self._markup else any_prose
        return None

    def run(self, event: ProviderEvent) -> list[ProviderEvent]:
        if not self._has_begun:
            self._begin()
        if self._think and self._think.done:
            self._stages.remove(self._think)
            self._think = None
        if self._markup and self._markup.done:
            self._stages.remove(self._markup)
            self._markup = None
        if type(event) is Finish and self._think and self._markup:
            self._markup.ends_in_thought = self._think.is_in_kept_tag
        if type(event) in ASIDES:
            move_back(event, sum(stage.removed for stage in self._trimmers))
        events = [event]
        for stage in self._stages:
            passed: list[ProviderEvent] = []
            for item in events:
                stage.feed(item, passed)
            events = passed
        return events

    def _begin(self) -> None:
        """Adds the stages that the reply needs."""
        self._has_begun = True
        options, toolbox = self._options, self._toolbox
        if options.think_tags:
            kept = options.prompted_tags + (("<thinking>",) if options.prompted_thinking else ())
            self._think = ThinkTags(self._ledger, kept)
            self._stages.append(self._think)
            self._trimmers.append(self._think)
        if self.stops:
            self._stages.append(self.stops)
        calls = options.markup and toolbox.callable
        bare_json = options.bare_json_calls and toolbox.callable
        if calls or bare_json or self._think:
            self._markup = Markup(
                toolbox,
                self._ledger,
                self._budget,
                self._lookback,
                calls=calls,
                channels=options.think_tags,
                bare_json=bare_json,
                pass_invalid=options.pass_invalid,
                emulated=options.emulated_tools,
            )
            self._stages.append(self._markup)


def calls_in_refusal(
    text: str, problem: str, toolbox: Toolbox, budget: HeldBytes, lookback: Lookback
) -> list[ProviderEvent]:
    """The quote's text and calls. If it holds no call that can be read, it is one broken call."""
    stages = TextStages(toolbox, ReplyOptions(bare_json_calls=True), Ledger(), budget, lookback)
    events = stages.run(TextDelta(text)) + stages.run(Finish("stop"))
    kinds = set(map(type, events))
    if Fragment not in kinds or BrokenCall in kinds:
        return [BrokenCall(problem=problem, text=text, written_as_text=True)]
    return [event for event in events if type(event) is not Finish]
