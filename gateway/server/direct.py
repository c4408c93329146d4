"""Asks one target through the pipeline, with no server and no retry. `gateway probe` uses it."""

import asyncio

from msgspec import Struct

from gateway.config.load import Config
from gateway.config.schema import Options
from gateway.core.errors import Fault, GatewayError
from gateway.core.events import Event, Usage
from gateway.core.jsontext import Json, dumps
from gateway.core.ledger import Ledger
from gateway.pipeline.reply import ReplyPipeline
from gateway.pipeline.request import read_prompt, translate
from gateway.routing.table import Destination
from gateway.server import endpoints
from gateway.server.scrub import scrub_error
from gateway.server.targets import reply_options, target_for
from gateway.server.upstream import Upstream, read_failure
from gateway.wires import DIALECTS

_CHAT = DIALECTS["openai-chat"]


class Answer(Struct):
    ledger: Ledger
    events: list[Event] = []
    usage: Usage | None = None
    error: GatewayError | None = None
    status: int = 0
    synthesized: bool = False


async def ask(config: Config, destination: Destination, body: Json, seconds: float) -> Answer:
    upstream, answer = Upstream(), Answer(Ledger(config.limits.held_bytes))
    try:
        async with asyncio.timeout(seconds):
            await _ask(upstream, config, destination, body, answer)
    except TimeoutError:
        answer.error = GatewayError(Fault.TIMEOUT, 504, f"No complete reply in {seconds:g} s.")
    except GatewayError as error:
        answer.error = error
    finally:
        await upstream.close()
    if answer.error:
        scrub_error(answer.error, upstream.secrets_of(destination.provider))
    return answer


async def _ask(
    upstream: Upstream, config: Config, destination: Destination, body: Json, answer: Answer
) -> None:
    provider, options = destination.provider, Options(markup="on", think_tags="on")
    prompt = read_prompt(_CHAT, body)
    target = target_for(prompt, destination, options, answer.ledger)
    target.stream = prompt.stream  # whether it streams is one of the questions
    outgoing = translate(prompt, target)
    url = endpoints.generation_url(provider, target, outgoing.body)
    headers = endpoints.headers_for(provider, target.wire, next(iter(provider.keys), ""))
    data, patience = dumps(outgoing.body), config.defaults.connect_timeout
    reply = await upstream.send(provider, "POST", url, headers, data, patience)
    try:
        answer.status = reply.status
        if not 200 <= reply.status < 300:
            raise (await read_failure(reply, upstream.secrets_of(provider)))[0]
        settings = reply_options(prompt, target, options, config.limits)
        writer = _CHAT.writer(prompt, destination.model)
        pipeline = ReplyPipeline(target, outgoing.toolbox, _CHAT, writer, settings)
        pipeline.seen = answer.events
        while not pipeline.done:
            data = await reply.read()
            pipeline.feed(data) if data else pipeline.close()
        answer.usage, answer.error = pipeline.usage, pipeline.error
        answer.synthesized = pipeline.synthesized
    finally:
        reply.close()
