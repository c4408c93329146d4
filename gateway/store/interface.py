"""What a place to keep state must offer."""

from typing import Protocol


class Store(Protocol):
    """Keeps bytes by owner and key. When it is full, the owner who has the most loses some."""

    async def get(self, owner: str, key: str) -> bytes | None:
        """The value, whose age then starts again."""

    async def put(self, owner: str, key: str, value: bytes) -> None: ...
