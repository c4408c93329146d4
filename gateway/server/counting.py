"""A request to count a prompt's tokens: forwarded where the target can, and estimated elsewhere."""

from aiohttp import web

from gateway.core.errors import bad_reply
from gateway.core.jsontext import Json, dumps, loads
from gateway.pipeline.estimate import estimate_tokens
from gateway.server import endpoints
from gateway.server.prompted import Prompted
from gateway.server.upstream import read_all, read_failure
from gateway.telemetry.record import AttemptRecord
from gateway.wires import WIRES
from gateway.wires.base import count, mapping
from gateway.wires.gemini.names import camel

_NO_SUCH_ROUTE = (404, 405, 501)
_LONGEST_ANSWER = 2**20


class Counting(Prompted):
    operation = "count_tokens"

    async def serve(self) -> web.StreamResponse:
        body = await self.read_json()
        prompt, conversation = self.read(mapping(camel(body).get("generateContentRequest")) or body)
        prompt.stream = False
        return await self.run_attempts(conversation)

    async def attempt(self, record: AttemptRecord) -> web.StreamResponse:
        prompt, target, outgoing = self.write_for_target(record.ledger)
        counting = WIRES[target.wire].counting
        if counting is not None:
            provider = self.plan.destination.provider
            url, body = endpoints.counting_request(provider, target, outgoing.body)
            headers = self.upstream_headers(target.wire, target.native)
            reply = await self.send_upstream(url, headers, dumps(body))
            try:
                if reply.status == 200:
                    counted = _parsed(await read_all(reply, _LONGEST_ANSWER))
                    record.accepted = True
                    if target.native:
                        return self.json(counted)
                    if counting.field in counted:
                        return self._answer(count(counted[counting.field]))
                elif reply.status not in _NO_SUCH_ROUTE:
                    error, _ = await read_failure(reply, self.secrets())
                    error.body = error.body if target.native else None
                    raise error
            finally:
                reply.close()
        response = self._answer(estimate_tokens(prompt))
        response.headers["x-gateway-estimated"] = "true"
        return response

    def _answer(self, tokens: int) -> web.Response:
        own = WIRES[self.dialect.name].counting
        assert own is not None
        return self.json({own.field: tokens})


def _parsed(data: bytes) -> Json:
    try:
        return mapping(loads(data))
    except ValueError:
        raise bad_reply("The provider's token count is not JSON.") from None
