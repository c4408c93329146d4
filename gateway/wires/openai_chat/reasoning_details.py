"""Collects the state that a Chat server wants back on its assistant message."""

from gateway.core.fields import string
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import Json, dumps

_GROWING = ("text", "summary", "signature")


class Details:
    """Joins the pieces of `reasoning_details` into the entries that a plain reply would have."""

    def __init__(self) -> None:
        self._entries: list[tuple[Json, dict[str, list[str]]]] = []

    def add(self, piece: Json) -> None:
        if not self._continues(piece):
            self._entries.append(({}, {}))
        fields, texts = self._entries[-1]
        for name, value in piece.items():
            if name in _GROWING and type(value) is str:
                if name != "signature" or texts.get(name) != [value]:
                    texts.setdefault(name, []).append(value)
            elif value is not None or name not in fields:
                fields[name] = value

    def _continues(self, piece: Json) -> bool:
        if not self._entries or "data" in piece:
            return False
        fields, texts = self._entries[-1]
        signed = any(texts.get("signature", ()))
        same = all(piece.get(name) == fields.get(name) for name in ("type", "index"))
        return same and not (signed and string(piece.get("text")))

    def are_growing(self) -> bool:
        """False if the last entry is one piece, as when each piece comes signed."""
        return not self._entries or any(len(pieces) > 1 for pieces in self._entries[-1][1].values())

    def joined(self) -> list[Json]:
        return [
            {**fields, **{name: "".join(pieces) for name, pieces in texts.items()}}
            for fields, texts in self._entries
        ]


class MessageState:
    """Gathers one message's signed reasoning from its deltas."""

    def __init__(self, keeps_text: bool, budget: HeldBytes) -> None:
        self._budget = budget
        self.details = Details()
        self._fields: Json = {}
        self._text: list[str] | None = [] if keeps_text else None

    def add_signatures(self, delta: Json) -> None:
        for name in ("extra_content", "thought_signature"):
            if delta.get(name):
                self._fields[name] = delta[name]

    def add_reasoning(self, thought: str, details: list[Json]) -> None:
        for piece in details:
            self._budget.hold(len(dumps(piece)))
            self.details.add(piece)
        if self._text is not None:
            self._budget.hold(len(thought))
            self._text.append(thought)

    def collected(self) -> Json:
        state = dict(self._fields)
        details = self.details.joined()
        # Plain text in the details is a copy of the reasoning, and no server checks for it.
        if any(entry.get("signature") or entry.get("data") for entry in details):
            state["reasoning_details"] = details
        if self._text and any(self._text):
            state["reasoning_content"] = "".join(self._text)
        return state
