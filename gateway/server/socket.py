"""Joins an aiohttp WebSocket to `SocketTurns`, and is each turn's `Downstream`."""

import asyncio
import contextlib
from functools import partial
from typing import Any, cast

from aiohttp import WSCloseCode, WSMsgType, web
from msgspec.structs import replace

from gateway.core.errors import GatewayError, bad_request
from gateway.core.jsontext import loads
from gateway.endpoints.socket import SocketTurns
from gateway.memory.budget import Reservation
from gateway.proxy.downstream import Downstream, Head
from gateway.proxy.lifecycle import refuse
from gateway.proxy.runtime import Runtime
from gateway.server.body import too_large
from gateway.server.connections import Connection
from gateway.server.http import request_from, serve_http
from gateway.server.socket_intake import Intake
from gateway.store.socket_history import SocketHistory
from gateway.wires.interface import Dialect, SocketRules

_LONGEST_SILENCE_SECONDS = 15  # between pings, even where `keepalive` is off
_CLOSE_SECONDS = 1
_CLOSE_CODES = {413: WSCloseCode.MESSAGE_TOO_BIG, 429: WSCloseCode.TRY_AGAIN_LATER}


async def serve_socket(
    runtime: Runtime, given: web.BaseRequest, dialect: Dialect, rules: SocketRules
) -> web.StreamResponse:
    """Serves a WebSocket until it closes. A handshake that is refused gets an HTTP error."""
    # `Intake` limits a message's size, and could not if it were compressed.
    socket = web.WebSocketResponse(
        timeout=_CLOSE_SECONDS, autoping=False, compress=False, max_msg_size=0, decode_text=False
    )
    handshake = request_from(given, dialect, runtime)
    try:
        caller = runtime.admit_socket(handshake)
        if not socket.can_prepare(given):
            raise bad_request("This is not a valid WebSocket handshake.")
    except GatewayError as error:
        return await serve_http(runtime, given, dialect, partial(refuse, error.changed()))
    headers = given.headers.copy()
    for name, value in rules.turn_headers(headers).items():
        headers.popall(name, None)
        if value:
            headers[name] = value
    turns = SocketTurns(
        replace(handshake, method="POST", headers=headers),
        rules,
        SocketHistory(runtime.socket_histories, caller.name),
        partial(SocketDownstream, socket, rules),
        runtime,
    )
    with contextlib.suppress(ConnectionError):
        await _OpenSocket(socket, turns, rules, runtime).run(given)
    return socket


class _OpenSocket:
    """Reads frames and sends pings, until the client leaves, errs, or the gateway drains."""

    def __init__(
        self,
        socket: "web.WebSocketResponse[Any]",
        turns: SocketTurns,
        rules: SocketRules,
        runtime: Runtime,
    ) -> None:
        self._socket = socket
        self._turns = turns
        self._rules = rules
        self._runtime = runtime
        self._stop: asyncio.Future[GatewayError | None] = asyncio.Future()

    async def run(self, given: web.BaseRequest) -> None:
        runtime, config = self._runtime, self._runtime.setup.config
        runtime.open_sockets.add(self._end)
        intake = Intake(cast(Connection, given.protocol), runtime.memory, config.limits, self._end)
        reading = None
        try:
            await self._socket.prepare(given)
            reading = asyncio.create_task(self._read(intake))
            silence = min(config.defaults.keepalive, _LONGEST_SILENCE_SECONDS)
            while not await _either(reading, self._stop, silence):
                intake.check_pace()
                await self._socket.ping()
            if reading.done():
                reading.result()
            else:
                await self._close(reading, self._stop.result())
        finally:
            if reading:
                reading.cancel()
            intake.close()
            runtime.open_sockets.discard(self._end)
            await self._turns.close()

    def _end(self, error: GatewayError | None = None) -> None:
        if not self._stop.done():
            self._stop.set_result(error)

    async def _read(self, intake: Intake) -> None:
        while True:
            message = await self._socket.receive()
            if message.type in (WSMsgType.PING, WSMsgType.PONG):
                intake.took_control_frame(len(message.data))
                if message.type is WSMsgType.PING:
                    await self._socket.pong(message.data)
            elif message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                try:
                    async with intake.taking(len(message.data)) as reservation:
                        await self._take(message.data, reservation)
                except GatewayError as no_memory:
                    self._end(no_memory.changed())
            else:
                return
            del message  # or a large one would be kept until the next

    async def _take(self, data: bytes, reservation: Reservation) -> None:
        if len(data) > (limit := self._runtime.setup.config.limits.request_bytes):
            await self._turns.refuse(too_large(limit))
        elif not (frame := self._rules.read(data)).answer:
            await self._turns.begin(frame, data, reservation)
        elif reservation.can_spare(size := len(data) + 2 * len(frame.answer)):
            await reservation.resize(size)  # one copy is the socket's, until its client reads
            if frame.interrupts:
                self._turns.interrupt(frame.interrupts)
            await self._socket.send_frame(frame.answer, WSMsgType.TEXT)
        else:
            del frame
            await self._turns.refuse(self._runtime.memory.full())

    async def _close(self, reading: asyncio.Task[None], error: GatewayError | None) -> None:
        """After an error it closes at once. When draining, it lets the open turns end first."""
        if error:
            await self._turns.refuse(error)
            code = _CLOSE_CODES.get(error.status, WSCloseCode.POLICY_VIOLATION)
        else:
            idle = asyncio.create_task(self._turns.until_idle())
            await _either(reading, idle)
            idle.cancel()
            code = WSCloseCode.SERVICE_RESTART
        await self._socket.close(code=code)


async def _either(
    one: asyncio.Future[Any], other: asyncio.Future[Any], seconds: float | None = None
) -> bool:
    """Waits for one of two, and says whether that came in time."""
    done, _ = await asyncio.wait([one, other], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


class SocketDownstream(Downstream):
    """Writes one turn's reply as frames. What would be an HTTP error is an error frame."""

    def __init__(self, socket: "web.WebSocketResponse[Any]", rules: SocketRules, lane: str) -> None:
        super().__init__()
        self._socket = socket
        self._rules = rules
        self._lane = lane

    async def _write_whole(self, head: Head, body: bytes) -> None:
        frame = self._rules.error_frame(head.status, loads(body), head.headers, self._lane)
        await self._socket.send_frame(frame, WSMsgType.TEXT)

    async def _write_head(self, head: Head) -> None:
        """A turn has no headers."""

    async def _write(self, data: bytes) -> None:
        for frame in self._rules.frames(data, self._lane):
            await self._socket.send_frame(frame, WSMsgType.TEXT)

    async def _write_last(self, data: bytes) -> None:
        await self._write(data)

    def _abort(self) -> None:
        """The turn's last event has left, and the socket's other turns go on."""
