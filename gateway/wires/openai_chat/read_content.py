"""Finds the text, reasoning and calls in a Chat message, wherever a server has put them."""

from typing import Any

from gateway.core.events import ProviderEvent, ReasoningDelta, RefusalDelta, TextDelta
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Loss
from gateway.wires.openai_chat.read_extras import read_audio, read_image
from gateway.wires.shared.reply_values import (
    content_parts,
    filled,
    may_be_call,
    token,
    unknown_keys,
    unreadable,
)

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_TEXT_PARTS = ("text", "output_text", "refusal", "")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text")
_CALL_PARTS = ("tool_use", "tool_call", "function_call", "function")
_DROPPED_PARTS = ("reference", "redacted_thinking")
_PART_FIELDS = (
    *("type", "text", "refusal", "thinking", "reasoning"),
    *("index", "id", "closed", "signature", "annotations", "citations", "logprobs"),
    "cache_control",
)
_REASONING_PART_FIELDS = (*_PART_FIELDS, "content", "summary", "status", "encrypted_content")
# The fields of a message that are read, or that hold neither its text nor a call.
_MESSAGE_FIELDS = {
    *("role", "content", "refusal", "tool_calls", "function_call", *_REASONING_FIELDS),
    *("reasoning_details", "extra_content", "thought_signature", "audio", "images"),
    *("index", "name", "channel", "annotations", "provider_metadata", "provider_specific_fields"),
    *("executed_tools", "tool_call_id", "token_ids", "thinking_blocks", "reasoning_opaque"),
}


def reasoning_in(message: Json) -> str:
    """Servers that fill several of these fields put the same text in each."""
    for name in _REASONING_FIELDS:
        if name in message and filled(message[name]):
            return _reasoning(message[name])
    if "reasoning_details" not in message:
        return ""
    details = objects(message["reasoning_details"])
    return "".join(token(entry.get("text")) or string(entry.get("summary")) for entry in details)


def _reasoning(value: Any) -> str:
    if type(value) is list:
        return "".join(map(_reasoning, value))
    if type(value) is not dict:
        return token(value)
    for name in ("text", "content", "thinking", "summary", "reasoningContent", "reasoningText"):
        if filled(value.get(name)):
            return _reasoning(value[name])
    opaque = ("type", "id", "signature", "redactedContent", "encrypted_content", "reference_ids")
    if others := unknown_keys(value, opaque):
        raise unreadable("reasoning with a field", others[0])
    return ""


def read_parts(content: Any, ledger: Ledger, out: list[ProviderEvent]) -> list[Json]:
    """Reads content that is not a plain string. Returns the parts that are calls."""
    calls = []
    for part in content_parts(content):
        kind = string(part.get("type"))
        if kind in _CALL_PARTS:
            calls.append(part[kind] if kind != "function" and kind in part else part)
        elif kind in ("image", "image_url"):
            out.append(read_image(part))
        elif kind == "audio":
            out += read_audio(mapping(part.get(kind)) or part)
        elif kind in _DROPPED_PARTS:
            ledger.lose(Loss.OUTPUT_DROPPED, kind)
        elif kind not in (*_TEXT_PARTS, *_REASONING_PARTS):
            raise unreadable("a part", kind)
        elif others := unknown_keys(
            part, _REASONING_PART_FIELDS if kind in _REASONING_PARTS else _PART_FIELDS
        ):
            raise unreadable("a part with a field", others[0])
        else:
            thought, text = reasoning_in(part), token(part.get("text"))
            if kind in _REASONING_PARTS:
                listed = _reasoning(part.get("content")) or _reasoning(part.get("summary"))
                thought, text = thought or text or listed, ""
            found = (
                ReasoningDelta(thought),
                TextDelta(text),
                RefusalDelta(token(part.get("refusal"))),
            )
            out += [delta for delta in found if delta.text]
    return calls


def unknown_fields(message: Json) -> list[str]:
    """The fields that nothing reads. One that may be a call fails the reply."""
    if _MESSAGE_FIELDS.issuperset(message):
        return []
    names = unknown_keys(message, _MESSAGE_FIELDS)
    for name in names:
        if may_be_call(name, message[name]):
            raise unreadable("a tool call under a field", name)
    return names
