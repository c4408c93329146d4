"""The operation that counts a prompt's tokens: by its provider if that can, else by estimate."""

from gateway.core.errors import GatewayError
from gateway.core.fields import count
from gateway.core.jsontext import Json, dumps
from gateway.endpoints.prompts import Routed, destination_of, read_client_prompt, traits_of_prompt
from gateway.pipeline.client_prompt import ClientPrompt, WrittenPrompt, write_prompt
from gateway.pipeline.endings import Complete
from gateway.pipeline.estimate import estimate_tokens
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import NO_SUCH_ROUTE, read_json, send
from gateway.routing.learned import Traits
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import PathRequest

_LONGEST_ANSWER = 2**20


async def count_tokens(path: PathRequest, exchange: Exchange, setup: Setup) -> "Count":
    """The endpoint."""
    return Count(*await read_client_prompt(exchange, setup, path), exchange)


class Count(Operation):
    """Answers with the number of tokens in a prompt."""

    name = "count_tokens"
    failures_count = False  # a provider may refuse this alone

    def __init__(self, asked: ClientPrompt, routed: Routed, exchange: Exchange) -> None:
        super().__init__(exchange, routed.route, routed.conversation)
        self._asked = asked
        self._routed = routed

    async def _run(self, attempt: Attempt) -> Complete:
        written = write_prompt(self._asked, destination_of(attempt, self.exchange, self._routed))
        attempt.same_wire = written.context.same_wire
        counted = await self._ask(attempt, written)
        field = WIRES[written.context.wire].count_field
        own_field = WIRES[self.exchange.request.dialect.name].count_field
        if field not in counted:
            estimate = dumps({own_field: estimate_tokens(written.prompt)})
            return Complete(last=estimate, headers={"x-gateway-estimated": "true"}, is_local=True)
        return Complete(
            last=dumps(counted if attempt.same_wire else {own_field: count(counted[field])})
        )

    def traits(self) -> Traits:
        return traits_of_prompt(self._asked, self.exchange, self.route)

    def close(self) -> None:
        vars(self).pop("_asked", None)  # an error's traceback may keep this object for a while

    async def _ask(self, attempt: Attempt, written: WrittenPrompt) -> Json:
        """The provider's answer. It is empty if the provider does not count tokens."""
        wire = WIRES[written.context.wire]
        endpoint = endpoints_of(attempt.target.provider, wire).count
        if endpoint is None:
            return {}
        path, body = endpoint(written.outgoing.body, written.context)
        try:
            response = await send(self.exchange, attempt, wire, path, dumps(body))
        except GatewayError as error:
            if error.upstream_status in NO_SUCH_ROUTE:
                return {}
            raise
        counted = await read_json(response, self.exchange, _LONGEST_ANSWER)
        attempt.accepted = True
        return counted
