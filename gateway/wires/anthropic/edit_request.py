"""Writes a prompt's edits into the Messages request that it was read from."""

from msgspec.structs import replace

from gateway.core.fields import mapping, present
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss
from gateway.core.prompt import Prompt, Tool, ToolChoice
from gateway.wires.anthropic.read_request import SETTINGS
from gateway.wires.anthropic.write_request import write_tool_choice
from gateway.wires.shared.edits import Edits, declared_anew, put_inside, put_settings
from gateway.wires.shared.schemas import closed
from gateway.wires.shared.settings import BUDGETS, asked_effort, put

_LEAST_BUDGET = 1024


def apply_edits(prompt: Prompt, edits: Edits) -> Prompt:
    body, tools = dict(prompt.body), prompt.tools
    put_settings(body, prompt, edits, SETTINGS)
    if edits.reasoning:
        put(body, "thinking", _thinking(prompt))
        put_inside(
            body, "output_config", "effort", None if prompt.effort == "none" else prompt.effort
        )
    if edits.output:
        body.pop("output_format", None)
        put_inside(body, "output_config", "format", _output(prompt, edits))
    if edits.tools:
        tools = declared_anew(prompt, _declare)
        put(body, "tools", [tool.raw for tool in tools] or None)
    if edits.calling:
        put(body, "tool_choice", _calling(prompt) if tools else None)
    return replace(prompt, body=body, tools=tools)


def _thinking(prompt: Prompt) -> Json | None:
    """Asks by budget, which the writer turns into whatever this model takes."""
    effort = asked_effort(prompt)
    if effort == "none":
        return {"type": "disabled"}
    if effort is None and not prompt.wants_reasoning:
        return None
    own = mapping(prompt.body.get("thinking"))
    if own.get("type") == "adaptive" and not prompt.thinking_budget:
        return own  # the effort beside it says how much
    budget = prompt.thinking_budget or BUDGETS.get(effort or "medium", BUDGETS["medium"])
    if prompt.max_tokens:  # the budget counts towards the cap
        budget = max(_LEAST_BUDGET, min(budget, prompt.max_tokens * 3 // 4))
    return {"type": "enabled", "budget_tokens": budget}


def _output(prompt: Prompt, edits: Edits) -> Json | None:
    if prompt.output and prompt.output.schema:
        return {"type": "json_schema", "schema": closed(prompt.output.schema, edits.ledger)}
    if prompt.output:
        edits.ledger.lose(Loss.SETTING_DROPPED, "response_format")
    return None


def _calling(prompt: Prompt) -> Json | None:
    if prompt.tool_choice is None and prompt.parallel_calls is not False:
        return None
    choice = write_tool_choice(prompt.tool_choice or ToolChoice())
    if prompt.parallel_calls is False and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = True
    return choice


def _declare(tool: Tool) -> Json:
    return present(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        cache_control=tool.cache,
        strict=tool.strict or None,
    )
