"""Reads server-sent events, as providers really write them."""

import re

from gateway.core.jsontext import dumps, is_plain_json

END_MARKER = b"[DONE]"

_LINE_END = re.compile(rb"\r\n?")
_RETURN = ord("\r")  # searching bytes for a number is the quickest form
# Two fast paths, for an event in its usual form and for a read that is nothing but such events.
_USUAL_START = re.compile(rb"(?:event: (?!\s*(?:error|ping)\s)[^\n]*\n)?data: (?=[{\[])")
_USUAL_EVENT_OR_REST = re.compile(_USUAL_START.pattern + rb"([^\n]*+)\n\n|.+", re.DOTALL)


class ServerSentEvents:
    """Gives each event's data as a document, and an error event as {"error": …}."""

    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._after_return = False
        self._data: list[bytes] = []  # the lines of the event so far
        self._bare = False  # Gemini writes an error as plain JSON in the middle of a stream
        self._failed = False
        self._ping = False
        self.held = 0

    def feed(self, data: bytes) -> list[bytes]:
        if not (self.held or self._failed or self._ping or self._after_return or _RETURN in data):
            found: list[bytes] = _USUAL_EVENT_OR_REST.findall(data)
            if all(found):  # what is no usual event matches as the rest, which captures nothing
                return found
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
            field = field.strip(b" \t\xef\xbb\xbf")  # white space, or a BOM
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
            elif field not in (b"", b"id", b"retry") and b"{" in line:
                self._add(line, documents)  # it may be a piece of the reply, so it is not skipped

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
