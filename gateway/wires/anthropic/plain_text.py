"""Reads the commonest event of a Messages stream, a piece of text, straight from its bytes."""

from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder


class _Text(Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["text_delta"]
    text: str


class _TextEvent(Struct, forbid_unknown_fields=True, gc=False):
    type: Literal["content_block_delta"]
    index: int
    delta: _Text


_parse = Decoder(_TextEvent).decode


def plain_text(source: bytes) -> str:
    """The event's text. It is empty if the event is of another kind, or has any other field."""
    try:
        return _parse(source).delta.text if source.find(b"text_delta") > 0 else ""
    except ValueError:
        return ""
