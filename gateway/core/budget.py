"""Limits how much of a reply is held in memory."""

from gateway.core.errors import over_limit


class MemoryBudget:
    """Counts the bytes that one attempt holds, and fails the reply past `limits.held_bytes`."""

    __slots__ = ("_held", "_limit")

    def __init__(self, limit: int = 2**25) -> None:
        self._limit = limit
        self._held = 0

    def hold(self, size: int) -> None:
        """Takes `size` more bytes; a negative size gives them back."""
        self._held += size
        if self._held > self._limit:
            raise over_limit("The held part of the reply", "held_bytes", self._limit)
