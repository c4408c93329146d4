"""Reads a client's Gemini request into a prompt."""

from collections.abc import Callable
from typing import Any, TypeVar

from gateway.core.fields import mapping
from gateway.core.jsontext import Json, text_of
from gateway.core.prompt import (
    Call,
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Prompt,
    Result,
    Text,
    Thought,
    Tool,
    ToolChoice,
)
from gateway.wires.gemini.field_names import PLACEHOLDERS, SETTINGS, camel
from gateway.wires.shared import fields, media
from gateway.wires.shared.fields import FieldError, optional, required
from gateway.wires.shared.schemas import from_openapi

T = TypeVar("T")

_TRANSLATED = {
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig"),
    "cachedContent",
}
_TRANSLATED_CONFIG = {
    *("maxOutputTokens", "candidateCount", "thinkingConfig", "responseModalities"),
    *("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat"),
    *SETTINGS.values(),
}
_OWN_FILES = "https://generativelanguage.googleapis.com/"


def _inside(holder: Json, name: str, read: Callable[[Json], T]) -> T:
    return fields.inside(holder, name, lambda inner: read(camel(inner)))


def _each(holder: Json, name: str, read: Callable[[Json], T]) -> list[T]:
    """Protobuf's JSON lets one object stand for a list of one."""
    value = holder.get(name)
    return fields.each({name: [value] if type(value) is dict else value}, name, read)


def read_request(own: Json) -> Prompt:
    body = camel(own)
    if not body.get("contents"):
        raise FieldError("contents", "is required")
    messages = _each(body, "contents", _content)
    if type(body.get("systemInstruction")) is str:
        messages.insert(0, Message("system", [Text(body["systemInstruction"])]))
    elif system := _each(body, "systemInstruction", _content):
        messages.insert(0, Message("system", [part for m in system for part in m.parts]))
    prompt = Prompt("gemini", own, messages, results_by_name=True)
    prompt.untranslated = fields.unread(body, _TRANSLATED)
    if body.get("cachedContent"):
        prompt.essential.append("cachedContent")
    prompt.tools = [tool for group in _each(body, "tools", _tools) for tool in group]
    prompt.tool_choice = _inside(
        body, "toolConfig", lambda config: _inside(config, "functionCallingConfig", _tool_choice)
    )
    _inside(body, "generationConfig", lambda config: _read_config(config, prompt))
    return prompt


def _read_config(config: Json, prompt: Prompt) -> None:
    prompt.untranslated += fields.unread(config, _TRANSLATED_CONFIG)
    prompt.max_tokens = optional(config, "maxOutputTokens", int) or None
    prompt.choices = optional(config, "candidateCount", int) or 1
    prompt.settings = fields.numbers(config, SETTINGS)
    if "top_k" in prompt.settings:  # Google's SDK sends it as a float
        prompt.settings["top_k"] = optional(config, "topK", int)
    if stop := fields.strings(config, "stopSequences"):
        prompt.settings["stop"] = stop
    if any(kind.upper() != "TEXT" for kind in fields.strings(config, "responseModalities")):
        prompt.essential.append("responseModalities")
    form = camel(mapping(mapping(config.get("responseFormat")).get("text")))
    schema = mapping(form.get("schema")) or _schema(config, "responseJsonSchema", "responseSchema")
    if schema or "json" in str(config.get("responseMimeType") or form.get("mimeType")).lower():
        prompt.output = OutputFormat(schema, strict=True)
    _inside(config, "thinkingConfig", lambda thinking: _read_thinking(thinking, prompt))


def _read_thinking(thinking: Json, prompt: Prompt) -> None:
    prompt.wants_reasoning = thinking.get("includeThoughts") is True
    level = fields.text(thinking, "thinkingLevel").lower()
    prompt.effort = level if level and "unspecified" not in level else None
    budget = optional(thinking, "thinkingBudget", int)
    prompt.thinking_budget = budget if budget is not None and budget >= 0 else None


def _schema(holder: Json, *names: str) -> Json | None:
    # Even under the JSON Schema names, clients send upper-case types.
    schema = next(filter(None, (optional(holder, name, dict) for name in names)), None)
    return schema and from_openapi(schema, camel)


def _content(raw: Json) -> Message:
    parts = [part for group in _each(raw, "parts", _parts) for part in group]
    return Message("assistant" if raw.get("role") == "model" else "user", parts, raw)


def _parts(raw: Json) -> list[Part]:
    part = camel(raw)
    signature = fields.text(part, "thoughtSignature")
    if signature in PLACEHOLDERS:
        signature = ""
    if part.get("functionCall") is not None:
        call = _inside(part, "functionCall", _call)
        call.raw, call.signature = raw, signature
        return [call]
    if part.get("functionResponse") is not None:
        result = _inside(part, "functionResponse", _result)
        result.raw = raw
        return [result]
    if part.get("thought"):
        return [Thought(fields.text(part, "text"), signature, raw)]
    read = _plain_part(part, raw)
    if not signature:
        return [read]
    # The signature is set apart, so that it can be dropped or opened while the part stays.
    read.raw = {name: value for name, value in part.items() if name != "thoughtSignature"}
    return [Thought("", signature), read]


def _plain_part(part: Json, raw: Json) -> Text | Media | Opaque:
    read: Text | Media
    if part.get("text") is not None:
        read = Text(required(part, "text", str))
    elif part.get("inlineData") is not None:
        read = _inside(part, "inlineData", _inline)
    elif part.get("fileData") is not None:
        read = _inside(part, "fileData", _file)
        if read.url.startswith(_OWN_FILES):
            return Opaque("a file uploaded to Gemini", raw, essential=True)
    else:
        return Opaque(next(iter(part), "an empty part")[:64], raw)
    read.raw = raw
    return read


def _inline(blob: Json) -> Media:
    data = required(blob, "data", str).replace("-", "+").replace("_", "/")
    return Media(required(blob, "mimeType", str), data + "=" * (-len(data) % 4))


def _file(file: Json) -> Media:
    url = required(file, "fileUri", str)
    return Media(fields.text(file, "mimeType") or media.guess_mime(url, "image/jpeg"), url=url)


def _call(call: Json) -> Call:
    arguments = text_of(optional(call, "args", dict) or {})
    return Call(fields.text(call, "id"), required(call, "name", str), arguments)


def _result(result: Json) -> Result:
    response: Any = optional(result, "response", dict) or {}
    failed = response.keys() == {"error"}
    if failed or response.keys() == {"output"}:
        (response,) = response.values()
    parts: list[Part] = [Text(response if type(response) is str else text_of(response))]
    parts += _each(result, "parts", lambda raw: _plain_part(camel(raw), raw))
    return Result(fields.text(result, "id"), parts, name=fields.text(result, "name"), failed=failed)


def _tools(raw: Json) -> list[Tool]:
    group = camel(raw)
    hosted = [Tool(name, kind="hosted") for name in group if name != "functionDeclarations"]
    return _each(group, "functionDeclarations", _function) + hosted


def _function(raw: Json) -> Tool:
    declared = camel(raw)
    schema = _schema(declared, "parametersJsonSchema", "parameters")
    return Tool(required(declared, "name", str), fields.text(declared, "description"), schema, raw)


def _tool_choice(config: Json) -> ToolChoice | None:
    mode = fields.text(config, "mode").upper()
    names = tuple(fields.strings(config, "allowedFunctionNames"))
    if not mode and not names:
        return None
    return ToolChoice("required" if mode == "ANY" else "none" if mode == "NONE" else "auto", names)
