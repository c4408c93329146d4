"""Rewrites as plain Chat a request that borrows from other dialects, as Cursor's do.

It knows the blocks, `system` and tool choice of Messages, and tools whose fields are not nested.
Any other field stays on its object, where the reader accounts for it.
"""

from typing import Any

from gateway.core.fields import mapping, present, without
from gateway.core.jsontext import Json, text_of
from gateway.wires.shared import fields
from gateway.wires.shared.fields import each, required

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def is_foreign_block(block: Json) -> bool:
    if block.get("type") == "image":
        return mapping(block.get("source")).get("type") in ("base64", "url")
    return block.get("type") in ("tool_use", "tool_result")


def is_flat_tool(tool: Json) -> bool:
    kind = tool.get("type") or "function"
    return kind in ("function", "custom") and kind not in tool and "name" in tool


def as_chat(body: Json) -> Json:
    messages = [message for group in each(body, "messages", _messages) for message in group]
    if body.get("system"):
        messages.insert(0, {"role": "system", "content": body["system"]})
    plain = {**without(body, "system"), "messages": messages}
    if body.get("tools"):
        plain["tools"] = each(body, "tools", _tool)
    if choice := mapping(body.get("tool_choice")):
        plain["tool_choice"] = _tool_choice(choice)
        if choice.get("disable_parallel_tool_use"):
            plain["parallel_tool_calls"] = False
    return plain


def _messages(message: Json) -> list[Json]:
    """A message's results come out of it and go first. Its calls join `tool_calls`."""
    if type(message.get("content")) is not list:
        return [message]
    role, results, calls, parts = message.get("role"), [], [], []
    for block in each(message, "content", lambda block: _converted(block, role)):
        if block.get("role") == "tool" and "type" not in block:
            results.append(block)
        elif block.get("type") == "function" and "function" in block and role == "assistant":
            calls.append(block)
        else:
            parts.append(block)
    if results and not parts:  # the message is gone, so its other fields go on its last result
        rest = without(message, "role", "content")
        return [*results[:-1], {**rest, **results[-1]}]
    if not calls:
        return [*results, {**message, "content": parts}]
    listed = each(message, "tool_calls", dict)
    known = {text_of([call.get("id"), call.get("function")]) for call in listed}
    calls = [call for call in calls if text_of([call.get("id"), call["function"]]) not in known]
    return [{**message, "content": parts or None, "tool_calls": listed + calls}]


def _converted(block: Json, role: Any) -> Json:
    kind = block.get("type")
    if kind == "tool_use" and role == "assistant":
        arguments = fields.json_text(block, "input") or "{}"
        function = {"name": required(block, "name", str), "arguments": arguments}
        rest = without(block, "name", "input", "cache_control", "caller")
        return {**rest, "type": "function", "function": function}
    if kind == "tool_result" and role in ("user", "tool"):
        return _result(block)
    return _image(block)


def _result(block: Json) -> Json:
    content = block.get("content") or ""
    if type(content) is list and not fields.is_bare_json(content):
        content = [_image(part) for part in content]
    if block.get("is_error") is True:  # Chat has no flag for it
        failed = [{"type": "text", "text": "Error:"}]
        text = fields.json_text(block, "content")
        content = failed + content if type(content) is list else f"Error: {text}"
    rest = without(block, "type", "tool_use_id", "is_error", "cache_control")
    call_id = required(block, "tool_use_id", str)
    return {**rest, "role": "tool", "tool_call_id": call_id, "content": content}


def _image(block: Json) -> Json:
    if block.get("type") != "image" or not is_foreign_block(block):
        return block
    url = fields.inside(block, "source", _url)
    return {**without(block, "source"), "type": "image_url", "image_url": {"url": url}}


def _url(source: Json) -> str:
    if source["type"] == "url":
        return required(source, "url", str)
    return f"data:{required(source, 'media_type', str)};base64,{required(source, 'data', str)}"


def _tool(tool: Json) -> Json:
    if not is_flat_tool(tool):
        return tool
    declared = without(tool, "type", "input_schema", "cache_control")
    if tool.get("type") == "custom" and "input_schema" not in tool:
        form = mapping(tool.get("format"))
        if "definition" in form:
            declared["format"] = {"type": "grammar", "grammar": without(form, "type")}
        return {"type": "custom", "custom": declared}
    schema = present(parameters=tool.get("input_schema"))
    return {"type": "function", "function": {**declared, **schema}}


def _tool_choice(choice: Json) -> Any:
    kind = str(choice.get("type"))
    if kind in ("tool", "function", "custom") and "name" in choice:
        kind = "function" if kind == "tool" else kind
        return {"type": kind, kind: {"name": choice["name"]}}
    return _CHOICES.get(kind, choice)
