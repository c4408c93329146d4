"""Sends the soak's requests, judges each reply, and counts what was seen to happen."""

import asyncio
import itertools
import json
from collections import Counter

from tests.soak.clients import read_reply, request_for, with_settings
from tests.soak.model import turn_for
from tests.support.replies import DIALECTS, WIRES

ABORT_CHANCE = 0.05
STEADY_ROUTES = [
    *WIRES,
    *WIRES,
    "pool",
    "pool",
    *(f"{server}-{wire}" for server in ("enforced", "choosy") for wire in WIRES),
]
REASKS = ("re-ask", "re-ask after text had left", "re-ask after a sibling call had left")


def is_right(got, turn):
    """A reply is the whole turn, or a part of it from the start and then an error."""
    calls = [call[2] for call in turn.calls]
    if got.finished:
        return (got.text, got.calls) == (turn.text, calls)
    return got.failed and got.calls == calls[: len(got.calls)] and turn.text.startswith(got.text)


class Traffic:
    def __init__(self, gateway, random):
        self.gateway, self.random = gateway, random
        self.outcomes = Counter()  # "ok", "told" of an error, or "aborted" by the client
        self.happened = Counter()
        self.wrong = []
        self.numbers = itertools.count()
        self._open = {}  # by number: the dialect, the stream so far, and the kinds of re-ask

    async def steady(self, count, concurrency):
        left = iter(range(count))

        async def worker():
            pick = self.random
            for _ in left:
                patience = pick.random() / 2 if pick.random() < ABORT_CHANCE else None
                await self.ask(pick.choice(STEADY_ROUTES), patience=patience)

        await asyncio.gather(*(worker() for _ in range(concurrency)))

    async def ask(self, route, *, padding="", dialect=None, patience=None):
        """Makes one request, and returns its outcome. The client leaves after `patience` seconds."""
        number, stream = next(self.numbers), self.random.random() < 0.7
        dialect = dialect or self.random.choice(DIALECTS)
        path, body = request_for(dialect, route, stream, f"number {number} {padding}")
        data = json.dumps(with_settings(dialect, body), ensure_ascii=False).encode()
        received, reasks = bytearray(), set()
        self._open[number] = (dialect, received if stream else b"", reasks)
        try:
            async with asyncio.timeout(patience), self.gateway.post(path, data=data) as reply:
                async for piece in reply.content.iter_any():
                    received += piece
        except TimeoutError:
            outcome = "aborted"
        else:
            got = read_reply(dialect, stream, reply.status, received)
            outcome = "ok" if got.finished else "told"
            if not is_right(got, turn_for(number)):
                self.wrong.append((number, route, dialect, stream, got))
            elif got.finished:
                self.happened.update(reasks)
        del self._open[number]
        self.outcomes[outcome] += 1
        return outcome

    def note_reask(self, number):
        """Looks at what a client already has, at the moment when the model is asked again."""
        if number in self._open:
            dialect, received, reasks = self._open[number]
            got = read_reply(dialect, True, 200, received.rpartition(b"\n")[0])
            reasks.update(itertools.compress(REASKS, (True, got.text, got.calls)))
