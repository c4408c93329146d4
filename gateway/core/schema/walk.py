"""Walks a JSON Schema: its properties, references and branches.

Schemas come from clients, so nothing here trusts their shape, and no reference leaves the schema.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from gateway.core.decimals import LongDecimal
from gateway.core.fields import mapping
from gateway.core.jsontext import Json

BRANCHES = ("anyOf", "oneOf", "allOf")
# The schema types that a parsed value fits, the closest first.
TYPE_NAMES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number", "integer"),
    LongDecimal: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
    str: ("string",),
}
ANY_TYPE = frozenset(names[0] for names in TYPE_NAMES.values())

_HOLD_ONE_OR_MORE = (
    *(*BRANCHES, "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
)
_HOLD_BY_NAME = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_MOST_NODES = 256  # references may form a loop
_LONGEST_REFERENCE = 1000


def properties_of(schema: Json) -> Json:
    return mapping(schema.get("properties"))


def required_of(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def pointed_at(reference: Any, root: Json) -> Any:
    """What a reference leads to. None unless it is a JSON Pointer to a part of this schema."""
    if not isinstance(reference, str) or len(reference) > _LONGEST_REFERENCE:
        return None
    start, *steps = unquote(reference).split("/")
    node: Any = root if start == "#" else None
    for step in steps:
        if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
            node = node[int(step)]
        else:
            node = mapping(node).get(step.replace("~1", "/").replace("~0", "~"))
    return node


def resolved(node: Json, root: Json) -> Json:
    """What a node's `$ref` points at, or the node itself if it has none."""
    has_reference = isinstance(node.get("$ref"), str)
    return mapping(pointed_at(node["$ref"], root)) if has_reference else node


def alternatives(node: Any, root: Json) -> list[Json]:
    """A node, and every node that its references and branches lead to."""
    found: list[Json] = []
    waiting = [node]
    for _ in range(_MOST_NODES):
        if not waiting:
            break
        node = waiting.pop()
        if not isinstance(node, dict):
            continue
        found.append(node)
        for key in BRANCHES:
            if isinstance(node.get(key), list):
                waiting += node[key][-_MOST_NODES:]
        if isinstance(node.get("$ref"), str):
            waiting.append(resolved(node, root))
    return found


def types_of(node: Any, root: Json) -> set[str]:
    """The types that a node names, through references and branches."""
    types: set[str] = set()
    for option in alternatives(node, root):
        declared = option.get("type")
        types.update(map(str, declared if isinstance(declared, list) else [declared or ""]))
        values = [option["const"]] if "const" in option else option.get("enum")
        if not declared and isinstance(values, list):
            types.update(TYPE_NAMES[type(value)][0] for value in values)
    return types - {""}


def transform(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Applies `change` to a copy of every schema node, and never to a property's name."""
    if isinstance(schema, list):
        return [transform(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    node = change(dict(schema))
    for key in _HOLD_ONE_OR_MORE:
        if key in node:
            node[key] = transform(node[key], change)
    for key in _HOLD_BY_NAME:
        if isinstance(node.get(key), dict):
            node[key] = {name: transform(inner, change) for name, inner in node[key].items()}
    return node
