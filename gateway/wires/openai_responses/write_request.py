from typing import Any

from gateway.core.jsontext import Json
from gateway.core.prompt import (
    Call,
    Media,
    Message,
    Opaque,
    Part,
    Prompt,
    Result,
    Target,
    Text,
    ToolChoice,
)
from gateway.wires import media, openai, settings
from gateway.wires.base import mapping, present, without
from gateway.wires.openai_responses.read_request import SETTINGS

_LEAST_CAP = 16
_COUNTED = ("model", "input", "instructions", "tools", "tool_choice", "text", "reasoning")


def write_request(prompt: Prompt, target: Target) -> Json:
    body = dict(prompt.body) if target.native else _translated(prompt, target)
    body["model"] = target.model
    if target.stream or "stream" in body:
        body["stream"] = target.stream
    if not target.stream:
        body.pop("stream_options", None)
    if not target.native or type(body.get("input")) is list:
        body["input"] = _input(prompt, body, target)
    settings.put(body, "max_output_tokens", settings.fit_cap(prompt.max_tokens, target, _LEAST_CAP))
    effort = settings.fit_effort(prompt, target, openai.USUAL_EFFORTS)
    _write_reasoning(body, effort, prompt, target)
    _write_tools(body, prompt, target)
    reasoning = settings.is_reasoning(effort, target)
    settings.apply_settings(body, prompt, target, SETTINGS, reasoning=reasoning)
    return body


def count_request(body: Json, model: str) -> Json:
    return {name: body[name] for name in _COUNTED if name in body}


def _translated(prompt: Prompt, target: Target) -> Json:
    # The conversation carries its own reasoning, so the provider need keep nothing.
    body: Json = {"store": False, **openai.identifiers(prompt)}
    if target.quirks.efforts:
        body["include"] = ["reasoning.encrypted_content"]
    if prompt.output and prompt.output.schema:
        form = {"type": "json_schema", **openai.write_output_schema(prompt.output, target.ledger)}
        body["text"] = {"format": form}
    elif prompt.output:
        body["text"] = {"format": {"type": "json_object"}}
    settings.drop_cache_marks(prompt, target)
    return body


def _write_reasoning(body: Json, effort: str | None, prompt: Prompt, target: Target) -> None:
    if target.quirks.efforts == ():
        settings.put(body, "reasoning", None)
    elif not target.native:
        shown = effort != "none" and (effort or prompt.wants_reasoning)
        settings.put(
            body, "reasoning", present(effort=effort, summary="auto" if shown else None) or None
        )
    elif effort != prompt.effort:
        body["reasoning"] = {
            **without(mapping(body["reasoning"]), "effort"),
            **present(effort=effort),
        }


def _write_tools(body: Json, prompt: Prompt, target: Target) -> None:
    choice = prompt.tool_choice
    if target.native:
        if body.get("tools"):
            body["tools"] = settings.renamed_tools(body["tools"], prompt.tools)
        if choice and choice != openai.read_tool_choice(body, []):
            body["tool_choice"] = _tool_choice(choice)
    elif prompt.tools:
        # Left out, `strict` would be on wherever the schema allows it.
        body["tools"] = [
            {"type": "function", "strict": False, **openai.write_function(tool, target)}
            for tool in prompt.tools
        ]
        body.update(present(parallel_tool_calls=prompt.parallel_calls))
        if choice:
            body["tool_choice"] = _tool_choice(choice)


def _tool_choice(choice: ToolChoice) -> Any:
    named = [{"type": "function", "name": name} for name in choice.names]
    if choice.only:
        return named[0]
    return {"type": "allowed_tools", "mode": choice.mode, "tools": named} if named else choice.mode


def _input(prompt: Prompt, body: Json, target: Target) -> list[Json]:
    messages, native = openai.messages_of(prompt), target.native
    if native and body.get("instructions"):
        first, *messages = messages
        if len(first.parts) > 1:  # the leading system messages were joined to them
            body["instructions"] = media.joined_text(first.parts, "\n\n")
    items: list[Json] = []
    for message in messages:
        renamed = message.role == "developer" and target.quirks.developer_role is False
        if native and message.raw and not message.edited and not renamed:
            items.append(message.raw)
        else:
            _items(message, target, items)
    if target.without_reasoning:  # an item's id is refused without the reasoning that led to it
        kinds = ("message", "function_call", "custom_tool_call")
        items = [without(item, "id") if item.get("type") in kinds else item for item in items]
    if native:
        items = [{"summary": [], **i} if i.get("type") == "reasoning" else i for i in items]
    return items


def _items(message: Message, target: Target, items: list[Json]) -> None:
    native, role = target.native, message.role
    if role == "developer" and target.quirks.developer_role is False:
        role = "system"
    content: list[Json] | None = None
    for part in message.parts:
        if isinstance(part, Text | Media) or (type(part) is Opaque and part.raw is not message.raw):
            if type(part) is Media and role == "assistant":
                raise media.refusal(part)
            if content is None:
                content = []
                items.append({"type": "message", "role": role, "content": content})
            content.append(_part(part, role, native))
            continue
        content = None
        if type(part) is Call:
            items.append(_call(part, native))
        elif type(part) is Result:
            items.append(_result(part, native))
        elif part.raw:
            items.append(part.raw)


def _part(part: Part, role: str, native: bool) -> Json:
    if native and part.raw:
        return part.raw
    if not isinstance(part, Media):
        text = getattr(part, "text", "")
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    if part.mime.startswith("image/"):
        return {
            "type": "input_image",
            "image_url": media.as_url(part),
            "detail": part.detail or "auto",
        }
    if (decoded := media.as_text(part)) is not None:
        return {"type": "input_text", "text": decoded}
    if part.mime.startswith(("audio/", "video/")):
        raise media.refusal(part)
    if part.url:
        return {"type": "input_file", "file_url": media.as_url(part)}
    return {
        "type": "input_file",
        "filename": media.file_name(part),
        "file_data": media.as_url(part),
    }


def _call(call: Call, native: bool) -> Json:
    if native and call.raw:
        name = {"name": call.name} if "name" in call.raw else {}
        return {**call.raw, "call_id": call.id, **name}
    return {
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": call.arguments,
    }


def _result(result: Result, native: bool) -> Json:
    item = {"type": "function_call_output", **((native and result.raw) or {}), "call_id": result.id}
    if "output" in item or "tools" in item:
        return item
    if all(type(part) is Text for part in result.parts):
        return {**item, "output": media.result_text(result)}
    return {**item, "output": [_part(part, "user", native) for part in result.parts]}
