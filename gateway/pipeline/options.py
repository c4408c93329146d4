"""Works out how an attempt's reply is to be read, from the request, the route and the quirks."""

from gateway.config.schema import Limits, Options, Switch
from gateway.core.errors import unsupported
from gateway.core.jsontext import is_json
from gateway.core.prompt import AttemptContext, Prompt, ToolChoice
from gateway.reconcile.reply.checks.stops import LONGEST_STOP, MOST_STOPS
from gateway.reconcile.reply.options import AnswerRules, ReplyOptions, ReviewRules
from gateway.reconcile.reply.think import think_tags_named_in
from gateway.reconcile.request.adapt.output import output_mode
from gateway.reconcile.request.prefill import expected_repetition, may_echo_prefill
from gateway.wires import WIRES

# With these, vLLM and SGLang leave the sequence at the end of the text.
_KEEP_THE_STOP = ("include_stop_str_in_output", "no_stop_trim")


def reply_options(
    prompt: Prompt, context: AttemptContext, options: Options, limits: Limits, review: ReviewRules
) -> ReplyOptions:
    quirks = context.quirks
    emulated, may_write_markup = quirks.tools == "emulated", not quirks.native_calls
    markup = emulated or is_on(options.markup, may_write_markup)
    think_tags = is_on(options.think_tags, may_write_markup or review.answer is not None)
    keeps_tags = think_tags and review.answer is None  # no tag can stay in a JSON answer
    keeps_thinking_tag = WIRES[context.wire].thinking_tag_is_text
    return ReplyOptions(
        stream=prompt.stream,
        choices=prompt.choices,
        compacting=prompt.is_summed_up_here(context.same_wire),
        markup=markup,
        think_tags=think_tags,
        prompted_thinking=keeps_tags and keeps_thinking_tag,
        prompted_tags=think_tags_named_in(prompt) if keeps_tags else (),
        bare_json_calls=emulated
        or review.mode == "required"
        or (markup and quirks.bare_json_calls),
        emulated_tools=emulated,
        live_calls=options.tool_calls == "live",
        pass_invalid=options.invalid_arguments == "pass",
        carry=options.signatures != "drop",
        max_reasoning_tokens=options.max_reasoning_tokens,
        event_bytes=int(limits.event_bytes),
        repetition=expected_repetition(prompt, context, WIRES[context.wire].rules),
        review=review,
    )


def review_rules(
    prompt: Prompt,
    context: AttemptContext,
    options: Options,
    *,
    takes_one_call: bool,
    may_ask_again: bool,
) -> ReviewRules:
    quirks = context.quirks
    if prompt.in_background and not prompt.stream:
        return ReviewRules(schemas=options.schemas)
    choice = prompt.tool_choice or ToolChoice()
    if prompt.compacting or (choice.mode == "required" and not prompt.tools):
        choice = ToolChoice()
    can_continue = prompt.choices == 1 and not (prompt.compacting or prompt.in_background)
    return ReviewRules(
        schemas=options.schemas,
        strict_tools=tuple([tool.name for tool in prompt.tools if tool.strict]),
        mode=choice.mode,
        allowed_tools=choice.names,
        one_call_only=takes_one_call or prompt.parallel_calls is False,
        answer=_answer_rules(prompt, context),
        stops=_stops(prompt, context),
        max_repeats=int(options.max_repeats) if prompt.tools else 0,
        server_reads_markup=bool(prompt.tools) and not quirks.native_calls,
        doubts_silence=not quirks.native_calls and not prompt.compacting,
        may_ask_again=options.reask and may_ask_again and can_continue,
    )


def _answer_rules(prompt: Prompt, context: AttemptContext) -> AnswerRules | None:
    if not (prompt.output and context.wants_json):
        return None
    schema, mode = prompt.output.schema, output_mode(prompt, context.quirks)
    is_prompted = mode == "prompt" or (mode == "json_mode" and bool(schema))
    return AnswerRules(schema=schema, strict=prompt.output.strict, is_prompted=is_prompted)


def wants_json_answer(prompt: Prompt) -> bool:
    """Whether the reply must be JSON by itself. One that continues a prefill is only a part."""
    if prompt.output is None or prompt.compacting:
        return False
    prefill = prompt.prefill
    return not prefill.lstrip().startswith(("{", "[", "`")) or is_json(prefill)


def _stops(prompt: Prompt, context: AttemptContext) -> tuple[str, ...]:
    """The stop sequences to watch for: all of them, as a provider may take one and not heed it."""
    if "stop" not in prompt.settings or prompt.compacting:
        return ()
    if context.same_wire and any(prompt.body.get(name) for name in _KEEP_THE_STOP):
        return ()
    asked = [stop for stop in dict.fromkeys(prompt.settings["stop"]) if stop]
    watched = [stop for stop in asked if len(stop) <= LONGEST_STOP][:MOST_STOPS]
    if watched != asked and not context.same_wire:
        limit = f"more than {MOST_STOPS} stop sequences, or one of over {LONGEST_STOP} characters"
        raise unsupported(limit, "stop")
    echoed = prompt.prefill if may_echo_prefill(context) else ""  # that must not end the answer
    return tuple(stop for stop in watched if stop not in echoed)


def is_on(switch: Switch, automatically: bool) -> bool:
    return automatically if switch == "auto" else switch == "on"
