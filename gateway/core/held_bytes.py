"""Limits how much of a reply is held in memory."""

from gateway.core.errors import over_limit

EVENT_BYTES = 64  # about what a held event costs beside its text


class HeldBytes:
    """Counts the bytes that one attempt holds, and fails the reply past `limits.held_bytes`."""

    def __init__(self, limit: int = 2**25) -> None:
        self.limit = limit
        self.held = 0

    def hold(self, size: int) -> None:
        """Takes `size` more bytes; a negative size gives them back."""
        self.held += size
        if self.held > self.limit:
            raise over_limit("The held part of the reply", "held_bytes", self.limit)
