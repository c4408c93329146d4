"""Carries a case's requests and replies through a running gateway."""

import random
from itertools import pairwise

import aiohttp

from tests.conformance.clients.base import Reply
from tests.conformance.faults import Failed
from tests.conformance.judge import judge_delivery
from tests.support.provider import RESET, Raw
from tests.support.replies import Turn

_CUTS = 3
_PAUSE_SECONDS = 0.001  # lets the gateway read each piece on its own
_TIMEOUT = aiohttp.ClientTimeout(total=60)


class Rig:
    """A gateway and its provider. The seed decides where replies are cut into pieces."""

    def __init__(self, gateway, provider, seed):
        self._gateway, self._provider = gateway, provider
        self._random = random.Random(seed)

    async def play(self, case, client, body, stream):
        """The gateway's reply to a request that the provider answers with a case's response."""
        return await self._send(client, case.wire, body, stream, self._in_pieces(case.response))

    async def forward(self, client, wire, body):
        """The body that a provider of this wire gets for a request."""
        await self._send(client, wire, body, False, Turn("Done."))
        judge_delivery(wire, self._provider.last)
        return self._provider.last.body

    async def _send(self, client, wire, body, stream, answer):
        self._provider.requests.clear()
        self._provider.play(answer)
        path, body = client.address(body, wire, stream)
        try:
            async with self._gateway.post(
                path, body, headers=client.headers, timeout=_TIMEOUT
            ) as response:
                reply = Reply(response.status, response.content_type, await response.read())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Failed(f"no whole reply: {error!r}") from None
        Failed.unless(self._provider.requests, f"the provider was never asked: {reply.body!r}")
        return reply

    def _in_pieces(self, response):
        data, steps = response.data, []
        cuts = sorted(self._random.randrange(len(data) + 1) for _ in range(_CUTS))
        for start, end in pairwise([0, *cuts, len(data)]):
            steps += [data[start:end], _PAUSE_SECONDS]
        steps[-1:] = [_PAUSE_SECONDS, RESET] if response.abort else []
        return Raw(steps, response.status, {"content-type": response.content_type})
