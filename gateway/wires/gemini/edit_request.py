"""Writes a prompt's edits into the Gemini request that it was read from."""

from msgspec.structs import replace

from gateway.core.fields import mapping, present, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss
from gateway.core.prompt import Prompt, Text, Tool
from gateway.wires.gemini.field_names import SETTINGS, camel, own_name
from gateway.wires.gemini.write_request import listed, write_tool_choice
from gateway.wires.shared.edits import Edits, declared_anew, put_settings
from gateway.wires.shared.settings import BUDGETS, asked_effort, put

_OUTPUT_FIELDS = ("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat")


def apply_edits(prompt: Prompt, edits: Edits) -> Prompt:
    body, tools = dict(prompt.body), prompt.tools
    config_name = own_name(body, "generationConfig")
    config = dict(camel(mapping(body.get(config_name))))
    put_settings(config, prompt, edits, SETTINGS)
    if edits.reasoning:
        put(config, "thinkingConfig", _thinking(prompt) or None)
    if edits.output:
        config = without(config, *_OUTPUT_FIELDS)
        if prompt.output:
            config["responseMimeType"] = "application/json"
            put(config, "responseJsonSchema", prompt.output.schema)
    put(body, config_name, config or None)
    if edits.system:
        body.pop(own_name(body, "systemInstruction"), None)
        system = [part for m in prompt.messages if m.role == "system" for part in m.parts]
        parts = [{"text": part.text} for part in system if type(part) is Text]
        put(body, "systemInstruction", {"parts": parts} if parts else None)
    if edits.tools:
        tools = declared_anew(prompt, _declare)
        put(body, "tools", _groups(tools, body) or None)
    if edits.calling:
        calling = dict(camel(mapping(body.pop(own_name(body, "toolConfig"), None))))
        choice = prompt.tool_choice if tools else None
        put(calling, "functionCallingConfig", choice and write_tool_choice(choice))
        put(body, "toolConfig", calling or None)
        if tools and prompt.parallel_calls is False:
            edits.ledger.lose(Loss.SETTING_DROPPED, "parallel_tool_calls")
    return replace(prompt, body=body, tools=tools)


def _thinking(prompt: Prompt) -> Json:
    """Asks by budget, which the writer turns into a level for a model that wants one."""
    budget = prompt.thinking_budget or BUDGETS.get(asked_effort(prompt) or "")
    return present(thinkingBudget=budget, includeThoughts=prompt.wants_reasoning or None)


def _groups(tools: list[Tool], body: Json) -> list[Json]:
    hosted = {tool.name for tool in tools if tool.kind == "hosted"}
    functions = [tool.raw for tool in tools if tool.kind != "hosted"]
    groups: list[Json] = [{"functionDeclarations": functions}] if functions else []
    for group in map(camel, listed(body.get("tools"))):
        groups += [{name: settings} for name, settings in group.items() if name in hosted]
    return groups


def _declare(tool: Tool) -> Json:
    return present(name=tool.name, description=tool.description, parametersJsonSchema=tool.schema)
