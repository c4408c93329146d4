"""What a request needs of a wire, beside its conversation. Each wire lists what it `carries`.

A request is refused by a wire that lacks something which decides its answer. What only tunes or
labels it is dropped there, and counted.
"""

from gateway.core.errors import unsupported
from gateway.core.ledger import Loss
from gateway.core.prompt import AttemptContext, HistoryRules, Media, Prompt
from gateway.core.quirks import Quirks


def account_for_needs(prompt: Prompt, context: AttemptContext, rules: HistoryRules) -> None:
    """Refuses or counts what a wire other than the client's lacks."""
    if prompt.logprobs is not None and "logprobs" not in rules.carries:
        raise unsupported("'logprobs'", "logprobs")
    if prompt.wants_images and "image_output" not in rules.carries:
        raise unsupported("'modalities' with images", "modalities")
    for name in _labels(prompt):
        if name not in rules.carries:
            context.ledger.lose(Loss.SETTING_DROPPED, name)


def shortfall(prompt: Prompt, quirks: Quirks, wire: str, rules: HistoryRules) -> tuple[int, int]:
    """How many of a request's needs a wire lacks: those that decide the answer, and the others."""
    if wire == prompt.dialect:
        return 0, 0
    parts = (part for message in prompt.messages for part in message.parts)
    deciding = {
        "own_wire": prompt.essential or prompt.unserved,
        "logprobs": prompt.logprobs is not None,
        "image_output": prompt.wants_images,
        "web_search": prompt.search or any(tool.search for tool in prompt.tools),
        "audio_input": any(type(p) is Media and p.mime.startswith("audio/") for p in parts),
    }
    tuning = {*prompt.settings, *_labels(prompt)}.difference(quirks.refused_fields)
    if prompt.wants_reasoning and quirks.efforts != ():
        tuning.add("reasoning_summary")
    needed = {name for name, is_needed in deciding.items() if is_needed}
    return len(needed - rules.carries), len(tuning - rules.carries)


def _labels(prompt: Prompt) -> list[str]:
    return [name for name in ("service_tier", "metadata", "store") if getattr(prompt, name)]
