"""Finds what was changed in a prompt since it was read.

Between equal wires the client's own body goes upstream, so a change to the prompt alone would be
lost. Each dialect's `apply_edits` writes the changes into that body, as the client would have.
"""

from collections.abc import Callable
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Loss
from gateway.core.prompt import Prompt, Tool
from gateway.wires.shared.settings import put

_reasoning = attrgetter("effort", "thinking_budget", "wants_reasoning")
_calling = attrgetter("tool_choice", "parallel_calls")
_editable = attrgetter(
    *("settings", "max_tokens", "output", "tools", "tool_choice", "parallel_calls"),
    *("effort", "thinking_budget", "wants_reasoning"),
)


class Edits(Struct, frozen=True, kw_only=True):
    """Which parts of a prompt no longer agree with its body."""

    settings: list[str]  # by their Chat names
    max_tokens: bool
    reasoning: bool
    output: bool
    calling: bool  # the tool choice, or whether calls may be parallel
    tools: bool
    messages: bool
    system: bool  # the first message
    ledger: Ledger


def remember_as_read(prompt: Prompt) -> None:
    prompt.as_read = replace(prompt, settings=dict(prompt.settings), tools=list(prompt.tools))


def find_edits(prompt: Prompt, ledger: Ledger) -> Edits | None:
    read = prompt.as_read
    if read is None or (read.messages is prompt.messages and _editable(read) == _editable(prompt)):
        return None
    names = {**read.settings, **prompt.settings}
    return Edits(
        settings=[name for name in names if read.settings.get(name) != prompt.settings.get(name)],
        max_tokens=read.max_tokens != prompt.max_tokens,
        reasoning=_reasoning(read) != _reasoning(prompt),
        output=read.output != prompt.output,
        calling=_calling(read) != _calling(prompt) or bool(read.tools) != bool(prompt.tools),
        tools=read.tools != prompt.tools,
        messages=read.messages is not prompt.messages,
        system=read.messages[:1] != prompt.messages[:1],
        ledger=ledger,
    )


def put_settings(body: Json, prompt: Prompt, edits: Edits, names: dict[str, str]) -> None:
    """Writes the edited settings under this wire's `names`. One that it lacks is a loss."""
    for setting in edits.settings:
        if setting in names:
            put(body, names[setting], prompt.settings.get(setting))
        else:
            edits.ledger.lose(Loss.SETTING_DROPPED, setting)


def declared_anew(prompt: Prompt, declare: Callable[[Tool], Json]) -> list[Tool]:
    """The prompt's tools, with a new `raw` for each that was added or changed."""
    assert prompt.as_read is not None
    untouched = {id(tool) for tool in prompt.as_read.tools}
    return [
        tool if id(tool) in untouched else replace(tool, raw=declare(tool)) for tool in prompt.tools
    ]


def put_inside(body: Json, holder: str, name: str, value: object) -> None:
    """Sets or removes a field of a nested object, which is shared and so is copied."""
    inner = dict(body.get(holder) or {})
    put(inner, name, value)
    put(body, holder, inner or None)
