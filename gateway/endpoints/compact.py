"""The operation that compacts a history: by its provider if that can, else by a summary."""

from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps
from gateway.endpoints.generate import Generate
from gateway.endpoints.prompts import Routed, destination_of, read_client_prompt
from gateway.pipeline.client_prompt import ClientPrompt, write_prompt
from gateway.pipeline.endings import Complete, Failed, Tally
from gateway.proxy.exchange import Attempt, Exchange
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
    asked, routed = await read_client_prompt(
        exchange, setup, replace(path, unwrap=rules.request_in)
    )
    return Compact(asked, routed, exchange, rules)


class Compact(Generate):
    """Generates a summary, unless the target has a route of its own for compacting."""

    name = "responses/compact"
    keeps_reply = False

    def __init__(
        self, asked: ClientPrompt, routed: Routed, exchange: Exchange, rules: Compacting
    ) -> None:
        writer = rules.writer(asked.filled_body or asked.prompt.body)
        super().__init__(replace(asked, wants_summary=True), routed, writer, exchange)
        self._rules = rules

    async def _run(self, attempt: Attempt) -> Complete | Failed:
        self._translator.next_attempt(asks_again=attempt.asks_again)
        return await self._ask_provider(attempt) or await super()._run(attempt)

    async def _ask_provider(self, attempt: Attempt) -> Complete | None:
        """None if the provider has no such route."""
        exchange, asked = self.exchange, replace(self._translator.asked(), wants_summary=False)
        wire = WIRES[attempt.target.wire_for(asked.prompt)]
        path = endpoints_of(attempt.target.provider, wire).compact_path
        if not path:
            return None
        written = write_prompt(asked, destination_of(attempt, exchange, self._routed))
        attempt.same_wire = written.context.same_wire
        # The route takes few fields, so none is sent that the client did not.
        body = {k: value for k, value in written.outgoing.body.items() if k in asked.prompt.body}
        try:
            response = await send(exchange, attempt, wire, path, dumps(body), runs_model=True)
        except GatewayError as error:
            if error.upstream_status in NO_SUCH_ROUTE:
                return None
            raise
        compacted = await read_json(response, exchange)
        usage, attempt.accepted = self._rules.usage_of(compacted, attempt.ledger), True
        return Complete(last=dumps(compacted), tally=Tally(usage=usage))
