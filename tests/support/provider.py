"""A provider on loopback that follows a script, and records what it was sent."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.replies import Turn, frames

RESET, HANG = object(), object()


@dataclass
class Raw:
    """A reply as steps: bytes or JSON to write, seconds to sleep, an event to wait for, RESET, HANG."""

    steps: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    before: object = None  # a step to take before the status line


def failure(status, message="It failed.", headers=None, **fields):
    return Raw([{"error": {"message": message, **fields}}], status, headers or {})


@dataclass
class Received:
    method: str
    path: str  # as it was sent, with the query
    headers: dict
    data: bytes
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    written: int = 0
    peer: tuple = ()

    @property
    def body(self):
        return json.loads(self.data)

    @property
    def wire(self):
        signs = {"/messages": "anthropic", "rawpredict": "anthropic", "generatecontent": "gemini"}
        signs |= {"/converse": "bedrock", "/responses": "openai-responses", "/api/chat": "ollama"}
        return next((w for sign, w in signs.items() if sign in self.path.lower()), "openai-chat")

    @property
    def streams(self):
        return "stream" in self.path.rpartition("/")[2] or bool(self.body.get("stream"))


class Provider:
    def __init__(self):
        self.requests = []
        self._script = [Turn("Hello.")]

    def play(self, *script):
        """One entry for each request, and the last for all that follow.

        An entry is a Turn, a Raw, or a function from the request to either.
        """
        self._script = list(script)

    @property
    def last(self):
        return self.requests[-1]

    async def start(self, tls=None):
        server = web.Server(self._answer, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls, backlog=1024).start()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def stop(self):
        await self._runner.cleanup()

    def answer_for_itself(self, received):
        """Questions that only a running Ollama could answer are no part of a script."""
        is_load = received.path == "/api/generate" and received.body.get("prompt") == ""
        if is_load or received.path.endswith(("/api/ps", "/api/show")):
            return web.Response(status=404)
        return None

    def next_reply(self, received):
        reply = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        reply = reply(received) if callable(reply) else reply
        if isinstance(reply, Turn):
            reply = Raw(frames(received.wire, reply, received.streams))
        return reply

    async def _answer(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = Received(request.method, request.raw_path, headers, await request.content.read())
        received.peer = request.transport.get_extra_info("peername")
        if (own_answer := self.answer_for_itself(received)) is not None:
            return own_answer
        self.requests.append(received)
        reply = self.next_reply(received)
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        try:
            await self._step(reply.before, request, response, received)
            await response.prepare(request)
            for step in reply.steps:
                await self._step(step, request, response, received)
        except ConnectionError:
            pass
        finally:
            received.closed.set()
        return response

    async def _step(self, step, request, response, received):
        if step is RESET:
            if request.transport:
                request.transport.close()
            raise ConnectionResetError
        if step is HANG or isinstance(step, asyncio.Event):
            await (asyncio.Event() if step is HANG else step).wait()
        elif isinstance(step, int | float):
            await asyncio.sleep(step)
        elif step is not None:
            data = step if isinstance(step, bytes) else json.dumps(step).encode()
            await response.write(data)
            received.written += len(data)
