"""The markup that the gateway asks for when it emulates tools, which models often put in a fence."""

import re

from gateway.reconcile.reply.markup.cursor import TOKEN, Call, Cursor, NotMarkup, Reader, Reads
from gateway.reconcile.reply.markup.readers.lists import bare_json

MARKER = "<tool_call>"

_FENCE = "```"
_FENCED_MARKER = re.compile(rf"{_FENCE}\w*\s*{MARKER}")
_LONGEST_OPENING = 32


def is_attempt(cursor: Cursor, at_line_start: bool) -> Reads[bool]:
    """Whether the marker that was just read begins a call, whichever tool that may name."""
    if at_line_start and (yield from cursor.ahead(1)) not in " .,:`":
        return True
    for start in ('{"', "{'", "<function="):
        if (yield from cursor.follows(start)):
            return True
    return False


def fenced_reply(cursor: Cursor, read: Reader) -> Reads[None]:
    """A reply that is nothing but fenced calls: in markup, which `read` reads, or in bare JSON."""
    if not _FENCED_MARKER.match((yield from cursor.ahead(_LONGEST_OPENING))):
        yield from bare_json(cursor)
        return
    calls: list[Call] = []
    cursor.on_trial = calls
    while not (yield from cursor.at_end()):
        if not (yield from cursor.skip(_FENCE)):
            raise NotMarkup("the reply holds more than calls")
        yield from cursor.word(TOKEN)
        while (yield from cursor.skip(MARKER)):
            cursor.attempted = yield from is_attempt(cursor, at_line_start=True)
            yield from read(cursor)
            cursor.attempted = False
        yield from cursor.closing(_FENCE)
    if calls:
        cursor.take(len(cursor.text))
        cursor.on_trial = None
        cursor.accept(*calls)
