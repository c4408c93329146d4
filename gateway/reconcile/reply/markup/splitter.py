"""Splits one stream of text into prose and markup."""

import re

from gateway.core.budget import MemoryBudget
from gateway.reconcile.reply.markup.code import CodeTracker
from gateway.reconcile.reply.markup.cursor import Cursor, Found, NotMarkup, Reads
from gateway.reconcile.reply.markup.formats import FORMATS
from gateway.reconcile.toolbox import Toolbox

LONGEST_MARKER = max(map(len, FORMATS))

_MARKER = re.compile("|".join(map(re.escape, FORMATS)))
_MARKER_START = re.compile("|".join({re.escape(marker[0]) for marker in FORMATS}))
_PREFIXES = {marker[:length] for marker in FORMATS for length in range(1, len(marker))}
_CHANNEL_ENDS = ("<|end|>", "<|return|>")


class Splitter:
    """Passes prose on at once, and holds text only from a marker until its format decides."""

    def __init__(self, toolbox: Toolbox, budget: MemoryBudget) -> None:
        self._cursor = Cursor(toolbox)
        self._budget = budget
        self._code = CodeTracker()
        self._reader: Reads[None] | None = None
        self._idle = True  # nothing is held
        self._charged = 0

    def passes(self, text: str) -> bool:
        """Takes text that is plainly prose. If it says no, the text must go to `feed`."""
        if not self._idle or _MARKER_START.search(text):
            return False
        self._note_prose(text)
        return True

    def feed(self, text: str, *, last: bool = False) -> list[str | Found]:
        cursor = self._cursor
        cursor.extend(text)
        cursor.ended = last
        out: list[str | Found] = []
        while (self._reader or self._seek(out)) and self._read(out):
            pass
        self._idle = self._reader is None and cursor.at == len(cursor.text)
        self._budget.hold(cursor.taken_size - self._charged)
        self._charged = cursor.taken_size
        return out

    def _seek(self, out: list[str | Found]) -> bool:
        """Passes prose on, up to a marker or to a tail that could become one."""
        cursor = self._cursor
        while found := _MARKER.search(cursor.text, cursor.at):
            self._prose(found.start(), out)
            if self._code.quoted() and not (cursor.channel and found[0] in _CHANNEL_ENDS):
                self._prose(found.end(), out)
                continue
            cursor.take(found.end())
            self._reader = FORMATS[found[0]](cursor)
            return True
        end = len(cursor.text)
        if not cursor.ended:
            starts = _MARKER_START.finditer(cursor.text, max(cursor.at, end - LONGEST_MARKER))
            end = next((s.start() for s in starts if cursor.text[s.start() :] in _PREFIXES), end)
        self._prose(end, out)
        return False

    def _read(self, out: list[str | Found]) -> bool:
        """Runs the format's reader; False while it waits for more text."""
        assert self._reader is not None
        cursor = self._cursor
        try:
            next(self._reader)
        except (StopIteration, NotMarkup):
            self._reader = None
        if cursor.found:
            self._code = CodeTracker()
            out += cursor.found
            cursor.found = []
        if (self._reader is None or cursor.stays_text) and (text := cursor.give_back()):
            self._note_prose(text)
            out.append(text)
        if self._reader is None:
            cursor.stays_text, cursor.taken_size = False, 0
        return self._reader is None

    def _prose(self, end: int, out: list[str | Found]) -> None:
        cursor = self._cursor
        if text := cursor.text[cursor.at : end]:
            cursor.at = end
            self._note_prose(text)
            out.append(text)

    def _note_prose(self, text: str) -> None:
        self._code.read(text)
        if self._cursor.between_messages and not text.isspace():
            self._cursor.between_messages = False
