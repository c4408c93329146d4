"""The model behind the soak's steady traffic: what it means to say, and how it goes wrong.

Each reply is made from its request's number, so a reply that is wrong, doubled or meant for
another request cannot pass.
"""

import json
import re
from collections import Counter
from dataclasses import replace

from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import Turn, as_text, frames

FAULTS = ("reset", "cut", "stall", "429", "500", "garbage")
FAULT_CHANCE, MISTAKE_CHANCE = 0.15, 0.2
SECOND_TRIES = ("the one call", "every call", "an apology", "the same mistake")
MOST_OUTPUT = 2048

# What a choosy server refuses, by the quirk that answers it: its sign in a request, and the error.
REFUSALS = {
    "tools": (rb'"(tools|toolConfig)":', "tiny does not support tools"),
    "refused_fields": (rb'"temperature":', "Unsupported parameter: 'temperature'"),
    "max_output_tokens": (rb'okens":4000', f"It supports at most {MOST_OUTPUT} output tokens."),
}


def turn_for(number):
    calls = [(f"id_{number}_{n}", "weather", {"city": f"{number}/{n}"}) for n in range(number % 3)]
    text = "" if number % 5 == 0 and calls else f"Reply number {number}."
    reasons = number % 7 < 3
    return Turn(text, "Hm." * reasons, "c2ln" * reasons, calls, piece=12)


def number_of(request):
    return int(re.search(rb"number (\d+)", request.data)[1])


def as_markup(turn):
    """The turn as a model with no tools writes it."""
    blocks = [
        f'<tool_call>\n{{"name": {json.dumps(name)}, "arguments": {as_text(given)}}}\n</tool_call>'
        for _, name, given in turn.calls
    ]
    return replace(turn, text=turn.text + "".join(blocks), calls=[])


class Model:
    """Answers a provider's requests. The first part of the path says which server it plays."""

    def __init__(self, provider, random, on_reask):
        self.injected = Counter()
        self.requests = 0
        self._provider, self._random, self._on_reask = provider, random, on_reask

    def answer(self, request):
        self._provider.requests.clear()
        self.requests += 1
        server, number = request.path.split("/")[1], number_of(request)
        for quirk, (sign, message) in REFUSALS.items():
            if server == "choosy" and re.search(sign, request.data):
                self.injected[f"refusal of {quirk}"] += 1
                return failure(400, message)

        turn = turn_for(number)
        # Gemini sends arguments as an object, which can be wrong but cannot be broken.
        can_err = turn.calls and (request.wire != "gemini" or server != "plain")
        if re.search(rb'"role":"(assistant|model)"', request.data):
            self._on_reask(number)
            turn = self._second_try(turn, server, can_err)
        elif can_err and self._random.random() < MISTAKE_CHANCE:
            turn = with_mistake(turn, server)
        return self._send(as_markup(turn) if server == "choosy" else turn, request)

    def _second_try(self, turn, server, can_err):
        kind = self._random.choice(SECOND_TRIES)
        self.injected[f"re-ask answered with {kind}"] += 1
        # A client that has had text must not get this. One that has had none rightly would.
        again = Turn("Sorry." if turn.text else "", piece=turn.piece)
        again.calls = [(f"{id}_again", name, given) for id, name, given in turn.calls]
        if kind == "the same mistake" and can_err:
            return with_mistake(again, server)
        kept = {"the one call": again.calls[-1:], "an apology": []}.get(kind, again.calls)
        return replace(again, calls=kept)

    def _send(self, turn, request):
        pick = self._random
        fault = pick.choice(FAULTS) if pick.random() < FAULT_CHANCE else None
        if fault:
            self.injected[fault] += 1
        if fault in ("429", "500"):
            return failure(int(fault), headers={"retry-after": "0"})
        data = b"".join(frames(request.wire, turn, request.streams and pick.random() < 0.9))
        at = pick.randrange(1, len(data))
        endings = {
            "reset": [RESET],
            "cut": [],
            "stall": [HANG],
            "garbage": [b'\n\0"' + pick.randbytes(40)],
        }
        return Raw([data[:at], 0.02, *endings.get(fault, [data[at:]])])


def with_mistake(turn, server):
    """Spoils the last call: against its schema where that is enforced, and else as JSON."""
    *siblings, (id, name, given) = turn.calls
    spoiled = {"town": given["city"]} if server == "enforced" else '{"city": Oslo or Lima}'
    return replace(turn, calls=[*siblings, (id, name, spoiled)])
