"""A short way for a read of reasoning that is the last read again, with other words.

Most servers repeat every byte of a frame but its token. Such a frame needs no parsing, and no stage
but the one that watches prose. The reader gets the words later, in one frame.
"""

import re

from msgspec.json import Decoder

from gateway.core.events import ClientEvent, ReasoningDelta
from gateway.core.jsontext import dumps
from gateway.pipeline.decode import ReplyDecoder
from gateway.reconcile.reply.prose_check import ProseCheck, any_prose

_MOST_UNREAD = 2**11  # characters that the reader has not had, which count against no limit
_MOST_MISSES = 16  # in a row: the reasoning is over, or its server pads each frame
_LONGEST_WORDS = 2 + 12 * _MOST_UNREAD  # in bytes, if each character is two escapes
_FRAME_START = re.compile(rb"^data: ?\{", re.MULTILINE)
_QUOTE = ord('"')
_parse_string = Decoder(str).decode

Form = list[bytes]  # the bytes around each place where the words stand, as a JSON string


class Repeats:
    """Learns the form of one attempt's reads, and takes those that have it."""

    def __init__(self, decoder: ReplyDecoder, event_bytes: int) -> None:
        self.is_on = False
        self._decoder = decoder
        self._event_bytes = event_bytes
        self._passes: ProseCheck = any_prose
        self._read: Form = []
        self._reply: Form = []  # only if the client gets more than the words
        self._form_size = 0
        self._learnt_from = b""
        self._misses = 0
        self._unread = ""

    def learn(self, data: bytes, events: list[ClientEvent], out: bytes) -> bool:
        """Takes a read that the decoder was fed, and what it gave. Returns False to give up.

        A form counts once two reads with different words have had it, as one read's words could
        also be another field's value.
        """
        first, passes = events[0], self._decoder.check_for_repeats()
        if passes and type(first) is ReasoningDelta:
            words = dumps(first.text)
            read = data.split(words)
            reply = out.split(words) if len(events) > 1 else []
            is_repeat = read == self._read and reply == self._reply and words != self._learnt_from
            self._read, self._reply, self._form_size = read, reply, sum(map(len, read))
            self._passes, self._learnt_from = passes, words
            is_a_name = any(rest.lstrip().startswith(b":") for rest in read)
            self.is_on = is_repeat and not is_a_name and self._needs_no_framer()
        self._misses = 0 if self.is_on else self._misses + 1
        return self._misses < _MOST_MISSES

    def _needs_no_framer(self) -> bool:
        """Whether any read that `take` accepts is a frame from its start, and within the limit."""
        places = len(self._read) - 1
        fits = self._form_size + places * _LONGEST_WORDS <= self._event_bytes
        return places > 0 and fits and _FRAME_START.search(self._read[0]) is not None

    def take(self, data: bytes) -> list[ClientEvent]:
        """The events of a read that has the form. With none, the decoder must be fed the read."""
        form = self._read
        start = len(form[0])
        words = data[start : start + (len(data) - self._form_size) // (len(form) - 1)]
        if words.join(form) == data and len(words) > 2 and words[0] == words[-1] == _QUOTE:
            try:
                text = _parse_string(words)
            except ValueError:
                text = ""
            if text and len(self._unread) + len(text) <= _MOST_UNREAD and self._passes(text):
                self._unread += text
                self._decoder.generated_size += len(text)
                return [ReasoningDelta(text, words.join(self._reply))]
        if self._unread:
            self._decoder.skipped = dumps(self._unread).join(form)
        self.is_on, self._unread = False, ""
        return []
