"""The endpoint for a turn that only gives input, for a later turn to go on from."""

from gateway.core.events import Finish, Start, Usage
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Exchange
from gateway.proxy.prompts import read_client_prompt
from gateway.proxy.runtime import Setup
from gateway.wires.interface import PathRequest


async def warm_up(path: PathRequest, exchange: Exchange, setup: Setup) -> None:
    """Keeps the input, and answers with a response that has no output. No provider is asked."""
    asked = await read_client_prompt(exchange, setup, path)
    assert asked.stored is not None
    if asked.resolved and asked.resolved.miss:
        raise asked.resolved.miss.changed()
    exchange.observer.record.stream = True
    writer = exchange.request.dialect.writer(asked.prompt, asked.model)
    events = writer.write([Start(), Usage(), Finish("stop")])
    # The first real turn decides where the conversation goes.
    asked.stored.begin(asked.prompt.body, asked.resolved, seed=b"")
    await asked.stored.commit(writer)
    exchange.downstream.prepare_stream(lambda: Head(200, {}))
    await exchange.downstream.end(events + writer.end())
