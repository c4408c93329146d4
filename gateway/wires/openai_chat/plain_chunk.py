"""The shape of the commonest Chat document: a chunk with only text or calls.

Parsing a document straight into its shape also checks it, at half the cost of doing both in turn.
One that has anything else does not parse, and is read in the general way.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.json import Decoder

_NotEmpty = Meta(min_length=1)
_NoText = Literal[""] | None
_Function = dict[str, str | None]
_Call = Annotated[dict[str, int | str | _Function | None], _NotEmpty]  # or a piece of one


class _Delta(Struct, forbid_unknown_fields=True, gc=False):
    content: Annotated[str, _NotEmpty] = ""
    tool_calls: Annotated[tuple[_Call, ...], _NotEmpty] = ()


class _Choice(Struct, forbid_unknown_fields=True, gc=False):
    index: Literal[0]
    delta: _Delta
    finish_reason: _NoText = None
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
