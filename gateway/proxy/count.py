"""The operation that counts a prompt's tokens: by its provider if that can, else by estimate."""

from gateway.core.errors import GatewayError
from gateway.core.fields import count
from gateway.core.jsontext import Json, dumps
from gateway.pipeline.estimate import estimate_tokens
from gateway.proxy.answers import answer
from gateway.proxy.exchange import ANSWERED, Attempt, Exchange, Operation, Outcome
from gateway.proxy.prompts import (
    ClientPrompt,
    Written,
    read_client_prompt,
    traits_of_prompt,
    write_prompt,
)
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import NO_SUCH_ROUTE, read_json, send
from gateway.routing.learned import Traits
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import PathRequest

_LONGEST_ANSWER = 2**20


async def count_tokens(path: PathRequest, exchange: Exchange, setup: Setup) -> "Count":
    """The endpoint."""
    return Count(await read_client_prompt(exchange, setup, path), exchange)


class Count(Operation):
    """Answers with the number of tokens in a prompt."""

    name = "count_tokens"
    failures_count = False  # a provider may refuse this alone

    def __init__(self, asked: ClientPrompt, exchange: Exchange) -> None:
        self.route, self.conversation = asked.route, asked.conversation
        self._asked = asked
        self._exchange = exchange

    async def run(self, attempt: Attempt) -> Outcome:
        exchange = self._exchange
        written = write_prompt(self._asked, exchange, attempt)
        counted = await self._ask(attempt, written)
        field = WIRES[written.context.wire].count_field
        own_field = WIRES[exchange.request.dialect.name].count_field
        if counted is not None and field in counted and written.context.same_wire:
            await answer(exchange, counted)
        elif counted is not None and field in counted:
            await answer(exchange, {own_field: count(counted[field])})
        else:
            estimate = {own_field: estimate_tokens(written.prompt)}
            await answer(exchange, estimate, {"x-gateway-estimated": "true"})
            return Outcome(from_provider=False)
        return ANSWERED

    def traits(self) -> Traits:
        return traits_of_prompt(self._asked, self._exchange)

    async def close(self) -> None:
        vars(self).pop("_asked", None)  # an error's traceback may keep this object for a while

    async def _ask(self, attempt: Attempt, written: Written) -> Json | None:
        """The provider's answer. None if it does not count tokens."""
        wire = WIRES[written.context.wire]
        endpoint = endpoints_of(attempt.target.provider, wire).count
        if endpoint is None:
            return None
        path, body = endpoint(written.outgoing.body, written.context)
        try:
            response = await send(self._exchange, attempt, wire, path, dumps(body))
        except GatewayError:
            if attempt.record.status in NO_SUCH_ROUTE:
                return None
            raise
        counted = await read_json(response, self._exchange, _LONGEST_ANSWER)
        attempt.record.accepted = True
        return counted
