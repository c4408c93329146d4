"""Asks one target one question, through the same attempt loop and pipeline as a client would."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.schema import Options
from gateway.config.settings import Config
from gateway.core.errors import GatewayError
from gateway.core.events import ClientEvent
from gateway.core.jsontext import Json
from gateway.endpoints.generate import Generate
from gateway.endpoints.prompts import Routed
from gateway.pipeline.client_prompt import ClientPrompt
from gateway.pipeline.request import read_prompt
from gateway.pipeline.translator import Reading, Watcher
from gateway.proxy.internal_requests import InternalRequest, one_try
from gateway.routing.table import Target
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.demo import DemoTransport
from gateway.upstream.http import HttpTransport
from gateway.wires import DEFAULT_DIALECT


class Answer(Struct, frozen=True):
    """What came of a question."""

    attempt: AttemptRecord
    events: list[ClientEvent]
    error: GatewayError | None


class _Question(InternalRequest):
    watcher = Watcher()  # of the latest attempt

    def watch(self, reading: Reading) -> Watcher:
        self.watcher = Watcher()
        return self.watcher


async def ask(config: Config, target: Target, body: Json, seconds: float) -> Answer:
    """Sends a Chat request's body, and waits this long for the whole reply."""
    # Whether it streams, and whether it writes markup, are among the questions.
    target = replace(target, quirks=replace(target.quirks, streams=True))
    options = Options(markup="on", think_tags="on", connect_timeout=config.defaults.connect_timeout)
    prompt = read_prompt(DEFAULT_DIALECT, body)
    routed = Routed(model=target.model, route=one_try(target, options))
    generate = partial(
        Generate, ClientPrompt(prompt), routed, DEFAULT_DIALECT.writer(prompt, target.model)
    )
    transport = DemoTransport(HttpTransport())
    question, error = _Question(config, transport, "1.1 gateway-probe"), None
    try:
        await question.run(generate, seconds)
    except GatewayError as failure:
        error = failure
    finally:
        await transport.close()
    return Answer(question.record.attempts[-1], question.watcher.events, error)
