"""Gives a value that was written as bare text the type that the tool's schema declares."""

import ast
import warnings
from typing import Any

from gateway.core.jsontext import Json, exact_decoder, text_of
from gateway.core.schema import TYPE_NAMES, properties_of, types_of

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_LONGEST_PYTHON_LITERAL = 2**16


def typed(text: str, key: str, schema: Json) -> Any:
    """Text stays text where the schema allows that, says nothing, or does not fit."""
    types = types_of(properties_of(schema).get(key), schema)
    word = text.strip()
    if "string" in types or not types:
        return None if word == "null" and "null" in types else text
    try:
        value = _WORDS[word.lower()] if word.lower() in _WORDS else _literal(word)
    except ValueError:
        return text
    return value if value is None or types.intersection(TYPE_NAMES[type(value)]) else text


def _literal(text: str) -> Any:
    try:
        return exact_decoder.decode(text)
    except (ValueError, RecursionError):
        if not text.startswith(("[", "{")) or len(text) > _LONGEST_PYTHON_LITERAL:
            raise ValueError("not a literal") from None
    try:
        with warnings.catch_warnings(action="error"):
            value = ast.literal_eval(text)
        if exact_decoder.decode(text_of(value)) == value:
            return value
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    raise ValueError("not a literal")
