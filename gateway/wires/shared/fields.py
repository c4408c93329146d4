"""Reads a client's request, so that a wrong field gives a 400 that names it."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from gateway.core.errors import GatewayError, bad_request
from gateway.core.jsontext import Json, text_of
from gateway.core.prompt import Part, Text

T = TypeVar("T")

_KINDS: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}


class FieldError(Exception):
    """A field of a request is wrong. `path` says which."""

    def __init__(self, path: str, problem: str) -> None:
        self.path = path
        self.problem = problem

    def inside(self, parent: str) -> "FieldError":
        return FieldError(f"{parent}.{self.path}" if self.path else parent, self.problem)

    def for_client(self) -> GatewayError:
        return bad_request(f"'{self.path}' {self.problem}.", self.path)


def optional(fields: Json, name: str, kind: type[T]) -> T | None:
    value: Any = fields.get(name)
    if value is None or type(value) is kind or (kind is float and type(value) is int):
        return value  # type: ignore[return-value]
    if kind is int and type(value) is float and value.is_integer():
        return int(value)  # type: ignore[return-value]
    raise FieldError(name, f"must be {_KINDS[kind]}")


def required(fields: Json, name: str, kind: type[T]) -> T:
    value = fields.get(name)
    if type(value) is kind:
        return value
    raise FieldError(name, "is required" if value is None else f"must be {_KINDS[kind]}")


def text(fields: Json, name: str) -> str:
    return optional(fields, name, str) or ""


def positive(fields: Json, name: str) -> int | None:
    value = optional(fields, name, int)
    if value is not None and value < 1:
        raise FieldError(name, "must be at least 1")
    return value


def one_of(fields: Json, name: str, choices: Collection[str]) -> Any:
    value = required(fields, name, str)
    if value not in choices:
        raise FieldError(name, f"must be one of {', '.join(choices)}")
    return value


def strings(fields: Json, name: str) -> list[str]:
    """A list of strings, or a single one."""
    value = fields.get(name)
    values = [] if value is None else value if type(value) is list else [value]
    if any(type(item) is not str for item in values):
        raise FieldError(name, "must hold only strings")
    return values


def inside(fields: Json, name: str, read: Callable[[Json], T]) -> T:
    """Reads a nested object; one that is absent reads as empty."""
    inner = optional(fields, name, dict) or {}
    try:
        return read(inner)
    except FieldError as error:
        raise error.inside(name) from None


def each(fields: Json, name: str, read: Callable[[Json], T]) -> list[T]:
    values: list[T] = []
    items = optional(fields, name, list) or ()
    try:
        for item in items:
            if type(item) is not dict:
                raise FieldError("", "must be an object")
            values.append(read(item))
    except FieldError as error:
        raise error.inside(f"{name}[{len(values)}]") from None
    return values


def content(fields: Json, name: str, read: Callable[[Json], Part]) -> list[Part]:
    """A string, or an array of parts."""
    value = fields.get(name)
    if type(value) is str:
        return [Text(value)]
    if value is not None and type(value) is not list:
        raise FieldError(name, "must be a string or an array")
    return each(fields, name, read)


def is_bare_json(value: Any) -> bool:
    """Whether a tool's output is a value of its own, and neither text nor an array of parts."""
    if type(value) is list:
        return not all(type(item) is dict and "type" in item for item in value)
    return value is not None and type(value) is not str


def json_text(fields: Json, name: str) -> str:
    """A field that should hold JSON as a string, and may hold the value itself."""
    value = fields.get(name)
    return value if type(value) is str else "" if value is None else text_of(value)


def numbers(fields: Json, names: dict[str, str]) -> Json:
    """The numeric settings that are set. `names` maps their Chat names to this wire's."""
    return {
        setting: optional(fields, name, float)
        for setting, name in names.items()
        if setting != "stop" and fields.get(name) is not None
    }


def unread(fields: Json, known: Collection[str]) -> list[str]:
    """The other fields that ask for something."""
    return [name for name in fields if name not in known and fields[name]]
