"""Adapts JSON schemas to what a wire takes."""

from collections.abc import Callable
from typing import Any

from gateway.core.fields import objects, without
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Ledger, Repair
from gateway.core.schema import BRANCHES, properties_of, required_of, resolved, transform

_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


def object_root(schema: Json | None, ledger: Ledger) -> Json:
    """A tool's schema with a plain object at its root. Alternatives there are merged."""
    if not schema:
        return {"type": "object", "properties": {}}
    if schema.get("type") == "object" and schema.keys().isdisjoint(BRANCHES):
        return schema if "properties" in schema else {**schema, "properties": {}}
    ledger.repair(Repair.SCHEMA_ADAPTED)
    root = {**without(schema, *BRANCHES, "$ref"), "type": "object"}
    variants: dict[str, list[Any]] = {}
    required = required_of(schema)
    for key in (*BRANCHES, "$ref"):
        branches = [schema] if key == "$ref" and key in schema else objects(schema.get(key))
        branches = list({id(b): b for b in (resolved(b, schema) for b in branches)}.values())
        for branch in branches:
            for name, inner in properties_of(branch).items():
                variants.setdefault(name, []).append(inner)
        needs = [set(required_of(branch)) for branch in branches]
        if needs:
            required += sorted(set.union(*needs) if key == "allOf" else set.intersection(*needs))
    merged = {name: _any_of(found) for name, found in variants.items()}
    root["properties"] = {**merged, **properties_of(schema)}
    if required:
        root["required"] = list(dict.fromkeys(required))
    return root


def _any_of(schemas: list[Any]) -> Any:
    distinct = list({text_of(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _is_object(node: Json) -> bool:
    return node.get("type") == "object" or "properties" in node


def closed(schema: Json, ledger: Ledger) -> Json:
    """For Claude's constrained output: closed objects, with bounds moved into descriptions."""

    def close(node: Json) -> Json:
        if bounds := {key: node.pop(key) for key in _BOUNDS if key in node}:
            node["description"] = f"{node.get('description', '')} {text_of(bounds)}".strip()
        if _is_object(node):
            node["additionalProperties"] = False
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        return _without_nullable(node)

    adapted: Json = transform(schema, close)
    if adapted != schema:
        ledger.repair(Repair.SCHEMA_ADAPTED)
    return adapted


def meets_strict_mode(schema: Json | None) -> bool:
    """OpenAI's rule: every object is closed, and all its properties are required."""
    faults = []

    def check(node: Json) -> Json:
        optional = properties_of(node).keys() - set(required_of(node))
        if _is_object(node) and (optional or node.get("additionalProperties") is not False):
            faults.append(node)
        return node

    transform(schema, check)
    return schema is not None and schema.get("type") == "object" and not faults


def _without_nullable(node: Json) -> Json:
    if node.pop("nullable", None) is True and isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]
        if isinstance(node.get("enum"), list) and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    return node


def from_openapi(schema: Json, camel: Callable[[Json], Json]) -> Json:
    """Gemini's OpenAPI subset as JSON Schema."""

    def convert(node: Json) -> Json:
        node = without(camel(node), "propertyOrdering")
        kind = node.get("type")
        if kind == "TYPE_UNSPECIFIED":
            del node["type"]
        elif isinstance(kind, str | list):
            node["type"] = kind.lower() if isinstance(kind, str) else [str(k).lower() for k in kind]
        for key in _BOUNDS:  # protobuf writes 64-bit integers as strings
            if isinstance(bound := node.get(key), str) and bound.isdecimal() and len(bound) < 20:
                node[key] = int(bound)
        return _without_nullable(node)

    converted: Json = transform(schema, convert)
    return converted
