"""What this process has learnt of its targets: breakers, resting keys and load."""

import time
from collections.abc import Callable

from cachetools import FIFOCache

from gateway.config.schema import Options

# Clients choose the model names behind a wildcard, so each table has a cap.
_MOST_ENTRIES = 4096


class _Breaker:
    __slots__ = ("cooldown", "failures", "open_until")

    def __init__(self) -> None:
        self.failures = 0
        self.cooldown = 0.0
        self.open_until: float | None = None


class Health:
    """Keeps each target's breaker, resting keys and open requests.

    A breaker opens after failures in a row. After the cool-down it lets one request through,
    and closes if that succeeds. Only targets that have failed have an entry.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.now = clock
        self.in_flight: dict[str, int] = {}
        self.signs_of_life: dict[str, int] = {}  # a count, for each target with open requests
        self._breakers = FIFOCache[str, _Breaker](_MOST_ENTRIES)
        self._resting_keys = FIFOCache[tuple[str, str], float](_MOST_ENTRIES)

    def is_up(self, target: str) -> bool:
        """False from when a breaker opens until it closes, or until no request comes to probe it."""
        breaker = self._breakers.get(target)
        return (
            breaker is None
            or breaker.open_until is None
            or self.now() > breaker.open_until + breaker.cooldown
        )

    def _is_open(self, target: str) -> bool:
        breaker = self._breakers.get(target)
        return breaker is not None and breaker.open_until is not None

    def admits(self, target: str) -> bool:
        breaker = self._breakers.get(target)
        return breaker is None or (breaker.open_until or 0) <= self.now()

    def breaker_of(self, target: str) -> dict[str, object]:
        """A breaker's state, with the failures in a row and the seconds until the next probe."""
        breaker = self._breakers.get(target) or _Breaker()
        wait = max(0, (breaker.open_until or 0) - self.now()) if self._is_open(target) else 0
        state = "open" if wait else "half-open" if self._is_open(target) else "closed"
        return {"state": state, "failures": breaker.failures, "wait": wait}

    def key_rest(self, target: str, key: str) -> float:
        """Seconds until a key should be used again."""
        until = self._resting_keys.get((target, key))
        return 0 if until is None else max(0, until - self.now())

    def rest_key(self, target: str, key: str, seconds: float) -> None:
        self._resting_keys[target, key] = self.now() + seconds

    def begin(self, target: str, options: Options) -> bool:
        """Counts an attempt as open, and says whether it is an open breaker's probe."""
        self.in_flight[target] = self.in_flight.get(target, 0) + 1
        self.signs_of_life.setdefault(target, 0)
        if is_probe := self._is_open(target) and self.admits(target):
            self._breakers[target].open_until = self.now() + options.breaker_cooldown
        return is_probe

    def forgo_probe(self, target: str) -> None:
        """The probe never reached the target, so the next request takes its place."""
        if self._is_open(target):
            self._breakers[target].open_until = self.now()

    def end(self, target: str) -> None:
        self.in_flight[target] -= 1
        if not self.in_flight[target]:
            del self.in_flight[target], self.signs_of_life[target]

    def answered(self, target: str) -> None:
        """A probe's first token closes the breaker, however long its stream then runs."""
        if self._is_open(target):
            del self._breakers[target]

    def succeeded(self, target: str, key: str) -> None:
        self._breakers.pop(target, None)
        self._resting_keys.pop((target, key), None)

    def failed(self, target: str, options: Options) -> None:
        breaker = self._breakers[target] = self._breakers.get(target) or _Breaker()
        breaker.failures += 1
        breaker.cooldown = options.breaker_cooldown
        if breaker.failures >= options.breaker_failures:
            breaker.open_until = self.now() + options.breaker_cooldown
