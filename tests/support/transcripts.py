"""Runs a request's life with no sockets, and writes down what happened when.

Tests that use it are marked `looptime`, which makes the event loop's clock jump over every wait.
"""

import asyncio
import json
import os
import re
from functools import partial

from gateway.config.load import load
from gateway.core.errors import Fault, GatewayError
from gateway.endpoints.generate import generate
from gateway.proxy.downstream import Discarded
from gateway.proxy.lifecycle import serve
from gateway.proxy.request import Request
from gateway.proxy.runtime import Runtime
from gateway.telemetry.observer import Telemetry
from gateway.wires import DIALECTS
from gateway.wires.interface import PathRequest
from tests.support.gateways import QUESTION
from tests.support.provider import HANG, RESET


class _Response:
    def __init__(self, raw):
        self.status, self.headers = raw.status, raw.headers
        self._steps = iter(raw.steps)

    async def read(self):
        for step in self._steps:
            if data := await _take(step):
                return data
        return b""

    def close(self, *, complete=False):
        pass


async def _take(step):
    if step is RESET:
        raise GatewayError(Fault.CONNECTION, 502, "Reset.", code="upstream_disconnected")
    if step is HANG:
        await asyncio.Event().wait()
    if isinstance(step, int | float):
        return await asyncio.sleep(step)
    return json.dumps(step).encode() if isinstance(step, dict) else step


class _Providers:
    """A Transport that plays each provider's `Raw` replies in order, and then the last again."""

    def __init__(self, scripts, note):
        self._scripts, self._note = scripts, note
        self.bodies = []

    async def send(self, request):
        name, script = request.provider.name, self._scripts[request.provider.name]
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        self._note(f"ask {name} with {key}" if key else f"ask {name}")
        self.bodies.append(json.loads(request.body))
        raw = script.pop(0) if len(script) > 1 else script[0]
        await _take(raw.before)
        return _Response(raw)

    def secrets_of(self, provider):
        return provider.secrets

    def reconfigure(self):
        pass


class _Client(Discarded):
    def __init__(self, note, read_seconds):
        super().__init__()
        self._note, self._read_seconds = note, read_seconds

    async def _write_head(self, head):
        await super()._write_head(head)
        self._note(f"client: status {head.status}")

    async def _write(self, data):
        await super()._write(data)
        if words := _in_words(data.decode()):
            self._note(f"client: {words}")
        await asyncio.sleep(self._read_seconds)


def _in_words(text):
    """The gist of what a Chat client was sent."""
    signs = {
        r'"content":"([^"]+)"': "text {}",
        r'"name":"(\w+)"': "call {}",
        r'"finish_reason":"(\w+)"': "finish {}",
        r'"error":.*"code":"?(\w+)': "error {}",
        r": keep-alive": "keep-alive",
    }
    return ", ".join(
        words.format(found) for sign, words in signs.items() for found in re.findall(sign, text)
    )


class ScriptedGateway:
    """A gateway whose route `m` goes to each of the scripted providers in turn."""

    def __init__(self, folder, scripts, keys=None, **options):
        config = {
            "store": "memory",  # the fake clock does not wait for a thread
            "providers": {
                name: {"wire": "openai-chat", "base_url": f"http://{name}", "api_key": keys}
                for name in scripts
            },
            "models": {"m": {"targets": [f"{name}/x" for name in scripts], **options}},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        self._clock = asyncio.get_running_loop().time
        self.providers = _Providers(scripts, self._note)
        self._log = folder / "log"
        self._descriptor = os.open(self._log, os.O_WRONLY | os.O_CREAT)
        config = load(str(folder / "config.yaml"), environ={})
        self.runtime = Runtime(config, self.providers, Telemetry(self._descriptor))
        self.runtime.health.now = self._clock

    def _note(self, what):
        self.transcript.append((round(self._clock() - self._began, 3), what))

    async def ask(self, stream=True, read_seconds=0, **fields):
        """The transcript of one Chat request, as (seconds since it came, what happened)."""
        body = json.dumps({"model": "m", "messages": QUESTION, "stream": stream, **fields})

        async def read_body(reservation):
            return body.encode()

        self.transcript, self._began = [], self._clock()
        request = Request(id="r", dialect=DIALECTS["openai-chat"], read_body=read_body)
        endpoint = partial(generate, PathRequest("generate"))
        await serve(request, endpoint, _Client(self._note, read_seconds), self.runtime)
        return self.transcript

    def log_lines(self):
        self.runtime.telemetry.logs.drain()
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def close(self):
        self.runtime.telemetry.close()
        os.close(self._descriptor)
