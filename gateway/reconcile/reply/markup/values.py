"""Gives a value that was written as bare text the type that the tool's schema declares."""

import contextlib
from typing import Any

from gateway.core.jsontext import Json, exact_decoder, loads, text_of
from gateway.core.schema.walk import TYPE_NAMES, alternatives, properties_of, types_of
from gateway.reconcile.reply.markup.cursor import Cursor, NotMarkup
from gateway.reconcile.reply.markup.literals import Fields, checked_arguments, literal, object_text
from gateway.reconcile.toolbox import DeclaredTools, Toolbox

ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")

_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"}


def parameters(node: Any, root: Json) -> Json:
    """The schema of each property that a node has, through its references and branches."""
    found: Json = {}
    for option in alternatives(node, root):
        for name, inner in properties_of(option).items():
            found.setdefault(name, {"anyOf": []})["anyOf"].append(inner)
    return found


def typed(text: str, node: Any, root: Json) -> str:
    """The value as JSON. Text stays text where the schema allows that, is silent, or misfits."""
    types, word = types_of(node, root), text.strip()
    if "string" in types or not types:
        if word == "null" and "null" in types:
            return word
        return word if _is_quoted_choice(text, node, root) else text_of(text)
    value = as_json(word)
    if value is None:
        return text_of(text)
    fits = value == "null" or types.intersection(TYPE_NAMES[type(exact_decoder.decode(value))])
    return value if fits else text_of(text)


def as_json(text: str) -> str | None:
    """The JSON or Python literal that is all of the text, as JSON."""
    text = text.strip()
    with contextlib.suppress(ValueError, RecursionError):
        exact_decoder.decode(text)
        return text
    if not text.startswith(("[", "{")):
        return _WORDS.get(text.lower())
    cursor = Cursor(Toolbox(DeclaredTools()))
    cursor.text, cursor.ended = text, True
    try:
        next(literal(cursor))
    except StopIteration as read:
        with contextlib.suppress(ValueError):
            exact_decoder.decode(read.value)  # it refuses integers of thousands of digits
            return str(read.value) if cursor.at == len(text) else None
    except NotMarkup:
        pass
    return None


def _is_quoted_choice(text: str, node: Any, root: Json) -> bool:
    """Whether the schema lists its values, and has this one only without its quotes."""
    if not text.lstrip().startswith('"'):
        return False
    choices: list[Any] = []
    for option in alternatives(node, root):
        if "const" in option:
            choices.append(option["const"])
        elif isinstance(option.get("enum"), list):
            choices += option["enum"]
        elif option.get("type") == "string":
            return False
    with contextlib.suppress(ValueError):
        return text not in choices and loads(text) in choices
    return False


def arguments_of(fields: Fields, schema: Json) -> str:
    """A call's arguments. Some models put them all in one parameter that the tool lacks."""
    if len(fields) == 1:
        ((key, value),) = fields.items()
        if key in ARGUMENT_KEYS and key not in (known := parameters(schema, schema)):
            inner = as_json(loads(value)) if value.startswith('"') else value
            if inner and inner.startswith("{") and loads(inner).keys() <= known.keys():
                return checked_arguments(inner)
    return checked_arguments(object_text(fields))
