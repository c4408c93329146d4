"""What OpenAI's two wires share."""

import hashlib

from gateway.core.errors import Fault, GatewayError
from gateway.core.events import Usage
from gateway.core.fields import count, mapping, present
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Loss, Repair
from gateway.core.prompt import (
    AttemptContext,
    Message,
    OutputFormat,
    Prompt,
    Text,
    Tool,
    ToolChoice,
)
from gateway.wires.shared import fields
from gateway.wires.shared.schemas import meets_strict_mode, object_root
from gateway.wires.shared.settings import ANY_JSON

USUAL_EFFORTS = ("none", "low", "medium", "high")

_LONGEST_IDENTIFIER = 64
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def write_error(error: GatewayError) -> Json:
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error")
    own = mapping(mapping(error.body).get("error"))
    written = {
        "type": "server_error" if error.status >= 500 else kind,
        "param": error.param,
        "code": error.code,
        **own,
        "message": error.message,
    }
    if error.fault is Fault.CONTEXT_OVERFLOW:
        written["code"] = "context_length_exceeded"
    elif written["code"] is None and error.fault is Fault.QUOTA:
        written["code"] = "insufficient_quota"
    elif written["code"] is None and error.fault is Fault.RATE_LIMIT:
        written["code"] = "rate_limit_exceeded"
    elif written["code"] is not None:
        written["code"] = str(written["code"])
    return {"error": written}


def write_model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "gateway"}


def write_models(models: list[Json]) -> Json:
    return {"object": "list", "data": models}


def read_usage(usage: Json, input_name: str, output_name: str, ledger: Ledger) -> Usage:
    inputs = mapping(usage.get(f"{input_name}_details"))
    outputs = mapping(usage.get(f"{output_name}_details"))
    cached = inputs.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    read = Usage(
        count(usage.get(input_name)),
        count(usage.get(output_name)),
        count(cached or usage.get("num_cached_tokens")),
        count(inputs.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")),
        count(outputs.get("reasoning_tokens") or usage.get("reasoning_tokens")),
    )
    outside = count(usage.get("total_tokens")) - read.input - read.output
    if read.reasoning and outside == read.reasoning:
        ledger.repair_once(Repair.USAGE_CORRECTED)
        read.output += outside
    return read


def write_usage(usage: Usage, input_name: str, output_name: str) -> Json:
    own = usage.raw or {}
    return {
        **own,
        input_name: usage.input,
        output_name: usage.output,
        "total_tokens": max(usage.input + usage.output, count(own.get("total_tokens"))),
        f"{input_name}_details": {
            **mapping(own.get(f"{input_name}_details")),
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
        },
        f"{output_name}_details": {
            **mapping(own.get(f"{output_name}_details")),
            "reasoning_tokens": usage.reasoning,
        },
    }


def read_function(declared: Json) -> Tool:
    return Tool(
        fields.required(declared, "name", str),
        fields.text(declared, "description"),
        fields.optional(declared, "parameters", dict),
        strict=declared.get("strict") is True,
    )


def read_custom_tool(declared: Json) -> Tool:
    description = fields.text(declared, "description")
    form = mapping(declared.get("format"))
    grammar = mapping(form.get("grammar")) or form
    if grammar.get("definition"):
        syntax = grammar.get("syntax", "")
        description += f"\n\nThe input must match this {syntax} grammar:\n{grammar['definition']}"
    return Tool(fields.required(declared, "name", str), description.strip(), kind="custom")


def write_function(tool: Tool, context: AttemptContext) -> Json:
    strict = tool.strict and meets_strict_mode(tool.schema)
    if tool.strict and not strict:
        context.ledger.lose(Loss.SETTING_DROPPED, "strict")
    parameters = object_root(tool.schema, context.ledger)
    written = present(name=tool.name, description=tool.description, parameters=parameters)
    return {**written, "strict": True} if strict else written


def read_tool_choice(body: Json, untranslated: list[str]) -> ToolChoice | None:
    """Chat nests a tool's name under its type, and Responses does not."""

    def name_of(choice: Json) -> str:
        return fields.text(mapping(choice.get(str(choice.get("type")))) or choice, "name")

    def read(choice: Json) -> ToolChoice | None:
        if choice.get("type") == "allowed_tools":
            allowed = mapping(choice.get("allowed_tools")) or choice
            names = tuple(filter(None, fields.each(allowed, "tools", name_of)))
            return ToolChoice("required" if allowed.get("mode") == "required" else "auto", names)
        if name := name_of(choice):
            return ToolChoice("required", (name,))
        untranslated.append("tool_choice")
        return None

    if not isinstance(body.get("tool_choice"), str):
        return fields.inside(body, "tool_choice", read) if body.get("tool_choice") else None
    mode = fields.one_of(body, "tool_choice", ("auto", "none", "required", "any"))
    return ToolChoice("required" if mode == "any" else mode)


def read_output_format(form: Json, spec: Json) -> OutputFormat | None:
    if form.get("type") == "json_schema":
        return OutputFormat(
            fields.optional(spec, "schema", dict),
            fields.text(spec, "name") or "output",
            fields.text(spec, "description"),
            spec.get("strict") is True,
        )
    return OutputFormat() if form.get("type") == "json_object" else None


def write_output_schema(output: OutputFormat, ledger: Ledger) -> Json:
    strict = output.strict and meets_strict_mode(output.schema)
    if output.strict and not strict:
        ledger.lose(Loss.SETTING_DROPPED, "strict")
    return present(
        name=output.name, description=output.description, schema=output.schema, strict=strict
    )


def messages_of(prompt: Prompt) -> list[Message]:
    """JSON mode is refused unless the prompt says "JSON", which only OpenAI's clients know."""
    if not prompt.output or prompt.output.schema or prompt.dialect.startswith("openai"):
        return prompt.messages
    first, *rest = prompt.messages or [Message("system", [])]
    if first.role == "system":
        return [Message("system", [*first.parts, Text(ANY_JSON)]), *rest]
    return [Message("system", [Text(ANY_JSON)]), *prompt.messages]


def identifiers(prompt: Prompt) -> Json:
    """OpenAI refuses identifiers that are longer than other wires allow."""

    def short(value: str) -> str:
        if len(value) <= _LONGEST_IDENTIFIER:
            return value
        return hashlib.sha256(value.encode(errors="replace")).hexdigest()

    return present(user=short(prompt.user), prompt_cache_key=short(prompt.cache_key))


def base_path(path: str) -> str:
    return path or "/v1"
