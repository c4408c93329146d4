"""Writes a prompt's edits into the Chat request that it was read from."""

from msgspec.structs import replace

from gateway.core.fields import present
from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt, Tool
from gateway.wires.openai_chat.shapes import CAP_FIELDS, SETTINGS
from gateway.wires.openai_chat.write_request import write_output, write_tool_choice
from gateway.wires.shared.edits import Edits, declared_anew, put_settings
from gateway.wires.shared.settings import asked_effort, put

_SETTINGS = {**SETTINGS, "top_k": "top_k", "verbosity": "verbosity"}


def apply_edits(prompt: Prompt, edits: Edits) -> Prompt:
    body, tools = dict(prompt.body), prompt.tools
    put_settings(body, prompt, edits, _SETTINGS)
    if edits.max_tokens:
        given = [name for name in CAP_FIELDS if body.pop(name, None)]
        put(body, given[0] if given else "max_tokens", prompt.max_tokens)
    if edits.reasoning:
        body.pop("reasoning", None)
        put(body, "reasoning_effort", asked_effort(prompt))
    if edits.output:
        put(body, "response_format", prompt.output and write_output(prompt.output, edits.ledger))
    # The legacy `functions` have no `raw`, and cannot stand beside `tools`.
    legacy = (edits.tools or edits.calling) and body.pop("functions", None)
    if edits.tools or legacy:
        tools = [
            t if t.raw else replace(t, raw=_declare(t)) for t in declared_anew(prompt, _declare)
        ]
        put(body, "tools", [tool.raw for tool in tools] or None)
    if edits.calling or legacy:
        choice = prompt.tool_choice if tools else None
        body.pop("function_call", None)
        put(body, "tool_choice", choice and write_tool_choice(choice))
        put(body, "parallel_tool_calls", prompt.parallel_calls if tools else None)
    return replace(prompt, body=body, tools=tools)


def _declare(tool: Tool) -> Json:
    named = present(name=tool.name, description=tool.description)
    if tool.kind == "custom":
        return {"type": "custom", "custom": named}
    function = {**named, **present(parameters=tool.schema, strict=tool.strict or None)}
    return {"type": "function", "function": function}
