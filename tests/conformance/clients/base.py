"""What the clients have in common."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import httpx2

from tests.conformance.faults import Failed, Fault, Malformed
from tests.conformance.outline import Call
from tests.support.conversations import SDK_ERRORS

QUESTION = "Please do the task."
SDK_URL = "http://127.0.0.1"  # never connected to: the SDK's transport replays a `Reply`


@dataclass
class Reply:
    """The gateway's reply, as it came off the socket."""

    status: int
    content_type: str
    body: bytes

    def events(self):
        """The name and data of each server-sent event."""
        Malformed.unless_equal("content type", self.content_type, "text/event-stream")
        events = []
        for block in re.split(r"\r?\n\r?\n", self.body.decode()):
            fields = [line.partition(":") for line in re.split(r"\r?\n", block)]
            name = next((value.strip() for key, _, value in fields if key == "event"), None)
            if data := [value.removeprefix(" ") for key, _, value in fields if key == "data"]:
                events.append((name, "\n".join(data)))
        return events

    def typed_events(self):
        """The JSON of each event, in a dialect that names events after their type."""
        named = [(name, json.loads(data)) for name, data in self.events() if data != "[DONE]"]
        for name, event in named:
            Malformed.unless_equal("event name", name, event.get("type"))
        return [event for _, event in named]


@dataclass
class Seen:
    """A reply as the application behind the SDK sees it."""

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    usage: dict | None = None
    turn: object = None  # the assistant's turn, as this client sends it back


class Client(ABC):
    """Gives its SDK a reply that was already received, so that the bytes can be checked too."""

    headers: dict
    needs_call_ids = True

    def __init__(self):
        self.http = httpx2.Client(transport=httpx2.MockTransport(self._replay))

    def _replay(self, _request):
        reply = self._reply
        headers = {"content-type": reply.content_type}
        return httpx2.Response(reply.status, headers=headers, content=iter([reply.body]))

    def read(self, reply, stream):
        """Returns what the application sees. Raises `Failed` if it is told of an error."""
        self._reply = reply
        try:
            return self.parse(reply, stream)
        except SDK_ERRORS as error:
            raise Failed(f"{reply.status} {error}") from None
        except Fault:
            raise
        except Exception as error:
            raise Malformed(f"the SDK crashed: {error!r}") from error

    @abstractmethod
    def address(self, body, model, stream):
        """The path and the body that send a request to a model."""

    @abstractmethod
    def question(self, tools, choice):
        """The body of a first request."""

    @abstractmethod
    def with_results(self, body, seen, results):
        """The body of the next request, with a result for each call that was seen."""

    @abstractmethod
    def parse(self, reply, stream):
        """Runs the SDK, and checks the rules of the dialect that the SDK lets pass."""


def parse_arguments(text):
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        return f"not JSON: {text!r}"
