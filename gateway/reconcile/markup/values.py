"""Gives a value that was written as bare text the type that the tool's schema declares."""

import ast
import warnings
from typing import Any

from gateway.core.jsontext import Json, exact_decoder, text_of

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_TYPE_NAMES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number", "integer"),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
    str: ("string",),
}
_LONGEST_PYTHON_LITERAL = 2**16
_MOST_SCHEMA_NODES = 256


def properties_of(schema: Json) -> Json:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def typed(text: str, key: str, schema: Json) -> Any:
    """Text stays text where the schema allows that, says nothing, or does not fit."""
    types = _types(properties_of(schema).get(key), schema)
    word = text.strip()
    if "string" in types or not types:
        return None if word == "null" and "null" in types else text
    try:
        value = _WORDS[word.lower()] if word.lower() in _WORDS else _literal(word)
    except ValueError:
        return text
    return value if value is None or types.intersection(_TYPE_NAMES[type(value)]) else text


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


def _types(node: Any, root: Json) -> set[str]:
    types: set[str] = set()
    waiting = [node]
    for _ in range(_MOST_SCHEMA_NODES):  # references may form a loop
        if not waiting:
            break
        node = waiting.pop()
        if not isinstance(node, dict):
            continue
        declared = node.get("type")
        types.update(map(str, declared if isinstance(declared, list) else [declared or ""]))
        values = [node["const"]] if "const" in node else node.get("enum")
        if not declared and isinstance(values, list):
            types.update(_TYPE_NAMES[type(value)][0] for value in values)
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(node.get(key), list):
                waiting += node[key]
        if isinstance(reference := node.get("$ref"), str):
            target: Any = root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            waiting.append(target)
    return types - {""}
