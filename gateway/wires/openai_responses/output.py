"""Builds a response's output items, and the events that add, fill and close each in order."""

from typing import Any

from gateway.core.events import ToolCall
from gateway.core.fields import objects, string, without
from gateway.core.jsontext import Json
from gateway.wires.openai_responses import built_in
from gateway.wires.openai_responses.event_stream import EventStream
from gateway.wires.openai_responses.ids import mint

# For each type of part: its item's type, the item's list of parts, and its events' names.
PARTS = {
    "output_text": ("message", "content", "content_part", "output_text"),
    "refusal": ("message", "content", "content_part", "refusal"),
    "summary_text": ("reasoning", "summary", "reasoning_summary_part", "reasoning_summary_text"),
    "reasoning_text": ("reasoning", "content", "content_part", "reasoning_text"),
}
_CALLS = {
    "function": ("function_call", "fc", "arguments", "function_call_arguments"),
    "custom": ("custom_tool_call", "ctc", "input", "custom_tool_call_input"),
}


class Output:
    """A response's items so far. It sends an event for each change to them."""

    def __init__(self, events: EventStream) -> None:
        self.items: list[Json] = []
        self.item: Json | None = None  # the open message, reasoning or call
        self.part: Json | None = None
        self.part_kind = ""
        self._events = events
        self._opening = b""  # of each delta of the open part
        self._place: Json = {}  # the fields that say where an event belongs
        self._pieces: list[str] = []
        self._call_kind = ""
        self.text_size = 0  # of the answer so far, in characters
        self.part_start = 0  # where its latest part begins
        self._others: dict[Any, int] = {}  # open items that only the provider understands

    @property
    def kind(self) -> str:
        return self.item["type"] if self.item else ""

    @property
    def has_open_text(self) -> bool:
        return self.part_kind == "output_text"

    def open_item(self, kind: str, own: Json | None = None) -> None:
        if kind == "message":
            fields = {
                "id": mint("msg"),
                "role": "assistant",
                **(own or {}),
                "status": "in_progress",
            }
            self._add({**fields, "type": kind, "content": []})
        else:
            fields = {"id": mint("rs"), **without(own or {}, "content", "encrypted_content")}
            self._add({**fields, "type": kind, "summary": []})

    def _add(self, item: Json) -> None:
        self.close_item()
        self.item = item
        self._place = {"item_id": item["id"], "output_index": len(self.items)}
        self.items.append(item)
        self._events.send("output_item.added", {"output_index": len(self.items) - 1, "item": item})

    def close_item(self, own: Json | None = None, status: str = "completed") -> None:
        item = self.item
        if item is None:
            return
        self.close_part()
        if self._call_kind:
            _, _, field, name = _CALLS[self._call_kind]
            item[field], self._call_kind = self._joined(), ""
            named = {"name": item["name"]} if field == "arguments" else {}
            self._events.send(f"{name}.done", {**self._place, **named, field: item[field]})
        if own and own.get("type") == item["type"]:
            rest = without(own, "id", "content", "summary", "status")
            item.update({name: value for name, value in rest.items() if value is not None})
            status = string(own.get("status")) or status
        if "status" in item:
            item["status"] = status
        self.item = None
        self._events.send(
            "output_item.done", {"output_index": self._place["output_index"], "item": item}
        )

    def open_part(self, kind: str) -> None:
        item_kind, holder, name, text_name = PARTS[kind]
        if self.kind != item_kind:
            self.open_item(item_kind)
        self.close_part()
        assert self.item is not None
        part: Json = {"type": kind, _field(kind): ""}
        if kind == "output_text":
            part.update(annotations=[], logprobs=[])
            self.part_start = self.text_size
        parts = self.item.setdefault(holder, [])
        self._place[f"{holder}_index"] = len(parts)
        parts.append(part)
        self.part, self.part_kind = part, kind
        self._events.send(f"{name}.added", {**self._place, "part": part})
        no_logprobs: Json = {"logprobs": []} if kind == "output_text" else {}
        self._opening = self._events.opening(f"{text_name}.delta", self._place | no_logprobs)

    def add_text(self, kind: str, text: str, logprobs: list[Json] | None = None) -> None:
        if self.part_kind != kind:
            self.open_part(kind)
        assert self.part is not None
        self._pieces.append(text)
        if kind == "output_text":
            self.text_size += len(text)
        if logprobs:
            self.part["logprobs"] += logprobs
            fields = {**self._place, "delta": text, "logprobs": logprobs}
            self._events.send("output_text.delta", fields)
        else:
            self._events.send_delta(self._opening, text)

    def continue_part(self, text: str) -> bytes:
        """Adds text to the open part, and returns its event in place of sending it."""
        self._pieces.append(text)
        if self.part_kind == "output_text":
            self.text_size += len(text)
        return self._events.delta(self._opening, text)

    def annotate(self, annotation: Json) -> None:
        if self.part and self.has_open_text:
            position = {"annotation_index": len(self.part["annotations"])}
            self.part["annotations"].append(annotation)
            fields = {**self._place, **position, "annotation": annotation}
            self._events.send("output_text.annotation.added", fields)

    def close_part(self, own: Json | None = None) -> None:
        part, self.part, self.part_kind = self.part, None, ""
        if part is None:
            return
        kind, field = part["type"], _field(part["type"])
        _, holder, name, text_name = PARTS[kind]
        if own and own.get("type") == kind:
            part.update({key: value for key, value in own.items() if value})
        part[field] = self._joined()
        logprobs = {"logprobs": part["logprobs"]} if kind == "output_text" else {}
        self._events.send(f"{text_name}.done", {**self._place, field: part[field], **logprobs})
        self._events.send(f"{name}.done", {**self._place, "part": part})
        del self._place[f"{holder}_index"]

    def _joined(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        return text

    def open_call(self, call: ToolCall) -> None:
        if call.kind not in _CALLS:  # such a call is never live, so its arguments are all here
            self._add(built_in.write_call(call))
            return
        kind, prefix, field, _ = _CALLS[call.kind]
        item = {"id": mint(prefix), "type": kind, "status": "in_progress", "call_id": call.id}
        # Between equal wires the provider names the namespace itself.
        if call.namespace and call.raw is None:
            item["namespace"] = call.namespace
        own = {name: value for name, value in (call.raw or {}).items() if value is not None}
        self._add({**item, **own, "name": call.name, field: ""})
        self._call_kind = call.kind

    def add_arguments(self, text: str) -> None:
        if self._call_kind:
            self._pieces.append(text)
            self._events.send(f"{_CALLS[self._call_kind][3]}.delta", {**self._place, "delta": text})

    def add_whole(self, item: Json) -> None:
        self._add(item)
        self.close_item()

    def add_finished(self, item: Json) -> None:
        """Adds the item of a provider-run tool that has ended."""
        self.open_other(item["id"], {**without(item, "result"), "status": "in_progress"})
        place = {"item_id": item["id"], "output_index": len(self.items) - 1}
        for step in ("in_progress", "completed"):
            self._events.send(f"{item['type']}.{step}", place)
        self.close_other(item["id"], item)

    def open_other(self, key: Any, item: Json) -> None:
        self.close_item()
        self._others[key] = len(self.items)
        self.items.append(item)
        self._events.send("output_item.added", {"output_index": self._others[key], "item": item})

    def index_of_other(self, key: Any) -> int | None:
        return self._others.get(key)

    def close_other(self, key: Any, item: Json | None = None) -> None:
        index = self._others.pop(key, None)
        if index is not None:
            added = self.items[index]
            same_id = {"id": added["id"]} if "id" in added else {}
            self.items[index] = {**(item or added), **same_id}
            self._events.send(
                "output_item.done", {"output_index": index, "item": self.items[index]}
            )

    def close_all(self, status: str, final: Json) -> None:
        self.close_item(status=status)
        for key in list(self._others):
            self.close_other(key)
        blobs = {
            string(i.get("id")): i.get("encrypted_content") for i in objects(final.get("output"))
        }
        for item in self.items:
            if not item.get("encrypted_content") and (blob := blobs.get(string(item.get("id")))):
                item["encrypted_content"] = blob


def _field(part_kind: str) -> str:
    return "refusal" if part_kind == "refusal" else "text"
