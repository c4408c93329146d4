"""Turns events into the bytes that a client gets, across all the attempts of its request."""

from gateway.core.events import (
    PROGRESS,
    ClientEvent,
    Extra,
    ReasoningDelta,
    RefusalDelta,
    Start,
    TextDelta,
    WireSpecific,
    is_content,
)
from gateway.core.held_bytes import EVENT_BYTES, HeldBytes
from gateway.core.jsontext import Json, dumps
from gateway.wires.writer import Writer


class ReplyEncoder:
    """Encodes one request's reply.

    It holds events back until there is content, so an attempt that fails before then leaves no
    trace with the client. For a client that does not stream, it holds all of them.
    """

    def __init__(self, writer: Writer, stream: bool) -> None:
        self.writer = writer
        self.stream = stream
        self.has_content = False  # among the bytes that it has given out
        self._held: list[ClientEvent] = []
        self._held_size = 0  # of what this attempt has added to them
        self._document: Json = {}
        self._budget = HeldBytes()

    def begin_attempt(self, budget: HeldBytes, continues: bool) -> None:
        """Forgets what an earlier attempt left, unless this one continues its reply."""
        self._budget, self._held_size = budget, 0
        if not continues:
            self.drop_held()

    def drop_held(self) -> None:
        self._held = []

    def encode(self, events: list[ClientEvent], read_size: int = 0) -> bytes:
        """The bytes to send now, for events that came from `read_size` bytes of the provider's."""
        if self.has_content and len(events) == 1:  # what one read usually gives
            event = events[0]
            if type(event) is ReasoningDelta or type(event) is TextDelta:
                if self.writer.keeps_reply:
                    self._budget.hold(EVENT_BYTES + len(event.text))
                return self.writer.write_prose(event)
        if events and type(events[0]) is Start:
            if not self.has_content:  # metadata that came before it stays after it
                self._held.insert(0, events[0])
            events = events[1:]
        if not events:
            return b""
        if not self.has_content or self.writer.keeps_reply:
            self._account(events, read_size)
        if self.has_content:
            return self.writer.write(events)
        self._held += events
        return self._release(events) if self.stream else b""

    def finish(self) -> None:
        """Gives the writer all that is held for a client that does not stream."""
        if not self.stream:
            self._document, self._held = self.writer.fold(self._held), []

    def end(self) -> bytes:
        """The last bytes of a stream, or the whole of a reply that is not streamed."""
        return self.writer.end() if self.stream else dumps(self._document)

    def _release(self, latest: list[ClientEvent]) -> bytes:
        content = any(map(is_content, latest))
        if not content and not any(type(e) is WireSpecific and e.kind == PROGRESS for e in latest):
            return b""
        held, self._held = self._held, []
        data = self.writer.write(held)
        self.has_content = content
        if not self.writer.keeps_reply:
            self._budget.hold(-self._held_size)
            self._held_size = 0
        return data

    def _account(self, events: list[ClientEvent], read_size: int) -> None:
        size = EVENT_BYTES * len(events)
        for event in events:
            if (
                type(event) is TextDelta
                or type(event) is ReasoningDelta
                or type(event) is RefusalDelta
            ):
                size += len(event.text)
            elif type(event) is WireSpecific or isinstance(event, Extra):
                size, read_size = size + read_size, 0
        self._held_size += size
        self._budget.hold(size)
