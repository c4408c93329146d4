"""Reads a client's Chat request into a prompt."""

from gateway.core.fields import count, mapping, string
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
from gateway.wires.openai_chat.field_names import SETTINGS, SIGNED_FIELDS
from gateway.wires.shared import fields, media, openai_reading
from gateway.wires.shared.fields import FieldError, each, inside, optional, required

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_NUMBERS = {**SETTINGS, "top_k": "top_k"}
_TRANSLATED = {
    *("model", "messages", "stream", "stream_options", "n", "user", "safety_identifier"),
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
    *("max_tokens", "max_completion_tokens", "response_format", "reasoning_effort", "reasoning"),
    *("verbosity", "prompt_cache_key", "cache_control", "modalities", "audio", *_NUMBERS),
}
_MARK: Json = {"type": "ephemeral"}


def read_request(body: Json) -> Prompt:
    if not required(body, "messages", list):
        raise FieldError("messages", "must not be empty")
    prompt = Prompt("openai-chat", body, each(body, "messages", _message))
    prompt.stream = bool(optional(body, "stream", bool))
    optional(body, "stream_options", dict)
    prompt.untranslated = fields.unread(body, _TRANSLATED)
    prompt.tools = each(body, "tools", _tool)
    prompt.tool_choice = openai_reading.read_tool_choice(body, prompt.untranslated)
    prompt.parallel_calls = optional(body, "parallel_tool_calls", bool)
    if body.get("functions"):
        _read_legacy_functions(prompt)
    if body.get("response_format"):
        prompt.output = inside(body, "response_format", _output_format)
    prompt.max_tokens = _cap(body, "max_completion_tokens") or _cap(body, "max_tokens")
    prompt.settings = fields.numbers(body, _NUMBERS)
    if stop := fields.strings(body, "stop"):
        prompt.settings["stop"] = stop
    if verbosity := fields.text(body, "verbosity"):
        prompt.settings["verbosity"] = verbosity
    prompt.choices = fields.positive(body, "n") or 1
    nested_effort = string(mapping(body.get("reasoning")).get("effort"))
    prompt.effort = fields.text(body, "reasoning_effort") or nested_effort or None
    prompt.thinking_budget = count(mapping(body.get("reasoning")).get("max_tokens")) or None
    prompt.user = fields.text(body, "safety_identifier") or fields.text(body, "user")
    prompt.cache_key = fields.text(body, "prompt_cache_key")
    prompt.cache = optional(body, "cache_control", dict)
    if body.get("audio"):
        prompt.essential.append("audio")
    return prompt


def _cap(body: Json, name: str) -> int | None:
    # llama.cpp's clients send -1 for "no cap".
    return None if optional(body, name, int) == -1 else fields.positive(body, name)


def _output_format(form: Json) -> OutputFormat | None:
    return inside(form, "json_schema", lambda spec: openai_reading.read_output_format(form, spec))


def _message(raw: Json) -> Message:
    role = raw.get("role")
    if role not in _ROLES:
        fields.one_of(raw, "role", _ROLES)
    parts = fields.content(raw, "content", _part)
    if role == "assistant":
        parts = _assistant_parts(raw, parts)
    elif role in ("tool", "function"):
        call_id = required(raw, "tool_call_id", str) if role == "tool" else _legacy_id(raw)
        role, parts = "user", [Result(call_id, parts, raw)]
    if "cache_control" in raw and parts and hasattr(parts[-1], "cache"):
        parts[-1].cache = optional(raw, "cache_control", dict)
    return Message(role, parts, raw)  # type: ignore[arg-type]


def _assistant_parts(raw: Json, parts: list[Part]) -> list[Part]:
    if len(raw) > 2 + ("tool_calls" in raw) or "content" not in raw:
        thought = string(raw.get("reasoning_content")) or string(raw.get("reasoning"))
        signed = next((name for name in SIGNED_FIELDS if raw.get(name)), "")
        if thought or signed:
            parts.insert(0, Thought(thought, signed, raw))
        if refusal := string(raw.get("refusal")):
            parts.append(Text(refusal))
        if mapping(raw.get("function_call")).get("name"):
            call = inside(raw, "function_call", _function)
            call.id = _legacy_id(raw["function_call"])
            parts.append(call)
    if "tool_calls" in raw:
        parts += each(raw, "tool_calls", _call)
    return parts


def _legacy_id(named: Json) -> str:
    return f"call_{fields.text(named, 'name')[:32]}"


def _part(raw: Json) -> Part:
    kind = required(raw, "type", str)
    part: Text | Media
    if kind in ("text", "refusal"):
        part = Text(required(raw, kind, str))
    elif kind == "image_url":
        image = raw.get(kind)
        part = _image({"url": image}) if type(image) is str else inside(raw, kind, _image)
    elif kind == "file" and mapping(raw.get(kind)).get("file_data"):
        part = inside(raw, kind, _file)
    elif kind == "input_audio" and type(raw.get(kind)) is dict:
        part = inside(raw, kind, _audio)
    else:
        name = "a file id" if kind == "file" else f"content of type '{kind[:64]}'"
        return Opaque(name, raw, essential=kind != "thinking")
    part.raw = raw
    part.cache = optional(raw, "cache_control", dict)
    if raw.get("prompt_cache_breakpoint"):
        part.cache = _MARK
    return part


def _image(image: Json) -> Media:
    found = media.from_url(required(image, "url", str), "image/jpeg")
    found.detail = fields.text(image, "detail")
    return found


def _file(file: Json) -> Media:
    return media.from_file(required(file, "file_data", str), fields.text(file, "filename"))


def _audio(audio: Json) -> Media:
    return Media(f"audio/{fields.text(audio, 'format') or 'wav'}", required(audio, "data", str))


def _call(raw: Json) -> Call:
    function, call_id = raw.get("function"), raw.get("id")
    if type(function) is dict and type(call_id) is str and "extra_content" not in raw:
        name, arguments = function.get("name"), function.get("arguments")
        if type(name) is str and type(arguments) is str:  # the usual form, read with no calls
            return Call(call_id, name, arguments, raw)
    kind, read = ("custom", _custom) if raw.get("type") == "custom" else ("function", _function)
    call = inside(raw, kind, read)
    call.id, call.raw = fields.text(raw, "id"), raw
    if "extra_content" in raw:
        google = mapping(mapping(raw["extra_content"]).get("google"))
        call.signature = string(google.get("thought_signature"))
    return call


def _function(function: Json) -> Call:
    arguments = function.get("arguments") or ""
    text = arguments if type(arguments) is str else text_of(arguments)
    return Call("", required(function, "name", str), text)


def _custom(custom: Json) -> Call:
    return Call("", required(custom, "name", str), fields.text(custom, "input"), freeform=True)


def _tool(raw: Json) -> Tool:
    kind = fields.text(raw, "type") or "function"
    if kind == "function":
        tool = inside(raw, kind, openai_reading.read_function)
    elif kind == "custom":
        tool = inside(raw, kind, openai_reading.read_custom_tool)
    else:
        tool = Tool(kind, kind="hosted")
    tool.raw, tool.cache = raw, optional(raw, "cache_control", dict)
    return tool


def _read_legacy_functions(prompt: Prompt) -> None:
    prompt.tools += each(prompt.body, "functions", openai_reading.read_function)
    prompt.parallel_calls = False
    choice = prompt.body.get("function_call")
    if name := string(mapping(choice).get("name")):
        prompt.tool_choice = ToolChoice("required", (name,))
    elif choice == "none":
        prompt.tool_choice = ToolChoice("none")
