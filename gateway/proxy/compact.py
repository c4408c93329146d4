"""The operation that compacts a history: by its provider if that can, else by a summary."""

from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps
from gateway.proxy.answers import answer
from gateway.proxy.exchange import ANSWERED, Attempt, Exchange, Outcome
from gateway.proxy.generate import Generate
from gateway.proxy.prompts import ClientPrompt, read_client_prompt, write_prompt
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import NO_SUCH_ROUTE, read_json, send
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import Compacting, PathRequest


async def compact(path: PathRequest, exchange: Exchange, setup: Setup) -> "Compact":
    """The endpoint."""
    rules = exchange.request.dialect.compacting
    assert rules is not None
    exchange.observer.record.dialect = "openai-other"
    asked = await read_client_prompt(exchange, setup, replace(path, unwrap=rules.request_in))
    return Compact(asked, exchange, rules)


class Compact(Generate):
    """Generates a summary, unless the target has a route of its own for compacting."""

    name = "responses/compact"

    def __init__(self, asked: ClientPrompt, exchange: Exchange, rules: Compacting) -> None:
        whole = (asked.resolved and asked.resolved.body) or asked.prompt.body
        super().__init__(replace(asked, wants_summary=True), exchange, writer=rules.writer(whole))
        self._rules = rules

    async def run(self, attempt: Attempt) -> Outcome:
        if await self._compacted_by_provider(attempt):
            return ANSWERED
        return await super().run(attempt)

    async def _compacted_by_provider(self, attempt: Attempt) -> bool:
        exchange, asked, record = self._exchange, self._prompt.get(), attempt.record
        assert asked is not None
        wire = WIRES[attempt.target.wire_for(asked.prompt)]
        path = endpoints_of(attempt.target.provider, wire).compact_path
        if not path:
            return False
        written = write_prompt(replace(asked, wants_summary=False), exchange, attempt).outgoing.body
        # The route takes few fields, so none is sent that the client did not.
        body = {name: value for name, value in written.items() if name in asked.prompt.body}
        try:
            response = await send(exchange, attempt, wire, path, dumps(body), runs_model=True)
        except GatewayError:
            if record.status not in NO_SUCH_ROUTE:
                raise
            record.status = 0
            exchange.ticket.give_back()
            return False
        compacted = await read_json(response, exchange)
        record.accepted, record.usage = True, self._rules.usage_of(compacted, record.ledger)
        record.charge(record.usage)
        exchange.deadlines.lift()
        await answer(exchange, compacted)
        return True
