"""What generating and counting share: a request in a dialect, written for each attempt's target."""

from aiohttp import web
from msgspec.structs import replace

from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.core.prompt import Prompt, Target
from gateway.pipeline.request import Outgoing, parse_body, read_prompt, translate
from gateway.routing.balance import Conversation, conversation_of
from gateway.server.exchange import Exchange
from gateway.server.state import Gateway
from gateway.server.store import Resolved
from gateway.server.targets import target_for
from gateway.wires.base import Dialect

_KEEPS_RESPONSES = "openai-responses"


class Prompted(Exchange):
    def __init__(
        self, gateway: Gateway, request: web.BaseRequest, dialect: Dialect, model: str = ""
    ) -> None:
        """`model` is given where the path names it."""
        super().__init__(gateway, request, dialect)
        self.model = model
        self.prompt: Prompt | None = None  # let go of once there can be no further attempt
        self._resolved: Resolved | None = None

    async def read_json(self) -> Json:
        body = parse_body(await self.read_body())
        self.model = self.model or body.get("model", "")
        self.choose_by_name(self.model)
        return body

    def read(self, body: Json) -> tuple[Prompt, Conversation]:
        prompt = self.prompt = read_prompt(self.dialect, body)
        if self.dialect.name == _KEEPS_RESPONSES:
            self._resolved = self.gateway.store.resolve(self.caller.scope, body)
        if self._resolved and self._resolved.seed:
            return prompt, Conversation(self._resolved.seed, continuing=True)
        return prompt, conversation_of(prompt) if self.route.balances else Conversation(b"")

    def forget_prompt(self) -> None:
        self.prompt = self._resolved = None

    @property
    def issuer(self) -> str:
        """The account that a stored response belongs to."""
        provider = self.plan.destination.provider
        return f"{provider.name} {provider.keys.index(self.plan.key) if provider.keys else ''}"

    def write_for_target(self, ledger: Ledger) -> tuple[Prompt, Target, Outgoing]:
        prompt, resolved = self.prompt, self._resolved
        assert prompt is not None
        destination, foreign = self.plan.destination, False
        if resolved:
            keeps = destination.wire_for(prompt) == _KEEPS_RESPONSES
            if keeps and resolved.issuers <= {self.issuer}:
                own = {"previous_response_id": resolved.own_id} if resolved.own_id else {}
                prompt = replace(prompt, body={**prompt.body, **own})
            elif resolved.body is not None:
                prompt = read_prompt(self.dialect, resolved.body)
                foreign = keeps and bool(resolved.issuers - {"", self.issuer})
            else:
                assert resolved.miss is not None
                raise resolved.miss
        target = target_for(prompt, destination, self.route.options, ledger)
        target.without_reasoning = foreign or self.plan.without_reasoning
        if target.native:
            target.api_version = self.request.headers.get("anthropic-version", "")
        outgoing = translate(prompt, target)
        self.replayed_state = outgoing.replays_state
        return prompt, target, outgoing
