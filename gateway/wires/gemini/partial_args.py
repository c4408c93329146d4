"""Builds a call's arguments from Gemini's `partialArgs`: values addressed by JSON path."""

import re
from itertools import pairwise
from typing import Any

from gateway.core.errors import broken_call
from gateway.core.fields import string
from gateway.core.jsontext import MAX_DEPTH, Json, text_of
from gateway.wires.shared.reply_values import token, unknown_keys

_STEP = re.compile(
    r"""\.(?P<name>[^.\[]+)|\[(?P<index>\d{1,9})\]|\[(?P<quote>['"])(?P<key>(?:[^\\]|\\.)*?)(?P=quote)\]"""
)
_VALUES = ("stringValue", "numberValue", "boolValue", "nullValue")


class PartialArguments:
    """One call's arguments so far. Two values for one path fail the reply."""

    def __init__(self) -> None:
        self._root: Json = {}
        self._open: dict[str, list[str]] = {}  # strings that are still growing, by path

    @property
    def inside_string(self) -> bool:
        return bool(self._open)

    def add(self, piece: Json) -> None:
        path = string(piece.get("jsonPath"))
        kinds = [name for name in _VALUES if piece.get(name) is not None]
        if path in self._open:
            kinds = list({*kinds, "stringValue"})
        if len(kinds) > 1 or unknown_keys(piece, ("jsonPath", "willContinue", *_VALUES)):
            raise broken_call("A piece of a tool call's arguments has more than one value.")
        value: Any
        if kinds == ["stringValue"]:
            first = path not in self._open
            self._open.setdefault(path, []).append(token(piece.get("stringValue")))
            if piece.get("willContinue"):
                if first:
                    self._set(path, _PENDING)
                return
            value = "".join(self._open.pop(path))
        elif kinds and kinds != ["nullValue"]:
            value = piece[kinds[0]]
        elif "nullValue" in piece:
            value = None
        else:
            raise broken_call("A piece of a tool call's arguments has no value.")
        self._set(path, value)

    def merge(self, arguments: Json) -> None:
        for name, value in arguments.items():
            _put(self._root, name, value)

    def value(self) -> Json:
        return self._root

    def _set(self, path: str, value: Any) -> None:
        steps = _steps(path)
        node: Any = self._root
        for step, following in pairwise(steps):
            node = _child(node, step, [] if type(following) is int else {})
        _put(node, steps[-1], value)


_PENDING = object()


def _steps(path: str) -> list[Any]:
    steps: list[Any] = []
    at = 1
    while path.startswith("$") and len(steps) < MAX_DEPTH // 2 and (step := _STEP.match(path, at)):
        key = step["key"] and re.sub(r"\\(['\"\\])", r"\1", step["key"])
        steps.append(int(step["index"]) if step["index"] else step["name"] or key)
        at = step.end()
    if not steps or at != len(path):
        raise broken_call("A piece of a tool call's arguments has a path that cannot be read.")
    return steps


def _child(node: Any, step: Any, empty: Any) -> Any:
    if type(node) is dict and type(step) is str:
        return node.setdefault(step, empty)
    if type(node) is list and type(step) is int and step <= len(node):
        if step == len(node):
            node.append(empty)
        return node[step]
    raise broken_call("The pieces of a tool call's arguments do not fit together.")


def _put(node: Any, step: Any, value: Any) -> None:
    earlier = _child(node, step, value)
    settled = earlier is not _PENDING and earlier is not value
    if settled and (earlier != value or text_of(earlier) != text_of(value)):
        raise broken_call("A tool call has two values for one argument.")
    node[step] = value
