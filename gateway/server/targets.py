"""Combines a route's options with a destination's quirks, for one attempt."""

from gateway.config.schema import Limits, Options, Switch
from gateway.core.ledger import Ledger
from gateway.core.prompt import Prompt, Target
from gateway.pipeline.stages import ReplyOptions
from gateway.routing.table import Destination


def target_for(
    prompt: Prompt, destination: Destination, options: Options, ledger: Ledger
) -> Target:
    wire, quirks = destination.wire_for(prompt), destination.quirks
    native = wire == prompt.dialect
    # Reasoning can be stopped only while it streams.
    stream = quirks.streams and (prompt.stream or options.max_reasoning_tokens is not None)
    auto_cache = _on(options.cache_marks, not native and bool(prompt.tools))
    issuer = f"{wire} {destination.name}"
    return Target(wire, destination.model, issuer, quirks, ledger, native, stream, auto_cache)


def reply_options(prompt: Prompt, target: Target, options: Options, limits: Limits) -> ReplyOptions:
    may_leak = not target.quirks.native_calls
    return ReplyOptions(
        stream=prompt.stream,
        choices=prompt.choices,
        compacting=prompt.compacting and not target.native,
        markup=_on(options.markup, may_leak),
        think_tags=_on(options.think_tags, may_leak),
        live_calls=options.tool_calls == "live",
        pass_invalid=options.invalid_arguments == "pass",
        carry=options.signatures == "carry",
        max_reasoning_tokens=options.max_reasoning_tokens,
        event_bytes=int(limits.event_bytes),
    )


def _on(switch: Switch, automatically: bool) -> bool:
    return automatically if switch == "auto" else switch == "on"
