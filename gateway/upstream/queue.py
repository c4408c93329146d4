"""Keeps each provider within its `max_concurrent`. Other requests wait, in order of arrival."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable

from gateway.config.providers import Provider
from gateway.core.errors import Fault, GatewayError
from gateway.upstream.transport import Send, UpstreamRequest, UpstreamResponse, Watched


class Queue:
    """One provider's slots, and the requests that wait for one."""

    def __init__(self) -> None:
        self.limit: float = math.inf
        self.running = 0
        self.waiting: dict[int, asyncio.Future[None]] = {}  # by the number of their arrival

    async def enter(self, arrival: int) -> None:
        if self.running < self.limit:
            self.running += 1
            return
        turn = self.waiting[arrival] = asyncio.get_running_loop().create_future()
        try:
            await turn
        except asyncio.CancelledError:
            self.waiting.pop(arrival, None)
            if not turn.cancelled():  # its turn came in the same moment
                self.leave()
            raise

    def leave(self) -> None:
        self.running -= 1
        self.call_next()

    def call_next(self) -> None:
        while self.waiting and self.running < self.limit:
            turn = self.waiting.pop(min(self.waiting))
            if not turn.cancelled():
                self.running += 1
                turn.set_result(None)


class Queues:
    """The queues of all providers. They outlive a reload, as their requests do."""

    def __init__(self) -> None:
        self.by_provider: dict[str, Queue] = {}
        self.arrivals = itertools.count()

    def configure(self, providers: Iterable[Provider]) -> None:
        limits = {p.name: p.max_concurrent for p in providers if p.max_concurrent}
        queues = {name: Queue() for name in limits} | self.by_provider
        for name, queue in queues.items():
            queue.limit = limits.get(name, math.inf)
            queue.call_next()
        self.by_provider = {name: queues[name] for name in limits}


class Ticket:
    """One request's place in the order of arrival, which its retries and re-asks keep."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._arrival = next(queues.arrivals)

    async def send(
        self,
        send: Send,
        seconds: float,
        note_wait: Callable[[float], None],
        request: UpstreamRequest,
    ) -> UpstreamResponse:
        """Waits this long for one of the provider's slots, and sends. Closing the response frees it."""
        name = request.provider.name
        queue = self._queues.by_provider.get(name)
        if queue is None:
            return await send(request)
        began = time.monotonic()
        with contextlib.ExitStack() as slot:
            try:
                async with asyncio.timeout(seconds if math.isfinite(seconds) else None):
                    await queue.enter(self._arrival)
            except TimeoutError:
                message = f"Provider '{name}' had no free slot for {seconds:g} s (queue_timeout)."
                raise GatewayError(
                    Fault.QUEUE_TIMEOUT, 503, message, code="queue_timeout", retry_after=1
                ) from None
            finally:
                note_wait(time.monotonic() - began)
            slot.callback(queue.leave)
            return Watched(await send(request), on_close=slot.pop_all().close)
