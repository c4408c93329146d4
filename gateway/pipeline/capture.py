"""A capture: one upstream reply, with what is needed to run it again. It holds no prompt.

docs/monitoring.md describes the format. Later versions must still read version 1.
"""

import base64
from typing import Any, Literal

import msgspec

from gateway.core.errors import Fault, GatewayError, bad_reply
from gateway.core.events import Call, CallOpen, CallText, Event, Finish
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.ledger import Ledger
from gateway.core.prompt import Prompt, Target
from gateway.core.quirks import Quirks, WireName
from gateway.pipeline.reply import ReplyPipeline
from gateway.pipeline.stages import ReplyOptions
from gateway.reconcile.toolbox import Contents, Toolbox
from gateway.wires import DIALECTS
from gateway.wires.errors import http_error

FORMAT = "gateway-capture"


class Outcome(msgspec.Struct):
    """What the client got. As a regression test, a capture must give this again."""

    calls: list[tuple[str, str]] = []  # name, arguments
    finish: str | None = None
    error: str | None = None  # a Fault


class Capture(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    version: Literal[1] = 1
    request_id: str = ""
    target: str = ""
    wire: WireName
    dialect: str
    options: ReplyOptions
    toolbox: Contents
    held_bytes: int = 2**25
    status: int = 200
    body: str = ""
    body_base64: str = ""  # in place of `body`, if that is not UTF-8
    interrupted: Fault | None = None  # why the body ended early
    outcome: Outcome = msgspec.field(default_factory=Outcome)

    def set_body(self, data: bytes) -> None:
        try:
            self.body = data.decode()
        except UnicodeDecodeError:
            self.body_base64 = base64.b64encode(data).decode()

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.body_base64) or self.body.encode(errors="backslashreplace")


def outcome_of(events: list[Event], error: GatewayError | None) -> Outcome:
    if error:
        return Outcome(error=error.fault.value)
    calls: list[tuple[str, list[str]]] = []
    outcome = Outcome()
    for event in events:
        if type(event) is Call or type(event) is CallOpen:
            call = event.call if isinstance(event, CallOpen) else event
            calls.append((call.name, [call.arguments]))
        elif type(event) is CallText:
            calls[-1][1].append(event.text)
        elif type(event) is Finish:
            outcome.finish = event.reason
    outcome.calls = [(name, "".join(pieces)) for name, pieces in calls]
    return outcome


def read_capture(data: bytes) -> Capture | None:
    """None if the file is something else. Raises ValueError for a capture that cannot be read."""
    try:
        document: Any = loads(data)
    except ValueError:
        return None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        return None
    if document.get("version") != 1:
        raise ValueError(f"version {document.get('version')} needs a later release of the gateway")
    capture = msgspec.convert(document, Capture)
    if capture.dialect not in DIALECTS:
        raise ValueError(f"unknown dialect {capture.dialect!r}")
    return capture


class Replayed(msgspec.Struct):
    sent: bytes  # to the client
    events: list[Event]
    ledger: Ledger
    error: GatewayError | None


def replay(capture: Capture) -> Replayed:
    dialect, options = DIALECTS[capture.dialect], capture.options
    ledger = Ledger(capture.held_bytes)
    if not 200 <= capture.status < 300:
        return _failed(capture, http_error(capture.status, capture.data), ledger)
    native = capture.wire == dialect.name
    target = Target(capture.wire, "replay", capture.target, Quirks(), ledger, native)
    body: Json = {"stream_options": {"include_usage": True}}
    writer = dialect.writer(Prompt(dialect.name, body, [], options.stream), "replay")
    pipeline = ReplyPipeline(target, Toolbox(capture.toolbox), dialect, writer, options)
    events = pipeline.seen = []
    sent = pipeline.feed(capture.data)
    if not pipeline.done:
        cut = bad_reply("The provider's reply was interrupted.")
        cut.fault = capture.interrupted or cut.fault
        sent += pipeline.close(cut if capture.interrupted else None)
    if pipeline.error and not sent:
        return _failed(capture, pipeline.error, ledger)
    if pipeline.error:
        sent += b"".join(writer.fail(pipeline.error))
    elif options.stream:
        sent += writer.end()
    return Replayed(sent, events, ledger, pipeline.error)


def _failed(capture: Capture, error: GatewayError, ledger: Ledger) -> Replayed:
    return Replayed(dumps(DIALECTS[capture.dialect].write_error(error)), [], ledger, error)
