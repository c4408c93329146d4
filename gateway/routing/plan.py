"""Picks the target and key for each of a request's attempts.

First each target gets one attempt, and each other key of a pool one after a refusal, with no
wait. When none of those is left, `routing/retry.py` decides whether to wait and try again.
"""

from msgspec import Struct

from gateway.core.errors import Fault, GatewayError
from gateway.routing.balance import Conversation, order_keys, order_targets
from gateway.routing.health import Health
from gateway.routing.table import Route, Target
from gateway.wires.errors.refusals import Remedy

_MOST_REMEDIES = 3
_LONGEST_KEY_REST = 300
_RATE_LIMIT_REST = 1  # where the provider gives no hint

_TARGET_IS_DOWN = (Fault.CONNECTION, Fault.TIMEOUT, Fault.UPSTREAM)
_KEY_IS_REFUSED = (Fault.AUTH, Fault.QUOTA)
_SUITS_ANOTHER_TARGET = (
    Fault.CONTEXT_OVERFLOW,
    Fault.UNSUPPORTED,
    Fault.LIMIT,
    Fault.QUEUE_TIMEOUT,
)


class _Candidate(Struct, eq=False):
    """A target, and what this request has tried with it."""

    target: Target
    keys: list[str]  # those that are left, in the order to try them
    tried: int = 0
    deferred: bool = False  # it comes again once the others have failed
    remedies: list[Remedy] = []
    retryable: bool = True
    tried_keys: list[str] = []
    hint_until: dict[str, float] = {}  # by key


class Plan:
    """Holds the `target` and `key` of a request's next attempt, and moves them on after each
    failure.
    """

    def __init__(self, route: Route, health: Health, conversation: Conversation) -> None:
        self._options = route.options
        self._health = health
        self._candidates: list[_Candidate] = []
        for target in order_targets(route, conversation, health.in_flight):
            keys = order_keys(target.provider.keys, conversation)
            self._candidates.append(_Candidate(target, [*keys]))
        self._forbidden: list[tuple[str, str]] = []  # targets and keys
        self.retries_left = route.options.retries
        self.asks_again = False  # the attempt continues the reply of the one before it
        self.without_reasoning = False
        first = self._candidates[0]
        self._take(first if len(self._candidates) == 1 else self._untried() or first)

    def _take(self, candidate: _Candidate, key: str | None = None) -> None:
        self._current, self.asks_again = candidate, False
        self.remedies = candidate.remedies
        self.target = candidate.target
        self.key = self._best_key(candidate) if key is None else key
        candidate.tried += 1
        candidate.tried_keys.append(self.key)

    def _rest(self, candidate: _Candidate, key: str) -> float:
        return self._health.key_rest(candidate.target.name, key)

    def _best_key(self, candidate: _Candidate) -> str:
        keys = candidate.keys
        return keys[0] if len(keys) == 1 else min(keys, key=lambda k: self._rest(candidate, k))

    def _untried(self) -> _Candidate | None:
        for candidate in self._candidates:
            if not candidate.tried and self._usable(candidate):
                return candidate
        # An open breaker only puts a target last: it may be well again, and there is no other.
        untried = (c for c in self._candidates if not c.tried)
        return next((c for c in untried if not self._rest(c, self._best_key(c))), None)

    def _usable(self, candidate: _Candidate) -> bool:
        admitted = self._health.admits(candidate.target.name)
        return admitted and not self._rest(candidate, self._best_key(candidate))

    def learn(self, error: GatewayError) -> None:
        """Tells other requests what this failure showed."""
        name, options = self.target.name, self.target.options or self._options
        if error.fault in _TARGET_IS_DOWN:
            self._health.failed(name, options)
        elif self.target.provider.forward_client_key:
            return  # one client's key says nothing of another's
        elif error.fault is Fault.AUTH and error.status == 403:
            self._forbidden.append((name, self.key))  # the cause may be this request's content
        elif error.fault in _KEY_IS_REFUSED:
            self._health.rest_key(name, self.key, options.breaker_cooldown)
        elif error.fault is Fault.RATE_LIMIT:
            rest = _RATE_LIMIT_REST if error.retry_after is None else error.retry_after
            self._health.rest_key(name, self.key, min(rest, _LONGEST_KEY_REST))

    def succeeded(self) -> None:
        """Notes a success. It shows that a 403 from the same target was about that key."""
        self._health.succeeded(self.target.name, self.key)
        for name, key in self._forbidden:
            if name == self.target.name:
                self._health.rest_key(name, key, self._options.breaker_cooldown)

    def is_last_resort(self) -> bool:
        """Whether no other target is left that might take the request without a loss."""
        current = self._current
        return current.deferred or not any(
            not c.tried and not c.deferred and self._usable(c) for c in self._candidates
        )

    def adapt(self, remedy: Remedy) -> bool:
        """Picks the same target again, with a change. False if it has had enough of those."""
        if not remedy.quirks:  # the operation makes the change, and limits how often
            return True
        if len(self.remedies) == _MOST_REMEDIES:
            return False
        self.remedies.append(remedy)
        return True

    def ask_again(self) -> None:
        """Picks the same target again, to continue its reply. That uses one of the retries."""
        self.retries_left -= 1
        self.asks_again = True

    def defer(self) -> None:
        """Puts this target behind the others, and picks the first of those."""
        current = self._current
        current.deferred, current.tried = True, 0
        self._candidates.remove(current)
        self._candidates.append(current)
        self.without_reasoning = False
        self._take(self._untried() or current)

    def advance(self, error: GatewayError, replayed_state: bool) -> bool:
        """Picks an attempt that needs no wait, after this failure. False if there is none."""
        current, fault = self._current, error.fault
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
            self._candidates = []
            return False
        current.retryable = current.retryable and error.should_retry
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
        return untried is not None

    @property
    def can_retry(self) -> bool:
        """Whether some target might still succeed, given time."""
        return any(map(self._may_come_again, self._candidates))

    def _may_come_again(self, candidate: _Candidate) -> bool:
        return candidate.retryable and (
            candidate.tried > 0 or self._health.admits(candidate.target.name)
        )

    def _soonest(self) -> tuple[float, _Candidate, str]:
        now = self._health.now()
        choices = [
            (self._hinted_wait(candidate, key, now), candidate, key)
            for candidate in self._candidates
            if self._may_come_again(candidate)
            for key in candidate.keys
        ]
        return min(choices, key=lambda choice: (choice[0], choice[1].tried))

    def hinted_wait(self) -> float:
        """Seconds until the first target and key that a provider's hint allows."""
        return self._soonest()[0]

    def take_soonest(self) -> None:
        """Picks that target and key for the next attempt."""
        self.retries_left -= 1
        self._take(*self._soonest()[1:])

    def _hinted_wait(self, candidate: _Candidate, key: str, now: float) -> float:
        if key in candidate.tried_keys:
            return max(0, candidate.hint_until.get(key, 0) - now)
        return self._rest(candidate, key)
