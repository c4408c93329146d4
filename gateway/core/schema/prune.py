"""Cuts a JSON Schema down to the part that applies to one value, in bounded time.

A validator cannot be interrupted, and a client's schema could keep it busy for minutes. Pruning
counts the work that the validator will have to do, and gives up before that is too much.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from gateway.core.fields import mapping, string
from gateway.core.jsontext import Json, dumps
from gateway.core.schema.walk import ANY_TYPE, pointed_at, properties_of, required_of

_DEEPEST = 60
# What costs about one step, which is the visit of one node: some ten microseconds.
_BYTES_A_STEP = 1000  # of a value, which an error quotes
_LISTED_BYTES_A_STEP = 200  # of a list such as `enum`, for each value that is compared with it
_MATCHES_A_STEP = 1500  # characters, times the states of a pattern
_STEPS_TO_COMPILE = 150  # a pattern
_STEPS_TO_DIVIDE = 10  # for `multipleOf`, which is exact
_MOST_STATES = 10_000
_REPETITION = re.compile(r"(\d{1,6}),?\}")

_COUNTS = (
    *("minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "minContains", "maxContains"),
)
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LISTS = ("type", "required", "enum", "const", "$ref", "dependentRequired", "dependencies")
_NOT_READ = ("format", "$dynamicRef", "$recursiveRef")


class TooComplex(Exception):
    """Checking a value against this schema would take too long."""


class Steps:
    """The work that checking may still take."""

    def __init__(self, left: int) -> None:
        self.left = left

    def spend(self, steps: int) -> None:
        if steps > self.left:
            raise TooComplex
        self.left -= steps


def self_contained(schema: Json, value: Any, steps: Steps, compiles: Callable[[str], bool]) -> Any:
    """The part of a schema that applies to a value, as draft 2020-12 with references filled in.

    What cannot be read, such as a pattern that never `compiles`, demands nothing. So the result
    may allow more than the schema does, but never less.
    """
    return _Pruner(schema, steps, compiles).prune(schema, [value], _DEEPEST)


class _Pruner:
    def __init__(self, root: Json, steps: Steps, compiles: Callable[[str], bool]) -> None:
        self._root = root
        self._spend = steps.spend
        self._compiles = compiles
        self._unread = 0  # how many keywords had to be left out so far

    def prune(self, node: Any, values: list[Any], depth: int) -> Any:
        """A node, as far as it applies to any of these values."""
        self._spend(1 + len(values))
        if not values or node is True or node is False:
            return node is not False
        if not isinstance(node, dict):
            self._unread += 1
            return True
        if depth == 0:
            raise TooComplex
        self._spend(len(dumps(values)) // _BYTES_A_STEP)
        unread, depth = self._unread, depth - 1
        kept = self._plain_keywords(node, values)
        self._add_branches(kept, node, values, depth)
        self._add_conditions(kept, node, values, depth)
        is_exact = self._unread == unread  # else it is not known what its branches evaluate
        if objects := [value for value in values if type(value) is dict]:
            self._add_members(kept, node, objects, depth, is_exact)
            self._add_dependencies(kept, node, objects, depth)
        if arrays := [value for value in values if type(value) is list]:
            self._add_items(kept, node, arrays, depth, is_exact)
        return {"anyOf": [kept, {"type": "null"}]} if node.get("nullable") is True else kept

    def _exactly(self, node: Any, values: list[Any], depth: int) -> tuple[Any, bool]:
        """A pruned node, and whether all of it could be read."""
        unread = self._unread
        return self.prune(node, values, depth), self._unread == unread

    def _plain_keywords(self, node: Json, values: list[Any]) -> Json:
        listed = len(dumps([node[key] for key in _LISTS if key in node]))
        self._spend(listed * len(values) // _LISTED_BYTES_A_STEP)
        kept = {k: node[k] for k in _COUNTS if type(node.get(k)) is int and node[k] >= 0}
        kept |= {k: node[k] for k in _BOUNDS if type(node.get(k)) in (int, float)}
        for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if node.get(strict) is True and bound in kept:  # as OpenAPI 3.0 writes it
                kept[strict] = kept[bound]
        if "multipleOf" in kept:
            self._spend(_STEPS_TO_DIVIDE * len(values))
            if kept["multipleOf"] <= 0:
                del kept["multipleOf"]
        types = node.get("type")
        types = types if isinstance(types, list) else [types]
        names = {string(name).lower() for name in types}
        if names and names <= ANY_TYPE:
            kept["type"] = sorted(names)
        if required := required_of(node):
            kept["required"] = list(dict.fromkeys(required))
        if isinstance(node.get("enum"), list) and node["enum"]:
            kept["enum"] = node["enum"]
        if "const" in node:
            kept["const"] = node["const"]
        if node.get("uniqueItems") is True:
            kept["uniqueItems"] = True
        if "pattern" in node and self._can_match(node["pattern"], values):
            kept["pattern"] = node["pattern"]
        self._unread += any(key in node and key not in kept for key in ("type", *_NOT_READ))
        return kept

    def _can_match(self, pattern: Any, values: list[Any]) -> bool:
        if isinstance(pattern, str):
            self._spend(_STEPS_TO_COMPILE + len(pattern))
            text = sum(len(value) for value in values if type(value) is str)
            self._spend(text * _states_of(pattern) // _MATCHES_A_STEP)
            if self._compiles(pattern):
                return True
        self._unread += 1
        return False

    def _add_branches(self, kept: Json, node: Json, values: list[Any], depth: int) -> None:
        for key in ("allOf", "anyOf", "oneOf"):
            if isinstance(node.get(key), list) and node[key]:
                unread = self._unread
                branches = [self.prune(branch, values, depth) for branch in node[key]]
                if key == "oneOf" and self._unread != unread:  # several may now seem to fit
                    _demand(kept, {"anyOf": branches})
                else:
                    kept[key] = branches
        if "$ref" in node:
            _demand(kept, self.prune(pointed_at(node["$ref"], self._root), values, depth))

    def _add_conditions(self, kept: Json, node: Json, values: list[Any], depth: int) -> None:
        """Leaving something out of these would make them stricter, so they stay whole or go."""
        for key in ("not", "if"):
            if key in node:
                condition, is_exact = self._exactly(node[key], values, depth)
                if is_exact:
                    kept[key] = condition
        for key in ("then", "else"):
            if key in node and "if" in kept:
                kept[key] = self.prune(node[key], values, depth)

    def _add_members(
        self, kept: Json, node: Json, values: list[Json], depth: int, is_exact: bool
    ) -> None:
        self._spend(sum(map(len, values)) // 10)
        members: dict[str, list[Any]] = {}
        for value in values:
            for name, member in value.items():
                members.setdefault(name, []).append(member)
        declared, names = properties_of(node), list(members)
        kept["properties"] = {
            name: self.prune(declared[name], members[name], depth)
            for name in names
            if name in declared
        }
        if "propertyNames" in node:
            kept["propertyNames"] = self.prune(node["propertyNames"], names, depth)
        for pattern, inner in mapping(node.get("patternProperties")).items():
            if not self._can_match(pattern, names):
                return  # which members are the others is then not known
            found = [member for name in names for member in members[name]]
            kept.setdefault("patternProperties", {})[pattern] = self.prune(inner, found, depth)
        others = [member for name in names if name not in declared for member in members[name]]
        if "additionalProperties" in node:
            kept["additionalProperties"] = self.prune(node["additionalProperties"], others, depth)
        elif "unevaluatedProperties" in node and is_exact:
            # The validator goes through every branch again, to see which members it evaluates.
            self._spend(_steps_to_repeat(kept) * len(values))
            kept["unevaluatedProperties"] = self.prune(node["unevaluatedProperties"], others, depth)

    def _add_dependencies(self, kept: Json, node: Json, values: list[Json], depth: int) -> None:
        for key in ("dependencies", "dependentRequired", "dependentSchemas"):
            for name, needed in mapping(node.get(key)).items():
                self._spend(len(values))
                inner = {"required": needed} if isinstance(needed, list) else needed
                pruned = self.prune(inner, [value for value in values if name in value], depth)
                _demand(kept, {"dependentSchemas": {name: pruned}})

    def _add_items(
        self, kept: Json, node: Json, values: list[list[Any]], depth: int, is_exact: bool
    ) -> None:
        first, rest_key = node.get("prefixItems"), "items"
        if isinstance(node.get("items"), list):  # a tuple, as older drafts write it
            first, rest_key = node["items"], "additionalItems"
        first = first if isinstance(first, list) else []
        self._spend((len(first) * len(values) + sum(map(len, values))) // 50)
        if first:
            kept["prefixItems"] = [
                self.prune(item, [value[at] for value in values if at < len(value)], depth)
                for at, item in enumerate(first)
            ]
        rest = [item for value in values for item in value[len(first) :]]
        if rest_key in node:
            kept["items"] = self.prune(node[rest_key], rest, depth)
        if "contains" in node:
            items = [item for value in values for item in value]
            kept["contains"], counts_exactly = self._exactly(node["contains"], items, depth)
            if not counts_exactly:
                kept.pop("maxContains", None)
        if "unevaluatedItems" in node and is_exact:
            self._spend(_steps_to_repeat(kept) * len(values))
            kept["unevaluatedItems"] = self.prune(node["unevaluatedItems"], rest, depth)


def _demand(kept: Json, also: Any) -> None:
    kept.setdefault("allOf", []).append(also)


def _states_of(pattern: str) -> int:
    """About how many states a pattern has, once its counted repetitions are written out."""
    counts = [max(1, int(count)) for count in _REPETITION.findall(pattern)]
    repeats_group = "){" in pattern or "}{" in pattern
    states = len(pattern) * math.prod(counts) if repeats_group else len(pattern) + sum(counts)
    return min(states, _MOST_STATES)


def _steps_to_repeat(pruned: Json) -> int:
    """The cost of an `unevaluated…` keyword, which doubles with each that stands below it."""
    text = dumps(pruned)
    return len(text) // 20 << min(text.count(b'"unevaluated'), 32)
