"""Writes a conversation as the messages of a Chat request."""

from typing import Any

from gateway.core.fields import objects, present, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss
from gateway.core.prompt import (
    AttemptContext,
    Call,
    Media,
    Message,
    Opaque,
    Part,
    RestoredState,
    Result,
    Text,
    Thought,
    joined_assistant_runs,
)
from gateway.wires.openai_chat.shapes import SIGNED_FIELDS
from gateway.wires.shared import media

_GEMINI_PLACEHOLDER = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def write_messages(
    messages: list[Message], context: AttemptContext, are_pieces: bool
) -> list[Json]:
    if not context.same_wire:
        messages = joined_assistant_runs(messages, are_pieces)
    quirks, written = context.quirks, _Messages(context).write(messages)
    last = written[-1] if written else {}
    if quirks.marks_prefill and last.get("role") == "assistant" and not last.get("tool_calls"):
        written[-1] = {"prefix": True, **last}
    if quirks.message_fields or quirks.refused_message_fields:
        return [_with_taken_fields(message, context) for message in written]
    return written


def _with_taken_fields(message: Json, context: AttemptContext) -> Json:
    """A message without the fields that its target refuses. Dropping an empty one is no loss."""
    quirks = context.quirks
    defined = quirks.message_fields.get(message["role"])
    refused = [
        name
        for name in message
        if name in quirks.refused_message_fields or (defined and name not in defined)
    ]
    for name in refused:
        if message[name]:
            context.ledger.lose(Loss.MESSAGE_FIELD_DROPPED, name)
    kept = without(message, *refused) if refused else message
    if "refusal" in refused and message["refusal"] and not message.get("content"):
        kept["content"] = message["refusal"]
    refuses_marks = defined or "cache_control" in quirks.refused_message_fields
    if refuses_marks and any("cache_control" in part for part in objects(kept.get("content"))):
        context.ledger.lose(Loss.CACHE_MARK_DROPPED)
        parts = [without(part, "cache_control") for part in objects(kept["content"])]
        return {**kept, "content": parts}
    return kept


class _Messages:
    def __init__(self, context: AttemptContext) -> None:
        self._same_wire = context.same_wire
        self._quirks = quirks = context.quirks
        self._ledger = context.ledger
        self._marks = quirks.cache_marks
        self._documents_by_url = quirks.document_part == "document_url"
        takes_developer = (
            context.same_wire if quirks.developer_role is None else quirks.developer_role
        )
        self._developer = "developer" if takes_developer else "system"

    def write(self, messages: list[Message]) -> list[Json]:
        out: list[Json] = []
        quirks = self._quirks
        if not quirks.documents:
            for part in (part for message in messages for part in message.parts):
                if type(part) is Media and part.mime == "application/pdf":
                    raise media.refusal(part)
        demands = (
            quirks.replays_reasoning is not None
            or quirks.signed_calls
            or not quirks.takes_reasoning
        )
        for message in messages:
            raw = message.raw if self._same_wire else None
            if message.role == "assistant":
                written = raw if raw and not message.edited else self._assistant(message, raw)
                out.append(self._with_required_state(written, message) if demands else written)
            elif raw and not message.edited and not self._has_foreign_document(message):
                out.append({**raw, "role": self._developer} if raw["role"] == "developer" else raw)
            else:
                self._others(message, out)
        return out

    def _has_foreign_document(self, message: Message) -> bool:
        return self._documents_by_url and any(map(_is_document, message.parts))

    def _others(self, message: Message, out: list[Json]) -> None:
        rest: list[Part] = []
        for part in message.parts:
            if type(part) is Result:
                out.append(self._result(part))
            else:
                rest.append(part)
        if rest:
            role = self._developer if message.role == "developer" else message.role
            out.append({"role": role, "content": self._content(rest)})

    def _result(self, result: Result) -> Json:
        raw = (self._same_wire and result.raw) or {}
        if raw.get("role") == "function":
            return raw
        written = {**raw, "role": "tool", "tool_call_id": result.id}
        if "content" not in written:
            text = Text(media.result_text(result), cache=result.mark)
            written["content"] = self._content([text])
        return written

    def _content(self, parts: list[Part]) -> Any:
        # A string is the one form that every compatible server takes.
        # Where marks come and go, parts stay parts, or the text would change between turns.
        if not self._marks and all(type(part) is Text for part in parts):
            return media.joined_text(parts, "\n\n")
        return [self._part(part) for part in parts if isinstance(part, Text | Media | Opaque)]

    def _part(self, part: Text | Media | Opaque) -> Json:
        if self._documents_by_url and isinstance(part, Media) and _is_document(part):
            url = media.as_url(part)
            return present(type="document_url", document_url=url, document_name=part.name)
        if isinstance(part, Opaque) or (self._same_wire and part.raw):
            return part.raw or {}
        written = {"type": "text", "text": part.text} if isinstance(part, Text) else _media(part)
        return {**written, "cache_control": part.cache} if self._marks and part.cache else written

    def _assistant(self, message: Message, raw: Json | None) -> Json:
        parts = message.parts
        if raw is None:
            if shown := next((part for part in parts if type(part) is Media), None):
                raise media.refusal(shown)
            written: Json = {"role": "assistant", "content": media.joined_text(parts, "") or None}
        elif any(type(part) is Thought and part.signature for part in parts):
            written = dict(raw)
        else:
            written = without(raw, *SIGNED_FIELDS)
        for part in parts:
            if type(part) is RestoredState:
                for name, value in part.raw.items():
                    earlier = written.get(name)
                    both_lists = isinstance(earlier, list) and isinstance(value, list)
                    written[name] = earlier + value if both_lists else value
        calls = [self._call(part) for part in parts if type(part) is Call]
        if calls and (raw is None or raw.get("tool_calls")):
            written["tool_calls"] = calls
        elif raw is None and written["content"] is None:
            written["content"] = ""
        return written

    def _call(self, call: Call) -> Json:
        raw = (self._same_wire and call.raw) or {}
        if call.state is not None:
            raw = {**without(raw, *SIGNED_FIELDS), **call.state}
        if call.freeform and self._same_wire:
            return {**raw, "id": call.id, "custom": {"name": call.name, "input": call.arguments}}
        function = {"name": call.name, "arguments": call.arguments or "{}"}
        return {**raw, "id": call.id, "type": "function", "function": function}

    def _with_required_state(self, written: Json, message: Message) -> Json:
        """Adds what the model demands on earlier turns, where it has been lost."""
        if not self._quirks.takes_reasoning and "reasoning_content" in written:
            self._ledger.lose(Loss.HISTORY_ITEM_DROPPED, "reasoning_content")
            written = without(written, "reasoning_content")
        if self._quirks.replays_reasoning is not None:
            written = self._with_reasoning(written, message)
        if self._quirks.signed_calls and written.get("tool_calls"):
            first, *others = written["tool_calls"]
            if not any(name in first or name in written for name in SIGNED_FIELDS):
                first = {**first, "extra_content": _GEMINI_PLACEHOLDER}
                written = {**written, "tool_calls": [first, *others]}
        return written

    def _with_reasoning(self, written: Json, message: Message) -> Json:
        field = self._quirks.template_reasoning_field
        if written.get(field or "reasoning_content"):
            return written
        thoughts = "".join(part.text for part in message.parts if type(part) is Thought)
        if field is None:
            return {**written, "reasoning_content": thoughts or self._quirks.replays_reasoning}
        text = written.get("reasoning_content") or thoughts
        return {**without(written, "reasoning_content"), field: text} if text else written


def _is_document(part: Part) -> bool:
    """Whether a part is a file that is neither text nor a picture or a recording."""
    return (
        type(part) is Media
        and part.mime.startswith("application/")
        and not part.mime.startswith("application/json")
    )


def _media(part: Media) -> Json:
    if part.mime.startswith("image/"):
        detail = part.detail if part.detail in ("low", "high") else ""
        return {"type": "image_url", "image_url": present(url=media.as_url(part), detail=detail)}
    if (text := media.as_text(part)) is not None:
        return {"type": "text", "text": text}
    if part.url or part.mime.startswith("video/"):
        raise media.refusal(part)
    if part.mime.startswith("audio/"):
        form = part.mime.removeprefix("audio/").replace("mpeg", "mp3").removeprefix("x-")
        return {"type": "input_audio", "input_audio": {"data": part.data, "format": form}}
    file = {"filename": media.file_name(part), "file_data": media.as_url(part)}
    return {"type": "file", "file": file}
