"""Shares `limits.open_bytes` among reservations, which wait for their turn at it.

Memory is reserved as bytes arrive, so a request that only declares a size holds nothing. Requests
that are half read could then all wait for each other. So one prompt at a time may stand outside
the budget. So may one reply, as the prompts may all be waiting for its provider's slot. What those
two take beyond the `largest` reservation counts against the budget, so only small replies can take
the total past `limit + largest`.
"""

import asyncio
from collections.abc import Callable
from enum import StrEnum, auto

from gateway.core.errors import GatewayError, gateway_full, request_too_large
from gateway.memory.allocator import return_small_blocks

_SMALL_PROMPT_BYTES = 2**22
_SMALL_REPLY_BYTES = 2**16  # it never waits, so that a full budget stalls no ordinary stream
_TRIM_STEP_BYTES = 2**25  # each time that a reservation grows by this much
_LONGEST_WAIT_SECONDS = 60


class Use(StrEnum):
    """What memory is reserved for, which decides how much of the budget it may fill."""

    PROMPT = auto()  # three quarters, or seven eighths if it is small
    REPLY = auto()  # all of it
    SPARE = auto()  # half. It is for what a request can do without, and never waits.


class MemoryBudget:
    """The budget, and the reservations that wait for it, in order of arrival."""

    def __init__(self, limit: int, largest: int, overhead: Callable[[], int] = lambda: 0) -> None:
        """`overhead` gives the bytes that are in use with no reservation. They count up to half."""
        self.limit = limit
        self.largest = largest  # that one reservation may be
        self._overhead = overhead
        self._inside = 0  # bytes
        self._outside: dict[Use, Reservation] = {}
        self.waiting: dict[asyncio.Future[None], tuple[Reservation, int]] = {}

    @property
    def total(self) -> int:
        return self._inside + sum(outsider.size for outsider in self._outside.values())

    def reserve(self, use: Use) -> "Reservation":
        """An empty reservation."""
        return Reservation(self, use)

    def has_room(self, reservation: "Reservation", size: int, use: Use) -> bool:
        """Whether the reservation would fit inside the budget at this size, for this use."""
        others = self._inside - reservation.size
        if self._outside:
            others = max(
                self._inside_without(reservation), self._others(reservation) - self.largest
            )
        if others + size <= self.limit // 4:  # the least that any use is allowed
            return True
        room = self.limit - min(self._overhead(), self.limit // 2)
        if use is Use.REPLY:
            return size <= _SMALL_REPLY_BYTES or others + size <= room
        eighths = 4 if use is Use.SPARE else 7 if size <= _SMALL_PROMPT_BYTES else 6
        return others + size <= room * eighths // 8

    def grant(self, reservation: "Reservation", size: int) -> bool:
        """Gives a reservation another size. Returns False if there is no room for that."""
        use = reservation.use
        outsider = self._outside.get(use)
        if outsider is reservation:
            if not size or self.has_room(reservation, size, use):
                self._inside += size
                del self._outside[use]
            elif size > reservation.size and not self._fits_outside(reservation, size):
                return False
        elif size <= reservation.size or self.has_room(reservation, size, use):
            self._inside += size - reservation.size
        elif outsider is None and use is not Use.SPARE and self._fits_outside(reservation, size):
            self._inside -= reservation.size
            self._outside[use] = reservation
        else:
            return False
        if size // _TRIM_STEP_BYTES > reservation.size // _TRIM_STEP_BYTES:
            return_small_blocks()
        reservation.size = size
        return True

    def _fits_outside(self, reservation: "Reservation", size: int) -> bool:
        return size <= min(self.largest, self.limit + self.largest - self._others(reservation))

    def _others(self, reservation: "Reservation") -> int:
        return self.total - reservation.size

    def _inside_without(self, reservation: "Reservation") -> int:
        is_outside = self._outside.get(reservation.use) is reservation
        return self._inside - (0 if is_outside else reservation.size)

    def hand_over(self, giver: "Reservation", taker: "Reservation") -> None:
        """Moves all that one reservation holds to an empty one, with no chance for others to take it."""
        if self._outside.get(giver.use) is giver:
            self._outside[giver.use] = taker
        taker.size, giver.size = giver.size, 0

    async def wait(self, reservation: "Reservation", size: int) -> None:
        if size > self.largest:
            message = f"The request would take over {self.largest} bytes of the gateway's memory."
            raise request_too_large(message)
        turn = asyncio.get_running_loop().create_future()
        self.waiting[turn] = (reservation, size)
        try:
            async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                await turn
        except TimeoutError:
            raise self.full() from None
        finally:
            self.waiting.pop(turn, None)

    def wake(self) -> None:
        """Grants what now fits, of all that is waited for."""
        for turn, (reservation, size) in list(self.waiting.items()) if self.waiting else ():
            if not turn.done() and self.grant(reservation, max(size, reservation.size)):
                turn.set_result(None)

    def full(self) -> GatewayError:
        message = f"The gateway's open requests are at limits.open_bytes ({self.limit} bytes)."
        return gateway_full(message)


class Reservation:
    """A part of the budget, which grows and shrinks with the bytes that it stands for."""

    def __init__(self, budget: MemoryBudget, use: Use) -> None:
        self.use = use
        self.size = 0
        self._budget = budget

    async def resize(self, size: int) -> None:
        """Waits until it may have this size. Raises a 429 if that takes too long, or a 413."""
        if not self.try_resize(size):
            if self.use is Use.SPARE:
                raise self._budget.full()
            await self._budget.wait(self, size)

    def try_resize(self, size: int) -> bool:
        """Returns False, and keeps its size, if it would have to wait."""
        if size > self.size:
            return self._budget.grant(self, size)
        self.shrink_to(size)
        return True

    def shrink_to(self, size: int) -> None:
        if size < self.size:
            self._budget.grant(self, size)
            self._budget.wake()

    def release(self) -> None:
        self.shrink_to(0)

    def can_spare(self, size: int) -> bool:
        """Whether it may keep this size for something that its request can do without."""
        return self._budget.has_room(self, size, Use.SPARE)

    def take_over(self, other: "Reservation") -> None:
        """Takes all that another holds. This one must be empty, and for a prompt."""
        self._budget.hand_over(other, self)
