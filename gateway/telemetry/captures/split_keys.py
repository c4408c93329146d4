"""Hides a key that a model has repeated, and that its stream has split over several events."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from gateway.core.mask import MASK_BYTES, Hide
from gateway.wires.framing.framer import editable

_STRING = rb'(?:[^"\\\n]++|\\.)*+'
# A field that some wire streams in pieces, an index, a list of tokens, any other string, a bracket.
_TOKEN = re.compile(
    rb'"(?P<field>content|text|delta|response|refusal|thinking|reasoning|reasoning_content|summary'
    rb'|arguments|partial_json|input|stringValue|token)":\s*"(?P<piece>%b)"'
    rb'|"\w*[iI]ndex":\s*(?P<index>\d+)'
    rb'|"(?:logprobs|logprobsResult|token_ids)":\s*(?P<tokens>[\[{])'
    rb'|"%b"?|(?P<open>[\[{])|(?P<close>[\]}])' % (_STRING, _STRING)
)
_LONGEST_KEY = 16_384  # a cloud's token has a few thousand characters
_DEEPEST = 16  # brackets, or indexes in one, that tell pieces apart

_Span = tuple[int, int]


def without_split_keys(body: bytes, hide: Hide) -> bytes:
    """A reply's body, with the mask in a key's first piece and nothing of it in the others.

    A reply with a key also loses its lists of tokens, which spell it once more.
    """
    text = editable(body)
    strands, token_lists = _scan(text)
    edits: list[tuple[int, int, bytes]] = []
    has_key = False
    for pieces in strands:
        joined = b"".join(text[start:end] for start, end in pieces)
        if MASK_BYTES in hide(joined):
            has_key = True
            edits += _masks(pieces, _key_spans(joined, hide))
    if has_key:
        edits += ((start, end, b"null") for start, end in token_lists)
    clean, at = bytearray(), 0
    for start, end, new in sorted(edits):
        if start >= at:
            clean += text[at:start] + new
        at = max(at, end)
    return bytes(clean) + text[at:] if edits else body


def _scan(body: bytes) -> tuple[set[tuple[_Span, ...]], list[_Span]]:
    """Each run of pieces that a reader may join, and each list of tokens that is not empty.

    A field's pieces are joined all together, and also apart for each call, choice or block.
    """
    pieces: list[tuple[bytes, list[list[bytes]], _Span]] = []
    indexes: list[list[bytes]] = []  # for each open bracket; one may come after the piece
    token_lists, list_start, list_depth = [], 0, 0
    for found in _TOKEN.finditer(body):
        match found.lastgroup:
            case "piece":
                pieces.append((found["field"], indexes[:_DEEPEST], found.span("piece")))
            case "index" if indexes:
                indexes[-1].append(found["index"])
            case "open" | "tokens":
                indexes.append([])
                if found["tokens"] and not list_depth:
                    list_start, list_depth = found.start("tokens"), len(indexes)
            case "close" if indexes:
                if len(indexes) == list_depth:
                    list_depth = 0
                    if found.start() > list_start + 1:
                        token_lists.append((list_start, found.end()))
                indexes.pop()
    if list_depth:  # the reply was cut inside it
        token_lists.append((list_start, len(body)))
    strands = defaultdict[object, list[_Span]](list)
    for field, place, span in pieces:
        strands[field].append(span)
        strands[field, *(tuple(each[:_DEEPEST]) for each in place)].append(span)
    return set(map(tuple, strands.values())), token_lists


def _key_spans(text: bytes, hide: Hide) -> Iterator[_Span]:
    """Where `hide` finds keys. It does not say so, but it leaves what stands between them."""
    end = 0
    for before, after in pairwise(hide(text).split(MASK_BYTES)):
        start = end + len(before)
        ends = range(start + 1, min(start + _LONGEST_KEY, len(text)) + 1)
        fitting = (at for at in ends if text.startswith(after, at))
        end = next((at for at in fitting if hide(text[start:at]) == MASK_BYTES), len(text))
        if text[start:end] != MASK_BYTES:
            yield start, end


def _masks(pieces: tuple[_Span, ...], keys: Iterator[_Span]) -> Iterator[tuple[int, int, bytes]]:
    """The edits to the body that hide these spans of the joined pieces."""
    offsets = list(accumulate((end - start for start, end in pieces), initial=0))
    for key_start, key_end in keys:
        at, new = bisect_right(offsets, key_start) - 1, MASK_BYTES
        while offsets[at] < key_end:
            (start, end), shift = pieces[at], pieces[at][0] - offsets[at]
            yield max(start, key_start + shift), min(end, key_end + shift), new
            at, new = at + 1, b""
