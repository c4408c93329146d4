"""Runs the turns of one WebSocket. Each is a request of its own, with the life of any other.

Turns in one lane run in order, and lanes run side by side.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gateway.core.errors import GatewayError, bad_request, gateway_full
from gateway.core.events import Finish, Start, Usage
from gateway.endpoints.generate import generate
from gateway.endpoints.prompts import read_client_prompt, set_input_aside
from gateway.memory.budget import Reservation, Use
from gateway.proxy.downstream import Downstream, Head, Seen
from gateway.proxy.exchange import Exchange
from gateway.proxy.lifecycle import Endpoint, refuse, serve
from gateway.proxy.request import Request, request_id
from gateway.proxy.runtime import Runtime, Setup
from gateway.store.response_entry import ProviderCopy
from gateway.store.socket_history import Lane, SocketHistory
from gateway.wires.interface import ClientFrame, PathRequest, SocketRules

_MOST_RUNNING = 16
_MOST_OPEN = 256  # running or waiting; past this the socket is not read
_MOST_NAMED_LANES = 32
_NO_ROOM = "limits.open_bytes has no room for this turn to wait behind the socket's others."


class _Body:
    """A frame that waits for its turn, with its reservation."""

    def __init__(self, data: bytes, reservation: Reservation) -> None:
        self._data = data
        self._reservation = reservation

    async def read(self, reservation: Reservation) -> bytes:
        """Hands both over to its request."""
        data, self._data = self._data, b""
        reservation.take_over(self._reservation)
        return data

    def drop(self) -> None:
        self._data = b""
        self._reservation.release()


class SocketTurns:
    """The turns that one socket has open. `downstream_for` makes the way out for one in a lane."""

    def __init__(
        self,
        handshake: Request,
        rules: SocketRules,
        history: SocketHistory,
        downstream_for: Callable[[str], Downstream],
        runtime: Runtime,
    ) -> None:
        self._handshake = handshake
        self._path = PathRequest("generate", unwrap=rules.request_in)
        self._history = history
        self._downstream_for = downstream_for
        self._runtime = runtime
        self._lanes = {"": asyncio.Lock()}  # each lets its waiters through in order
        self._running = asyncio.Semaphore(_MOST_RUNNING)
        self._open: dict[asyncio.Task[None], tuple[str, Downstream]] = {}  # with their lanes

    async def begin(self, frame: ClientFrame, data: bytes, arrived: Reservation) -> None:
        """Queues a turn. A frame that is no turn is refused at once."""
        if error := frame.error or self._open_lane(frame.lane):
            await self.refuse(error, frame.lane)
            return
        endpoint: Endpoint = partial(_warm_up if frame.warms_up else generate, self._path)
        if self._must_wait(frame.lane):  # it may not hold memory that the turn before it needs
            reservation = self._runtime.memory.reserve(Use.SPARE)
            arrived.release()
            if not reservation.try_resize(len(data)):
                data, endpoint = b"", partial(refuse, gateway_full(_NO_ROOM))
        else:
            reservation = self._runtime.memory.reserve(Use.PROMPT)
            reservation.take_over(arrived)
        body, downstream = _Body(data, reservation), self._downstream_for(frame.lane)
        turn = asyncio.create_task(self._run(frame, body, endpoint, downstream))
        self._open[turn] = frame.lane, downstream
        turn.add_done_callback(self._open.pop)
        turn.add_done_callback(lambda _: body.drop())
        if len(self._open) >= _MOST_OPEN:
            await asyncio.wait(self._open, return_when=asyncio.FIRST_COMPLETED)

    async def refuse(self, error: GatewayError, lane: str = "") -> None:
        """Answers a frame with an error, which is logged and counted as a request."""
        request = replace(self._handshake, id=request_id(), lane=Lane(lane, self._history))
        await serve(request, partial(refuse, error), self._downstream_for(lane), self._runtime)

    def interrupt(self, response_id: str) -> None:
        """Ends the turn that has this response, if it is still open."""
        for _, downstream in self._open.values():
            if downstream.interrupt:
                downstream.interrupt(response_id)

    async def until_idle(self) -> None:
        while self._open:
            await asyncio.wait(self._open)

    async def close(self) -> None:
        """Ends the open turns, which closes their upstreams, and forgets the socket's responses."""
        for turn in self._open:
            turn.cancel()
        try:
            await self.until_idle()
        finally:
            await self._history.clear()

    def _must_wait(self, lane: str) -> bool:
        """Whether a new turn would stand behind one that has not sent its last event."""
        busy = [
            name for name, downstream in self._open.values() if downstream.seen is not Seen.ENDED
        ]
        return lane in busy or len(busy) >= _MOST_RUNNING

    def _open_lane(self, name: str) -> GatewayError | None:
        if name not in self._lanes:
            if len(self._lanes) > _MOST_NAMED_LANES:
                message = f"A socket may have {_MOST_NAMED_LANES} named lanes. Use one again."
                return bad_request(message, "stream_id", code="websocket_stream_limit_reached")
            self._lanes[name] = asyncio.Lock()
        return None

    async def _run(
        self, frame: ClientFrame, body: _Body, endpoint: Endpoint, downstream: Downstream
    ) -> None:
        async with self._lanes[frame.lane], self._running:
            lane = Lane(frame.lane, self._history)
            request = replace(self._handshake, id=request_id(), read_body=body.read, lane=lane)
            await serve(request, endpoint, downstream, self._runtime)
            if downstream.has_failed:
                await self._history.evict(frame.previous_id, frame.lane)


async def _warm_up(path: PathRequest, exchange: Exchange, setup: Setup) -> None:
    """The endpoint for a turn that only gives input, for a later turn to go on from."""
    asked, routed = await read_client_prompt(exchange, setup, path)
    assert routed.stored is not None
    if asked.resolved and asked.resolved.miss:
        raise asked.resolved.miss.changed()
    exchange.observer.record.stream = True
    writer = exchange.request.dialect.writer(asked.prompt, routed.model)
    events = writer.write([Start(), Usage(), Finish("stop")])
    # It has no seed, as the first real turn decides where the conversation goes.
    new_response = set_input_aside(asked, routed.stored, exchange, seed=b"")
    await new_response.commit(routed.stored.references.storable(writer), ProviderCopy())
    exchange.downstream.prepare_stream(Head(200, {}))
    await exchange.downstream.end(events + writer.end())
