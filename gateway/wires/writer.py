"""What every dialect's reply writer has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

from gateway.core.errors import GatewayError
from gateway.core.events import ClientEvent, ReasoningDelta, Start, TextDelta
from gateway.core.jsontext import Json
from gateway.core.prompt import AttemptContext, Tool


class Writer(ABC):
    """Writes one request's reply, across all of its attempts.

    It keeps no part of the prompt but the documents that it is to cite.
    """

    content_type = "text/event-stream"
    takes_one_call = False  # its client asked in a form that has room for no second
    keeps_reply = False  # it ends a stream by sending the whole reply again
    # Where this client keeps provider state: see reconcile.carrier.
    slot: Literal["id", "signature", "block"]

    def begin_attempt(  # noqa: B027
        self, context: AttemptContext, left_out: list[Tool], input_tokens: Callable[[], int]
    ) -> None:
        """Takes the hosted tools that the next provider does not get, and the prompt's estimator."""

    @abstractmethod
    def write(self, events: list[ClientEvent]) -> bytes: ...

    def write_prose(self, prose: TextDelta | ReasoningDelta) -> bytes:
        """As `write`, for one piece after the reply's first content. A writer may have a quicker way."""
        return self.write([prose])

    @abstractmethod
    def end(self) -> bytes: ...

    @abstractmethod
    def fail(self, error: GatewayError) -> list[bytes]:
        """The pieces of an error in mid-stream. Each must reach the client on its own."""

    @abstractmethod
    def keepalive(self, start: Start | None) -> bytes: ...

    @abstractmethod
    def fold(self, events: list[ClientEvent]) -> Json:
        """The whole reply, for a client that does not stream."""
