"""Reads a call's argument pieces. Values are never guessed, and cut JSON is never closed."""

import json
import re
from itertools import pairwise
from typing import Any

from gateway.core.jsontext import exact_decoder, is_object, loads, mend, text_of
from gateway.core.ledger import Repair

_SPACE = re.compile(r"\s*")
_NOTHING = ("", "null", '""')

Reading = tuple[list[str], Repair | None]


def is_blank(text: str) -> bool:
    return text.strip() in _NOTHING


def is_placeholder(text: str) -> bool:
    return len(text) < 16 and ("".join(text.split()) == "{}" or is_blank(text))


def fingerprint(text: str) -> str:
    """Equal for two texts that hold the same value."""
    try:
        return json.dumps(loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def read_arguments(pieces: list[str]) -> Reading | None:
    """The JSON objects that the pieces hold, one for each call; None if there is no sure reading.

    Plain concatenation is tried first, so honest fragments are never taken for a quirk.
    """
    joined = mend("".join(pieces))
    if is_object(joined):
        return [joined], None
    if is_blank(joined):
        return ["{}"], Repair.ARGUMENTS_EMPTY
    return _repeated(pieces) or _several_values(joined) or _raw_control_characters(joined)


def _repeated(pieces: list[str]) -> Reading | None:
    *earlier, last = pieces
    if not earlier or not is_object(mend(last)):
        return None
    if is_placeholder(earlier[0]):
        earlier = earlier[1:]
    if earlier and last.startswith("".join(earlier)):
        return [mend(last)], Repair.ARGUMENTS_RESENT
    if earlier and all(after.startswith(before) for before, after in pairwise([*earlier, last])):
        return [mend(last)], Repair.ARGUMENTS_CUMULATIVE
    return None


def _several_values(text: str) -> Reading | None:
    values = _split(text)
    if values is None:
        return None
    if len(values) == 1 and isinstance(values[0][1], str):
        inner = read_arguments([values[0][1]])
        return inner and (inner[0], Repair.ARGUMENTS_DOUBLE_ENCODED)
    if not all(value is None or isinstance(value, dict) for _, value in values):
        return None
    filled = [source for source, value in values if value]
    distinct = list({fingerprint(source): source for source in filled}.values())
    if len(distinct) > 1:
        return distinct, Repair.ARGUMENTS_GLUED
    repair = Repair.ARGUMENTS_RESENT if len(filled) > 1 else Repair.ARGUMENTS_PLACEHOLDER
    return distinct or ["{}"], repair


def _split(text: str) -> list[tuple[str, Any]] | None:
    values: list[tuple[str, Any]] = []
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = exact_decoder.raw_decode(text, space.end())
        except (ValueError, RecursionError):
            return None
        values.append((text[space.end() : at], value))
    return values


def _raw_control_characters(text: str) -> Reading | None:
    try:
        escaped = text_of(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return None
    return ([escaped], Repair.ARGUMENTS_CONTROL_CHARACTERS) if is_object(escaped) else None
