"""Keeps the latest requests within a budget of bytes, and says what has changed among them."""

import itertools
import secrets
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from gateway.core.jsontext import Json, dumps
from gateway.telemetry.feed.entry import Entry
from gateway.telemetry.feed.masking import Hide
from gateway.telemetry.record import RequestRecord

MOST_ENDED = 1000
_MOST_OPEN_LISTED = 200
_MOST_REFUSED_IN_A_ROW = 10  # or a probe with no key would push out every real request
# A request has four bodies, and one more share leaves room for its report.
_SHARES = 5
_OBJECTS_PER_JSON = 6  # about how much larger a report is in memory than as JSON


class _Ended(Struct, frozen=True):
    turn: int  # 1 for the first request that ended
    entry: Entry
    size: int


class Feed:
    """The open requests, and those that ended last. The oldest make room for the new.

    Nothing is pushed to a browser: it asks what has changed. So no request ever waits for one.
    """

    def __init__(self, max_bytes: int) -> None:
        self.size = 0  # of all that is kept
        self._max_bytes = max_bytes
        self._run = secrets.token_hex(3)  # tells this feed's names from those before a restart
        self._numbers = itertools.count(1)
        self._open: dict[str, Entry] = {}
        self._ended: deque[_Ended] = deque()
        self._turn = 0
        self._refused_in_a_row = 0

    def resize(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._make_room(0)

    def begin(self, record: RequestRecord, hide: Hide) -> Entry:
        name = f"{self._run}-{next(self._numbers)}"
        entry = self._open[name] = Entry(name, record, hide, self._reserve, self._end)
        return entry

    def entries(self) -> Iterator[Entry]:
        """All of them, the open ones first and then the latest to end."""
        yield from reversed(self._open.values())
        yield from (ended.entry for ended in reversed(self._ended))

    def find(self, name: str) -> Entry | None:
        """The entry with this name, or else the latest whose request has this id."""
        named = (entry for entry in self.entries() if entry.name == name)
        by_id = (entry for entry in self.entries() if entry.row()["id"] == name)
        return next(itertools.chain(named, by_id), None)

    def changes(self, run: str, after: int) -> Json:
        """The rows that a browser lacks, given the `run` and the `turn` of its last answer."""
        after = after if run == self._run else 0
        newest_open = itertools.islice(reversed(self._open.values()), _MOST_OPEN_LISTED)
        return {
            "run": self._run,
            "turn": self._turn,
            "kept": len(self._ended),
            "ended": [ended.entry.row() for ended in self._ended if ended.turn > after],
            "open": [entry.row() for entry in newest_open],
        }

    def _reserve(self, wanted: int, has: int) -> int:
        wanted = min(wanted, self._max_bytes // _SHARES - has)
        self._make_room(wanted)
        granted = max(0, min(wanted, self._max_bytes - self.size))
        self.size += granted
        return granted

    def _end(self, entry: Entry) -> None:
        del self._open[entry.name]
        row = entry.row()
        self._refused_in_a_row = (
            self._refused_in_a_row + 1 if row["status"] == 401 and not row["route"] else 0
        )
        if self._refused_in_a_row > _MOST_REFUSED_IN_A_ROW:
            self.size -= entry.body_bytes
            return
        report_bytes = _OBJECTS_PER_JSON * len(dumps(entry.report()))
        self.size += report_bytes
        self._turn += 1
        self._ended.append(_Ended(self._turn, entry, entry.body_bytes + report_bytes))
        self._make_room(0)

    def _make_room(self, wanted: int) -> None:
        ended = self._ended
        while ended and (len(ended) > MOST_ENDED or self.size + wanted > self._max_bytes):
            self.size -= ended.popleft().size
