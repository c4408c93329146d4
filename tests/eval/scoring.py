"""Judges calls by BFCL's rule, and against their schemas. It uses none of the gateway's code."""

import json
import re
from typing import NamedTuple

from jsonschema import Draft202012Validator

MAY_BE_LEFT_OUT = ""  # among a parameter's allowed values


class Call(NamedTuple):
    name: str
    arguments: object  # None if they are not JSON


def read_calls(message):
    """The calls in a Chat reply's message."""
    functions = [call["function"] for call in message.get("tool_calls") or []]
    return [Call(function["name"], parse(function["arguments"])) for function in functions]


def parse(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return None


def breaks_schema(call, functions):
    """True also for a call to a tool that was not declared."""
    schema = schema_of(call.name, functions)
    return schema is None or not Draft202012Validator(schema).is_valid(call.arguments)


def schema_of(name, functions):
    return next((f["parameters"] for f in functions if f["name"] == name), None)


def is_right(calls, expected, functions):
    """Whether the calls pair off with the expected ones, in any order."""
    if len(calls) != len(expected):
        return False
    return not calls or any(
        call_matches(call, *expected[0], functions)
        and is_right(calls[:index] + calls[index + 1 :], expected[1:], functions)
        for index, call in enumerate(calls)
    )


def call_matches(call, name, allowed, functions):
    schema = schema_of(name, functions)
    return (
        call.name == name
        and object_matches(call.arguments, allowed)
        and all(key in call.arguments for key in schema.get("required", []))
        and all(key in schema["properties"] for key in call.arguments)
    )


def object_matches(value, allowed):
    """`allowed` has a list of values for each key."""
    if not isinstance(value, dict) or not value.keys() <= allowed.keys():
        return False
    return all(
        any(value_matches(value[key], option) for option in options)
        if key in value
        else MAY_BE_LEFT_OUT in options
        for key, options in allowed.items()
    )


def value_matches(value, wanted):
    """Types are strict, except that an integer may stand for a float."""
    match wanted:
        case dict():
            return object_matches(value, wanted)
        case list():
            same_length = isinstance(value, list) and len(value) == len(wanted)
            return same_length and all(map(value_matches, value, wanted))
        case str():
            return isinstance(value, str) and loosely(value) == loosely(wanted)
        case float():
            return type(value) in (int, float) and value == wanted
        case _:
            return type(value) is type(wanted) and value == wanted


def loosely(text):
    """BFCL ignores letter case, spaces, some punctuation and the kind of quote."""
    return re.sub(r"[-_ ,./*^]", "", text.lower()).replace("'", '"')
