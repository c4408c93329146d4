"""Reads the tools of a Responses request, or of an item that declares more."""

from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt, Tool
from gateway.wires.openai_responses import built_in, shapes
from gateway.wires.shared import fields, openai_reading
from gateway.wires.shared.fields import each, required

TOOL_SEARCH = "tool_search"


def read_tools(holder: Json, prompt: Prompt) -> list[Tool]:
    groups = each(holder, "tools", lambda raw: _group(raw, prompt))
    return [tool for group in groups for tool in group]


def _group(raw: Json, prompt: Prompt) -> list[Tool]:
    kind = required(raw, "type", str)
    if kind == "namespace":
        return _namespace(raw, prompt)
    if kind == "function":
        tool = openai_reading.read_function(raw)
        shapes.FUNCTION.check(raw, prompt)
    elif kind == "custom":
        tool = openai_reading.read_custom_tool(raw)
        shapes.CUSTOM.check(raw, prompt)
    elif kind == TOOL_SEARCH and raw.get("execution") == "client":
        tool = openai_reading.read_function({**raw, "name": TOOL_SEARCH})
        tool.kind = "search"
        shapes.FUNCTION.check(raw, prompt)
    elif kind in openai_reading.BUILT_IN_KINDS:
        tool = built_in.read_tool(raw)
        shapes.BUILT_IN.check(raw, prompt)
        if mapping(raw.get("environment")).get("type") == "container_reference":
            prompt.essential.append(f"tools.{kind}")
    else:
        tool = openai_reading.hosted_tool(kind, raw, prompt)
    tool.raw = raw
    return [tool]


def _namespace(raw: Json, prompt: Prompt) -> list[Tool]:
    """Other wires have no namespaces, so its first tool takes on its description."""
    shapes.NAMESPACE.check(raw, prompt)
    tools = read_tools(raw, prompt)
    for tool in tools:
        tool.namespace = required(raw, "name", str)
    if tools and (about := fields.text(raw, "description")):
        first = tools[0]
        first.description = f"{first.description}\n\nAll {first.namespace} tools: {about}".strip()
    return tools
