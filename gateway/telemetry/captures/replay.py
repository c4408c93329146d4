"""Runs a capture through the pipeline again, with no provider and no client."""

from msgspec import Struct

from gateway.core.errors import GatewayError, bad_reply
from gateway.core.events import ClientEvent
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import dumps
from gateway.core.ledger import Ledger
from gateway.core.prompt import AttemptContext, Prompt
from gateway.core.quirks import Quirks
from gateway.pipeline.client_prompt import ClientPrompt
from gateway.pipeline.endings import Failed
from gateway.pipeline.translator import Reading, Translator, Watcher
from gateway.reconcile.toolbox import Toolbox
from gateway.telemetry.captures.format import Capture
from gateway.wires import DIALECTS
from gateway.wires.errors.read import http_error


class Replayed(Struct):
    """What a client would have got."""

    sent: bytes
    events: list[ClientEvent]
    ledger: Ledger
    error: GatewayError | None


def replay(capture: Capture) -> Replayed:
    dialect, ledger, watcher = DIALECTS[capture.dialect], Ledger(), Watcher()
    prompt = Prompt(
        dialect.name, {"stream_options": {"include_usage": True}}, [], capture.options.stream
    )
    context = AttemptContext(
        wire=capture.wire,
        model="replay",
        issuer=capture.target,
        quirks=Quirks(),
        ledger=ledger,
        budget=HeldBytes(capture.held_bytes),
        same_wire=capture.wire == dialect.name,
    )
    writer = dialect.writer(prompt, "replay")
    translator = Translator(ClientPrompt(prompt), writer)
    translator.expect(
        Reading(dialect.name, context, Toolbox(capture.toolbox), capture.options), watcher
    )
    sent = b"" if capture.is_refusal else translator.feed(capture.data)
    ending = translator.close(_interruption(capture))
    sent += ending.last
    if not isinstance(ending, Failed):
        return Replayed(sent + translator.end(), watcher.events, ledger, None)
    error = ending.error if context.same_wire else ending.error.changed(body=None)
    if not sent:
        return Replayed(dumps(dialect.write_error(error)), [], ledger, error)
    return Replayed(sent + b"".join(writer.fail(error)), watcher.events, ledger, error)


def _interruption(capture: Capture) -> GatewayError | None:
    if capture.is_refusal:
        return http_error(capture.status, capture.data)
    cut = bad_reply("The provider's reply was interrupted.")
    return cut.changed(fault=capture.interrupted) if capture.interrupted else None
