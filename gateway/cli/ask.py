"""Asks one target one question, through the same attempt loop and pipeline as a client would."""

import contextlib
from collections.abc import AsyncIterator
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
from gateway.proxy.listing import ModelLists
from gateway.routing.table import Route, RouteTable, Target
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
    error = None
    async with _question(config) as question:
        try:
            await question.run(generate, seconds)
        except GatewayError as failure:
            error = failure
    return Answer(question.record.attempts[-1], question.watcher.events, error)


async def find_route(config: Config, name: str) -> Route:
    """The route that a client would get, for which local servers may be asked for their models."""
    async with _question(config) as question:
        with question.exchange() as exchange:
            return await ModelLists(RouteTable(config)).route_for(name, exchange)


@contextlib.asynccontextmanager
async def _question(config: Config) -> AsyncIterator[_Question]:
    transport = DemoTransport(HttpTransport())
    try:
        yield _Question(config, transport, "1.1 gateway-probe")
    finally:
        await transport.close()
