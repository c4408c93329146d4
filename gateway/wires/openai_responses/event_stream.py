"""Numbers a Responses stream's events, and collects them as bytes."""

import io

from gateway.core.jsontext import Json, dumps

_DELTA = b'%b,"delta":%b,"sequence_number":%d}\n\n'


class EventStream:
    """The events that have not left yet. For a client that does not stream, it keeps none."""

    def __init__(self, *, is_on: bool) -> None:
        self._is_on = is_on
        self._sequence = 0
        self._out = io.BytesIO()  # it gives up its bytes with no copy, and events may be long

    def send(self, name: str, fields: Json) -> None:
        self.add({"type": f"response.{name}", **fields})

    def add(self, event: Json) -> None:
        if self._is_on:
            event["sequence_number"] = self._sequence
            self._sequence += 1
            head = b"event: %b\ndata: " % event["type"].encode()
            self._out.writelines((head, dumps(event), b"\n\n"))

    def opening(self, name: str, fields: Json) -> bytes:
        """What a run of events has in common, written once for `send_delta`."""
        kind = f"response.{name}"
        return b"event: %b\ndata: %b" % (kind.encode(), dumps({"type": kind, **fields})[:-1])

    def send_delta(self, opening: bytes, text: str) -> None:
        if self._is_on:
            self._out.write(self.delta(opening, text))

    def delta(self, opening: bytes, text: str) -> bytes:
        """The next event, for a caller that sends it while no other waits here."""
        self._sequence += 1
        return _DELTA % (opening, dumps(text), self._sequence - 1)

    def flush(self) -> bytes:
        data, self._out = self._out.getvalue(), io.BytesIO()
        return data
