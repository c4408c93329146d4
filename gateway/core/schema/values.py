"""Finds the types that a pruned JSON Schema demands of a value's members."""

from typing import Any

from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.schema.prune import Steps
from gateway.core.schema.walk import ANY_TYPE, TYPE_NAMES, properties_of, required_of


def type_name(value: Any) -> str:
    return next(names[0] for kind, names in TYPE_NAMES.items() if isinstance(value, kind))


def allowed_types(node: Any, steps: Steps) -> frozenset[str]:
    """The types that a node allows."""
    if not isinstance(node, dict):
        return ANY_TYPE if node else frozenset()
    steps.spend(1 + len(node.get("enum", ())) // 10)
    types = frozenset(node.get("type", ANY_TYPE))
    types |= {"integer"} if "number" in types else set()
    if "const" in node or "enum" in node:
        types &= set(map(type_name, [node["const"]] if "const" in node else node["enum"]))
    for branch in node.get("allOf", ()):
        types &= allowed_types(branch, steps)
    for key in node.keys() & {"anyOf", "oneOf"}:
        types &= frozenset().union(*(allowed_types(branch, steps) for branch in node[key]))
    return types


def member_schema(node: Any, holder: Json | list[Any], key: str | int, steps: Steps) -> Any:
    """What a node demands of one member of an object or array."""
    steps.spend(1)
    if not isinstance(node, dict):
        return node
    if isinstance(key, str):
        others = "patternProperties" in node or node.get("additionalProperties", True)
        own = properties_of(node).get(key, others)
    else:
        first = node.get("prefixItems", ())
        own = first[key] if key < len(first) else node.get("items", True)
    demands = [own, *(member_schema(part, holder, key, steps) for part in node.get("allOf", ()))]
    for kind in node.keys() & {"anyOf", "oneOf"}:
        meant = [branch for branch in node[kind] if _could_be_meant(branch, holder, steps)]
        demands.append({"anyOf": [member_schema(branch, holder, key, steps) for branch in meant]})
    return {"allOf": demands}


def _could_be_meant(branch: Any, holder: Json | list[Any], steps: Steps) -> bool:
    """Whether a union's branch has the value's type, its required members and its tag."""
    steps.spend(1)
    if type_name(holder) not in allowed_types(branch, steps):
        return False
    if not isinstance(branch, dict) or not isinstance(holder, dict):
        return True
    steps.spend((len(properties_of(branch)) + len(branch.get("required", ()))) // 10)
    for name, inner in properties_of(branch).items():
        tags = [inner["const"]] if "const" in mapping(inner) else mapping(inner).get("enum", ())
        if len(tags) == 1 and isinstance(tags[0], str) and holder.get(name, tags[0]) != tags[0]:
            return False
    return all(name in holder for name in required_of(branch)) and all(
        _could_be_meant(part, holder, steps) for part in branch.get("allOf", ())
    )
