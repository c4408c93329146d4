"""Gives a target the client's tools, under names and in forms that it takes."""

from msgspec.structs import replace

from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Repair
from gateway.core.prompt import AttemptContext, Prompt, Tool, ToolChoice
from gateway.reconcile.identifiers import ToolNames
from gateway.reconcile.toolbox import Declared

_FREE_TEXT_SCHEMA: Json = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The whole input, as plain text."}},
    "required": ["input"],
}


def without_duplicate_tools(prompt: Prompt, ledger: Ledger) -> Prompt:
    """Keeps the last of the tools that share a name in one list. With none, it is the same prompt.

    A later turn may declare a tool again, and hosted tools may share a type.
    """
    if len(prompt.tools) < 2:
        return prompt
    tools: dict[object, Tool] = {}
    for position, tool in enumerate(prompt.tools):
        key = position if tool.kind == "hosted" else (tool.name, tool.namespace, tool.declared_at)
        if key in tools:
            ledger.repair(Repair.TOOL_DUPLICATE)
        tools[key] = tool
    return prompt if len(tools) == len(prompt.tools) else replace(prompt, tools=[*tools.values()])


def fit_tools(
    prompt: Prompt, context: AttemptContext, names: ToolNames, declared: dict[str, Declared]
) -> list[Tool]:
    """The tools to send. Those that the client runs are added to `declared`, by their new names."""
    same_wire, ledger = context.same_wire, context.ledger
    tools: dict[str | int, Tool] = {}
    for position, tool in enumerate(prompt.tools):
        if tool.kind == "hosted":
            tools[position] = tool
            continue
        if tool.built_in and same_wire and context.quirks.tools != "emulated":
            # The provider has its own schema for it, so it goes as it came, like a hosted tool.
            tools[position] = replace(tool, kind="hosted")
            if tool.kind == "function":
                declared[tool.name] = Declared(tool.name)
            continue
        if tool.built_in:
            ledger.repair(Repair.BUILT_IN_AS_FUNCTION)
            tool = replace(tool, strict=False)  # the gateway checks its calls, not the provider
        if tool.kind == "custom" and not same_wire:
            tool = replace(tool, schema=_FREE_TEXT_SCHEMA)
        name = names.upstream(tool.name, tool.namespace)
        declared[name] = Declared(tool.name, tool.namespace, tool.kind, tool.schema)
        if name != tool.name:
            if not tool.namespace:
                ledger.repair(Repair.TOOL_NAME_REWRITTEN)
            tool = replace(tool, name=name)
        tools[position if same_wire else name] = tool
    return list(tools.values())


def fit_tool_choice(prompt: Prompt, context: AttemptContext, names: ToolNames) -> ToolChoice | None:
    """The choice, by the tools' new names."""
    choice = prompt.tool_choice
    if prompt.compacting and not context.same_wire:
        return ToolChoice("none")
    if choice is None or not choice.names:
        return choice
    namespaces = {tool.name: tool.namespace for tool in reversed(prompt.tools)}
    renamed = (names.upstream(name, namespaces.get(name, "")) for name in choice.names)
    return ToolChoice(choice.mode, tuple(renamed))
