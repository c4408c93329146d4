"""Keeps the latest requests within a budget of bytes, and says what has changed among them."""

import itertools
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterator

from msgspec import Struct

from gateway.core.jsontext import Json, dumps
from gateway.core.mask import Hide
from gateway.telemetry.feed.entry import Entry
from gateway.telemetry.feed.runs import Run, Runs, is_turn, key_of, summary_of, was_turned_away
from gateway.telemetry.record import RequestRecord

MOST_ENDED = 1000
_MOST_OPEN_LISTED = 200
_MOST_REFUSED_IN_A_ROW = 10  # or a probe with no key would push out every real request
# A request has four bodies, and one more share leaves room for its report.
_SHARES = 5
_SUMMARIES_SHARE = 8  # they take at most an eighth
_MOST_RUNS_LISTED = 500
_OBJECTS_PER_JSON = 6  # about how much larger a report is in memory than as JSON


class _Ended(Struct, frozen=True):
    serial: int  # 1 for the first request that ended
    entry: Entry
    size: int


class Feed:
    """The open requests, and those that ended last. The oldest make room for the new.

    Nothing is pushed to a browser: it asks what has changed. So no request ever waits for one.
    """

    def __init__(self, max_bytes: int) -> None:
        self._size = 0  # of the requests
        self._max_bytes = max_bytes
        self._id = secrets.token_hex(3)  # tells this feed's names from those before a restart
        self._began = time.time()
        self._numbers = itertools.count(1)
        self._open: dict[str, Entry] = {}
        self._ended: deque[_Ended] = deque()
        self._serial = 0
        self._runs = Runs()
        self._refused_in_a_row = 0

    @property
    def size(self) -> int:
        return self._size + self._runs.size

    def resize(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._make_room(0)

    def begin(self, record: RequestRecord, hide: Hide) -> Entry:
        name = f"{self._id}-{next(self._numbers)}"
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

    def changes(self, feed: str, after: int) -> Json:
        """The rows that a browser lacks, given the `feed` and the `serial` of its last answer."""
        after = after if feed == self._id else 0
        return {
            "feed": self._id,
            "began": self._began,
            "serial": self._serial,
            "kept": len(self._ended),
            "ended": [ended.entry.row() for ended in self._ended if ended.serial > after],
            "open": self._open_rows(),
        }

    def runs(self) -> list[Json]:
        """The totals of the latest runs, each with how many of its turns are `open`."""
        latest = itertools.islice(reversed(self._runs.by_key.items()), _MOST_RUNS_LISTED)
        runs, open_turns = dict(latest), Counter[tuple[str, str]]()
        for row in filter(is_turn, self._open_rows()):
            open_turns[key := key_of(row)] += 1
            runs.setdefault(key, self._runs.by_key.get(key) or _unended_run(row))
        return [{**run.describe(), "open": open_turns[key]} for key, run in runs.items()]

    def run(self, name: str, client: str | None, after: int) -> Json | None:
        """A run's totals, its open turns, and those that ended after a `serial`.

        With no client, it is the latest run of that name.
        """
        rows = list(filter(is_turn, self._open_rows()))
        keys = itertools.chain(map(key_of, rows), reversed(self._runs.by_key))
        key = next((key for key in keys if key[1] == name and client in (None, key[0])), None)
        if key is None:
            return None
        rows = [row for row in rows if key_of(row) == key]
        run = self._runs.by_key.get(key) or _unended_run(rows[-1])
        progress = {"feed": self._id, "serial": self._serial, "open": list(map(summary_of, rows))}
        return {**run.describe(), **run.turns_after(after), **progress}

    def _open_rows(self) -> list[Json]:
        newest = itertools.islice(reversed(self._open.values()), _MOST_OPEN_LISTED)
        return [entry.row() for entry in newest]

    def _reserve(self, wanted: int, has: int) -> int:
        wanted = min(wanted, self._max_bytes // _SHARES - has)
        self._make_room(wanted)
        granted = max(0, min(wanted, self._max_bytes - self.size))
        self._size += granted
        return granted

    def _end(self, entry: Entry) -> None:
        del self._open[entry.name]
        row = entry.row()
        self._refused_in_a_row = self._refused_in_a_row + 1 if was_turned_away(row) else 0
        if self._refused_in_a_row > _MOST_REFUSED_IN_A_ROW:
            self._size -= entry.body_bytes
            return
        report_bytes = _OBJECTS_PER_JSON * len(dumps(entry.report()))
        self._size += report_bytes
        self._serial += 1
        self._ended.append(_Ended(self._serial, entry, entry.body_bytes + report_bytes))
        if is_turn(row):
            self._runs.add(self._serial, row)
        self._make_room(0)

    def _make_room(self, wanted: int) -> None:
        self._runs.shrink_to(self._max_bytes // _SUMMARIES_SHARE)
        ended = self._ended
        while ended and (len(ended) > MOST_ENDED or self.size + wanted > self._max_bytes):
            self._size -= ended.popleft().size


def _unended_run(row: Json) -> Run:
    """A run whose first turn is still open."""
    return Run(row["run"], row["client"], row["time"])
