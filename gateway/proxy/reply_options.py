"""Works out how an attempt's reply is to be read, from the request, the route and the quirks."""

from gateway.core.prompt import ToolChoice
from gateway.pipeline.stages import ReplyOptions
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.prompts import Written, is_on
from gateway.reconcile.reply.review.rules import ReviewRules
from gateway.reconcile.reply.think import think_tags_named_in
from gateway.telemetry.captures.format import Capture
from gateway.telemetry.captures.recorder import Recorder
from gateway.wires import WIRES


def reply_options(
    written: Written, exchange: Exchange, attempt: Attempt, review: ReviewRules
) -> ReplyOptions:
    prompt, quirks, options = written.prompt, written.context.quirks, attempt.route.options
    emulated, may_write_markup = quirks.tools == "emulated", not quirks.native_calls
    markup = emulated or is_on(options.markup, may_write_markup)
    think_tags = is_on(options.think_tags, may_write_markup)
    keeps_thinking_tag = WIRES[written.context.wire].thinking_tag_is_text
    return ReplyOptions(
        stream=prompt.stream,
        choices=prompt.choices,
        compacting=prompt.is_summed_up_here(written.context.same_wire),
        markup=markup,
        think_tags=think_tags,
        prompted_thinking=think_tags and keeps_thinking_tag,
        prompted_tags=think_tags_named_in(prompt) if think_tags else (),
        bare_json_calls=emulated
        or review.mode == "required"
        or (markup and quirks.bare_json_calls),
        emulated_tools=emulated,
        live_calls=options.tool_calls == "live",
        pass_invalid=options.invalid_arguments == "pass",
        carry=options.signatures != "drop",
        max_reasoning_tokens=options.max_reasoning_tokens,
        event_bytes=int(exchange.config.limits.event_bytes),
        unwrap_answer=prompt.output is not None and quirks.output_schema != "native",
        review=review,
    )


def review_rules(
    written: Written, attempt: Attempt, *, takes_one_call: bool, is_remote: bool
) -> ReviewRules:
    """With `is_remote`, only the provider has the history, and a re-ask would be added to it."""
    prompt, options = written.prompt, attempt.route.options
    if prompt.in_background and not prompt.stream:
        return ReviewRules(schemas=options.schemas)
    choice = prompt.tool_choice or ToolChoice()
    if prompt.compacting or (choice.mode == "required" and not prompt.tools):
        choice = ToolChoice()
    can_continue = prompt.choices == 1 and not (
        prompt.compacting or prompt.in_background or is_remote
    )
    return ReviewRules(
        schemas=options.schemas,
        strict_tools=tuple([tool.name for tool in prompt.tools if tool.strict]),
        mode=choice.mode,
        allowed_tools=choice.names,
        one_call="needed" if takes_one_call else "asked" if prompt.parallel_calls is False else "",
        doubts_silence=not written.context.quirks.native_calls and not prompt.compacting,
        may_ask_again=options.reask and attempt.retries_left > 0 and can_continue,
    )


def recorder_for(
    written: Written, options: ReplyOptions, exchange: Exchange, attempt: Attempt
) -> Recorder | None:
    if not exchange.observer.wants_replies:
        return None
    capture = Capture(
        request_id=exchange.request.id,
        target=attempt.target.name,
        wire=written.context.wire,
        dialect=exchange.request.dialect.name,
        options=options,
        toolbox=written.outgoing.toolbox.contents,
        held_bytes=int(exchange.config.limits.held_bytes),
    )
    return Recorder(capture)
