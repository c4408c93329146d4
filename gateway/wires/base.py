"""What a wire provides: a Wire to speak to providers, and a Dialect to serve clients."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import Event, Start
from gateway.core.jsontext import Json
from gateway.core.prompt import HistoryRules, Prompt, Target

# Stands in for arguments that a provider closed into an object although the reply was cut.
CUT_ARGUMENTS = "{"


class Reader(ABC):
    """Turns one attempt's JSON documents into events. It says only what it saw."""

    def __init__(self, target: Target, client_streams: bool) -> None:
        self.native = target.native
        self.ledger = target.ledger
        self.quirks = target.quirks
        self.client_streams = client_streams
        self.streamed = True  # the documents come as events, not as plain JSON
        self.done = False  # the terminal event has come
        self.finished = False  # a finish reason has come, so the body may end here
        self.doubtful = False  # but content followed one, so silence after it proves nothing
        self.whole = False  # the reply was one document
        self.busy = False  # the upstream did real work that gave no event
        self.generated_tokens: int | None = None  # the upstream's own running count

    @abstractmethod
    def read(self, document: Json, source: bytes, out: list[Event]) -> None: ...

    def end_marker(self) -> None:  # noqa: B027
        """The stream said [DONE]."""

    def close(self, out: list[Event]) -> None:  # noqa: B027
        """The reply is complete."""


class Writer(ABC):
    """Writes one request's reply, across all of its attempts. It keeps no part of the prompt."""

    content_type = "text/event-stream"
    keeps_reply = False  # it ends a stream by sending the whole reply again
    # Where this client keeps provider state: see reconcile.carrier.
    slot: Literal["id", "signature", "block"]

    @abstractmethod
    def write(self, events: list[Event]) -> bytes: ...

    @abstractmethod
    def end(self) -> bytes: ...

    @abstractmethod
    def fail(self, error: GatewayError) -> list[bytes]:
        """The pieces of an error in mid-stream. Each must reach the client on its own."""

    @abstractmethod
    def keepalive(self, start: Start | None) -> bytes: ...

    @abstractmethod
    def fold(self, events: list[Event]) -> Json:
        """The whole reply, for a client that does not stream."""


class Counting(Struct, frozen=True):
    """How a wire counts a prompt's tokens."""

    path: Callable[[str], str]
    request: Callable[[Json, str], Json]  # from a generation request and the model
    field: str


class Wire(Struct, frozen=True):
    name: str
    rules: HistoryRules
    write_request: Callable[[Prompt, Target], Json]
    reader: Callable[[Target, bool], Reader]
    path: Callable[[str, bool], str]  # from the model and whether to stream
    key_header: str  # `authorization` takes "Bearer KEY"
    has_choices: bool = False
    counting: Counting | None = None


class Dialect(Struct, frozen=True):
    name: str
    read_request: Callable[[Json], Prompt]
    writer: Callable[[Prompt, str], Writer]  # with the model name that the client asked for
    write_error: Callable[[GatewayError], Json]
    write_model: Callable[[str], Json]
    write_models: Callable[[list[Json]], Json]
    usable_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
    live_calls: Literal["never", "serial", "interleaved"] = "serial"
    carries_invalid_arguments: bool = False
    keeps_own_state: bool = True  # it has a standard place for its own wire's state


def string(value: Any) -> str:
    """A field of a reply that should be text; providers often send null instead."""
    return value if type(value) is str else ""


def mapping(value: Any) -> Json:
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def count(value: Any) -> int:
    return int(value) if type(value) in (int, float) and 0 < value < 2**53 else 0


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None and value != ""}
