"""Shares `limits.open_bytes` among the open requests, which wait for their turn at it.

A request is charged as its bytes arrive, so one that only declares a size holds nothing. Requests
that are half read could then all wait for each other. So one request at a time may stand outside
the budget, and the process holds at most the budget and that one request.
"""

import asyncio

from msgspec import Struct

from gateway.core.errors import Fault, GatewayError

_SMALL_BYTES = 2**22  # a quarter of the budget is kept for requests up to this size
_LONGEST_WAIT_SECONDS = 60


class SharedMemory:
    """The budget, and the requests that wait for it, in order of arrival."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0  # by all but the outsider
        self.outsider: Charge | None = None
        self._waiting: dict[asyncio.Future[None], tuple[Charge, int]] = {}

    @property
    def total(self) -> int:
        return self.used + (self.outsider.size if self.outsider else 0)

    def grant(self, charge: "Charge", size: int) -> bool:
        """Gives a charge another size, if there is room for that."""
        room = self.limit if size <= _SMALL_BYTES else self.limit * 3 // 4
        if charge is self.outsider:
            if self.used + size <= room or not size:
                self.used, self.outsider = self.used + size, None
        elif size <= charge.size or self.used - charge.size + size <= room:
            self.used += size - charge.size
        elif self.outsider is None:
            self.used, self.outsider = self.used - charge.size, charge
        else:
            return False
        charge.size = size
        return True

    async def wait(self, charge: "Charge", size: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = (charge, size)
        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                await turn
        except TimeoutError:
            message = f"The gateway's open requests are at limits.open_bytes ({self.limit} bytes)."
            raise GatewayError(
                Fault.UNAVAILABLE, 429, message, code="gateway_full", retry_after=1
            ) from None
        finally:
            self._waiting.pop(turn, None)

    def wake(self) -> None:
        if not self._waiting:
            return
        for turn, (charge, size) in list(self._waiting.items()):
            if self.outsider is not None and self.used >= self.limit:
                break
            if not turn.done() and self.grant(charge, size):
                turn.set_result(None)


class Charge(Struct, eq=False):
    """What one request holds of the budget."""

    _memory: SharedMemory
    size: int = 0

    async def grow_to(self, size: int) -> None:
        """Waits until the request may hold this much. Raises a 429 if that takes too long."""
        if not self.try_grow_to(size):
            await self._memory.wait(self, size)

    def try_grow_to(self, size: int) -> bool:
        return size <= self.size or self._memory.grant(self, size)

    def shrink_to(self, size: int) -> None:
        if size < self.size:
            self._memory.grant(self, size)
            self._memory.wake()

    def can_spare(self, size: int) -> bool:
        """Whether the request may go on holding this much for something that it can do without."""
        return self._memory.total - self.size + size <= self._memory.limit // 2

    def try_resize(self, size: int) -> bool:
        """Holds this much for something that the request can do without, if it can be spared."""
        return self.can_spare(size) and self._memory.grant(self, size)

    def another(self) -> "Charge":
        """An empty charge on the same budget, for something with a life of its own."""
        return Charge(self._memory)
