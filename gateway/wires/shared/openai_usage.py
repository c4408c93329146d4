"""Reads and writes the token counts of OpenAI's two wires."""

from gateway.core.events import Usage
from gateway.core.fields import count, mapping
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Repair

# Relays pass their upstream's usage on as it came, so every wire's names are read.
_NAMES = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens", "output_tokens"),
    ("promptTokens", "completionTokens"),
    ("inputTokens", "outputTokens"),
    ("promptTokenCount", "candidatesTokenCount"),
    ("prompt_eval_count", "eval_count"),
)


def read_usage(usage: Json, input_name: str, output_name: str, ledger: Ledger) -> Usage:
    """Reads the counts under the wire's own names, or else under another's."""
    if not usage.get(input_name):
        input_name = next((name for name, _ in _NAMES if usage.get(name)), input_name)
    if not usage.get(output_name):
        output_name = next((name for _, name in _NAMES if usage.get(name)), output_name)
    inputs = mapping(usage.get(f"{input_name}_details"))
    outputs = mapping(usage.get(f"{output_name}_details"))
    cached = (
        inputs.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("cached_tokens")
        or usage.get("cachedContentTokenCount")
    )
    written = (
        inputs.get("cache_write_tokens")
        or inputs.get("cache_creation_input_tokens")
        or usage.get("cache_creation_input_tokens")
    )
    read = Usage(
        count(usage.get(input_name)),
        count(usage.get(output_name)),
        count(cached),
        count(written),
        count(outputs.get("reasoning_tokens") or usage.get("reasoning_tokens")),
    )
    if input_name == "input_tokens" and not inputs:  # as in Messages, without the cached ones
        cache_read = count(usage.get("cache_read_input_tokens"))
        read.input += cache_read + read.cache_write
        read.cache_read += cache_read
    if output_name == "candidatesTokenCount":  # without the reasoning
        read.reasoning = count(usage.get("thoughtsTokenCount"))
        read.output += read.reasoning
    outside = count(usage.get("total_tokens")) - read.input - read.output
    if read.reasoning and outside == read.reasoning:
        ledger.repair_once(Repair.USAGE_CORRECTED)
        read.output, outside = read.output + outside, 0
    if read.cache_read > read.input:
        ledger.repair_once(Repair.USAGE_CORRECTED)
        # The provider's total says whether its input leaves the cached tokens out.
        if outside >= read.cache_read:
            read.input += read.cache_read
        else:
            read.cache_read = read.input
    return read


def write_usage(usage: Usage, input_name: str, output_name: str) -> Json:
    own, total = usage.raw or {}, usage.input + usage.output
    if own.get("total_tokens", total) != total:
        total = max(total, count(own["total_tokens"]))
    input_details, output_details = f"{input_name}_details", f"{output_name}_details"
    return {
        **own,
        input_name: usage.input,
        output_name: usage.output,
        "total_tokens": total,
        input_details: {
            **mapping(own.get(input_details)),
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        output_details: {
            **mapping(own.get(output_details)),
            "reasoning_tokens": usage.reasoning,
        },
    }
