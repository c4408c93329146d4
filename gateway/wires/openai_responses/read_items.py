"""Reads the items of a Responses request's `input` into messages."""

from gateway.core.fields import objects, string, without
from gateway.core.jsontext import Json, text_of
from gateway.core.prompt import Call, Media, Message, Opaque, Part, Prompt, Result, Text, Thought
from gateway.wires.openai_responses import built_in, hosted, shapes
from gateway.wires.openai_responses.ids import is_minted
from gateway.wires.openai_responses.read_tools import TOOL_SEARCH, read_tools
from gateway.wires.shared import fields, media
from gateway.wires.shared.fields import each, required
from gateway.wires.shared.search import trace_as_text

_ROLES = ("user", "assistant", "system", "developer")
_CIPHERTEXT = "gAAAAA"  # how the text that OpenAI has encrypted begins


def read_items(prompt: Prompt) -> list[Message]:
    messages = each(prompt.body, "input", _Reader(prompt).item)
    _drop_ids_of_orphans(messages)
    return messages


class _Reader:
    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._position = 0
        self._call_ids: dict[str, str] = {}  # of built-in tools' calls, by their items' ids

    def item(self, given: Json) -> Message:
        self._position += 1
        kind = fields.text(given, "type") or ("message" if "role" in given else "item_reference")
        if shape := shapes.ITEMS.get(kind):
            shape.check(given, self._prompt)
        if kind == "reasoning":
            return Message("assistant", [self._reasoning(given)], given)
        if kind == "item_reference":
            self._prompt.partial = True
            return Message("assistant", [Opaque("an item reference", given)], given)
        minted = is_minted(given.get("id"))
        raw = without(given, "id") if minted else given
        if kind == "message":
            role = fields.one_of(raw, "role", _ROLES)
            parts = fields.content(raw, "content", self._part)
            return Message(role, parts, raw, name=string(raw.get("name")))
        if stand_in := _stand_in(kind, raw):
            trace = Opaque(kind, raw, essential=False, stand_in=stand_in, is_minted=minted)
            trace.is_search = kind == hosted.SEARCH_ITEM
            return Message("assistant", [trace], raw)
        if kind in ("function_call", "custom_tool_call"):
            return Message("assistant", [_call(raw, kind == "custom_tool_call")], raw)
        if kind in ("function_call_output", "custom_tool_call_output"):
            return self._output(raw)
        if kind in built_in.CALLS:
            call = built_in.read_call(raw)
            self._call_ids[string(given.get("id"))] = call.id
            return Message("assistant", [call], raw)
        if kind in built_in.OUTPUTS:
            call_id = fields.text(raw, "call_id")
            if not call_id:  # a local shell's output names its call in `id`, by either of its ids
                named = required(given, "id", str)
                call_id = self._call_ids.get(named, named)
            return Message("user", [built_in.read_output(raw, call_id)], raw)
        return self._other_item(kind, raw)

    def _other_item(self, kind: str, raw: Json) -> Message:
        if kind == "agent_message":
            return self._agent_message(raw)
        if kind in ("additional_tools", "tool_search_output"):
            return self._found_tools(raw)
        if kind == "tool_search_call" and _client_runs(raw):
            arguments = fields.json_text(raw, "arguments") or "{}"
            return Message("assistant", [Call(raw["call_id"], TOOL_SEARCH, arguments, raw)], raw)
        if kind == "current_time_reminder":
            reminder = Text(f"The current time is {fields.text(raw, 'current_time')}.")
            return Message("user", [reminder], raw)
        if kind == "compaction_trigger":
            self._prompt.compacting = True
            return Message("user", [], raw)
        if kind == "compaction":
            sealed = fields.text(raw, "encrypted_content")
            history = Opaque("a history that OpenAI compacted", raw, sealed=sealed)
            return Message("user", [history], raw)
        if kind in shapes.DROPPED_ITEMS:
            part = Opaque(kind, raw, essential=False)
        else:
            part = Opaque(f"an item of type '{kind[:64]}'", raw)
        answers = kind.endswith(("_output", "_response"))
        return Message("user" if answers else "assistant", [part], raw)

    def _output(self, raw: Json) -> Message:
        output = raw.get("output")
        if type(output) is not str and fields.is_bare_json(output):
            raw = {**raw, "output": text_of(output)}
        parts = fields.content(raw, "output", self._part)
        return Message("user", [Result(fields.text(raw, "call_id"), parts, raw)], raw)

    def _agent_message(self, raw: Json) -> Message:
        """What one of Codex's agents says to another, as a user's text."""
        author, recipient = fields.text(raw, "author"), fields.text(raw, "recipient")
        heading = Text(f"[Message from agent {author} to {recipient or 'you'}]")
        return Message("user", [heading, *fields.content(raw, "content", self._part)], raw)

    def _found_tools(self, raw: Json) -> Message:
        found = read_tools(raw, self._prompt)
        for tool in found:
            tool.declared_at = self._position
        self._prompt.tools += found
        if not _client_runs(raw):
            return Message("user", [], raw)
        names = ", ".join(tool.name for tool in found) or "none"
        listing = Text(f"These tools are now available: {names}.")
        return Message("user", [Result(raw["call_id"], [listing], raw)], raw)

    def _reasoning(self, raw: Json) -> Thought:
        parts = objects(raw.get("summary")) or objects(raw.get("content"))
        text = "".join(string(part.get("text")) for part in parts)
        signature = fields.text(raw, "encrypted_content")
        # With storage off, an id alone names nothing that the provider can look up.
        usable = signature or raw.get("content") or self._prompt.body.get("store") is not False
        return Thought(text, signature, raw if usable and not is_minted(raw.get("id")) else None)

    def _part(self, raw: Json) -> Part:
        kind = required(raw, "type", str)
        part: Text | Media
        if kind in ("input_text", "output_text", "text"):
            part, shape = Text(required(raw, "text", str)), shapes.TEXT
        elif kind == "refusal":
            part, shape = Text(required(raw, "refusal", str)), shapes.REFUSAL
        elif kind == "input_image" and raw.get("image_url"):
            part, shape = (
                media.from_url(required(raw, "image_url", str), "image/jpeg"),
                shapes.IMAGE,
            )
            part.detail = fields.text(raw, "detail")
        elif kind == "input_file" and raw.get("file_data"):
            part = media.from_file(required(raw, "file_data", str), fields.text(raw, "filename"))
            shape = shapes.FILE
        elif kind == "input_file" and raw.get("file_url"):
            part = media.from_url(required(raw, "file_url", str), "application/pdf")
            part.name, shape = fields.text(raw, "filename"), shapes.FILE_BY_URL
        elif kind == "encrypted_content":
            return self._sealed_text(raw)
        else:
            name = "a file id" if raw.get("file_id") else f"content of type '{kind[:64]}'"
            return Opaque(name, raw)
        part.raw = raw
        if len(raw) > 2:
            shape.check(raw, self._prompt)
            if raw.get("prompt_cache_breakpoint"):
                part.cache = {"type": "ephemeral"}
        return part

    def _sealed_text(self, raw: Json) -> Part:
        """Text that OpenAI encrypts. It is plain if another provider's model wrote it."""
        shapes.SEALED_TEXT.check(raw, self._prompt)
        text = required(raw, "encrypted_content", str)
        if text.startswith(_CIPHERTEXT):
            return Opaque("a message that OpenAI encrypted", raw)
        return Text(text)


def _stand_in(kind: str, raw: Json) -> Text | Media | None:
    """What other providers get for the item of a provider-run tool."""
    if kind == hosted.IMAGE_ITEM and (image := hosted.read_image_item(raw)):
        return Media(image.mime, image.data)
    return trace_as_text(kind, raw) if kind in shapes.TRACES else None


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


def _call(raw: Json, freeform: bool) -> Call:
    return Call(
        required(raw, "call_id", str),
        required(raw, "name", str),
        fields.text(raw, "input") if freeform else fields.json_text(raw, "arguments"),
        raw,
        namespace=fields.text(raw, "namespace"),
        freeform=freeform,
    )
