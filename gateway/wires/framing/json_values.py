"""Reads a body that is plain JSON."""

import re

from gateway.core.jsontext import Scanner, is_plain_json
from gateway.wires.framing.sse import END_MARKER

_BETWEEN_VALUES = re.compile(r"[\s,\[\]]*+")


class JsonValues:
    """One JSON object, several in a row (NDJSON), or an array of them."""

    def __init__(self) -> None:
        self._scanner: Scanner | None = None  # none is needed if the first read is the whole body
        self._pieces: list[bytes] = []
        self._first = True
        self.held = 0

    def feed(self, data: bytes) -> list[bytes]:
        first, self._first = self._first, False
        if first and data[:1] == b"{" and is_plain_json(data):
            return [data]
        documents, scanner = [], self._scanner or Scanner()
        self._scanner = scanner
        text, at = data.decode("latin-1"), 0  # one character a byte, so offsets agree
        while at < len(text):
            if not self._pieces and (gap := _BETWEEN_VALUES.match(text, at)):
                at = gap.end()
                if at == len(text):
                    break
            end = scanner.scan(text, at)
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
        if document.strip() in (b"DONE]", b"data: [DONE]"):  # its "[" was taken for an array's
            return [END_MARKER]
        return [document] if document else []
