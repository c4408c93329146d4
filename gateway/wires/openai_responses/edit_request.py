"""Writes a prompt's edits into the Responses request that it was read from."""

from msgspec.structs import replace

from gateway.core.fields import objects, present
from gateway.core.jsontext import Json
from gateway.core.prompt import Message, Prompt, Result, Tool
from gateway.wires.openai_responses.read_request import SETTINGS
from gateway.wires.openai_responses.write_request import write_output, write_tool_choice
from gateway.wires.shared.edits import Edits, declared_anew, put_inside, put_settings
from gateway.wires.shared.settings import asked_effort, put


def apply_edits(prompt: Prompt, edits: Edits) -> Prompt:
    body = dict(prompt.body)
    others = [name for name in edits.settings if name != "verbosity"]
    put_settings(body, prompt, replace(edits, settings=others), SETTINGS)
    if "verbosity" in edits.settings:
        put_inside(body, "text", "verbosity", prompt.settings.get("verbosity"))
    if edits.messages:  # the writer fills in a list, and leaves a string as it is
        body["input"] = []
    if edits.system:  # it then goes as an item
        body.pop("instructions", None)
    if edits.max_tokens:
        put(body, "max_output_tokens", prompt.max_tokens)
    if edits.reasoning:
        put_inside(body, "reasoning", "effort", asked_effort(prompt))
        if not prompt.wants_reasoning:
            put_inside(body, "reasoning", "summary", None)
    if edits.output:
        put_inside(
            body, "text", "format", prompt.output and write_output(prompt.output, edits.ledger)
        )
    if edits.calling:
        choice = prompt.tool_choice if prompt.tools else None
        put(body, "tool_choice", choice and write_tool_choice(choice, prompt.tools))
        put(body, "parallel_tool_calls", prompt.parallel_calls if prompt.tools else None)
    return _with_tools(prompt, body) if edits.tools else replace(prompt, body=body)


def _with_tools(prompt: Prompt, body: Json) -> Prompt:
    """Takes removed tools out of wherever they were declared, and declares the new ones."""
    tools = declared_anew(prompt, _declare)
    kept = {id(tool.raw) for tool in tools}
    declared = _only(kept, body)
    for tool, edited in zip(tools, prompt.tools, strict=True):
        if tool is not edited and tool.raw:
            namespace = {"type": "namespace", "name": tool.namespace, "description": ""}
            declared.append({**namespace, "tools": [tool.raw]} if tool.namespace else tool.raw)
    put(body, "tools", declared or None)
    messages = [_item_with(kept, message) for message in prompt.messages]
    return replace(prompt, body=body, tools=tools, messages=messages)


def _only(kept: set[int], holder: Json) -> list[Json]:
    declared = []
    for raw in objects(holder.get("tools")):
        if id(raw) in kept:
            declared.append(raw)
        elif raw["type"] == "namespace" and (inner := _only(kept, raw)):
            declared.append({**raw, "tools": inner})
    return declared


def _item_with(kept: set[int], message: Message) -> Message:
    raw = message.raw
    if raw is None or raw.get("type") not in ("additional_tools", "tool_search_output"):
        return message
    raw = {**raw, "tools": _only(kept, raw)}
    parts = [replace(part, raw=raw) if type(part) is Result else part for part in message.parts]
    return replace(message, parts=parts, raw=raw)


def _declare(tool: Tool) -> Json:
    named = present(name=tool.name, description=tool.description)
    if tool.kind == "custom":
        return {"type": "custom", **named}
    return {"type": "function", **named, "parameters": tool.schema, "strict": tool.strict}
