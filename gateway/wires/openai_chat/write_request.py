"""Writes a prompt as a Chat request for a provider."""

from typing import Any

from gateway.core.fields import mapping, present, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Loss
from gateway.core.prompt import (
    AttemptContext,
    Call,
    Media,
    Message,
    Opaque,
    OutputFormat,
    Part,
    Prompt,
    RestoredState,
    Result,
    Text,
    Thought,
    ToolChoice,
)
from gateway.wires.openai_chat.field_names import CAP_FIELDS, SETTINGS, SIGNED_FIELDS
from gateway.wires.shared import media, openai_reading, openai_writing, settings

_GEMINI_PLACEHOLDER = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def write_request(prompt: Prompt, context: AttemptContext) -> Json:
    quirks = context.quirks
    body = dict(prompt.body) if context.same_wire else _translated(prompt, context)
    body["model"] = context.model
    body["messages"] = _Messages(context).write(openai_writing.messages_of(prompt))
    _write_stream(body, context)
    _write_cap(body, prompt, context)

    effort = settings.fit_effort(prompt, context, openai_writing.USUAL_EFFORTS)
    if prompt.tools and quirks.tools_wire and "none" in (quirks.efforts or ()):
        # On this wire the model takes tools only with reasoning off.
        if effort not in (None, "none"):
            context.ledger.lose(Loss.THINKING_DISABLED)
        effort = body["reasoning_effort"] = "none"
    reasoning = settings.is_reasoning(effort, context)
    if "switch" in quirks.thinking:
        if effort == "none":
            body["thinking"], effort = {"type": "disabled"}, None
        reasoning = reasoning and mapping(body.get("thinking")).get("type") != "disabled"
    if not context.same_wire or "reasoning_effort" in body:
        settings.put(body, "reasoning_effort", effort)
    _write_tools(body, prompt, context, reasoning)
    settings.apply_settings(body, prompt, context, SETTINGS, reasoning=reasoning, most_stops=4)
    for name, other_name in quirks.renamed_fields.items():
        if name in body:
            body[other_name] = body.pop(name)
    return body


def _translated(prompt: Prompt, context: AttemptContext) -> Json:
    body = openai_writing.identifiers(prompt)
    if prompt.choices > 1:
        body["n"] = prompt.choices
    if prompt.output:
        body["response_format"] = write_output(prompt.output, context.ledger)
    if not context.quirks.cache_marks:
        settings.drop_cache_marks(prompt, context)
    elif prompt.cache or context.auto_cache:
        body["cache_control"] = prompt.cache or {"type": "ephemeral"}
    return body


def _write_stream(body: Json, context: AttemptContext) -> None:
    if context.stream or "stream" in body:
        body["stream"] = context.stream
    options = mapping(body.pop("stream_options", None))
    if context.stream and context.quirks.stream_usage:
        body["stream_options"] = {**options, "include_usage": True}


def _write_cap(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    cap, name = settings.fit_cap(prompt.max_tokens, context), context.quirks.max_tokens_field
    if cap is None or (context.same_wire and name is None and cap == prompt.max_tokens):
        return
    given = [field for field in CAP_FIELDS if body.pop(field, None)]
    body[name or (given or ["max_tokens"])[0]] = cap


def _write_tools(body: Json, prompt: Prompt, context: AttemptContext, reasoning: bool) -> None:
    choice = settings.fit_tool_choice(prompt, context, reasoning)
    if not prompt.tools:
        body.pop("tool_choice", None)
        return
    if context.same_wire:
        if body.get("tools"):
            body["tools"] = settings.renamed_tools(body["tools"], prompt.tools, "function")
        asked = openai_reading.read_tool_choice(body, [])
        if asked and choice and choice != asked:
            body["tool_choice"] = write_tool_choice(choice)
        return
    body["tools"] = [
        {"type": "function", "function": openai_writing.write_function(tool, context)}
        for tool in settings.allowed_tools(prompt)
    ]
    if choice:
        body["tool_choice"] = write_tool_choice(choice)
    if prompt.parallel_calls is False:
        body["parallel_tool_calls"] = False


def write_output(output: OutputFormat, ledger: Ledger) -> Json:
    if not output.schema:
        return {"type": "json_object"}
    return {
        "type": "json_schema",
        "json_schema": openai_writing.write_output_schema(output, ledger),
    }


def write_tool_choice(choice: ToolChoice) -> Any:
    return {"type": "function", "function": {"name": choice.only}} if choice.only else choice.mode


class _Messages:
    def __init__(self, context: AttemptContext) -> None:
        self._same_wire = context.same_wire
        self._quirks = quirks = context.quirks
        self._ledger = context.ledger
        self._marks = quirks.cache_marks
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
        for message in messages if self._same_wire else _joined_assistant_runs(messages):
            raw = message.raw if self._same_wire else None
            if message.role == "assistant":
                written = raw if raw and not message.edited else self._assistant(message, raw)
                out.append(self._with_required_state(written, message) if demands else written)
            elif raw and not message.edited:
                out.append({**raw, "role": self._developer} if raw["role"] == "developer" else raw)
            else:
                self._others(message, out)
        return out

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
        placeholder = self._quirks.replays_reasoning
        if placeholder is not None and not written.get("reasoning_content"):
            thoughts = "".join(part.text for part in message.parts if type(part) is Thought)
            written = {**written, "reasoning_content": thoughts or placeholder}
        if self._quirks.signed_calls and written.get("tool_calls"):
            first, *others = written["tool_calls"]
            if not any(name in first or name in written for name in SIGNED_FIELDS):
                first = {**first, "extra_content": _GEMINI_PLACEHOLDER}
                written = {**written, "tool_calls": [first, *others]}
        return written


def _joined_assistant_runs(messages: list[Message]) -> list[Message]:
    joined: list[Message] = []
    for message in messages:
        if message.role != "assistant":
            joined.append(message)
        elif joined and joined[-1].role == "assistant":
            joined[-1].parts += message.parts
        else:
            joined.append(Message("assistant", list(message.parts)))
    return joined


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
