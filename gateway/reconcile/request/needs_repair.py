"""Shows in one pass that a history needs no repair. It is history repair's fast path."""

import re
from collections.abc import Container

from gateway.core.jsontext import is_plain_json
from gateway.core.prompt import Call, Message, Result, Text
from gateway.reconcile.carrier.envelope import split_id

_LONGEST_PLAIN_ID = 128  # a longer one most likely has an envelope, and is slow to match


def call_ids_if_valid(
    messages: list[Message], call_id: re.Pattern[str], names: Container[str], parses: bool
) -> set[str] | None:
    """The history's call ids, if it is only text and plain calls, each answered in order.

    `names` are tools that keep their name, and with `parses` arguments must be objects.
    """
    ids: list[str] = []
    answered = 0
    for message in messages:
        in_answer = answered < len(ids)  # then this message may hold only results
        if not message.parts or (in_answer and message.role != "user"):
            return None
        for part in message.parts:
            if type(part) is Text:
                if in_answer or not part.text or part.text.isspace():
                    return None
            elif type(part) is Call:
                plain = not (part.signature or part.namespace or part.freeform)
                if len(part.id) > _LONGEST_PLAIN_ID:
                    return None
                if not plain or message.role != "assistant" or part.name not in names:
                    return None
                if part.arguments[:1] != "{" or (parses and not is_plain_json(part.arguments)):
                    return None
                ids.append(part.id)
            elif type(part) is Result and in_answer and [part.id] == ids[answered : answered + 1]:
                only = part.parts[0] if len(part.parts) == 1 else None
                if type(only) is not Text or not only.text or only.text.isspace() or part.name:
                    return None
                answered += 1
            else:
                return None
    unique = set(ids)
    if not unique:
        return unique
    sound = answered == len(ids) == len(unique) and all(map(call_id.fullmatch, ids))
    return unique if sound and not split_id(" ".join(ids))[1] else None
