"""Holds a request's estimate against its quotas, and settles what it really used."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence

from msgspec import Struct

from gateway.config.spend import LARGEST_AMOUNT, UNITS_PER_DOLLAR, Limit, Measure, Spend
from gateway.core.errors import GatewayError
from gateway.policy.quota_writer import QuotaWriter
from gateway.policy.windows import Refusal, Window
from gateway.store.bookings import Booking, Level, Line
from gateway.store.interface import StoreError

# A client can have its reply, and ask again, a moment before that request's hold is freed.
_GRACE_SECONDS = 0.1
_WATCH_SECONDS = 2
_KEPT_SECONDS = 60  # a counter after its window, for a replica whose clock is behind
_MOST_UNITS = LARGEST_AMOUNT // 1000  # of one request, whatever a provider claims


class Amounts(Struct, frozen=True):
    """What a request uses, or may use."""

    tokens: int = 0
    dollars: float = 0

    def of(self, measure: Measure) -> int:
        amount = self.tokens if measure == "tokens" else self.dollars * UNITS_PER_DOLLAR
        return round(min(amount, _MOST_UNITS))


class Estimate(Struct, frozen=True):
    """What a request is expected to use, before it is sent."""

    held: Amounts  # its input and some output, at its dearest target
    least: Amounts  # its input at its first target, which it is charged if this process dies
    is_free: bool = False  # no budget covers it
    uses_tokens: bool = True
    has_free_target: bool = False

    def at_free_targets(self) -> "Estimate":
        return Estimate(Amounts(self.held.tokens), Amounts(self.least.tokens), is_free=True)


class Quotas:
    """The limits of one config. A request is let in while each of its limits has anything left."""

    def __init__(
        self,
        spend: Spend,
        quota_writer: QuotaWriter,
        on_refusal: Callable[[Limit], None],
    ) -> None:
        self._needs_store = spend.needs_store
        self._lasting = spend.lasting_limits
        self._quota_writer = quota_writer
        self._on_refusal = on_refusal
        self._limits: dict[str | None, list[Limit]] = {None: []}
        for limit in spend.limits:
            self._limits.setdefault(limit.client, []).append(limit)

    def limits_of(self, client: str) -> list[Limit]:
        """Its own, and those of all traffic."""
        return self._limits.get(client, []) + self._limits[None]

    async def levels(self, limits: Sequence[Limit]) -> list[tuple[Window, Level]]:
        now = time.time()
        windows = [Window.at(limit, now) for limit in limits]
        counters = [window.counter for window in windows]
        levels = await self._quota_writer.store.levels(counters) if counters else []
        return list(zip(windows, levels, strict=True))

    async def watch(self) -> None:
        """Keeps noting how far each lasting limit is used, as it must hold if the store goes down."""
        while self._lasting:
            now = time.time()
            await self._quota_writer.watch(
                [Window.at(limit, now).counter for limit in self._lasting]
            )
            await asyncio.sleep(_WATCH_SECONDS)

    @contextlib.asynccontextmanager
    async def hold(
        self, limits: Sequence[Limit], estimate: Estimate, used: Callable[[], Amounts]
    ) -> AsyncIterator[GatewayError | None]:
        """Raises to refuse a request. Otherwise it settles `used()` on every way out.

        If a budget has no room but the request has a free target, it gives the refusal of the others.
        """
        admitted, no_budget = await self._admit(limits, estimate), None
        is_over_budget = isinstance(admitted, Refusal) and admitted.window.limit.measure == "budget"
        if isinstance(admitted, Refusal) and is_over_budget and estimate.has_free_target:
            no_budget, estimate = admitted.error(time.time()), estimate.at_free_targets()
            admitted = await self._admit(limits, estimate)
        if isinstance(admitted, Refusal) and not admitted.is_spent:
            await asyncio.sleep(_GRACE_SECONDS)
            admitted = await self._admit(limits, estimate)
        if isinstance(admitted, Refusal):
            self._on_refusal(admitted.window.limit)
            raise admitted.error(time.time())
        booking, windows = admitted
        self._quota_writer.keep_open(booking)
        try:
            yield no_budget
        finally:
            lines = _settled_lines(windows, estimate.held, used(), time.time())
            self._quota_writer.settle(booking.id, lines)

    async def _admit(
        self, limits: Sequence[Limit], estimate: Estimate
    ) -> Refusal | tuple[Booking, list[Window]]:
        now = time.time()
        windows = [Window.at(limit, now) for limit in limits]
        booking = Booking(self._quota_writer.new_id(), [_open_line(w, estimate) for w in windows])
        binding = [window for window in windows if _binds(window.limit, estimate)]
        try:
            levels = await self._quota_writer.reserve(
                booking, {window.counter: window.limit.most for window in binding}
            )
        except (StoreError, asyncio.CancelledError) as error:
            goes_on = isinstance(error, StoreError) and not (self._needs_store and binding)
            refusal = self._refusal_without_store(binding) if goes_on else None
            if goes_on and not refusal:
                return booking, windows
            self._quota_writer.settle(booking.id, [])  # the store may have got it all the same
            if refusal:
                return refusal
            raise
        return Refusal.gravest(binding, levels or ()) or (booking, windows)

    def _refusal_without_store(self, windows: list[Window]) -> Refusal | None:
        lasting = [window for window in windows if window.limit.is_lasting]
        return Refusal.gravest(
            lasting, [self._quota_writer.known_level(w.counter) for w in lasting]
        )


def _binds(limit: Limit, estimate: Estimate) -> bool:
    if limit.measure == "budget":
        return not estimate.is_free
    return limit.measure != "tokens" or estimate.uses_tokens


def _line(window: Window, spent: int = 0, held: int = 0, if_lapsed: int = 0) -> Line:
    return Line(window.counter, window.ends + _KEPT_SECONDS, spent, held, if_lapsed)


def _open_line(window: Window, estimate: Estimate) -> Line:
    measure = window.limit.measure
    if measure == "requests":
        return _line(window, spent=1, if_lapsed=1)
    if measure == "concurrent":
        return _line(window, held=1)
    return _line(window, held=estimate.held.of(measure), if_lapsed=estimate.least.of(measure))


def _settled_lines(windows: list[Window], held: Amounts, used: Amounts, now: float) -> list[Line]:
    """A request counts in the window where it began. Once that is over, what it used beyond its
    hold counts in the present one, or a long reply would escape a limit for each minute.
    """
    lines = []
    for window in windows:
        measure = window.limit.measure
        if measure == "requests":
            lines.append(_line(window, spent=1))
        elif measure != "concurrent":
            within_hold = min(used.of(measure), held.of(measure))
            lines.append(_line(window, within_hold))
            if beyond := used.of(measure) - within_hold:
                lines.append(_line(Window.at(window.limit, now), beyond))
    return lines
