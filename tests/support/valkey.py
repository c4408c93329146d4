"""A real Valkey or Redis server on loopback."""

import asyncio
import shutil

import pytest
from valkey import exceptions
from valkey.asyncio import Valkey

from tests.support.gateways import eventually, free_port

PROGRAM = shutil.which("valkey-server") or shutil.which("redis-server")
needs_valkey = pytest.mark.skipif(not PROGRAM, reason="needs valkey-server or redis-server")


class ValkeyServer:
    """It keeps its data in `folder` across a restart, as the docs advise."""

    def __init__(self, folder, password=""):
        self._folder, self._password, self._port = folder, password, free_port()
        self.url = f"valkey://{f':{password}@' if password else ''}127.0.0.1:{self._port}"
        self.client = Valkey.from_url(self.url)

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *(PROGRAM, "--bind", "127.0.0.1", "--port", str(self._port), "--dir", self._folder),
            *("--save", "", "--appendonly", "yes", "--requirepass", self._password),
            stdout=asyncio.subprocess.DEVNULL,
        )
        await eventually(self._answers)
        return self

    async def _answers(self):
        try:
            return await self.client.ping()
        except exceptions.ConnectionError:
            return False

    async def kill(self):
        await self.client.aclose()
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.kill()
