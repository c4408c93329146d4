"""Cuts a reply's bytes into JSON documents. The bytes decide the framing, not the content type."""

import re
from typing import Protocol

from gateway.core.errors import bad_reply, over_limit
from gateway.core.jsontext import Scanner, dumps, is_plain_json
from gateway.wires.eventstream import EventStream

END_MARKER = b"[DONE]"

_BOM = b"\xef\xbb\xbf"
_LINE_END = re.compile(rb"\r\n?")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*+")


class Frames(Protocol):
    def feed(self, data: bytes) -> list[bytes]: ...

    def close(self) -> list[bytes]:
        """What the end of the body completes. It may be a document that was cut."""

    @property
    def held(self) -> int: ...


class ServerSentEvents:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._after_return = False
        self.held = 0

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_return or b"\r" in data:
            skip = self._after_return and data.startswith(b"\n")
            self._after_return = data.endswith(b"\r")
            data = _LINE_END.sub(b"\n", data[skip:])
        if pieces := self._pieces:
            if b"\n\n" not in data and not (data[:1] == b"\n" and pieces[-1][-1:] == b"\n"):
                if data:
                    pieces.append(data)
                    self.held += len(data)
                return []
            data = b"".join([*pieces, data])
        blocks = data.split(b"\n\n")
        rest = blocks.pop()
        self._pieces, self.held = [rest] if rest else [], len(rest)
        documents = []
        for block in blocks:
            head, _, document = block.partition(b"data: ")
            simple = not head or (head[:7] == b"event: " and head.find(b"\n") == len(head) - 1)
            if simple and document and b"\n" not in document and head != b"event: error\n":
                documents.append(document)
            else:
                documents += _documents_of(block)
        return documents

    def close(self) -> list[bytes]:
        return _documents_of(b"".join(self._pieces))


def _documents_of(block: bytes) -> list[bytes]:
    data: list[bytes] = []
    bare: list[bytes] = []  # Gemini writes an error as plain JSON in the middle of a stream
    failed = False
    for line in block.split(b"\n"):
        field, _, value = line.partition(b":")
        if bare or line.startswith(b"{"):
            bare.append(line)
        elif field in (b"data", b"error"):
            data.append(value.removeprefix(b" "))
            failed = failed or field == b"error"
        elif field == b"event":
            failed = value.strip() == b"error"
    joined = b"\n".join(data).strip()
    if failed:
        cause = joined if is_plain_json(joined) else dumps(joined.decode(errors="replace"))
        documents = [b'{"error":%b}' % cause]
    elif len(data) > 1 and not is_plain_json(joined) and is_plain_json(data[0]):
        documents = data  # the server left out the blank lines between its events
    else:
        documents = [joined]
    return [document for document in (*documents, b"\n".join(bare)) if document.strip()]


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
