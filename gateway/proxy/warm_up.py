"""The endpoint for a turn that only gives input, for a later turn to go on from."""

from gateway.core.events import Finish, Start, Usage
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Exchange
from gateway.proxy.prompts import read_client_prompt, set_input_aside
from gateway.proxy.runtime import Setup
from gateway.store.response_entry import ProviderCopy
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
    if new_response := set_input_aside(asked, exchange, seed=b""):
        await new_response.commit(asked.stored.references.storable(writer), ProviderCopy())
    exchange.downstream.prepare_stream(lambda: Head(200, {}))
    await exchange.downstream.end(events + writer.end())
