"""Cuts a reply's bytes into JSON documents. The bytes decide the framing, not the content type."""

import re
from typing import Protocol

from gateway.core.errors import bad_reply, over_limit
from gateway.core.jsontext import Scanner, dumps, is_plain_json
from gateway.wires.eventstream import EventStream

END_MARKER = b"[DONE]"

_BOM = b"\xef\xbb\xbf"
_LINE_END = re.compile(rb"\r\n?")
_USUAL_START = re.compile(rb"(?:event: (?!error\s)[^\n]*\n)?data: (?=[{\[])")
_ONE_USUAL_EVENT = re.compile(rb"(?:event: (?!error\s)[^\r\n]*\n)?data: (\{[^\r\n]*+)\n\n")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*+")


class Frames(Protocol):
    def feed(self, data: bytes) -> list[bytes]: ...

    def close(self) -> list[bytes]:
        """What the end of the body completes. It may be a document that was cut."""

    @property
    def held(self) -> int: ...


class ServerSentEvents:
    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._after_return = False
        self._data: list[bytes] = []  # the lines of the event so far
        self._bare = False  # Gemini writes an error as plain JSON in the middle of a stream
        self._failed = False
        self._ping = False
        self.held = 0

    def feed(self, data: bytes) -> list[bytes]:
        if not (self.held or self._failed or self._ping) and (
            one := _ONE_USUAL_EVENT.fullmatch(data)
        ):
            self._after_return = False
            return [one[1]]
        if self._after_return or b"\r" in data:
            skip = self._after_return and data.startswith(b"\n")
            self._after_return = data.endswith(b"\r")
            data = _LINE_END.sub(b"\n", data[skip:])
        if self._unfinished_line:
            if b"\n" not in data:
                self._unfinished_line.append(data)
                self.held += len(data)
                return []
            start, self._unfinished_line = b"".join(self._unfinished_line), []
            self.held -= len(start)
            data = start + data
        documents: list[bytes] = []
        blocks = data.split(b"\n\n")
        rest = blocks.pop()
        for block in blocks:
            usual = _USUAL_START.match(block)
            if (
                usual
                and block.find(b"\n", usual.end()) < 0
                and not (self._data or self._failed or self._ping)
            ):
                documents.append(block[usual.end() :])
            else:
                self._read_lines([*block.split(b"\n"), b""], documents)
        if rest:
            *lines, unfinished = rest.split(b"\n")
            self._read_lines(lines, documents)
            self._unfinished_line = [unfinished] if unfinished else []
            self.held += len(unfinished)
        return documents

    def close(self) -> list[bytes]:
        return self.feed(b"\n\n\n")

    def _read_lines(self, lines: list[bytes], documents: list[bytes]) -> None:
        for line in lines:
            field, _, value = line.partition(b":")
            if not line:
                self._dispatch(documents)
            elif self._bare or (line.startswith(b"{") and not self._data):
                self._bare = True
                self._add(line, documents)
            elif field in (b"data", b"error"):
                self._failed = self._failed or field == b"error"
                self._add(value.removeprefix(b" "), documents)
            elif field == b"event":
                self._failed, self._ping = value.strip() == b"error", value.strip() == b"ping"

    def _add(self, line: bytes, documents: list[bytes]) -> None:
        self._data.append(line)
        self.held += len(line) + 1
        # Some servers leave out the blank line, and nothing can follow a whole object.
        whole = line.startswith(b"{") and len(self._data) == 1 and is_plain_json(line)
        if whole or line == END_MARKER:
            self._dispatch(documents)

    def _dispatch(self, documents: list[bytes]) -> None:
        document = b"\n".join(self._data).strip()
        if self._failed:
            cause = (
                document if is_plain_json(document) else dumps(document.decode(errors="replace"))
            )
            document = b'{"error":%b}' % (cause if document else b'"The provider sent an error."')
        if document and not self._ping:
            documents.append(document)
        self.held -= sum(map(len, self._data)) + len(self._data)
        self._data = []
        self._bare = self._failed = self._ping = False


class JsonValues:
    """One JSON object, several in a row (NDJSON), or an array of them."""

    def __init__(self) -> None:
        self._scanner = Scanner()
        self._pieces: list[bytes] = []
        self._first = True
        self.held = 0

    def feed(self, data: bytes) -> list[bytes]:
        first, self._first = self._first, False
        if first and data[:1] == b"{" and is_plain_json(data):
            return [data]
        documents = []
        text, at = data.decode("latin-1"), 0  # one character a byte, so offsets agree
        while at < len(text):
            if not self._pieces and (gap := _BETWEEN_VALUES.match(text, at)):
                at = gap.end()
                if at == len(text):
                    break
            end = self._scanner.scan(text, at)
            self._pieces.append(data[at:] if end < 0 else data[at:end])
            if end < 0:
                self.held += len(text) - at
                break
            documents += self.close()
            at = end
        return documents

    def close(self) -> list[bytes]:
        document = b"".join(self._pieces)
        self._pieces, self.held = [], 0
        if document.rstrip().endswith(b"DONE]"):  # its "[" was taken for an array's
            return [END_MARKER]
        return [document] if document else []


class Framer:
    def __init__(self, event_limit: int) -> None:
        self._limit = event_limit
        self._frames: Frames | None = None
        self._head = b""

    @property
    def streamed(self) -> bool:
        return not isinstance(self._frames, JsonValues)

    def feed(self, data: bytes) -> list[bytes]:
        frames = self._frames
        if frames is None:
            self._head = (self._head + data).lstrip(b" \t\r\n")
            if _BOM.startswith(self._head):
                return []
            data, self._head = self._head.removeprefix(_BOM).lstrip(b" \t\r\n"), b""
            if not data:
                return []
            frames = self._frames = _choose(data)
        held = frames.held
        documents = frames.feed(data)
        if (
            held + len(data) > self._limit
            and max([frames.held, *map(len, documents)]) > self._limit
        ):
            raise over_limit("One event of the reply", "event_bytes", self._limit)
        return documents

    def close(self) -> list[bytes]:
        return self._frames.close() if self._frames else []


def _choose(start: bytes) -> Frames:
    if start[:1] in b"{[":
        return JsonValues()
    if start[:1] in b"\x00\x01":
        return EventStream()
    if start[:1] == b"<":
        raise bad_reply("The provider sent a web page instead of a reply. Check its base_url.")
    return ServerSentEvents()
