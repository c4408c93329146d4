"""The carrier's envelope: provider state that travels with the conversation.

Version 1 is `gwCarry1`, then the base64 of a zlib-compressed JSON `Envelope`. The prefix is
itself base64, so the whole survives a client that decodes and re-encodes it. In a call id it
follows the short id and an underscore, in the URL-safe alphabet without padding.
"""

import base64
import re
import zlib
from typing import NamedTuple

import msgspec
from cachetools import FIFOCache

from gateway.core.jsontext import Json, as_json, dumps, loads, too_deep

_FAMILY = "gwCarry"
_PREFIX = _FAMILY + "1"
_IN_ID = "_" + _FAMILY
_VERSIONED = re.compile(_FAMILY + r"\d")

MAX_UNPACKED_BYTES = 2**23
# All the envelopes of one request, as a multiple of their packed size.
_MOST_EXPANSION = 32
_STEP_BYTES = 2**16


class Envelope(msgspec.Struct, omit_defaults=True):
    """State for the next turn, with the name of the only target that may have it."""

    issuer: str = ""
    before: list[Json] = []  # state that precedes the call, or stands alone
    call: Json | None = None  # fields of the call itself
    own_id: str = ""  # the provider's id for the call
    for_id: str = ""  # the call that `call` and `own_id` describe, if this does not ride on it
    summary: str = ""  # a compacted history, which any provider may read
    has_search: bool = False  # `before` holds the web search whose trace follows


def pack(envelope: Envelope) -> str:
    return _PREFIX + base64.b64encode(zlib.compress(dumps(as_json(envelope)))).decode()


def pack_into_id(short_id: str, envelope: Envelope) -> str:
    url_safe = pack(envelope).replace("+", "-").replace("/", "_").rstrip("=")
    return f"{short_id}_{url_safe}"


def is_envelope(text: str) -> bool:
    return _VERSIONED.match(text) is not None


def split_id(call_id: str) -> tuple[str, str]:
    """The short id, and the envelope that it carries or an empty string."""
    short, found, rest = call_id.partition(_IN_ID)
    return short, _FAMILY + rest if found else ""


class _Opened(NamedTuple):
    envelope: Envelope  # shared between requests, so nothing may change it
    unpacked_bytes: int


# Each turn of a conversation brings all its earlier envelopes again. Keeping them open, and the
# early exit for long ids in `needs_repair`, together save a quarter of the CPU of a 400 KB request
# that has one in every call id.
_LARGEST_KEPT = 2**15
_KEPT: FIFOCache[str, _Opened] = FIFOCache(2**21, lambda opened: opened.unpacked_bytes + 256)


class EnvelopeReader:
    """Opens the envelopes of one request, within a budget that their size sets."""

    def __init__(self) -> None:
        self._budget = MAX_UNPACKED_BYTES

    def open(self, text: str) -> Envelope | None:
        """None for an envelope that is mangled, too large or of a later version."""
        if not text.startswith(_PREFIX):
            return None
        self._budget += len(text) * _MOST_EXPANSION
        if (kept := _KEPT.get(text)) and kept.unpacked_bytes < self._budget:
            self._budget -= kept.unpacked_bytes
            return kept.envelope
        try:
            data = self._inflate(base64.urlsafe_b64decode(text[len(_PREFIX) :] + "==="))
            if too_deep(fields := loads(data)):
                return None
            envelope = msgspec.convert(fields, Envelope)
        except (ValueError, zlib.error):
            return None
        if len(data) <= _LARGEST_KEPT and len(text) <= 2 * len(data) + 256:
            _KEPT[text] = _Opened(envelope, len(data))
        return envelope

    def _inflate(self, packed: bytes) -> bytes:
        """Works in steps, so that an envelope whose damage shows only at its end is paid for."""
        inflater, data = zlib.decompressobj(), bytearray()
        while not inflater.eof:
            paid = min(_STEP_BYTES, self._budget, MAX_UNPACKED_BYTES - len(data))
            if paid <= 0:
                raise ValueError("too large")
            self._budget -= paid
            step, packed = inflater.decompress(packed, paid), inflater.unconsumed_tail
            self._budget += paid - len(step)
            if not step and not inflater.eof:
                raise ValueError("cut short")
            data += step
        return bytes(data)
