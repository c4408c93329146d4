"""Adds a model's failed turn to its conversation, with an account of what was wrong.

The turn is written as text. A broken call cannot be sent as a call, and text is the one form
that every provider takes.
"""

from msgspec.structs import replace

from gateway.core.prompt import FailedTurn, Message, Prompt, RestoredState, Text
from gateway.reconcile.request.adapt.tool_prompt import write_call

_LONGEST_SHOWN = 200  # of an accepted call's arguments, which stand in full in the turn itself
_MOST_PROBLEMS = 8


def with_failed_turns(prompt: Prompt, turns: list[FailedTurn], *, emulated: bool) -> Prompt:
    messages = list(prompt.messages)
    for turn in turns:
        written = Text(_written(turn, emulated))
        messages.append(Message("assistant", [*map(RestoredState, turn.state), written]))
        messages.append(Message("user", [Text(_account(turn))]))
    return replace(prompt, messages=messages)


def _written(turn: FailedTurn, emulated: bool) -> str:
    """The turn. A model with real tools is not shown markup, which it would then imitate."""
    lines = [turn.text.strip()]
    for name, text in turn.calls:
        if not name:
            lines.append(text)
        else:
            lines.append(
                write_call(name, text) if emulated else f"[Tried to call {name} with {text}]"
            )
    return "\n".join(filter(None, lines)).strip() or "[No reply.]"


def _account(turn: FailedTurn) -> str:
    lines = ["Your last reply could not be used.", *turn.problems[:_MOST_PROBLEMS]]
    if turn.accepted:
        shown = ", ".join(f"{name}({text[:_LONGEST_SHOWN]})" for name, text in turn.accepted)
        lines.append(f"These calls were accepted, so do not repeat them: {shown}")
    if turn.wants_call:
        lines.append("Make the tool call now, correctly. Do not apologise or explain.")
    else:
        lines.append("Answer the request again.")
    return "\n".join(lines)
