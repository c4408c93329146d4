"""Keeps a text completion from a server that would cut it. That route has no field to forbid it."""

from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError, bad_reply
from gateway.core.jsontext import Json, dumps
from gateway.pipeline.estimate import BYTES_PER_TOKEN
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.servers import always_cuts, ask_server, loaded_window, settle_wire
from gateway.routing.windows import USUAL_DEFAULT, may_overflow

_ALWAYS_FITS = 1024  # bytes
_OVERFLOW = (
    "The input exceeds the context length. A text completion has only the server's default "
    "window: raise that, or send a chat."
)


async def refuse_if_cut(completion: Json, attempt: Attempt, exchange: Exchange) -> None:
    """Tries the prompt for one token, and raises unless that works.

    The server keeps what it has read for the real request.
    """
    provider, seconds = attempt.target.provider, attempt.route.options.first_token_timeout
    await settle_wire(exchange, provider)
    server = provider.model_server
    if server is None or (size := len(dumps(completion))) < _ALWAYS_FITS:
        return
    target = replace(attempt.target, provider=replace(provider, keys=(attempt.key,)))
    try:
        trial = server.trial_of(target.model, completion)
        answer = await ask_server(exchange, target, trial, seconds)
    except GatewayError as error:
        if error.fault is Fault.CONTEXT_OVERFLOW:
            raise GatewayError(error.fault, 400, _OVERFLOW) from None
        raise
    if not answer or "error" in answer:
        raise bad_reply("The provider did not say whether the prompt fits its context window.")
    if await always_cuts(exchange, target, server):  # it passes any trial
        window = await loaded_window(exchange, target, server, exchange.learned.served(target))
        if may_overflow(window or USUAL_DEFAULT, size // BYTES_PER_TOKEN):
            raise GatewayError(Fault.CONTEXT_OVERFLOW, 400, _OVERFLOW)
