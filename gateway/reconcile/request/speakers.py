"""Writes speakers' names into their messages, for a target that has no field for them.

A role's messages are labelled once it has had two speakers. Those of earlier turns have been sent
without a label and must stay as they were, so the first labelled message says whose they were.
"""

from itertools import groupby

from msgspec.structs import replace

from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext, Message, Prompt, Text


def with_speakers_named(prompt: Prompt, context: AttemptContext) -> Prompt:
    """With no names to write, it is the same prompt."""
    if _takes_names(context) or not any(message.name for message in prompt.messages):
        return prompt
    speakers: dict[str, set[str]] = {}  # by role
    unlabelled: dict[str, str] = {}  # by role, the only speaker of the earlier turns
    messages: list[Message] = []
    for role, run in groupby(prompt.messages, lambda message: message.role):
        turn, names = list(run), speakers.setdefault(role, set())
        names.update(message.name for message in turn if message.name)
        for message in turn:
            if message.name and len(names) == 1:
                unlabelled[role] = message.name
            elif message.name:
                message = _labelled(message, unlabelled)
            messages.append(message)
    if unlabelled and not context.same_wire:
        context.ledger.lose(Loss.MESSAGE_FIELD_DROPPED, "message.name")
    if all(len(names) < 2 for names in speakers.values()):
        return prompt
    context.ledger.repair(Repair.SPEAKERS_NAMED)
    return replace(prompt, messages=messages)


def _takes_names(context: AttemptContext) -> bool:
    quirks = context.quirks
    if not context.same_wire or "name" in quirks.refused_message_fields:
        return False
    return "user" not in quirks.message_fields or "name" in quirks.message_fields["user"]


def _labelled(message: Message, unlabelled: dict[str, str]) -> Message:
    label = f"{message.name}: "
    if earlier := unlabelled.pop(message.role, ""):
        label = f"[The earlier {message.role} messages are from {earlier}.]\n{label}"
    parts = list(message.parts)
    for position, part in enumerate(parts):
        if type(part) is Text:
            parts[position] = Text(label + part.text, cache=part.cache)
            return Message(message.role, parts)
    return Message(message.role, [Text(label.strip()), *parts])
