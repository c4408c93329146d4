"""Checks a call's arguments against its tool's schema, and gives strings the type that it demands."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from gateway.core.jsontext import Json, loads, text_of, too_deep
from gateway.core.schema.values import (
    TooComplex,
    allowed_types,
    member_schema,
    self_contained,
    type_name,
)
from gateway.reconcile.reply.calls.arguments import read_arguments

_MOST_FAULTS = 5
_LONGEST_FAULT = 300
_MOST_ROUNDS = 3  # a string that became a list may hold more strings to convert
_MOST_CONVERSIONS_TRIED = 500
_PATTERN_BYTES = 2**18


class Checked(Struct, frozen=True):
    """Arguments, with what is still wrong with them."""

    arguments: str  # the same object, unless a string was given its type
    faults: list[str]


def check_arguments(arguments: str, schema: Json, *, convert: bool) -> Checked | None:
    """Validates a JSON object. None if the schema is too costly or too odd to check it with."""
    try:
        value = loads(arguments)
        if too_deep(value):
            return None
        applying, faults = _validate(schema, arguments)
        for _ in range(_MOST_ROUNDS):
            if not (faults and convert and _Converter().convert(value, applying)):
                break
            arguments = text_of(value)
            applying, faults = _validate(schema, arguments)
    except (TooComplex, ValueError, RecursionError):
        return None
    return Checked(arguments, faults)


def _validate(schema: Json, arguments: str) -> tuple[Any, list[str]]:
    import jsonschema_rs  # only now, as it is large and most replies have no call

    value = json.loads(arguments)  # the validator takes only plain floats
    # This engine takes linear time, and so has no look-around. Then patterns go unchecked.
    regex = jsonschema_rs.RegexOptions(size_limit=_PATTERN_BYTES, dfa_size_limit=_PATTERN_BYTES)
    applying = self_contained(schema, value)
    try:
        validator = jsonschema_rs.Draft202012Validator(applying, pattern_options=regex)
    except ValueError:
        applying = self_contained(schema, value, patterns=False)
        validator = jsonschema_rs.Draft202012Validator(applying)
    errors = islice(validator.iter_errors(value), _MOST_FAULTS)
    return applying, [_in_words(error.instance_path, error.message) for error in errors]


def _in_words(path: list[str | int], message: str) -> str:
    if len(message) > _LONGEST_FAULT:  # it begins by quoting the value
        message = "…" + message[-_LONGEST_FAULT:]
    place = ".".join(map(str, path))[:_LONGEST_FAULT]
    return f"{place}: {message}" if place else message


class _Converter:
    def __init__(self) -> None:
        self._tries_left = _MOST_CONVERSIONS_TRIED

    def convert(self, holder: Json | list[Any], node: Any) -> bool:
        """Converts, in place, each string that may not be one. Returns whether there was any."""
        changed = False
        for key, member in _members(holder):
            if self._tries_left and _may_hold_text_to_convert(member):
                self._tries_left -= 1
                demanded = member_schema(node, holder, key)
                if not isinstance(member, str):
                    changed |= self.convert(member, demanded)
                elif typed := _typed(member, allowed_types(demanded)):
                    holder[key], changed = typed[0], True
        return changed


def _members(holder: Json | list[Any]) -> Iterator[tuple[Any, Any]]:
    return iter(list(holder.items() if isinstance(holder, dict) else enumerate(holder)))


def _may_hold_text_to_convert(member: Any) -> bool:
    if isinstance(member, str):
        return member.lstrip()[:1] in tuple("[{-0123456789tfnTFN")
    return isinstance(member, dict | list)


def _typed(text: str, types: frozenset[str]) -> tuple[Any] | None:
    """The one value that the text spells, if the schema wants that and no string."""
    if "string" in types:
        return None
    # Read as a member of an object, it gets every check that arguments get.
    reading = read_arguments([f'{{"value":{text},"end":0}}'])
    fields = loads(reading[0][0]) if reading and len(reading[0]) == 1 else {}
    if list(fields) != ["value", "end"]:
        return None
    value = fields["value"]
    return (value,) if type_name(value) in types else None
