"""Asks one target one question, through the same attempt loop and pipeline as a client would."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.load import Config
from gateway.config.schema import Options
from gateway.core.errors import GatewayError
from gateway.core.events import ClientEvent
from gateway.core.jsontext import Json
from gateway.pipeline.request import read_prompt
from gateway.proxy.errands import Errand, one_try
from gateway.proxy.generate import Generate
from gateway.proxy.prompts import ClientPrompt
from gateway.routing.table import Target
from gateway.telemetry.captures.recorder import Recorder
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.demo import DemoTransport
from gateway.upstream.http import HttpTransport
from gateway.wires import DEFAULT_DIALECT


class Answer(Struct, frozen=True):
    """What came of a question."""

    attempt: AttemptRecord
    events: list[ClientEvent]
    error: GatewayError | None


class _Question(Errand):
    wants_replies = True
    events: list[ClientEvent] = []

    def reply_recorded(
        self, recorder: Recorder, error: GatewayError | None, redact: Callable[[bytes], bytes]
    ) -> None:
        self.events = recorder.events


async def ask(config: Config, target: Target, body: Json, seconds: float) -> Answer:
    """Sends a Chat request's body, and waits this long for the whole reply."""
    # Whether it streams, and whether it writes markup, are among the questions.
    target = replace(target, quirks=replace(target.quirks, streams=True))
    options = Options(markup="on", think_tags="on", connect_timeout=config.defaults.connect_timeout)
    prompt = read_prompt(DEFAULT_DIALECT, body)
    asked = ClientPrompt(prompt=prompt, model=target.model, route=one_try(target, options))
    transport = DemoTransport(HttpTransport())
    question, error = _Question(config, transport, "1.1 gateway-probe"), None
    try:
        await question.run(lambda exchange: Generate(asked, exchange), seconds)
    except GatewayError as failure:
        error = failure
    finally:
        await transport.close()
    return Answer(question.record.attempts[-1], question.events, error)
