"""Gives tools to a model whose server takes none, by writing them into the conversation.

Earlier turns are written the same way each time, so a server's prompt cache keeps working.
"""

from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.fields import present
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import (
    AttemptContext,
    Call,
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Prompt,
    Result,
    Text,
    Tool,
    ToolChoice,
)
from gateway.core.schema.walk import transform
from gateway.reconcile.request.adapt import tool_prompt
from gateway.reconcile.request.adapt.roles import merged, with_system_text

_NO_ARGUMENTS: Json = {"type": "object", "properties": {}}
_ONE_TEXT: Json = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
}


def emulate_tools(prompt: Prompt, context: AttemptContext) -> Prompt:
    """A prompt with no tools, calls or results left in it."""
    messages = [_as_text(message) for message in prompt.messages]
    if not prompt.tools and messages == prompt.messages:
        return prompt
    context.ledger.repair(Repair.TOOLS_EMULATED)
    choice, tools = prompt.tool_choice or ToolChoice(), _described(prompt, context)
    parallel = prompt.parallel_calls is not False
    prompt = replace(
        prompt, messages=merged(messages), tools=[], tool_choice=None, parallel_calls=None
    )
    if not tools or choice.mode == "none":
        return prompt
    prompt = with_system_text(
        prompt, tool_prompt.describe_tools(list(map(_function, tools)), parallel)
    )
    if choice.mode != "required":
        return prompt
    as_json = context.quirks.output_schema == "native"
    demand = Message("user", [Text(tool_prompt.demand_call(list(choice.names), as_json))])
    allowed = _chosen(tools, choice)
    output = OutputFormat(_calls_schema(allowed, parallel and not choice.only), "tool_call")
    return replace(
        prompt, messages=merged([*prompt.messages, demand]), output=output if as_json else None
    )


def _described(prompt: Prompt, context: AttemptContext) -> list[Tool]:
    """The tools that the client runs. A forced choice hides none, which keeps the prefix stable."""
    choice = prompt.tool_choice or ToolChoice()
    tools = [tool for tool in prompt.tools if tool.kind != "hosted"]
    named = set(choice.names)
    for tool in (tool for tool in prompt.tools if tool.kind == "hosted"):
        if not tools or tool.name in named:
            raise unsupported(f"the tool '{tool.name[:64]}'", "tools")
        context.ledger.lose(Loss.HOSTED_TOOL_DROPPED, tool.name)
    return _chosen(tools, choice) if choice.mode == "auto" else tools


def _chosen(tools: list[Tool], choice: ToolChoice) -> list[Tool]:
    named = set(choice.names)
    return [tool for tool in tools if not named or tool.name in named]


def _schema_of(tool: Tool) -> Json:
    return tool.schema or (_ONE_TEXT if tool.kind == "custom" else _NO_ARGUMENTS)


def _function(tool: Tool) -> Json:
    return present(name=tool.name, description=tool.description, parameters=_schema_of(tool))


def _calls_schema(tools: list[Tool], several: bool) -> Json:
    """The output format that allows only calls to these tools."""
    definitions: Json = {}
    calls = []
    for position, tool in enumerate(tools):
        name = f"tool{position}"
        definitions[name] = _moved(_schema_of(tool), f"#/$defs/{name}")
        members = {"name": {"enum": [tool.name]}, "arguments": {"$ref": f"#/$defs/{name}"}}
        closed = {"required": list(members), "additionalProperties": False}
        calls.append({"type": "object", "properties": members, **closed})
    one = calls[0] if len(calls) == 1 else {"anyOf": calls}
    return {
        **({"type": "array", "items": one, "minItems": 1} if several else one),
        "$defs": definitions,
    }


def _moved(schema: Json, place: str) -> Json:
    """A schema whose references still work when it stands at another place."""

    def move(node: Json) -> Json:
        node.pop("$schema", None)
        if str(node.get("$ref")).startswith("#"):
            node["$ref"] = place + node["$ref"][1:]
        return node

    moved: Json = transform(schema, move)
    return moved


def _as_text(message: Message) -> Message:
    if not any(type(part) is Call or type(part) is Result for part in message.parts):
        return message
    parts: list[Part] = []
    for part in message.parts:
        if type(part) is Call:
            arguments = (
                text_of({"input": part.arguments}) if _is_bare_text(part) else part.arguments
            )
            # Some wires join an assistant's parts with nothing between them.
            written = tool_prompt.write_call(part.name, arguments or "{}")
            parts.append(Text(f"\n{written}" if parts else written, cache=part.cache))
        elif type(part) is Result:
            parts += _result_as_text(part)
        else:
            parts.append(part)
    return Message(message.role, parts)


def _is_bare_text(call: Call) -> bool:
    """Translation has wrapped a free-text call already; between equal wires it has not."""
    return call.freeform and not call.arguments.startswith('{"input":')


def _result_as_text(result: Result) -> list[Part]:
    text = "\n".join(part.text for part in result.parts if type(part) is Text)
    written = tool_prompt.write_result(f"Error: {text}" if result.failed else text)
    others = [part for part in result.parts if type(part) is Media or type(part) is Opaque]
    return [Text(written, cache=result.mark), *others]
