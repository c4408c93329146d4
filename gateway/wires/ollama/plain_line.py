"""The shape of the commonest line of an Ollama chat: a piece of text or of thinking."""

from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder


class _Message(Struct, forbid_unknown_fields=True, gc=False):
    role: Literal["assistant"]
    content: str = ""
    thinking: str = ""


class PlainLine(Struct, forbid_unknown_fields=True, gc=False):
    """A line with no other field. Any that has one is read in the general way."""

    message: _Message
    done: bool
    model: str = ""
    created_at: str = ""


parse_plain_line = Decoder(PlainLine).decode
