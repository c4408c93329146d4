"""The retry round: whether to try again once every target has failed, and after what wait."""

import math
import random
from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_any,
    wait_exponential,
    wait_random_exponential,
)
from tenacity.stop import stop_base
from tenacity.wait import wait_base

from gateway.config.schema import Options
from gateway.core.errors import GatewayError
from gateway.routing.plan import Plan

# Up to 0.25 s, then up to 0.5 s and so on, and never less than half of that.
_BACKOFF = wait_exponential(multiplier=0.125) + wait_random_exponential(multiplier=0.125)


class _StopWhenSpent(stop_base):
    """Re-asks draw on the same `retries`, so the plan keeps the count."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __call__(self, retry_state: RetryCallState) -> bool:
        return self._plan.retries_left <= 0


class _StopIfHintExceeds(stop_base):
    """The client is then told at once, and can wait or not."""

    def __init__(self, plan: Plan, seconds: float) -> None:
        self._plan = plan
        self._seconds = seconds

    def __call__(self, retry_state: RetryCallState) -> bool:
        return self._plan.hinted_wait() > self._seconds


class _StopBeforeDeadline(stop_base):
    """A wait that would outlast the request's deadline is not begun."""

    def __init__(self, time_left: Callable[[], float]) -> None:
        self._time_left = time_left

    def __call__(self, retry_state: RetryCallState) -> bool:
        return retry_state.upcoming_sleep >= self._time_left()


class _WaitForHintOrBackoff(wait_base):
    def __init__(self, plan: Plan, longest: float) -> None:
        self._plan = plan
        self._longest = longest

    def __call__(self, retry_state: RetryCallState) -> float:
        hinted = self._plan.hinted_wait() * random.uniform(1, 1.1)
        return min(self._longest, max(hinted, _BACKOFF(retry_state)))


async def retry(
    attempt: Callable[[], Awaitable[None]],
    failure: GatewayError,
    plan: Plan,
    options: Options,
    is_unseen: Callable[[], bool],
    time_left: Callable[[], float] = lambda: math.inf,
) -> None:
    """Repeats `attempt`, which has ended in `failure`, until it succeeds or the rules stop it.

    `is_unseen` says whether the client has still had no content.
    """
    retrying = AsyncRetrying(
        retry=retry_if_exception(
            lambda error: isinstance(error, GatewayError) and is_unseen() and plan.can_retry
        ),
        stop=stop_any(
            _StopWhenSpent(plan),
            _StopIfHintExceeds(plan, options.max_retry_wait),
            _StopBeforeDeadline(time_left),
        ),
        wait=_WaitForHintOrBackoff(plan, options.max_retry_wait),
        before_sleep=lambda _: plan.take_soonest(),
        reraise=True,
    )
    async for trial in retrying:
        with trial:
            # tenacity does not wait before its first try, so the failure stands in for that.
            if trial.retry_state.attempt_number == 1:
                raise failure
            await attempt()
