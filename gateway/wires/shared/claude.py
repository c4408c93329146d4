"""Claude's rules for thinking, which hold on the Messages and the Converse wire alike."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.fields import count, mapping, string
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import (
    AttemptContext,
    Call,
    Message,
    Prompt,
    RestoredState,
    Result,
    Thought,
)
from gateway.wires.shared.settings import BUDGETS, EFFORTS, asked_effort, fit_cap, fit_effort

_LEAST_BUDGET = 1024
_CAP_OF_A_KNOWN_MODEL = 32000
_CAP_OF_AN_UNKNOWN_MODEL = 8192
_EFFORTS = ("low", "medium", "high")
_MODES = {"enabled": "budget", "adaptive": "adaptive"}


class Thinking(Struct):
    """How a request will ask Claude to think, and the output cap that goes with that."""

    max_tokens: int
    config: Json | None = None
    effort: str | None = None
    on: bool = False


def plan_thinking(prompt: Prompt, context: AttemptContext) -> Thinking:
    quirks = context.quirks
    default_cap = min(quirks.max_output_tokens or _CAP_OF_AN_UNKNOWN_MODEL, _CAP_OF_A_KNOWN_MODEL)
    plan = Thinking(fit_cap(prompt.max_tokens, context) or default_cap)
    plan.config = (
        _as_asked(prompt, context) if context.same_wire else _translated(prompt, context, plan)
    )
    if context.same_wire and plan.config is None and prompt.body.get("thinking"):
        context.ledger.repair(Repair.SETTING_ADJUSTED)
        plan.config = _translated(prompt, context, plan)
    kind = (plan.config or {}).get("type")
    has_lower_cap = plan.max_tokens < count(prompt.body.get("max_tokens"))
    if kind == "enabled" and (quirks.thinking or not context.same_wire or has_lower_cap):
        _fit_budget(prompt, context, plan)
    elif kind == "enabled":
        plan.on = True
    else:
        plan.on = kind == "adaptive" or (kind is None and quirks.thinks_by_default)
    if quirks.efforts:
        plan.effort = _effort(prompt, context, plan.on)
    return plan


def _effort(prompt: Prompt, context: AttemptContext, thinking: bool) -> str | None:
    if asked_effort(prompt) != "none":
        return fit_effort(prompt, context, _EFFORTS)
    # Claude's own clients can name an effort for the answer while they turn thinking off.
    own = string(mapping(prompt.body.get("output_config")).get("effort"))
    if not context.same_wire or own in ("", "none"):
        return fit_effort(prompt, context, _EFFORTS) if thinking else None
    most = context.quirks.max_effort_without_thinking
    if most and own in EFFORTS[EFFORTS.index(most) + 1 :]:
        context.ledger.repair(Repair.SETTING_ADJUSTED)
        own = most
    return fit_effort(replace(prompt, effort=own), context, _EFFORTS)


def _as_asked(prompt: Prompt, context: AttemptContext) -> Json | None:
    """The client's own setting, if this model takes it."""
    asked, quirks = mapping(prompt.body.get("thinking")), context.quirks
    mode = _MODES.get(str(asked.get("type")))
    if (
        not asked
        or quirks.efforts == ()
        or (mode and quirks.thinking and mode not in quirks.thinking)
    ):
        return None
    if asked.get("type") == "disabled" and quirks.thinking_off != "disabled":
        return None
    if (
        asked.get("type") == "between_tools"
        and quirks.thinking
        and quirks.thinking_off != "between_tools"
    ):
        return None
    return asked


def _translated(prompt: Prompt, context: AttemptContext, plan: Thinking) -> Json | None:
    quirks, effort = context.quirks, asked_effort(prompt)
    if effort == "none":
        can_stop = quirks.thinks_by_default and quirks.thinking_off != "never"
        return {"type": quirks.thinking_off} if can_stop else None
    if effort is None and not prompt.wants_reasoning:
        return None
    if quirks.efforts == ():
        context.ledger.lose(Loss.SETTING_DROPPED, "reasoning effort")
        return None
    if quirks.thinking[:1] == ("adaptive",):
        return {"type": "adaptive", "display": "summarized"}
    budget = prompt.thinking_budget or BUDGETS.get(effort or "medium", BUDGETS["medium"])
    # The budget counts towards the cap, so a quarter is left for the answer.
    return {"type": "enabled", "budget_tokens": min(budget, plan.max_tokens * 3 // 4)}


def _fit_budget(prompt: Prompt, context: AttemptContext, plan: Thinking) -> None:
    assert plan.config is not None
    asked = plan.config.get("budget_tokens") or 0
    budget = max(_LEAST_BUDGET, asked if asked < plan.max_tokens else plan.max_tokens * 3 // 4)
    forced = prompt.tool_choice is not None and prompt.tool_choice.mode == "required"
    if budget >= plan.max_tokens or forced or _running_turn_is_unsigned(prompt.messages):
        context.ledger.lose(Loss.THINKING_DISABLED)
        plan.config = None
    else:
        if budget != (prompt.thinking_budget or budget):
            context.ledger.repair(Repair.SETTING_ADJUSTED)
        plan.config, plan.on = {**plan.config, "budget_tokens": budget}, True


def _running_turn_is_unsigned(messages: list[Message]) -> bool:
    """Whether the tool loop in progress began without a thinking block."""
    start = len(messages)
    answers_calls = False
    for position in reversed(range(len(messages))):
        message = messages[position]
        if message.role != "assistant":
            answers_calls = answers_calls or any(type(part) is Result for part in message.parts)
        elif position + 1 < len(messages) and messages[position + 1].role != "assistant":
            if not answers_calls:
                break
            start, answers_calls = position, False
        else:
            start = position
    parts = [part for message in messages[start:] for part in message.parts]
    return any(type(part) is Call for part in parts) and type(parts[0]) not in (
        Thought,
        RestoredState,
    )
