"""A running gateway: in the test's own event loop, or as a process of its own."""

import asyncio
import json
import os
import re
import socket
import sys

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from gateway.config.load import load
from gateway.server.listeners import Listeners
from gateway.server.run import new_runtime
from tests.support.installs import ROOT, clean_environment
from tests.support.replies import EVERY_WIRE

PROVIDER_KEY = "provider-key-0123"
MODELS = {
    "openai-chat": "some-model",
    "openai-responses": "gpt-5.5",
    "anthropic": "claude-sonnet-4-5",
    "gemini": "gemini-3-pro-preview",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "ollama": "local-model",
}
QUESTION = [{"role": "user", "content": "Hi."}]


def every_wire(url, **more):
    """A config with a provider and a model for each wire, both named after it."""
    return {
        "providers": {w: {"wire": w, "base_url": url, "api_key": PROVIDER_KEY} for w in EVERY_WIRE},
        "models": {wire: f"{wire}/{model}" for wire, model in MODELS.items()},
        **more,
        "defaults": {"retries": 0, "max_retry_wait": "50ms", **more.get("defaults", {})},
    }


async def eventually(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not (await result if asyncio.iscoroutine(result := condition()) else result):
            await asyncio.sleep(0.01)


class Running:
    def __init__(self, folder, config):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config_file, self.log_file = folder / "config.yaml", folder / "log"
        self.write_config(config)
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    def write_config(self, config):
        ports = {"listen": "127.0.0.1:0", "admin_listen": "127.0.0.1:0"}
        self.config_file.write_text(json.dumps(ports | config))

    def post(self, path, body=None, **options):
        return self.http.post(self.url + path, json=body, **options)

    def chat(self, model="openai-chat", headers=None, **fields):
        body = {"model": model, "messages": QUESTION, **fields}
        return self.post("/v1/chat/completions", body, headers=headers)

    async def ask(self, model="openai-chat", headers=None, **fields):
        """A Chat request's reply, with its body read into `.data`."""
        async with self.chat(model, headers, **fields) as reply:
            reply.data = await reply.text()
            return reply

    async def metrics_text(self):
        async with self.http.get(self.admin_url + "/metrics") as reply:
            return await reply.text()

    async def samples(self):
        families = text_string_to_metric_families(await self.metrics_text())
        return [sample for family in families for sample in family.samples]

    async def metric(self, name, **labels):
        samples = await self.samples()
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def log_lines(self, event="request"):
        lines = [json.loads(x) for x in self.log_file.read_text().splitlines() if x[:1] == "{"]
        return [line for line in lines if line["event"] == event]


class InProcess(Running):
    async def start(self, environ=None):
        self._log = os.open(self.log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.runtime = new_runtime(load(str(self.config_file), environ=environ or {}), self._log)
        self.listeners = Listeners(self.runtime)
        await self.listeners.open()
        self.url = f"http://{self.listeners.address}"
        self.admin_url = f"http://{self.listeners.admin_address or self.listeners.address}"
        return self

    def log_lines(self, event="request"):
        self.runtime.telemetry.logs.drain()
        return super().log_lines(event)

    async def stop(self):
        if not self.http.closed:
            await self.http.close()
            await self.listeners.close()
            await self.runtime.close()
            os.close(self._log)


class Process(Running):
    async def start(self, environ=None, log=None):
        with self.log_file.open("ab") as log_file:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "gateway", "serve", "--config", self.config_file),
                stdout=asyncio.subprocess.PIPE,
                stderr=log_file if log is None else log,
                env=clean_environment(self.folder, **(environ or {})),
                cwd=ROOT,
            )
        first_line = (await self.process.stdout.readline()).decode()
        assert "listening" in first_line, self.log_file.read_text()
        self.url = re.search(r"listening on (\S+)", first_line)[1]
        banner = (await self.process.stdout.readuntil(b"providers:")).decode()
        admin = re.search(r"metrics and probes: (\S+:\d+)", banner)
        self.admin_url = f"http://{admin[1]}" if admin else self.url
        return self

    async def stop(self):
        await self.http.close()
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def memory_of(pid, field="VmRSS"):
    """In bytes. Linux only."""
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(rf"{field}:\s*(\d+)", status.read())[1]) * 1024
