"""One request's attempts: which target and key come next, and after what wait.

Each target gets one attempt, each other key of a pool one after a refusal, and then
`retries` more are shared by all.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.core.errors import Fault, GatewayError
from gateway.routing.balance import Conversation, order_keys, order_targets
from gateway.routing.health import Health
from gateway.routing.table import Destination, Route

T = TypeVar("T")

_FIRST_BACKOFF = 0.25
_LONGEST_KEY_REST = 300
_RATE_LIMIT_REST = 1  # where the provider gives no hint

_TARGET_IS_DOWN = (Fault.CONNECTION, Fault.TIMEOUT, Fault.UPSTREAM)
_KEY_IS_REFUSED = (Fault.AUTH, Fault.QUOTA)
_SUITS_ANOTHER_TARGET = (Fault.CONTEXT_OVERFLOW, Fault.UNSUPPORTED, Fault.LIMIT)


class _Candidate:
    __slots__ = ("destination", "hint_until", "keys", "tried", "tried_keys")

    def __init__(self, destination: Destination, conversation: Conversation) -> None:
        self.destination = destination
        self.keys = list(order_keys(destination.provider.keys, conversation))
        self.tried = 0
        self.tried_keys: list[str] = []
        self.hint_until: dict[str, float] = {}  # by key


class Plan:
    def __init__(self, route: Route, health: Health, conversation: Conversation) -> None:
        self._options = route.options
        self._health = health
        destinations = order_targets(route, conversation, health.in_flight)
        self._candidates = [_Candidate(d, conversation) for d in destinations]
        self._retries_used = 0
        self.wait = 0.0
        self.without_reasoning = False
        self._take(self._untried() or self._candidates[0])

    def _take(self, candidate: _Candidate, key: str | None = None) -> None:
        self._current = candidate
        self.destination = candidate.destination
        self.key = self._best_key(candidate) if key is None else key
        candidate.tried += 1
        candidate.tried_keys.append(self.key)

    def _rest(self, candidate: _Candidate, key: str) -> float:
        return self._health.key_rest(candidate.destination.name, key)

    def _best_key(self, candidate: _Candidate) -> str:
        keys = candidate.keys
        return keys[0] if len(keys) == 1 else min(keys, key=lambda k: self._rest(candidate, k))

    def _untried(self) -> _Candidate | None:
        for candidate in self._candidates:
            usable = not candidate.tried and self._health.admits(candidate.destination.name)
            if usable and not self._rest(candidate, self._best_key(candidate)):
                return candidate
        return None

    def learn(self, error: GatewayError) -> None:
        """Tells other requests what this failure showed."""
        name, options = self.destination.name, self._options
        if error.fault in _TARGET_IS_DOWN:
            self._health.failed(name, options)
        elif self.destination.provider.forward_client_key:
            return  # one client's key says nothing of another's
        elif error.fault in _KEY_IS_REFUSED:
            self._health.rest_key(name, self.key, options.breaker_cooldown)
        elif error.fault is Fault.RATE_LIMIT:
            rest = _RATE_LIMIT_REST if error.retry_after is None else error.retry_after
            self._health.rest_key(name, self.key, min(rest, _LONGEST_KEY_REST))

    def advance(self, error: GatewayError, replayed_state: bool) -> bool:
        """Picks the next attempt; False if there is none."""
        current, fault, self.wait = self._current, error.fault, 0
        if fault is Fault.REASONING_REJECTED and replayed_state and not self.without_reasoning:
            self.without_reasoning = True
            return True
        if fault in _KEY_IS_REFUSED:
            current.keys.remove(self.key)
        elif fault in _SUITS_ANOTHER_TARGET or (
            fault is Fault.BAD_REQUEST and error.status in (404, 413)
        ):
            current.keys.clear()
        elif fault in (Fault.BAD_REQUEST, Fault.REASONING_REJECTED, Fault.UNAVAILABLE):
            return False
        if error.retry_after is not None:
            current.hint_until[self.key] = self._health.now() + error.retry_after
        self._candidates = [candidate for candidate in self._candidates if candidate.keys]
        if fault is Fault.RATE_LIMIT or fault in _KEY_IS_REFUSED:
            fresh = [key for key in current.keys if key not in current.tried_keys]
            if fresh and not self._rest(
                current, key := min(fresh, key=lambda k: self._rest(current, k))
            ):
                self._take(current, key)
                return True
        untried = self._untried()
        if untried is None and not any(candidate.tried for candidate in self._candidates):
            untried = next(iter(self._candidates), None)  # all rest, and one is still tried
        if untried:
            self.without_reasoning = False
            self._take(untried)
            return True
        return self._retry()

    def _retry(self) -> bool:
        if not self._candidates or self._retries_used >= self._options.retries:
            return False
        now, cap = self._health.now(), self._options.max_retry_wait
        choices = [
            (self._hinted_wait(candidate, key, now), candidate, key)
            for candidate in self._candidates
            if candidate.tried or self._health.admits(candidate.destination.name)
            for key in candidate.keys
        ]
        hint, candidate, key = min(choices, key=lambda choice: (choice[0], choice[1].tried))
        if hint > cap:  # the client is told at once, and can wait or not
            return False
        backoff = _FIRST_BACKOFF * 2 ** min(self._retries_used, 16) * random.uniform(0.5, 1)
        self.wait = min(cap, max(backoff, hint * random.uniform(1, 1.1)))
        self._retries_used += 1
        self._take(candidate, key)
        return True

    def _hinted_wait(self, candidate: _Candidate, key: str, now: float) -> float:
        if key in candidate.tried_keys:
            return max(0, candidate.hint_until.get(key, 0) - now)
        return self._rest(candidate, key)

    async def run(
        self, attempt: Callable[[], Awaitable[T]], may_retry: Callable[[GatewayError], bool]
    ) -> T:
        """`may_retry` sees each failure, and calls `advance` if the request can go on."""
        try:
            return await attempt()
        except GatewayError as error:
            if not may_retry(error):
                raise
        # tenacity is entered only now: on every call it would cost a quarter more CPU.
        import tenacity

        await asyncio.sleep(self.wait)
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(
                lambda e: isinstance(e, GatewayError) and may_retry(e)
            ),
            wait=lambda _: self.wait,
        )
        return await retrying(attempt)
