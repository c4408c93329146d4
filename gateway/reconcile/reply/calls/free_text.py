"""Finds the input of a free-text tool in a call that came as a function's."""

from gateway.core.jsontext import Json, loads

# A model is told `input`. The rest are its own words for the same; `path`, say, is not one.
_INPUT_KEYS = ("input", "patch", "diff", "text", "content", "code", "source", "script")
_PATCH_START = "*** Begin Patch"


def is_bare(arguments: str) -> bool:
    """Whether the text is the input itself, and no attempt at JSON."""
    return arguments.lstrip()[:1] not in ("", "{", "[", '"') and arguments.strip() != "null"


def quoted_input(arguments: str) -> str | None:
    """The input, where the arguments are one JSON string that holds no JSON."""
    try:
        value = loads(arguments)
    except ValueError:
        return None
    return value if type(value) is str and is_bare(value) else None


def input_in(fields: Json, tool: str) -> str | None:
    """The input, if the object holds that and nothing else."""
    if len(fields) != 1:
        return None
    ((key, value),) = fields.items()
    if key in ("command", "cmd") and type(value) is list and value[:-1] == [tool]:
        key, value = "input", value[-1]
    if type(value) is str and (key in (*_INPUT_KEYS, tool) or value.startswith(_PATCH_START)):
        return value
    return None
