"""The shape of the commonest Messages event: a piece of text, thinking or arguments."""

from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder


class Text(Struct, tag="text_delta", forbid_unknown_fields=True, gc=False):
    """A piece of the answer."""

    text: str


class Thinking(Struct, tag="thinking_delta", forbid_unknown_fields=True, gc=False):
    """A piece of the reasoning."""

    thinking: str


class Arguments(Struct, tag="input_json_delta", forbid_unknown_fields=True, gc=False):
    """A piece of a call's input."""

    partial_json: str


class PlainDelta(Struct, forbid_unknown_fields=True, gc=False):
    """An event with no other field. Any that has one is read in the general way."""

    type: Literal["content_block_delta"]
    index: int
    delta: Text | Thinking | Arguments


parse_plain_delta = Decoder(PlainDelta).decode
