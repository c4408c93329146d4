"""Runs a capture through the pipeline again, with no provider and no client."""

from msgspec import Struct

from gateway.core.budget import MemoryBudget
from gateway.core.errors import Fault, GatewayError, bad_reply
from gateway.core.events import ClientEvent
from gateway.core.jsontext import Json, dumps
from gateway.core.ledger import Ledger
from gateway.core.prompt import AttemptContext, Prompt
from gateway.core.quirks import Quirks
from gateway.pipeline.encode import ReplyEncoder
from gateway.pipeline.reply import ReplyPipeline
from gateway.reconcile.toolbox import Toolbox
from gateway.telemetry.captures.format import Capture
from gateway.wires import DIALECTS
from gateway.wires.shared.errors import http_error


class Replayed(Struct):
    """What a client would have got."""

    sent: bytes
    events: list[ClientEvent]
    ledger: Ledger
    error: GatewayError | None


def replay(capture: Capture) -> Replayed:
    dialect, options, ledger = DIALECTS[capture.dialect], capture.options, Ledger()
    body: Json = {"stream_options": {"include_usage": True}}
    writer = dialect.writer(Prompt(dialect.name, body, [], options.stream), "replay")
    context = AttemptContext(
        wire=capture.wire,
        model="replay",
        issuer=capture.target,
        quirks=Quirks(),
        ledger=ledger,
        budget=MemoryBudget(capture.held_bytes),
        same_wire=capture.wire == dialect.name,
    )
    events: list[ClientEvent] = []
    error = http_error(capture.status, capture.data) if capture.is_refusal else None
    sent = b""
    if error is None or error.fault is Fault.BROKEN_CALL:  # which may quote the call
        encoder, toolbox = ReplyEncoder(writer, options.stream), Toolbox(capture.toolbox)
        pipeline = ReplyPipeline(context, toolbox, dialect, options, encoder, events)
        sent = pipeline.close(error) if error else pipeline.feed(capture.data)
        if not pipeline.decoder.done:
            sent += pipeline.close(_interruption(capture.interrupted))
        error = pipeline.decoder.error
        sent += b"" if error else encoder.end()
    if error is None:
        return Replayed(sent, events, ledger, None)
    error = error if context.same_wire else error.changed(body=None)
    if not sent:
        return Replayed(dumps(dialect.write_error(error)), [], ledger, error)
    return Replayed(sent + b"".join(writer.fail(error)), events, ledger, error)


def _interruption(fault: Fault | None) -> GatewayError | None:
    cut = bad_reply("The provider's reply was interrupted.")
    return cut.changed(fault=fault) if fault else None
