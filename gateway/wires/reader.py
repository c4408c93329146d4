"""What every wire's reply reader has in common, and how far a reply has come."""

from abc import ABC, abstractmethod
from enum import StrEnum, auto

from gateway.core.errors import GatewayError, bad_reply, broken_call
from gateway.core.events import ProviderEvent
from gateway.core.jsontext import Json, has_conflicting_keys
from gateway.core.prompt import AttemptContext

# Stands in for arguments that a provider closed into an object although the reply was cut.
CUT_ARGUMENTS = "{"


def second_reply() -> GatewayError:
    """A relay that retries may splice the new reply in. Its calls would run twice."""
    return bad_reply("The provider began a second reply in the middle of the first.")


class ObjectArguments:
    """Refuses arguments that came as an object with a key twice, as the parser kept only one value."""

    seen = False  # the document that is being read holds some

    def check(self, source: bytes) -> None:
        if self.seen:
            self.seen = False
            if has_conflicting_keys(source.decode(errors="replace")):
                raise broken_call("A tool call has two values for one argument.")


class Progress(StrEnum):
    """How far a reply has come."""

    READING = auto()
    FINISHED = auto()  # a finish reason has come, so the body may end here
    CONTINUED = auto()  # content followed a finish reason, so silence proves nothing
    ENDED = auto()  # the wire's last event has come


class Saw(StrEnum):
    """What a reader can see that moves a reply's progress."""

    FINISH_REASON = auto()
    MORE_CONTENT = auto()
    END = auto()


# Any other pair leaves the progress as it is.
_TRANSITIONS = {
    (Progress.READING, Saw.FINISH_REASON): Progress.FINISHED,
    (Progress.FINISHED, Saw.MORE_CONTENT): Progress.CONTINUED,
    (Progress.READING, Saw.END): Progress.ENDED,
    (Progress.FINISHED, Saw.END): Progress.ENDED,
    (Progress.CONTINUED, Saw.END): Progress.ENDED,
}


class Reader(ABC):
    """Turns one attempt's JSON documents into events. It says only what it saw.

    Whatever may be part of a call or of the text is read, passed to an equal wire, or fails the
    reply. Only metadata, media and the traces of provider-run tools are dropped, by name.
    """

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        self.same_wire = context.same_wire
        self.ledger = context.ledger
        self.budget = context.budget
        self.quirks = context.quirks
        self.client_streams = client_streams
        self.progress = Progress.READING
        self.streamed = True  # the documents come as events, not as plain JSON
        self.single_document = False  # the whole reply was one document
        self.made_progress = False  # the last document showed real work, but gave no event
        self.object_arguments = ObjectArguments()
        self.generated_tokens: int | None = None  # the upstream's own running count

    def advance(self, saw: Saw) -> None:
        self.progress = _TRANSITIONS.get((self.progress, saw), self.progress)

    @property
    def has_finish_reason(self) -> bool:
        return self.progress is not Progress.READING

    def read_plain(self, source: bytes, out: list[ProviderEvent]) -> bool:
        """Reads a document of a common shape from its bytes. Returns False if it has another shape.

        It must have the effect that `read` would have.
        """
        return False

    def joins_reasoning(self) -> bool:
        """Whether more frames like the last would have the effect of one with all their words."""
        return True

    @abstractmethod
    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None: ...

    def end_marker(self) -> None:  # noqa: B027
        """The stream said [DONE]."""

    def close(self, out: list[ProviderEvent]) -> None:  # noqa: B027
        """The reply is complete."""
