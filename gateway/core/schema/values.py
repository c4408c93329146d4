"""Walks a JSON Schema together with the value that it describes, in bounded time."""

from typing import Any

from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.schema.walk import BRANCHES, TYPE_NAMES, properties_of, required_of, resolved

ANY_TYPE = frozenset(names[0] for names in TYPE_NAMES.values())

_MOST_STEPS = 30_000
_DEEPEST = 60
_PATTERN_STEPS = 300  # compiling one costs about as much as this many nodes
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SAME_VALUE = ("not", "if", "then", "else")


class TooComplex(Exception):
    """Checking a value against this schema would take too long."""


def self_contained(schema: Json, value: Any, *, patterns: bool = True) -> Any:
    """The part of a schema that applies to a value, with references filled in.

    Only well-formed keywords that constrain the value are kept. A validator's work on the result
    is bounded, as building it counts every pair of a node and a value that it applies to.
    """
    return _Pruner(schema, patterns).prune(schema, [value], _DEEPEST)


class _Pruner:
    def __init__(self, root: Json, patterns: bool) -> None:
        self._root = root
        self._patterns = patterns
        self._steps = _MOST_STEPS

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise TooComplex

    def prune(self, node: Any, values: list[Any], depth: int) -> Any:
        self._spend(1 + len(values))
        if not isinstance(node, dict) or not values:
            return node is not False
        if depth == 0:
            raise TooComplex
        kept, depth = self._plain_keywords(node, values), depth - 1
        for key in BRANCHES:
            if isinstance(node.get(key), list) and node[key]:
                kept[key] = [self.prune(branch, values, depth) for branch in node[key]]
        for key in node.keys() & _SAME_VALUE:
            kept[key] = self.prune(node[key], values, depth)
        if str(node.get("$ref")).startswith("#"):  # any other would leave the schema
            target = self.prune(resolved(node, self._root), values, depth)
            kept.setdefault("allOf", []).append(target)
        self._add_members(kept, node, [v for v in values if type(v) is dict], depth)
        self._add_items(kept, node, [v for v in values if type(v) is list], depth)
        return {"anyOf": [kept, {"type": "null"}]} if node.get("nullable") is True else kept

    def _plain_keywords(self, node: Json, values: list[Any]) -> Json:
        kept = {k: node[k] for k in node.keys() & _COUNTS if type(node[k]) is int and node[k] >= 0}
        kept |= {k: node[k] for k in node.keys() & _BOUNDS if type(node[k]) in (int, float)}
        types = node.get("type")
        types = types if isinstance(types, list) else [types]
        if types and all(isinstance(name, str) and name in ANY_TYPE for name in types):
            kept["type"] = sorted(set(types))
        if required := required_of(node):
            kept["required"] = list(dict.fromkeys(required))
        if isinstance(node.get("enum"), list) and node["enum"]:
            kept["enum"] = node["enum"]
        if "const" in node:
            kept["const"] = node["const"]
        if node.get("uniqueItems") is True:
            kept["uniqueItems"] = True
        if self._patterns and isinstance(node.get("pattern"), str):
            kept["pattern"] = node["pattern"]
            self._spend(_PATTERN_STEPS + len(node["pattern"]))
        size = len(required) + len(str(kept.get("enum", ""))) + len(str(kept.get("const", "")))
        text = sum(len(v) for v in values if type(v) is str) if len(kept) > 1 else 0
        self._spend(size * len(values) // 200 + text // (20 if "pattern" in kept else 20_000))
        return kept

    def _add_members(self, kept: Json, node: Json, values: list[Json], depth: int) -> None:
        declared, others = properties_of(node), node.get("additionalProperties", True)
        if node.get("patternProperties"):  # which members are the others is then not known
            others = True
        if not declared and others is True:
            return
        members: dict[str, list[Any]] = {}
        for value in values:
            self._spend(len(value))
            for name, member in value.items():
                members.setdefault(name, []).append(member)
        kept["properties"] = {
            name: self.prune(declared[name], found, depth)
            for name, found in members.items()
            if name in declared
        }
        rest = [member for name in members if name not in declared for member in members[name]]
        kept["additionalProperties"] = self.prune(others, rest, depth)

    def _add_items(self, kept: Json, node: Json, values: list[list[Any]], depth: int) -> None:
        first, rest = node.get("prefixItems"), node.get("items", True)
        if isinstance(rest, list):  # a tuple, as older drafts write it
            first, rest = rest, node.get("additionalItems", True)
        first = first if isinstance(first, list) else []
        if first and values:
            kept["prefixItems"] = [
                self.prune(item, [value[at] for value in values if at < len(value)], depth)
                for at, item in enumerate(first)
            ]
        if values and rest is not True:
            kept["items"] = self.prune(
                rest, [x for value in values for x in value[len(first) :]], depth
            )


def type_name(value: Any) -> str:
    return next(names[0] for kind, names in TYPE_NAMES.items() if isinstance(value, kind))


def allowed_types(node: Any) -> frozenset[str]:
    """The types that a node of a self-contained schema allows."""
    if not isinstance(node, dict):
        return ANY_TYPE if node else frozenset()
    types = frozenset(node.get("type", ANY_TYPE))
    types |= {"integer"} if "number" in types else set()
    if "const" in node or "enum" in node:
        types &= set(map(type_name, [node["const"]] if "const" in node else node["enum"]))
    for branch in node.get("allOf", ()):
        types &= allowed_types(branch)
    for key in node.keys() & {"anyOf", "oneOf"}:
        types &= frozenset().union(*map(allowed_types, node[key]))
    return types


def member_schema(node: Any, holder: Json | list[Any], key: str | int) -> Any:
    """What a node of a self-contained schema demands of one member of an object or array."""
    if not isinstance(node, dict):
        return node
    if isinstance(key, str):
        own = properties_of(node).get(key, node.get("additionalProperties", True))
    else:
        first = node.get("prefixItems", ())
        own = first[key] if key < len(first) else node.get("items", True)
    demands = [own, *(member_schema(branch, holder, key) for branch in node.get("allOf", ()))]
    for kind in node.keys() & {"anyOf", "oneOf"}:
        meant = [branch for branch in node[kind] if _could_be_meant(branch, holder)]
        demands.append({"anyOf": [member_schema(branch, holder, key) for branch in meant]})
    return {"allOf": demands}


def _could_be_meant(branch: Any, holder: Json | list[Any]) -> bool:
    """Whether a union's branch has the value's type, its required members and its tag."""
    if type_name(holder) not in allowed_types(branch):
        return False
    if not isinstance(branch, dict) or not isinstance(holder, dict):
        return True
    for name, inner in properties_of(branch).items():
        tags = [inner["const"]] if "const" in mapping(inner) else mapping(inner).get("enum", ())
        if len(tags) == 1 and isinstance(tags[0], str) and holder.get(name, tags[0]) != tags[0]:
            return False
    return all(name in holder for name in required_of(branch)) and all(
        _could_be_meant(part, holder) for part in branch.get("allOf", ())
    )
