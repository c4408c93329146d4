"""Reads why a reply ended. Relays mix the wires' words, so one table serves them all."""

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import FinishReason

_WORDS: dict[FinishReason, str] = {
    "stop": """stop end_turn stop_sequence pause_turn compaction eos eos_token end endoftext
        end_of_turn end_of_text stop_word complete completed finish finished done normal success""",
    "tool_calls": "tool_calls tool_call tool_use function_call function_calls",
    "length": """length max_tokens max_output_tokens max_length model_length token_limit
        model_context_window_exceeded context_length_exceeded continuation repetition incomplete""",
    "content_filter": """content_filter content_filtered sensitive safety refusal recitation
        prohibited_content guardrail_intervened blocklist spii model_armor image_safety
        image_prohibited_content image_recitation""",
}
KNOWN_FINISHES = {word: reason for reason, words in _WORDS.items() for word in words.split()}
_NOT_YET = ("", "null", "none", "finish_reason_unspecified")
_BROKEN_CALLS = ("malformed", "schema_enforcement_failed")
_FAILURES = (
    *("fail", "unexpected", "error", "abort", "cancel", "timeout"),
    "insufficient_system_resource",
)


def read_finish(given: object) -> FinishReason | None:
    """None if the reply has not ended. A word that is not known to be a normal end is a cut."""
    word = str(given or "").lower()
    if word in _NOT_YET:
        return None
    if word not in KNOWN_FINISHES:
        if any(part in word for part in _BROKEN_CALLS):
            raise broken_call(f"The provider ended the reply with '{word[:64]}'.")
        if any(part in word for part in _FAILURES):
            raise bad_reply(f"The provider ended the reply with '{word[:64]}'.")
    return KNOWN_FINISHES.get(word, "length")
