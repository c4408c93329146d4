"""What a place to keep state must offer."""

from typing import Protocol


class Store(Protocol):
    """Keeps bytes by key. It is bounded, so it may forget any entry."""

    async def get(self, key: str) -> bytes | None:
        """The value, whose age then starts again."""

    async def put(self, key: str, value: bytes) -> None: ...

    async def take(self, key: str) -> bytes | None:
        """Removes the value, and returns it."""
