"""Shows the bodies of one side of a request: the client's, or one attempt's."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from gateway.core.errors import GatewayError, bad_request
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.mask import MASK, Hide
from gateway.pipeline.request import parse_body
from gateway.server.inspector.conversation import read_conversation
from gateway.server.inspector.curl import curl_command
from gateway.telemetry.captures.format import Capture
from gateway.telemetry.captures.recorder import render
from gateway.telemetry.captures.split_keys import without_split_keys
from gateway.telemetry.feed.entry import Entry
from gateway.telemetry.feed.masking import hidden
from gateway.wires import DIALECTS
from gateway.wires.framing.framer import BINARY_STARTS, whole_documents
from gateway.wires.transcripts import transcribe

Answer = Json | bytes
_CUT = "Only the start of this request is kept. For all of one, raise inspector.max_bytes."


class Side(Struct, frozen=True, kw_only=True):
    """A copy of one side, safe on another thread."""

    wire: str
    row: Json  # the request's
    heads: Json
    is_open: bool
    request: bytes
    reply: bytes
    hide: Hide  # keys go once more, as joining a reply's pieces can make one
    capture: bytes = b""
    captured_bodies: list[bytes] = []

    @property
    def is_cut(self) -> bool:
        return bool(self.heads["request"]["kept"] < self.heads["request"]["size"])

    @property
    def path(self) -> str:
        return str(self.row["path"].rstrip("/").removeprefix("/v1"))


def side_of(entry: Entry, attempt: int, hide_own_keys: Hide) -> Side:
    """Attempts count from 1, and 0 is the client."""
    if attempt > len(entry.trips):
        raise not_found(f"This request has no attempt {attempt}.")
    report, hide, presented = entry.report(), entry.hide, entry.presented
    row = report["row"]
    side = Side(
        wire=row["dialect"],
        row=row,
        heads=report,
        is_open=row["outcome"] == "open",
        request=b"" if attempt else entry.request.body(hide),
        reply=b"" if attempt else entry.reply.body(hide),
        hide=lambda data: hide_own_keys(presented.hide(data)),
    )
    if attempt == 0:
        is_own = side.path in DIALECTS[entry.dialect].paths
        return msgspec.structs.replace(side, wire=entry.dialect) if is_own else side
    trip, heads = entry.trips[attempt - 1], report["attempts"][attempt - 1]
    return msgspec.structs.replace(
        side,
        wire=heads["wire"],
        heads=heads,
        request=trip.request.body(hide),
        reply=trip.reply.body(hide),
        capture=trip.capture.body(hide) if heads["has_capture"] else b"",
        captured_bodies=[
            *(entry.trips[number - 1].reply.body(hide) for number in trip.continues),
            (trip.reply if 200 <= trip.reply.status < 300 else trip.refusal).body(hide),
        ],
    )


def show(view: str, side: Side, origin: str, needs_key: bool) -> Answer:
    views: dict[str, Callable[[], Answer]] = {
        "request-body": lambda: side.request,
        "reply-body": lambda: without_split_keys(_as_text(side.reply), side.hide),
        "conversation": lambda: hidden(_conversation(side), side.hide),
        "reply": lambda: _reply(side),
        "capture": lambda: _capture(side),
        "curl": lambda: hidden(_curl(side, origin, needs_key), side.hide),
    }
    if view not in views:
        raise not_found("A request has no such view.")
    return views[view]()


def _as_text(data: bytes) -> bytes:
    """A reply's body, with a binary event stream turned into one line for each event."""
    return b"\n".join(whole_documents(data)) if data.startswith(BINARY_STARTS) else data


def _conversation(side: Side) -> Json:
    return (
        {"problem": _CUT} if side.is_cut else read_conversation(side.wire, side.path, side.request)
    )


def _reply(side: Side) -> Json:
    head = side.heads["reply"]
    is_whole = head["kept"] == head["size"] and not side.is_open
    reply: Json = hidden(
        transcribe(side.wire, head["status"], side.reply, is_whole=is_whole), side.hide
    )
    for part in reply["parts"]:
        if MASK in part["text"] and part.get("fragments"):  # they may have the key in pieces
            part["fragments"] = []
    return reply


def _capture(side: Side) -> bytes:
    if not side.capture:
        raise not_found("There is no capture, as no whole reply of a model was kept.")
    return render(msgspec.convert(loads(side.capture), Capture), side.captured_bodies, side.hide)


def _curl(side: Side, origin: str, needs_key: bool) -> Json:
    if "stand_ins" not in side.heads["request"]:
        raise not_found("Only the client's request can be copied.")
    return curl_command(origin, side.heads["request"], _as_http_body(side), needs_key=needs_key)


def _as_http_body(side: Side) -> bytes:
    """A request's body, which for a turn on a WebSocket is not quite its frame."""
    if side.is_cut:
        raise not_found(_CUT)
    if side.row["status"] >= 400 and _has_unread_body(side):
        raise not_found("This request was refused before its body was read, so that is not kept.")
    rules = DIALECTS[side.wire].socket if side.row["on_socket"] else None
    if rules is None:
        return side.request
    frame = rules.read(side.request)
    if frame.warms_up or frame.previous_id:
        raise not_found("This turn depends on its WebSocket, so curl cannot repeat it.")
    return dumps(rules.request_in(parse_body(side.request)))


def _has_unread_body(side: Side) -> bool:
    headers = dict(side.heads["request"]["headers"])
    has_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
    return has_body and not side.request


def not_found(message: str) -> GatewayError:
    return bad_request(message, status=404)
