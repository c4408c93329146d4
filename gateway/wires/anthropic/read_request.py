"""Reads a client's Messages request into a prompt."""

from gateway.core.fields import mapping, objects, string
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
from gateway.wires.shared import fields, media
from gateway.wires.shared.fields import FieldError, each, inside, optional, required

SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
}

_ROLES = ("user", "assistant", "system")
_TRANSLATED = {
    *("model", "messages", "system", "stream", "max_tokens", "tools", "tool_choice", "thinking"),
    *("output_config", "output_format", "metadata", "cache_control", *SETTINGS.values()),
}
# It changes with each request, so it would defeat another provider's prompt cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def read_request(body: Json) -> Prompt:
    if not required(body, "messages", list):
        raise FieldError("messages", "must not be empty")
    messages = each(body, "messages", _message)
    if body.get("system"):
        messages.insert(0, Message("system", _system(body)))
    prompt = Prompt("anthropic", body, messages, bool(optional(body, "stream", bool)))
    prompt.untranslated = fields.unread(body, _TRANSLATED)
    prompt.tools = each(body, "tools", _tool)
    if body.get("tool_choice"):
        prompt.tool_choice = inside(body, "tool_choice", _tool_choice)
        if body["tool_choice"].get("disable_parallel_tool_use"):
            prompt.parallel_calls = False
    prompt.max_tokens = optional(body, "max_tokens", int)
    prompt.settings = fields.numbers(body, SETTINGS)
    if stop := fields.strings(body, "stop_sequences"):
        prompt.settings["stop"] = stop
    prompt.effort = inside(body, "output_config", lambda c: fields.text(c, "effort")) or None
    form = mapping(mapping(body.get("output_config")).get("format") or body.get("output_format"))
    if form:
        prompt.output = OutputFormat(mapping(form.get("schema")), strict=True)
    inside(body, "thinking", lambda thinking: _read_thinking(thinking, prompt))
    prompt.user = string(mapping(body.get("metadata")).get("user_id"))
    prompt.cache = optional(body, "cache_control", dict)
    return prompt


def _read_thinking(thinking: Json, prompt: Prompt) -> None:
    kind = fields.text(thinking, "type")
    prompt.wants_reasoning = kind in ("enabled", "adaptive")
    if kind == "enabled":
        prompt.thinking_budget = required(thinking, "budget_tokens", int)
    elif kind == "disabled":
        prompt.effort = "none"


def _system(body: Json) -> list[Part]:
    return [
        Opaque("billing header", part.raw)
        if type(part) is Text and part.raw and part.text.startswith(_BILLING_LINE)
        else part
        for part in fields.content(body, "system", _block)
    ]


def _message(raw: Json) -> Message:
    return Message(fields.one_of(raw, "role", _ROLES), fields.content(raw, "content", _block), raw)


def _block(raw: Json) -> Part:
    kind = required(raw, "type", str)
    cache = optional(raw, "cache_control", dict) if "cache_control" in raw else None
    if kind == "text":
        return Text(required(raw, "text", str), raw, cache)
    if kind == "tool_use":
        arguments = text_of(optional(raw, "input", dict) or {})
        return Call(required(raw, "id", str), required(raw, "name", str), arguments, raw, cache)
    if kind == "tool_result":
        call_id, failed = required(raw, "tool_use_id", str), raw.get("is_error") is True
        return Result(call_id, fields.content(raw, "content", _block), raw, cache, failed=failed)
    if kind == "thinking":
        return Thought(fields.text(raw, "thinking"), fields.text(raw, "signature"), raw)
    if kind == "redacted_thinking":
        return Thought("", fields.text(raw, "data"), raw)
    if kind in ("image", "document"):
        part = inside(raw, "source", lambda source: _source(source, raw))
        if not isinstance(part, Opaque):
            part.raw, part.cache = raw, cache
        return part
    if kind == "tool_reference":
        return Text(f"The tool {required(raw, 'tool_name', str)} is now available.", raw, cache)
    if kind in ("search_result", "compaction") and (text := _text_within(raw)):
        return Text(text, raw, cache)
    return Opaque(f"a block of type '{kind[:64]}'", raw, essential=kind == "container_upload")


def _source(source: Json, block: Json) -> Text | Media | Opaque:
    kind, title = required(source, "type", str), string(block.get("title"))
    if kind == "base64":
        return Media(required(source, "media_type", str), required(source, "data", str), name=title)
    if kind == "url":
        url = required(source, "url", str)
        mime = (
            media.guess_mime(url, "image/jpeg") if block["type"] == "image" else "application/pdf"
        )
        return Media(mime, url=url, name=title)
    nested_media = any(part.get("type") != "text" for part in objects(source.get("content")))
    if kind in ("text", "content") and not nested_media:
        return Text(_text_within({**block, "content": source.get("data") or source.get("content")}))
    return Opaque("a file id" if kind == "file" else f"a '{kind[:64]}' source", block, True)


def _text_within(block: Json) -> str:
    content = block.get("content")
    texts = [string(part.get("text")) for part in objects(content)] or [string(content)]
    labels = [string(block.get(name)) for name in ("title", "source", "context")]
    return "\n".join(filter(None, labels + texts))


def _tool(raw: Json) -> Tool:
    if raw.get("type") not in (None, "custom"):
        return Tool(fields.text(raw, "name") or required(raw, "type", str), raw=raw, kind="hosted")
    return Tool(
        required(raw, "name", str),
        fields.text(raw, "description"),
        optional(raw, "input_schema", dict),
        raw,
        optional(raw, "cache_control", dict),
        raw.get("strict") is True,
    )


def _tool_choice(choice: Json) -> ToolChoice:
    kind = fields.one_of(choice, "type", ("auto", "any", "tool", "none"))
    if kind == "tool":
        return ToolChoice("required", (required(choice, "name", str),))
    return ToolChoice("required" if kind == "any" else kind)
