"""The words in which tools, calls and results are written for a model that is given no tools.

The tags are those that most open models were trained on. `make eval` measures the wording.
"""

import re

from gateway.core.jsontext import Json, is_object, text_of

# Inside a result, a call or a tool, these would end its wrapper or pass for the model's own call.
_OWN_TAGS = re.compile(r"<(?=\s*+/?\s*+(?:tool_response|tool_call|tools)\b)", re.IGNORECASE)


def describe_tools(functions: list[Json], parallel: bool) -> str:
    """The addition to the system prompt. Each function has a name, description and parameters."""
    listed = "\n".join(
        _without_tags(text_of({"type": "function", "function": function})) for function in functions
    )
    several = "Write one such block for each call." if parallel else "Make one call at a time."
    return (
        "You can call tools to help with the user's request. These are the tools:\n"
        f"<tools>\n{listed}\n</tools>\n\n"
        "To call a tool, write its name and arguments as a JSON object inside <tool_call></tool_call> tags:\n"
        '<tool_call>\n{"name": <tool-name>, "arguments": <arguments-object>}\n</tool_call>\n'
        f"{several} If no tool fits the request, answer in plain words."
    )


def demand_call(names: list[str], as_json: bool) -> str:
    """The addition to the last turn when a call is forced. `as_json`: the server constrains it."""
    which = " or ".join(names) if names else "one of the tools"
    return f"Answer now by calling {which}" + (", as JSON." if as_json else ".")


def write_call(name: str, arguments: str) -> str:
    given = arguments if is_object(arguments) else text_of(arguments)
    call = _without_tags(f'{{"name": {text_of(name)}, "arguments": {given}}}')
    return f"<tool_call>\n{call}\n</tool_call>"


def write_result(text: str) -> str:
    return f"<tool_response>\n{_OWN_TAGS.sub('&lt;', text)}\n</tool_response>"


def _without_tags(json_text: str) -> str:
    """The same JSON value, spelled so that no string in it reads as one of the tags."""
    return _OWN_TAGS.sub(r"\\u003c", json_text)
