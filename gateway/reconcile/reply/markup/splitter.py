"""Splits one stream of text into prose and markup."""

import contextlib
import re
from functools import cache

from msgspec import Struct

from gateway.core.budget import MemoryBudget
from gateway.reconcile.reply.markup import formats
from gateway.reconcile.reply.markup.code import CodeTracker
from gateway.reconcile.reply.markup.cursor import Cursor, Found, NotMarkup, Reads
from gateway.reconcile.toolbox import Toolbox

_CHANNEL_ENDS = ("<|end|>", "<|return|>", "<|start|>assistant", "<|close|>response<|sep|>")
_NAMED = re.compile(r"""["'](?:name|tool|function|tool_name)["']\s*:\s*["']([^"']{1,256})""")


class Broken(Struct):
    """Markup that names a declared tool and does not parse. Nobody can say where it ends."""

    name: str
    fault: str
    closing: str  # the tag that should have ended it
    source: str = ""  # as far as it was read
    rest: str = ""  # the text that had arrived after that


Piece = str | Found | Broken


class Markers:
    """The formats to look for, ready for searching."""

    def __init__(self, anywhere: formats.Formats, first: formats.Formats) -> None:
        self.anywhere, self.first = anywhere, first
        self.longest = max(map(len, anywhere), default=0)
        self.whole = re.compile("|".join(map(re.escape, anywhere)) or "(?!)")
        self.start = re.compile("|".join({re.escape(m[0]) for m in anywhere}) or "(?!)")
        self.prefixes = {marker[:size] for marker in anywhere for size in range(1, len(marker))}


@cache
def markers(*, calls: bool, channels: bool = False, bare_json: bool = False) -> Markers:
    first = (formats.RECIPIENT_FIRST if calls else {}) | (formats.BARE_JSON if bare_json else {})
    if calls:
        return Markers(formats.RESPELLED | formats.FORMATS, first)
    return Markers(formats.CHANNELS if channels else {}, first)


class Splitter:
    """Passes prose on at once, and holds text only from a marker until its format decides.

    After a Broken it is of no further use. With `drafts`, for reasoning, it never gives one.
    """

    def __init__(
        self, toolbox: Toolbox, sought: Markers, budget: MemoryBudget, *, drafts: bool = False
    ) -> None:
        self._cursor = Cursor(toolbox)
        self._sought = sought
        self._budget = budget
        self._drafts = drafts
        self._code = CodeTracker()
        self._reader: Reads[None] | None = None
        self._broken: Broken | None = None
        self._at_start = bool(sought.first)  # only white space has come
        self._idle = True  # nothing is held
        self._charged = 0

    @property
    def plain(self) -> bool:
        """The text began as prose, outside any channel, and none of it is held."""
        return self._idle and not (self._cursor.between_messages or self._cursor.channel)

    def passes(self, text: str) -> bool:
        """Takes text that is plainly prose. If it says no, the text must go to `feed`."""
        if not self._idle or self._sought.start.search(text):
            return False
        if self._at_start and self._first_marker(text.lstrip()):
            return False
        self._note_prose(text)
        return True

    def feed(self, text: str, *, last: bool = False) -> list[Piece]:
        cursor = self._cursor
        cursor.extend(text)
        cursor.ended = last
        out: list[Piece] = []
        while (self._reader or self._seek(out)) and self._read(out):
            pass
        self._idle = self._reader is None and cursor.at == len(cursor.text)
        self._budget.hold(cursor.taken_size - self._charged)
        self._charged = cursor.taken_size
        return out

    def _first_marker(self, start: str) -> str | None:
        """The marker of a reply's beginning that this text has, or may yet have."""
        fitting = (m for m in self._sought.first if start and m.startswith(start[: len(m)]))
        return next(fitting, None)

    def _seek(self, out: list[Piece]) -> bool:
        """Passes prose on, up to a marker or to a tail that could become one."""
        cursor, sought = self._cursor, self._sought
        if self._at_start:
            start = cursor.text[cursor.at :].lstrip()
            self._prose(len(cursor.text) - len(start), out)
            if not sought.whole.match(start) and (marker := self._first_marker(start)):
                if not cursor.ended and (len(start) < len(marker) or start in sought.prefixes):
                    return False
                if start.startswith(marker):
                    return self._begin(marker, sought.first[marker])
        while found := sought.whole.search(cursor.text, cursor.at):
            self._prose(found.start(), out)
            if self._code.quoted() and not (cursor.channel and found[0] in _CHANNEL_ENDS):
                self._prose(found.end(), out)
                continue
            cursor.stays_text = self._code.in_block_quote and found[0] not in _CHANNEL_ENDS
            cursor.take(found.end())
            return self._begin(found[0], sought.anywhere[found[0]])
        end = len(cursor.text)
        if not cursor.ended:
            starts = sought.start.finditer(cursor.text, max(cursor.at, end - sought.longest))
            tails = (s.start() for s in starts if cursor.text[s.start() :] in sought.prefixes)
            end = next(tails, end)
        self._prose(end, out)
        return False

    def _begin(self, marker: str, form: formats.Format) -> bool:
        self._at_start = False
        self._reader = self._markup(marker, form)
        return True

    def _markup(self, marker: str, form: formats.Format) -> Reads[None]:
        """Reads what follows a marker. No call is looked for inside one that breaks."""
        cursor = self._cursor
        try:
            yield from form.read(cursor)
        except NotMarkup as error:
            if not cursor.meant or cursor.channel == "reasoning":  # no call runs from there
                return
            cursor.stays_text = cursor.stays_text or self._drafts
            if cursor.stays_text or not cursor.name:
                yield from self._to_end_of_call(marker, form.closing)
            if not cursor.stays_text and (name := cursor.name or self._late_name()):
                self._broken = Broken(name, str(error), form.closing)

    def _to_end_of_call(self, marker: str, closing: str) -> Reads[None]:
        cursor = self._cursor
        if not closing:
            yield from cursor.rest()
            return
        depth = 0 if cursor.just_read(closing) else 1
        with contextlib.suppress(NotMarkup):
            while depth:
                depth += (yield from cursor.until(closing)).count(marker) - 1

    def _late_name(self) -> str | None:
        """The declared tool that a JSON call names only after its fault."""
        cursor = self._cursor
        names = _NAMED.findall(cursor.taken()) if cursor.calls_count else []
        return next(filter(None, map(cursor.toolbox.resolve, names)), None)

    def _read(self, out: list[Piece]) -> bool:
        """Runs the format's reader; False while it waits for more text."""
        assert self._reader is not None
        cursor = self._cursor
        try:
            next(self._reader)
        except StopIteration:
            self._reader = None
        if cursor.found:
            self._code = CodeTracker(after_markup=True)
            out += cursor.found
            cursor.found = []
        if broken := self._broken:
            broken.source, broken.rest = cursor.give_back(), cursor.text[cursor.at :]
            cursor.at, cursor.taken_size = len(cursor.text), 0
            out.append(broken)
            return False
        if (self._reader is None or cursor.stays_text) and (text := cursor.give_back()):
            self._note_prose(text)
            out.append(text)
        if self._reader is None:
            cursor.name, cursor.meant, cursor.stays_text, cursor.taken_size = "", False, False, 0
        return self._reader is None

    def _prose(self, end: int, out: list[Piece]) -> None:
        cursor = self._cursor
        if text := cursor.text[cursor.at : end]:
            cursor.at = end
            self._note_prose(text)
            out.append(text)

    def _note_prose(self, text: str) -> None:
        self._code.read(text)
        if self._cursor.between_messages and text.strip():
            self._cursor.between_messages = self._at_start = False
