"""Fits a request's settings to what its target takes. What is dropped or moved is counted."""

from collections.abc import Sequence
from typing import get_args

from gateway.core.errors import unsupported
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext, Prompt, Result, Tool, ToolChoice
from gateway.core.quirks import Effort, Quirks

EFFORTS: tuple[str, ...] = get_args(Effort)
# For JSON output with no schema. Some wires have no such mode, and OpenAI's demands the word.
ANY_JSON = "Answer with JSON and nothing else."
BUDGETS = dict(zip(EFFORTS, (0, 1024, 2048, 8192, 16384, 24576, 32000), strict=True))


def asked_effort(prompt: Prompt) -> str | None:
    budget = prompt.thinking_budget
    if prompt.effort or budget is None:
        return prompt.effort
    levels = ("none", "low", "medium")
    return next((level for level in levels if budget <= BUDGETS[level]), "high")


def fit_effort(prompt: Prompt, context: AttemptContext, usual: Sequence[str]) -> str | None:
    """The nearest effort that the model takes. `usual` stands in for a model with no rules."""
    effort, offered = asked_effort(prompt), context.quirks.efforts
    if effort is None and prompt.wants_reasoning and _thinks_only_if_told(context):
        effort = "medium"
    if effort is None or (context.same_wire and offered is None):
        return effort
    choices = usual if offered is None else offered
    if effort in choices:
        return effort
    if effort == "none" and _can_stop_thinking(context.quirks):
        return effort if context.quirks.thinks_by_default else None
    if not choices or effort not in EFFORTS:
        if effort != "none":
            context.ledger.lose(Loss.SETTING_DROPPED, "reasoning effort")
        return None
    context.ledger.repair(Repair.SETTING_ADJUSTED)
    wanted = EFFORTS.index(effort)
    thinking = [choice for choice in choices if choice != "none"] or choices
    return min(thinking, key=lambda c: (abs(EFFORTS.index(c) - wanted), -EFFORTS.index(c)))


def _thinks_only_if_told(context: AttemptContext) -> bool:
    """Whether another wire's switch for thinking must become an effort, to have any effect."""
    quirks = context.quirks
    return not (context.same_wire or quirks.thinks_by_default) and "none" in (quirks.efforts or ())


def _can_stop_thinking(quirks: Quirks) -> bool:
    """Whether thinking is a mode of its own, which even the lowest effort would turn on."""
    return quirks.thinking[:1] in (("adaptive",), ("budget",)) and quirks.thinking_off == "disabled"


def is_reasoning(effort: str | None, context: AttemptContext) -> bool:
    return context.quirks.thinks_by_default if effort is None else effort != "none"


def fit_cap(cap: int | None, context: AttemptContext, least: int = 1) -> int | None:
    if cap is None:
        return None
    fitted = max(least, min(cap, context.quirks.max_output_tokens or cap))
    if fitted != cap:
        context.ledger.repair(Repair.SETTING_ADJUSTED)
    return fitted


def put(body: Json, name: str, value: object) -> None:
    """Sets a field, or removes it for None. A null that the client sent stays."""
    if value is not None:
        body[name] = value
    elif body.get(name) is not None:
        del body[name]


def apply_settings(
    body: Json,
    prompt: Prompt,
    context: AttemptContext,
    names: dict[str, str],
    *,
    reasoning: bool,
    max_temperature: float = 2,
    most_stops: int | None = None,
    blank_stops: bool = True,
) -> None:
    """Writes sampling settings into `body`, or between equal wires takes out the refused ones."""
    quirks, ledger = context.quirks, context.ledger
    refused = quirks.refused_fields + (quirks.refused_while_reasoning if reasoning else ())
    if prompt.logprobs is not None:
        _refuse_without_logprobs(prompt.logprobs, refused)
    if quirks.temperature_excludes_top_p and "temperature" in prompt.settings:
        refused += ("top_p",)
    for setting, asked in prompt.settings.items():
        name = names.get(setting)
        if setting in refused or (name is None and not context.same_wire):
            if setting != "stop":  # the gateway ends the text at any that the provider lacks
                ledger.lose(Loss.SETTING_DROPPED, setting)
            body.pop(name or setting, None)
            continue
        value = asked
        if setting == "temperature" and (quirks.max_temperature or not context.same_wire):
            value = min(asked, quirks.max_temperature or max_temperature)
        elif setting == "stop" and not context.same_wire:
            value = [stop for stop in asked if blank_stops or stop.strip()][:most_stops]
        if value != asked:
            ledger.repair(Repair.SETTING_ADJUSTED)
        if name and (value != asked or not context.same_wire):
            body[name] = value
    for name in refused:
        if name not in prompt.settings and body.pop(name, None):
            ledger.lose(Loss.SETTING_DROPPED, name)


def _refuse_without_logprobs(alternatives: int, refused: tuple[str, ...]) -> None:
    """They are part of the answer, so they are never dropped. Responses asks with `include`."""
    needed = {"logprobs", "include", *(["top_logprobs"] if alternatives else [])}
    if not needed.isdisjoint(refused):
        raise unsupported("'logprobs'", "logprobs")


def service_tier(prompt: Prompt, context: AttemptContext, names: dict[str, str]) -> str | None:
    """A wire's name for the tier that was asked for. One that it lacks is counted."""
    if prompt.service_tier and prompt.service_tier not in names:
        context.ledger.lose(Loss.SETTING_DROPPED, "service_tier")
    return names.get(prompt.service_tier)


def drop_refused(body: Json, context: AttemptContext) -> Json:
    """Takes the refused top-level fields out of a finished body, whoever put them there."""
    for name in context.quirks.refused_fields:
        if body.pop(name, None):
            context.ledger.lose(Loss.SETTING_DROPPED, name)
    return body


def fit_tool_choice(prompt: Prompt, context: AttemptContext, thinking: bool) -> ToolChoice | None:
    choice, rule = prompt.tool_choice, context.quirks.forced_tool_choice
    refused = rule == "never" or (rule == "without_thinking" and thinking)
    if choice and choice.mode == "required" and refused:
        context.ledger.lose(Loss.SETTING_DROPPED, "tool_choice")
        return ToolChoice()
    return choice


def allowed_tools(prompt: Prompt) -> list[Tool]:
    """For a wire with no list of allowed tools: only those are declared."""
    choice = prompt.tool_choice
    if choice is None or not choice.names or choice.only:
        return prompt.tools
    allowed = set(choice.names)
    return [tool for tool in prompt.tools if tool.name in allowed]


def has_cache_marks(prompt: Prompt) -> bool:
    for message in prompt.messages:
        for part in message.parts:
            if part.mark if type(part) is Result else getattr(part, "cache", None):
                return True
    return bool(prompt.cache) or any(tool.cache for tool in prompt.tools)


def drop_cache_marks(prompt: Prompt, context: AttemptContext) -> None:
    if has_cache_marks(prompt):
        context.ledger.lose(Loss.CACHE_MARK_DROPPED)


def renamed_tools(declared: list[Json], tools: list[Tool], holder: str = "") -> list[Json]:
    """The client's own declarations, under the names that the target takes.

    `holder` is the key of the object that has the name, if it is nested.
    """
    names = {id(tool.raw): tool.name for tool in tools if tool.kind in ("function", "custom")}
    renamed = []
    for raw in declared:
        key = holder if holder in raw else raw.get("type") if holder else None
        named = raw.get(key, raw) if isinstance(key, str) else raw
        if id(raw) in names and named.get("name") != names[id(raw)]:
            changed = {**named, "name": names[id(raw)]}
            raw = changed if named is raw else {**raw, str(key): changed}
        renamed.append(raw)
    return renamed
