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
        text = unpadded(text, node, root)
        return word if _is_choice_in_json(text, node, root) else text_of(text)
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


def unpadded(text: str, node: Any, root: Json) -> str:
    """The one listed value that differs from the text only in the space around it, or the text."""
    word = text.strip()
    fitting = {c for c in _choices(node, root) if isinstance(c, str) and c.strip() == word}
    return word if fitting == {word} else text


def _is_choice_in_json(text: str, node: Any, root: Json) -> bool:
    """Whether the schema lists this value only as JSON reads it, such as without its quotes."""
    choices = _choices(node, root)
    if choices and text not in choices:
        with contextlib.suppress(ValueError, RecursionError):
            value = loads(text)
            return any(type(choice) is type(value) and choice == value for choice in choices)
    return False


def _choices(node: Any, root: Json) -> list[Any]:
    """The values that a schema lists. There are none if it also takes any other string."""
    choices: list[Any] = []
    for option in alternatives(node, root):
        kind = option.get("type")
        if "const" in option:
            choices.append(option["const"])
        elif isinstance(option.get("enum"), list):
            choices += option["enum"]
        elif kind == "string" or (isinstance(kind, list) and "string" in kind):
            return []
    return choices


def arguments_of(fields: Fields, schema: Json) -> str:
    """A call's arguments. Some models put them all in one parameter that the tool lacks."""
    if len(fields) == 1:
        ((key, value),) = fields.items()
        if key in ARGUMENT_KEYS and key not in (known := parameters(schema, schema)):
            inner = as_json(loads(value)) if value.startswith('"') else value
            if inner and inner.startswith("{") and loads(inner).keys() <= known.keys():
                return checked_arguments(inner)
    return checked_arguments(object_text(fields))
