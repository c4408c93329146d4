"""Reads the calls in a reply that a provider refused, but quoted in its error."""

from gateway.core.budget import MemoryBudget
from gateway.core.events import BrokenCall, Finish, Fragment, ProviderEvent, TextDelta
from gateway.core.ledger import Ledger
from gateway.reconcile.reply.text_stages import TextRules, TextStages
from gateway.reconcile.toolbox import Toolbox

_RULES = TextRules(think_tags=True, markup=True, bare_json_calls=True, pass_invalid=False)


def quoted_calls(
    text: str, problem: str, toolbox: Toolbox, budget: MemoryBudget
) -> list[ProviderEvent]:
    """The quote's text and calls. If it holds no call that can be read, it is one broken call."""
    stages = TextStages(toolbox, _RULES, Ledger(), budget)
    events = stages.run(TextDelta(text)) + stages.run(Finish("stop"))
    kinds = set(map(type, events))
    if Fragment not in kinds or BrokenCall in kinds:
        return [BrokenCall(problem=problem, text=text, written_as_text=True)]
    return [event for event in events if type(event) is not Finish]
