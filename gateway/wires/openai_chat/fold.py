"""One choice of a completion, put together from a stream's pieces."""

import base64
import contextlib
from typing import Any

from msgspec import Struct

from gateway.core.events import WireSpecific
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json
from gateway.wires.openai_chat.reasoning_details import Details


class FoldedChoice(Struct, eq=False):
    """Collects one choice's text, calls and other fields."""

    calls: list[Json] = []
    fields: Json = {}
    _texts: dict[str, list[str]] = {}
    _extras: dict[str, list[Any]] = {}

    def add_text(self, name: str, text: str) -> None:
        self._texts.setdefault(name, []).append(text)

    def add_extras(self, specific: WireSpecific) -> None:
        for name, value in specific.data.items():
            if specific.kind == "delta":
                self._extras.setdefault(name, []).append(value)
            elif name == "logprobs" and type(self.fields.get(name)) is dict:
                for kind, entries in mapping(value).items():
                    if type(self.fields[name].get(kind)) is list and type(entries) is list:
                        self.fields[name][kind] += entries
                    elif entries:
                        self.fields[name][kind] = entries
            else:
                self.fields[name] = value

    def written(self, index: int, legacy: bool) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for name, pieces in self._texts.items():
            message[name] = "".join(pieces)
        for name, values in self._extras.items():
            message[name] = _joined(name, values)
        if self.calls and legacy:
            message["function_call"] = self.calls[0]["function"]
        elif self.calls:
            message["tool_calls"] = self.calls
        elif message["content"] is None and not (message["refusal"] or message.get("audio")):
            message["content"] = ""
        return {"index": index, "message": message, "logprobs": None, **self.fields}


def _joined(name: str, values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    if name == "audio":
        return _joined_audio(objects(values))
    if name == "reasoning_details":
        details = Details()
        for value in values:
            for piece in objects(value):
                details.add(piece)
        return details.joined()
    if all(type(value) is list for value in values):
        return [entry for value in values for entry in value]
    return values[-1]


def _joined_audio(pieces: list[Json]) -> Json:
    audio = {name: value for piece in pieces for name, value in piece.items()}
    audio["transcript"] = "".join(string(piece.get("transcript")) for piece in pieces)
    with contextlib.suppress(ValueError):
        sound = b"".join(base64.b64decode(string(piece.get("data"))) for piece in pieces)
        audio["data"] = base64.b64encode(sound).decode()
    return audio
