"""Reads from a conversation's end whether the model is going round in a loop.

A round is one reply's calls and their results. A loop is a cycle of up to four rounds that repeats
with equal calls and equal results, and has no user's turn in it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from gateway.core.events import ToolCall
from gateway.core.prompt import Call, Media, Message, Part, Result, Text
from gateway.reconcile.reply.calls.arguments import fingerprint

COUNTED_FROM = 10

_LONGEST_CYCLE = 4
# What agents write into a result that says nothing of the call: Claude Code's reminders to the
# model, and the chunk's id and the time at the head of Codex's.
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"
_VARYING = re.compile(r'^(?:Chunk ID|Wall time): .*|"duration_seconds": ?[\d.]+', re.MULTILINE)
_HEAD_SIZE = 200

CallSet = tuple[tuple[str, str], ...]  # names and arguments, in an order of their own


class Loop(Struct, frozen=True):
    """A cycle of `period` rounds that calls these tools, and has gone on for so many `rounds`."""

    period: int
    rounds: int
    tools: list[str]


def call_set(calls: Iterable[Call | ToolCall]) -> CallSet:
    return tuple(sorted((call.name, fingerprint(call.arguments)) for call in calls))


def continuations(messages: list[Message], most: int) -> dict[CallSet, int]:
    """The calls that would begin a cycle once more, with the time that it would be.

    Counting stops at `most`. Short of that, times below COUNTED_FROM are left out.
    """
    rounds, lengths = _repeating_ends(messages, most)
    found: dict[CallSet, int] = {}
    for period, length in lengths.items():
        if (times := length // period + 1) >= min(COUNTED_FROM, most):
            calls = rounds[period - 1].calls
            found[calls] = max(times, found.get(calls, 0))
    return found


def loop_at_end(messages: list[Message], least: int) -> Loop | None:
    """The longest loop that the conversation ends with, if its cycle has come `least` times."""
    rounds, lengths = _repeating_ends(messages, len(messages))
    periods = [period for period, length in lengths.items() if length >= least * period]
    if not periods:
        return None
    period = max(periods, key=lambda each: lengths[each])
    tools = sorted({name for each in rounds[:period] for name, _ in each.calls})
    return Loop(period, lengths[period], tools)


def _repeating_ends(messages: list[Message], most: int) -> tuple[list["_Round"], dict[int, int]]:
    """The last rounds, newest first, and for each period how many of them repeat with it."""
    rounds: list[_Round] = []
    lengths = dict.fromkeys(range(1, _LONGEST_CYCLE + 1), 0)
    periods = list(lengths)
    for position, current in enumerate(_rounds_backwards(messages)):
        rounds.append(current)
        periods = [p for p in periods if position < p or current.equals(rounds[position - p])]
        lengths.update(dict.fromkeys(periods, position + 1))
        if not periods or position >= most * periods[0]:
            break
    return rounds, lengths


class _Round:
    def __init__(self, calls: list[Call], results: list[Part]) -> None:
        self._calls = calls
        self._results = sorted(map(_gist, results))

    @cached_property
    def calls(self) -> CallSet:
        return call_set(self._calls)

    def equals(self, other: "_Round") -> bool:
        return self._results == other._results and self.calls == other.calls


def _rounds_backwards(messages: list[Message]) -> Iterator[_Round]:
    """The rounds since the user last spoke."""
    calls: list[Call] = []
    results: list[Part] = []
    for message in reversed(messages):
        if message.role == "assistant":
            calls += [part for part in message.parts if type(part) is Call]
        elif message.role == "user":
            if calls:
                yield _Round(calls, results)
                calls, results = [], []
            if any(type(part) is Text and _gist(part) for part in message.parts):
                return
            results += [part for part in message.parts if type(part) in (Result, Media)]
    if calls:
        yield _Round(calls, results)


def _gist(part: Part) -> str:
    """A part's content, without what would differ between two equal results."""
    if type(part) is Result:
        text = "".join(map(_gist, part.parts))
        if len(text) <= 2 * _HEAD_SIZE:
            return _VARYING.sub("", text)
        head, middle, tail = text[:_HEAD_SIZE], text[_HEAD_SIZE:-_HEAD_SIZE], text[-_HEAD_SIZE:]
        return _VARYING.sub("", head) + middle + _VARYING.sub("", tail)
    if type(part) is Text:
        first, *reminded = part.text.split(_REMINDER)
        return "".join([first, *(text.partition(_REMINDER_END)[2] for text in reminded)]).strip()
    return part.data or part.url if type(part) is Media else repr(part.raw)
