"""Finds what a forwarded reply used, without parsing the megabytes of vectors that it may hold."""

import re

from gateway.core.events import Bill, Usage
from gateway.pipeline.estimate import BYTES_PER_TOKEN

_TOKENS = re.compile(rb'"(prompt|input|completion|output)_tokens"\s*:\s*(\d{1,12})')
_COST = re.compile(rb'"(?:cost|estimated_cost)"\s*:\s*(\d{1,9}(?:\.\d+)?(?:[eE]-\d+)?)\s*[,}]')
_TAIL_BYTES = 2048
_EVENT_BYTES = 200  # about what a streamed event has beside its text


class UsageFinder:
    """Watches a reply's bytes go by."""

    def __init__(self) -> None:
        self._tail = b""
        self._size = self._events = 0

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self._size += len(data)
        self._events += data.count(b"data:")

    def reported(self) -> Usage | None:
        """The usage at the reply's end, if it has one."""
        _, found, rest = self._tail.rpartition(b'"usage"')
        tokens = {name: int(number) for name, number in _TOKENS.findall(rest)} if found else {}
        if not tokens:
            return None
        cost = _COST.search(rest)
        return Usage(
            input=tokens.get(b"prompt") or tokens.get(b"input", 0),
            output=tokens.get(b"completion") or tokens.get(b"output", 0),
            bill=Bill(dollars=float(cost[1])) if cost else None,
        )

    def estimated_output(self) -> int:
        """The tokens of a reply of text. Each event of a stream has at least one."""
        return max(self._events, (self._size - _EVENT_BYTES * self._events) // BYTES_PER_TOKEN)
