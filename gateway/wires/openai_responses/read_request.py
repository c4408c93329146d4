"""Reads a client's Responses request into a prompt."""

from gateway.core.fields import mapping, objects, string, without
from gateway.core.jsontext import Json, text_of
from gateway.core.prompt import (
    Call,
    Media,
    Message,
    Opaque,
    Part,
    Prompt,
    Result,
    Text,
    Thought,
    Tool,
)
from gateway.wires.openai_responses.ids import is_minted
from gateway.wires.shared import fields, media, openai_reading
from gateway.wires.shared.fields import FieldError, each, inside, optional, required

SETTINGS = {"temperature": "temperature", "top_p": "top_p"}

_ROLES = ("user", "assistant", "system", "developer")
_ESSENTIAL = ("previous_response_id", "conversation", "prompt", "background")
_TRANSLATED = {
    *("model", "input", "instructions", "stream", "stream_options", "store", "include"),
    *("tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "reasoning", "text"),
    *("user", "safety_identifier", "prompt_cache_key", "metadata", "client_metadata"),
    *SETTINGS,
    *_ESSENTIAL,
}
_TOOL_SEARCH = "tool_search"


def read_request(body: Json) -> Prompt:
    prompt = Prompt("openai-responses", body, [], bool(optional(body, "stream", bool)))
    prompt.tools = _tools(body)
    prompt.essential = [name for name in _ESSENTIAL if body.get(name)]
    prompt.partial = any(name != "background" for name in prompt.essential)
    if instructions := fields.text(body, "instructions"):
        prompt.messages.append(Message("system", [Text(instructions)]))
    given = body.get("input")
    if type(given) is str:
        prompt.messages.append(Message("user", [Text(given)]))
    elif type(given) is list:
        prompt.messages += each(body, "input", lambda item: _item(item, prompt))
        _drop_ids_of_orphans(prompt.messages)
    elif given is not None or not prompt.partial:
        raise FieldError(
            "input", "is required" if given is None else "must be a string or an array"
        )
    prompt.untranslated = fields.unread(body, _TRANSLATED)
    prompt.tool_choice = openai_reading.read_tool_choice(body, prompt.untranslated)
    prompt.parallel_calls = optional(body, "parallel_tool_calls", bool)
    prompt.max_tokens = fields.positive(body, "max_output_tokens")
    prompt.settings = fields.numbers(body, SETTINGS)
    inside(body, "text", lambda text: _read_text_settings(text, prompt))
    prompt.effort = inside(body, "reasoning", lambda r: fields.text(r, "effort")) or None
    prompt.wants_reasoning = bool(mapping(body.get("reasoning")).get("summary"))
    fields.strings(body, "include")
    prompt.user = fields.text(body, "safety_identifier") or fields.text(body, "user")
    prompt.cache_key = fields.text(body, "prompt_cache_key")
    return prompt


def _read_text_settings(text: Json, prompt: Prompt) -> None:
    prompt.output = inside(
        text, "format", lambda form: openai_reading.read_output_format(form, form)
    )
    if verbosity := fields.text(text, "verbosity"):
        prompt.settings["verbosity"] = verbosity


def _item(raw: Json, prompt: Prompt) -> Message:
    kind = fields.text(raw, "type") or ("message" if "role" in raw else "item_reference")
    if kind == "reasoning":
        return Message("assistant", [_reasoning(raw, prompt)], raw)
    if kind == "item_reference":
        prompt.partial = True
        return Message("assistant", [Opaque("an item reference", raw, essential=True)], raw)
    if is_minted(raw.get("id")):
        raw = without(raw, "id")
    if kind == "message":
        return Message(
            fields.one_of(raw, "role", _ROLES), fields.content(raw, "content", _part), raw
        )
    if kind in ("function_call", "custom_tool_call"):
        return Message("assistant", [_call(raw, kind == "custom_tool_call")], raw)
    if kind in ("function_call_output", "custom_tool_call_output"):
        return Message(
            "user",
            [Result(fields.text(raw, "call_id"), fields.content(raw, "output", _part), raw)],
            raw,
        )
    if kind in ("additional_tools", "tool_search_output"):
        found = _tools(raw)
        prompt.tools += found
        if _client_runs(raw):
            names = ", ".join(tool.name for tool in found) or "none"
            listing = Text(f"These tools are now available: {names}.")
            return Message("user", [Result(required(raw, "call_id", str), [listing], raw)], raw)
        return Message("user", [], raw)
    if kind == "tool_search_call" and _client_runs(raw):
        arguments = text_of(raw.get("arguments") or {})
        return Message("assistant", [Call(raw["call_id"], _TOOL_SEARCH, arguments, raw)], raw)
    if kind == "compaction_trigger":
        prompt.compacting = True
        return Message("user", [], raw)
    if kind == "compaction":
        sealed = fields.text(raw, "encrypted_content")
        return Message("user", [Opaque("a history that OpenAI compacted", raw, True, sealed)], raw)
    role = "user" if kind.endswith(("_output", "_response")) else "assistant"
    return Message(role, [Opaque(kind, raw)], raw)  # type: ignore[arg-type]


def _drop_ids_of_orphans(messages: list[Message]) -> None:
    """An item's id is refused without the reasoning item that came before it in its turn."""
    orphaned = False
    for message in messages:
        part = message.parts[0] if message.parts else None
        if message.role != "assistant" or type(part) is Thought:
            orphaned = type(part) is Thought and part.raw is None
        elif orphaned and message.raw and isinstance(part, Text | Call):
            message.raw = without(message.raw, "id")
            if isinstance(part, Call):
                part.raw = message.raw


def _client_runs(raw: Json) -> bool:
    return raw.get("execution") == "client" and bool(fields.text(raw, "call_id"))


def _reasoning(raw: Json, prompt: Prompt) -> Thought:
    parts = objects(raw.get("summary")) or objects(raw.get("content"))
    text = "".join(string(part.get("text")) for part in parts)
    signature = fields.text(raw, "encrypted_content")
    # With storage off, an id alone names nothing that the provider can look up.
    usable = signature or raw.get("content") or prompt.body.get("store") is not False
    return Thought(text, signature, raw if usable and not is_minted(raw.get("id")) else None)


def _call(raw: Json, freeform: bool) -> Call:
    return Call(
        required(raw, "call_id", str),
        required(raw, "name", str),
        fields.text(raw, "input" if freeform else "arguments"),
        raw,
        namespace=fields.text(raw, "namespace"),
        freeform=freeform,
    )


def _part(raw: Json) -> Part:
    kind = required(raw, "type", str)
    part: Text | Media
    if kind in ("input_text", "output_text", "text", "refusal"):
        part = Text(required(raw, "refusal" if kind == "refusal" else "text", str))
    elif kind == "input_image" and raw.get("image_url"):
        part = media.from_url(required(raw, "image_url", str), "image/jpeg")
        part.detail = fields.text(raw, "detail")
    elif kind == "input_file" and raw.get("file_data"):
        part = media.from_file(required(raw, "file_data", str), fields.text(raw, "filename"))
    elif kind == "input_file" and raw.get("file_url"):
        part = media.from_url(required(raw, "file_url", str), "application/pdf")
    else:
        name = "a file id" if raw.get("file_id") else f"content of type '{kind[:64]}'"
        return Opaque(name, raw, essential=True)
    part.raw = raw
    if raw.get("prompt_cache_breakpoint"):
        part.cache = {"type": "ephemeral"}
    return part


def _tools(holder: Json) -> list[Tool]:
    return [tool for group in each(holder, "tools", _tool_group) for tool in group]


def _tool_group(raw: Json) -> list[Tool]:
    kind = required(raw, "type", str)
    if kind == "namespace":
        tools = _tools(raw)
        for tool in tools:
            tool.namespace = required(raw, "name", str)
        return tools
    if kind == "function":
        tool = openai_reading.read_function(raw)
    elif kind == "custom":
        tool = openai_reading.read_custom_tool(raw)
    elif kind == _TOOL_SEARCH and raw.get("execution") == "client":
        tool = openai_reading.read_function({**raw, "name": _TOOL_SEARCH})
        tool.kind = "search"
    else:
        tool = Tool(kind, kind="hosted")
    tool.raw = raw
    return [tool]
