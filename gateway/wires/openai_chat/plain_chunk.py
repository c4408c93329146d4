"""The shape of most chunks of a Chat stream: only text, or only pieces of calls.

Parsing a chunk straight into this shape also checks it, at under half the cost of doing both in
turn. A chunk that has anything else does not parse, and is read in the general way.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.json import Decoder

_NotEmpty = Meta(min_length=1)
_CallPiece = dict[str, int | str | dict[str, str | None] | None]


class _Delta(Struct, forbid_unknown_fields=True, gc=False):
    content: Annotated[str, _NotEmpty] = ""
    tool_calls: Annotated[tuple[_CallPiece, ...], _NotEmpty] = ()


class _Choice(Struct, forbid_unknown_fields=True, gc=False):
    index: Literal[0]
    delta: _Delta
    finish_reason: Literal[""] | None = None
    logprobs: None = None


class PlainChunk(Struct, forbid_unknown_fields=True, gc=False):
    """A chunk of the first choice, whose other fields tell nothing new."""

    choices: tuple[_Choice]
    id: str | None = None
    object: str | None = None
    created: int | float | None = None
    model: str | None = None
    service_tier: str | None = None
    system_fingerprint: str | None = None
    provider: str | None = None
    obfuscation: str | None = None  # padding
    p: str | None = None  # likewise
    usage: None = None


parse_plain_chunk = Decoder(PlainChunk).decode
