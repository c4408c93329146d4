"""Reads loosely typed JSON, in which providers send null or another type where they please."""

from collections.abc import Callable
from typing import Any

from gateway.core.jsontext import Json


def string(value: Any) -> str:
    """A field of a reply that should be text; providers often send null instead."""
    return value if type(value) is str else ""


def mapping(value: Any) -> Json:
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def count(value: Any) -> int:
    if type(value) is int:
        return value if 0 < value < 2**53 else 0
    return int(value) if value and isinstance(value, float) and 0 < value < 2**53 else 0


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def merged(fields: Json, over: Json, spelling: Callable[[Json, str], str] | None = None) -> Json:
    """A copy with `over` on top. Objects are merged at every depth, and other values replaced.

    An object that names another `type` is replaced too, as it has other fields.
    `spelling` finds the name under which an object already has a field.
    """
    result = dict(fields)
    for given, value in over.items():
        name = spelling(result, given) if spelling else given
        both = type(value) is dict and type(result.get(name)) is dict
        if both and value.get("type", result[name].get("type")) == result[name].get("type"):
            result[name] = merged(result[name], value, spelling)
        else:
            result[name] = value
    return result
