"""Reads text that is still arriving.

A format is a generator over a Cursor. It yields when it needs more text, and raises NotMarkup as
soon as the text cannot be a call. No character is read twice, so work stays linear.
"""

import re
from collections.abc import Generator
from typing import TypeVar

from msgspec import Struct

from gateway.core.jsontext import Scanner
from gateway.reconcile.toolbox import Toolbox

T = TypeVar("T")
Reads = Generator[None, None, T]

_LONGEST_WORD = 256
_MOST_SPACE = 64
_NAME = re.compile(r"\s*[\w.:/-]*")


class NotMarkup(Exception):
    """The text after a marker cannot be a call."""


class Found(Struct):
    """A stretch of markup that has been accepted, and the calls in it."""

    source: str
    calls: list[tuple[str, str]] = []  # name, arguments
    channel: str = ""  # the text after it is "reasoning", "text", or "between" messages


class Cursor:
    """A position in arriving text, which keeps what was read until it is accepted or given back."""

    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox
        self.text = ""
        self.at = 0
        self.ended = False
        self.channel = ""  # as in Found; empty until a channel header is read
        self.between_messages = True  # no prose has come since the start or a message's end
        # An undeclared tool's call is still read to its end, so that markup quoted inside its
        # values is not taken for a call. All of it stays text, and none is held.
        self.stays_text = False
        self.found: list[Found] = []
        self.taken_size = 0
        self._taken: list[str] = []  # read, but not yet accepted

    def extend(self, text: str) -> None:
        self.text, self.at = self.text[self.at :] + text, 0

    def take(self, end: int) -> str:
        piece, self.at = self.text[self.at : end], end
        self._taken.append(piece)
        self.taken_size += len(piece)
        return piece

    def give_back(self) -> str:
        """All that was read since the last acceptance."""
        text, self._taken = "".join(self._taken), []
        return text

    def accept(self, *calls: tuple[str, str], channel: str = "") -> None:
        if self.stays_text:
            return
        self.taken_size = 0
        self.found.append(Found(self.give_back(), list(calls), channel))
        if channel:
            self.channel, self.between_messages = channel, channel == "between"

    def more(self) -> Reads[None]:
        if self.ended:
            raise NotMarkup
        yield

    def peek(self, *options: str) -> Reads[str | None]:
        """The option that comes next after any white space. It reads nothing."""
        while True:
            ahead = self.text[self.at : self.at + _MOST_SPACE + max(map(len, options))]
            start = ahead.lstrip()
            if len(ahead) - len(start) > _MOST_SPACE:
                return None
            for option in options:
                if start.startswith(option):
                    return option
            if self.ended or not any(option.startswith(start) for option in options):
                return None
            yield

    def skip(self, *options: str) -> Reads[str | None]:
        """Reads white space and one of the options, if one comes next."""
        option = yield from self.peek(*options)
        if option is not None:
            self.take(self.text.index(option, self.at) + len(option))
        return option

    def expect(self, *options: str) -> Reads[str]:
        option = yield from self.skip(*options)
        if option is None:
            raise NotMarkup
        return option

    def closing(self, tag: str) -> Reads[None]:
        """A closing tag, which a server may have removed as its stop token."""
        if not (yield from self.skip(tag)):
            rest = self.text[self.at :].strip() if self.ended else None
            if rest is None or not tag.startswith(rest):
                raise NotMarkup
            self.take(len(self.text))

    def word(self, pattern: re.Pattern[str]) -> Reads[str]:
        """The longest run that matches, without the white space around it."""
        while True:
            match = pattern.match(self.text, self.at, self.at + _LONGEST_WORD)
            end = match.end() if match else self.at
            if end < len(self.text) or self.ended:
                return self.take(end).strip()
            yield

    def tool(self) -> Reads[str]:
        return self.declared((yield from self.word(_NAME)))

    def declared(self, name: str) -> str:
        if not name:
            raise NotMarkup
        resolved = self.toolbox.resolve(name)
        self.stays_text = self.stays_text or resolved is None
        return resolved or name

    def until(self, stop: str) -> Reads[str]:
        """The text before the next `stop`, which is read too."""
        pieces = []
        while (end := self.text.find(stop, self.at)) < 0:
            tail = self.text.rfind(stop[0], max(self.at, len(self.text) - len(stop)))
            waits = tail >= 0 and not self.ended and stop.startswith(self.text[tail:])
            pieces.append(self.take(tail if waits else len(self.text)))
            yield from self.more()
        pieces.append(self.take(end))
        self.take(end + len(stop))
        return "".join(pieces)

    def json(self, opened: str = "") -> Reads[str]:
        """One JSON object, of which `opened` has been read already."""
        if not opened and not (yield from self.peek("{")):
            raise NotMarkup
        scanner, pieces = Scanner(stop_at_prose=True), [opened]
        scanner.scan(opened)
        while (end := scanner.scan(self.text, self.at)) < 0:
            pieces.append(self.take(len(self.text)))
            yield from self.more()
        pieces.append(self.take(end))
        if scanner.depth:
            raise NotMarkup
        return "".join(pieces).strip()
