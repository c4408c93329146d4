"""What a WebSocket remembers: the latest response of each lane, with all that led to it.

Clients ask for this with `store: false`, so it stays in the process's memory, whatever the
config's `store` is, and goes when the socket closes.
"""

import math
import secrets

from msgspec import Struct

from gateway.memory.budget import Reservation
from gateway.store.interface import Kind
from gateway.store.memory import MemoryStore
from gateway.store.view import StoreView


class SocketHistory:
    """One socket's part of the memory that all sockets share."""

    def __init__(self, shared: MemoryStore, client: str) -> None:
        self._shared = shared
        self._client = client
        self._prefix = secrets.token_hex(8)
        self._latest: dict[str, str] = {}  # each lane's response id

    async def find(self, response_id: str, lane: str, reservation: Reservation) -> bytes | None:
        """What is kept for a response, in this lane or else in another."""
        for name in (lane, *self._latest):
            if self._latest.get(name) == response_id:
                return await StoreView(self._shared, reservation).get(
                    Kind.RESPONSES, self._client, self._prefix + name
                )
        return None

    async def keep(self, response_id: str, lane: str, value: bytes) -> None:
        self._latest[lane] = response_id
        await self._shared.put(Kind.RESPONSES, self._client, self._prefix + lane, value, math.inf)

    async def evict(self, response_id: str, lane: str) -> None:
        """Forgets a response, if it is this lane's."""
        if self._latest.get(lane) == response_id:
            del self._latest[lane]
            await self._shared.delete(Kind.RESPONSES, self._client, self._prefix + lane)

    async def clear(self) -> None:
        for lane, response_id in list(self._latest.items()):
            await self.evict(response_id, lane)


class Lane(Struct, frozen=True):
    """Where a turn runs. The lane with no name is the one for turns that give none."""

    name: str
    history: SocketHistory
