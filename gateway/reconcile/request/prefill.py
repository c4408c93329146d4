"""Has a prefill continued by a model that would take it for a finished turn.

The model is asked to go on, and to begin with the prefill's last words. They show that it went on
from there, and `reconcile.reply.prefill` takes them off again.
"""

from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.ledger import Repair
from gateway.core.prompt import AttemptContext, HistoryRules, Message, Prompt, Text
from gateway.reconcile.reply.prefill import Repetition, fingerprint

_LONGEST_END = 40  # in characters
_BYTES_PER_TOKEN = 3  # of a short text, which has more tokens for its size than a long one
_GO_ON = (
    "Your answer was cut off. Start your reply with exactly `{}` and go on from there to the end "
    "of the answer. Add no comment."
)


def with_prefill_continued(prompt: Prompt, context: AttemptContext, rules: HistoryRules) -> Prompt:
    """If there is none, or the target continues it by itself, it is the same prompt."""
    if context.same_wire or prompt.compacting:
        return prompt
    if not (prompt.wants_continuation and (prefill := prompt.prefill)):
        return prompt
    if prompt.output:  # the rest of a JSON value is none, and a server that enforces it begins anew
        raise unsupported("a prefill beside a JSON output format")
    if _answer_to_prefill(context, rules) != "new":
        return prompt
    end = _end_of(prefill, prompt)
    if not end:
        raise unsupported("a prefill that ends in a stop sequence")
    if prompt.logprobs is not None:
        raise unsupported("'logprobs' after a prefill", "logprobs")
    context.ledger.repair(Repair.PREFILL_IN_PROMPT)
    room = len(end.encode(errors="replace")) // _BYTES_PER_TOKEN + 1
    return replace(
        prompt,
        messages=[*prompt.messages, Message("user", [Text(_GO_ON.format(end))])],
        max_tokens=prompt.max_tokens and prompt.max_tokens + room,
    )


def expected_repetition(
    prompt: Prompt, context: AttemptContext, rules: HistoryRules
) -> Repetition | None:
    """What the answer will repeat of the prefill, if anything."""
    if context.same_wire or prompt.compacting or not (prefill := prompt.prefill):
        return None
    answer, space = _answer_to_prefill(context, rules), prefill[len(prefill.rstrip()) :]
    if answer == "whole" or (answer == "whole_unless_streamed" and not context.stream):
        return Repetition([fingerprint(prefill)], space, is_required=False)
    if answer == "new" and prompt.wants_continuation:  # some models begin again all the same
        return Repetition([fingerprint(_end_of(prefill, prompt)), fingerprint(prefill)], space)
    return None


def may_echo_prefill(context: AttemptContext) -> bool:
    """Whether the server may put the prefill before its answer."""
    return context.same_wire or context.quirks.prefill_answer in ("whole", "whole_unless_streamed")


def _answer_to_prefill(context: AttemptContext, rules: HistoryRules) -> str:
    quirks = context.quirks
    if not quirks.prefill:
        return "new"
    is_told = "prefill_marks" in rules.carries and (quirks.marks_prefill or quirks.prefill_fields)
    return quirks.prefill_answer or ("rest" if is_told or "prefill" in rules.carries else "new")


def _end_of(prefill: str, prompt: Prompt) -> str:
    """Its last words. They hold no stop sequence, as the model would be stopped at that."""
    end = prefill.rstrip()
    if len(end) > _LONGEST_END:
        end = end[-_LONGEST_END:].split(maxsplit=1)[-1]
    for stop in filter(None, prompt.settings.get("stop", ())):
        end = end.rpartition(stop)[2]
    return end.strip()
