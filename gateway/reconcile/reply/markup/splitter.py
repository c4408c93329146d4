"""Splits one stream of text into prose and markup."""

import contextlib
import re
from functools import cache

from msgspec import Struct

from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import Scanner
from gateway.reconcile.reply.markup import formats
from gateway.reconcile.reply.markup.code import CodeTracker
from gateway.reconcile.reply.markup.cursor import Cursor, Found, NotMarkup, Reads
from gateway.reconcile.reply.markup.prose import NO_LEAD, Lead, ProseTracker
from gateway.reconcile.reply.markup.readers.emulated import MARKER, is_attempt
from gateway.reconcile.reply.markup.readers.json_calls import names_in
from gateway.reconcile.reply.markup.undecided import Undecided
from gateway.reconcile.toolbox import Toolbox

_CHANNEL_ENDS = ("<|end|>", "<|return|>", "<|start|>assistant", "<|close|>response<|sep|>")
_LONGEST_PASSED = 512
_QUOTATION_ENDS = re.compile(r"""[{\[]?["']\W""")
_SHORTEST_CUT_MARKER = len("<tool")


class Broken(Struct):
    """Markup that was meant as a call and does not parse. Nobody can say where it ends."""

    name: str  # empty if it names no tool
    fault: str
    closing: str  # the tag that should have ended it
    source: str = ""  # as far as it was read
    rest: str = ""  # the text that had arrived after that
    lead: Lead = NO_LEAD  # the prose that it stands in


Piece = str | Found | Broken


class Markers:
    """The formats to look for, ready for searching."""

    def __init__(self, anywhere: formats.Formats, first: formats.Formats, asked: str = "") -> None:
        self.anywhere, self.first = anywhere, first
        self.asked = asked  # the marker that the gateway itself told the model to write
        self.longest = max(map(len, anywhere), default=0)
        self.whole = re.compile("|".join(map(re.escape, anywhere)) or "(?!)")
        self.start = re.compile("|".join({re.escape(m[0]) for m in anywhere}) or "(?!)")
        self.prefixes = {marker[:size] for marker in anywhere for size in range(1, len(marker))}


@cache
def markers(
    *, calls: bool, channels: bool = False, bare_json: bool = False, emulated: bool = False
) -> Markers:
    first = (formats.RECIPIENT_FIRST if calls else {}) | (formats.BARE_JSON if bare_json else {})
    if calls and emulated:
        return Markers(formats.RESPELLED | formats.FORMATS, first | formats.EMULATED_FIRST, MARKER)
    if calls:
        return Markers(formats.RESPELLED | formats.FORMATS, first)
    return Markers(formats.CHANNELS if channels else {}, first)


class Splitter:
    """Passes prose on at once, and holds text only from a marker until its format decides.

    Markup that the text around it quotes is prose too.
    After a Broken it is of no further use. With `drafts`, for reasoning, it never gives one.
    """

    def __init__(
        self, toolbox: Toolbox, sought: Markers, budget: HeldBytes, *, drafts: bool = False
    ) -> None:
        self._cursor = Cursor(toolbox)
        self._sought = sought
        self._budget = budget
        self._drafts = drafts
        self._code = CodeTracker()
        self._json: Scanner | None = Scanner(stop_at_prose=True)  # while the text reads as JSON
        self._prose_before = ProseTracker()
        self._undecided: Undecided | None = None
        self._after_quote = False  # the last markup was quoted
        self._reader: Reads[None] | None = None
        self._broken: Broken | None = None
        self._at_start = bool(sought.first)  # only white space has come
        self._idle = True  # nothing is held
        self._passed = ""  # prose that has left, and that the trackers will read in one piece
        self._charged = 0
        self.was_cut = False  # the reply has ended before the model meant it to

    @property
    def plain(self) -> bool:
        """The text began as prose, outside any channel, and none of it is held."""
        return self._idle and not (self._cursor.between_messages or self._cursor.channel)

    def passes(self, text: str) -> bool:
        """Takes text that is plainly prose. Returns False if the text must go to `feed`."""
        if not self._idle or self._sought.start.search(text):
            return False
        if self._at_start and self._first_marker(text.lstrip()):
            return False
        self._passed += text
        if self._cursor.between_messages or len(self._passed) > _LONGEST_PASSED:
            self._note_passed()
        return True

    def _note_passed(self) -> None:
        text, self._passed = self._passed, ""
        self._note_prose(text)

    def feed(self, text: str, *, last: bool = False) -> list[Piece]:
        if self._passed:
            self._note_passed()
        cursor = self._cursor
        cursor.extend(text)
        cursor.ended = last
        out: list[Piece] = []
        while (self._reader or self._seek(out)) and self._read(out):
            pass
        if last:
            self._decide(out)
        self._idle = not (self._reader or self._undecided) and cursor.at == len(cursor.text)
        size = cursor.taken_size + (self._undecided.size if self._undecided else 0)
        self._budget.hold(size - self._charged)
        self._charged = size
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
            if self._undecided and not self._undecided.may_continue:
                self._decide(out)
            if self._json and self._json.in_string:
                self._prose(found.end(), out)
                continue
            if self._code.quoted() and not (cursor.channel and found[0] in _CHANNEL_ENDS):
                if found[0] == sought.asked and self._prose_before.at_fence_start:
                    return self._begin_in_fence(found.end())
                self._prose(found.end(), out)
                continue
            cursor.lead = self._lead(found[0])
            in_block_quote = self._code.in_block_quote and found[0] not in _CHANNEL_ENDS
            cursor.stays_text = in_block_quote or cursor.lead.is_quote
            if cursor.lead.may_quote and not (cursor.stays_text or self._undecided):
                self._undecided = Undecided(cursor.lead, cursor)
            cursor.take(found.end())
            return self._begin(found[0], sought.anywhere[found[0]])
        end = len(cursor.text)
        if not cursor.ended:
            starts = sought.start.finditer(cursor.text, max(cursor.at, end - sought.longest))
            tails = (s.start() for s in starts if cursor.text[s.start() :] in sought.prefixes)
            end = next(tails, end)
        elif self.was_cut and self._ends_in_cut_marker():
            end = cursor.text.rindex("<")
        self._prose(end, out)
        if cursor.ended and end < len(cursor.text):
            self._end_cut_marker(out)
        return False

    def _ends_in_cut_marker(self) -> bool:
        """Whether the text ends in enough of the asked-for marker to be no other tag."""
        cursor, marker = self._cursor, self._sought.asked
        starts = (marker[:size] for size in range(_SHORTEST_CUT_MARKER, len(marker)))
        return cursor.text.endswith(tuple(starts), cursor.at)

    def _end_cut_marker(self, out: list[Piece]) -> None:
        """Gives it out as a broken call, unless it is quoted."""
        cursor, lead = self._cursor, self._prose_before.lead(after_quote=self._after_quote)
        is_fenced = self._code.quoted() and not self._prose_before.at_fence_start
        in_code = is_fenced or self._code.in_block_quote
        if (
            in_code
            or lead.is_quote
            or not cursor.calls_count
            or (self._json and self._json.in_string)
        ):
            self._prose(len(cursor.text), out)
        else:
            self._decide(out)
            out.append(Broken("", "it was cut", "", cursor.take(len(cursor.text))))

    def _lead(self, marker: str) -> Lead:
        """The prose that a marker stands in. Tokens that divide a reply's messages stand in none."""
        if self._cursor.channel and marker in formats.CHANNELS:
            return NO_LEAD
        if self._undecided:
            return self._undecided.lead
        return self._prose_before.lead(after_quote=self._after_quote)

    def _begin(self, marker: str, form: formats.Format) -> bool:
        self._at_start = False
        self._reader = self._markup(marker, form)
        return True

    def _begin_in_fence(self, marker_end: int) -> bool:
        """Reads an asked-for call that opens a fence. It is an example, unless it is broken."""
        cursor, marker = self._cursor, self._sought.asked
        cursor.take(marker_end)
        cursor.on_trial, cursor.lead = [], Lead(fence=True)
        cursor.stays_text = self._code.in_block_quote
        return self._begin(marker, self._sought.anywhere[marker])

    def _markup(self, marker: str, form: formats.Format) -> Reads[None]:
        """Reads what follows a marker. No call is looked for inside one that breaks."""
        cursor = self._cursor
        if cursor.lead.is_quote and _QUOTATION_ENDS.match((yield from cursor.ahead(3))):
            cursor.lead = NO_LEAD  # only the marker is quoted, and the mark after it is prose
            return
        if marker == self._sought.asked and cursor.calls_count and not cursor.stays_text:
            cursor.attempted = yield from is_attempt(cursor, self._prose_before.at_line_start)
            if self.was_cut and (yield from cursor.ahead(1)) != " ":
                cursor.attempted = True
        try:
            yield from form.read(cursor)
        except NotMarkup as error:
            # No call runs from a reasoning channel.
            if not (cursor.meant or cursor.attempted) or cursor.channel == "reasoning":
                return
            cursor.stays_text = cursor.stays_text or self._drafts
            if cursor.stays_text or not cursor.name:
                yield from self._to_end_of_call(marker, form.closing)
            if cursor.stays_text:
                return
            if (name := cursor.name or self._late_name() or "") or cursor.attempted:
                self._broken = Broken(name, str(error), form.closing, lead=cursor.lead)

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
        names = names_in(cursor.taken()) if cursor.calls_count else []
        return next(filter(None, map(cursor.toolbox.resolve, names)), None)

    def _read(self, out: list[Piece]) -> bool:
        """Runs the format's reader; False while it waits for more text."""
        assert self._reader is not None
        cursor = self._cursor
        try:
            next(self._reader)
        except StopIteration:
            self._reader = None
        for found in cursor.found:
            self._accept(found, out)
        cursor.found = []
        if broken := self._broken:
            if self._undecided and self._undecided.size:  # calls before it must share its fate
                broken.lead = NO_LEAD
            self._decide(out)
            broken.source, broken.rest = cursor.give_back(), cursor.text[cursor.at :]
            cursor.at, cursor.taken_size = len(cursor.text), 0
            out.append(broken)
            return False
        if (self._reader is None or cursor.stays_text) and (text := cursor.give_back()):
            self._note_prose(text, is_markup=cursor.stays_text)
            self._pass_on(text, out)
        if self._reader is None:
            self._end_markup()
        return self._reader is None

    def _end_markup(self) -> None:
        cursor = self._cursor
        if cursor.lead.is_quote:
            self._prose_before.skip_markup()
            self._after_quote = True
        cursor.end_markup()

    def _accept(self, found: Found, out: list[Piece]) -> None:
        self._code = CodeTracker(after_markup=True)
        if found.channel and not found.calls:  # a new message begins
            self._decide(out)
            self._prose_before, self._json = ProseTracker(), Scanner(stop_at_prose=True)
        else:
            self._prose_before.skip_markup()
            self._json = None
        self._after_quote = False
        if self._undecided:
            self._undecided.add(found)
        else:
            out.append(found)

    def _pass_on(self, text: str, out: list[Piece]) -> None:
        """Gives prose out, unless it must wait behind markup that it may show to be quoted."""
        undecided = self._undecided
        if undecided and undecided.size:
            undecided.add(text)
            if undecided.has_enough:
                self._decide(out)
        else:
            self._undecided = None
            out.append(text)

    def _decide(self, out: list[Piece]) -> None:
        undecided, self._undecided = self._undecided, None
        if undecided and undecided.size:
            self._after_quote = undecided.is_quote
            out += undecided.pieces(as_text=self._after_quote)
            if self._after_quote:
                self._cursor.channel = undecided.channel
                self._cursor.last_call = undecided.last_call

    def _prose(self, end: int, out: list[Piece]) -> None:
        cursor = self._cursor
        if text := cursor.text[cursor.at : end]:
            cursor.at = end
            self._note_prose(text)
            self._pass_on(text, out)

    def _note_prose(self, text: str, *, is_markup: bool = False) -> None:
        self._code.read(text)
        if self._json and not _stays_in_json(self._json, text):
            self._json = None
        if not is_markup:
            self._prose_before.read(text)
        if self._cursor.between_messages and text.strip():
            self._cursor.between_messages = self._at_start = False


def _stays_in_json(scanner: Scanner, text: str) -> bool:
    """False once the value ends, or the text shows itself to be no JSON."""
    first, *lines = text.split("\n")
    if scanner.scan(first) >= 0:
        return False
    return not any(scanner.in_string or scanner.scan(line) >= 0 for line in lines)
