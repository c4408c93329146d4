"""Reads the items and parts of a provider's Responses reply."""

from typing import Any

from gateway.core.fields import string
from gateway.core.jsontext import Json
from gateway.wires.shared.reply_values import (
    argument_text,
    arguments_in,
    may_be_call,
    token,
    unknown_keys,
    unreadable,
)

CALLS = ("function_call", "custom_tool_call")
PROSE = ("message", "reasoning")
# The traces of provider-run tools, and metadata. Only searches and images reach another wire.
TRACES = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "tool_search_call", "tool_search_output", "additional_tools"),
    *("x_search_call", "clock_call", "video_metadata_call", "video_read_call", "program"),
    *("program_output", "compaction", "configuration_update"),
    *("reasoning_deadline", "current_time_reminder"),
)
_PROSE_FIELDS = (
    *("type", "text", "refusal", "annotations", "logprobs"),
    *("id", "index", "signature", "format"),
)
_EVENT_FIELDS = {
    *("type", "item_id", "output_index", "content_index", "summary_index", "sequence_number"),
    *("delta", "logprobs", "obfuscation"),
}


class Item:
    """An item of the output, and how much of it has been read."""

    def __init__(self, kind: str, key: str) -> None:
        self.kind = kind
        self.key = key
        self.sent = 0  # characters of text or arguments that were streamed
        self.part_sent = False
        self.done = False
        self.signed = False
        self.is_commentary = False
        self.part_start = 0  # where its latest part begins in the answer
        self.citations = 0  # how many have been read
        self.has_logprobs = False
        self.call_id = self.name = self.arguments = ""

    def could_be(self, item: Json) -> bool:
        """Whether an item is this one again. Only a call that has ended can tell."""
        if self.kind not in CALLS or not self.done or not self.arguments:
            return True
        given = arguments_of(item)
        same = not given or "".join(given.split()) == "".join(self.arguments.split())
        return same and string(item.get("name")) in ("", self.name)


def is_trace(item: Json) -> bool:
    """Whether an item tells of what the provider did, and so needs no answer from the client."""
    kind = string(item.get("type"))
    return (kind in TRACES or kind.endswith("_call_output")) and item.get("execution") != "client"


def arguments_of(item: Json) -> str:
    return argument_text(arguments_in(item)[1])


def text_of_part(part: Json, same_wire: bool) -> str:
    """A part of an unknown kind passes only to an equal wire, and never if it may be a call."""
    kind = part.get("type")
    if unknown_keys(part, _PROSE_FIELDS) and (not same_wire or may_be_call(kind, part)):
        raise unreadable("a part", kind)
    return token(part.get("text")) or token(part.get("refusal"))


def delta_of(event: Json) -> Any:
    if "delta" not in event and (others := unknown_keys(event, _EVENT_FIELDS)):
        raise unreadable("a delta with a field", others[0])
    return event.get("delta")
