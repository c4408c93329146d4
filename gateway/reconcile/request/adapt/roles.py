"""Fits a conversation's turns to a chat template that is strict about roles."""

from msgspec.structs import replace

from gateway.core.ledger import Ledger, Repair
from gateway.core.prompt import SYSTEM_ROLES, Message, Prompt, Result, Text


def with_system_text(prompt: Prompt, text: str) -> Prompt:
    """Adds text to the end of the system prompt."""
    messages = prompt.messages
    if messages and messages[0].role in SYSTEM_ROLES:
        first = Message(messages[0].role, [*messages[0].parts, Text(text)])
        return replace(prompt, messages=[first, *messages[1:]])
    return replace(prompt, messages=[Message("system", [Text(text)]), *messages])


def without_system_role(prompt: Prompt, ledger: Ledger) -> Prompt:
    """Makes each system message the start of the user's turn."""
    if not any(message.role in SYSTEM_ROLES for message in prompt.messages):
        return prompt
    ledger.repair(Repair.SYSTEM_AS_USER)
    turns = [Message("user", m.parts) if m.role in SYSTEM_ROLES else m for m in prompt.messages]
    return replace(prompt, messages=merged(turns))


def alternating(prompt: Prompt, ledger: Ledger) -> Prompt:
    """Makes user and assistant take turns, the user first. A tool's result is neither's turn."""
    turns: list[Message] = []
    last_role = "system"
    for message in merged(prompt.messages):
        if last_role == "system" and message.role == "assistant":
            turns.append(Message("user", [Text("Begin.")]))
        elif last_role == "user" == message.role and not _has_result(message):
            turns.append(Message("assistant", [Text("Noted.")]))
        turns.append(message)
        last_role = "system" if message.role in SYSTEM_ROLES else message.role
    if turns == prompt.messages:
        return prompt
    ledger.repair(Repair.TURNS_MERGED)
    return replace(prompt, messages=turns)


def merged(messages: list[Message]) -> list[Message]:
    """Joins the messages of one role that follow each other, but for a tool's results."""
    runs: list[list[Message]] = []
    for message in messages:
        last = runs[-1][-1] if runs else None
        if last and last.role == message.role and not (_has_result(last) or _has_result(message)):
            runs[-1].append(message)
        else:
            runs.append([message])
    return [
        run[0] if len(run) == 1 else Message(run[0].role, [part for m in run for part in m.parts])
        for run in runs
    ]


def _has_result(message: Message) -> bool:
    return any(type(part) is Result for part in message.parts)
