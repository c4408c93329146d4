"""The retry round: whether to try again once every target has failed, and after what wait."""

import math
import random
from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_result,
    wait_exponential,
    wait_random_exponential,
)

from gateway.config.schema import Options
from gateway.pipeline.endings import Complete, Failed
from gateway.routing.plan import Plan

# Up to 0.25 s, then up to 0.5 s and so on, and never less than half of that.
_BACKOFF = wait_exponential(multiplier=0.125) + wait_random_exponential(multiplier=0.125)


async def retry(
    attempt: Callable[[], Awaitable[Complete | Failed]],
    failure: Failed,
    plan: Plan,
    options: Options,
    is_unseen: Callable[[], bool],
    time_left: Callable[[], float] = lambda: math.inf,
) -> Complete | Failed:
    """Repeats `attempt`, which has ended in `failure`, until it succeeds or the rules stop it.

    `is_unseen` says whether the client has still had no content.
    """

    def wait(state: RetryCallState) -> float:
        hinted = plan.hinted_wait() * random.uniform(1, 1.1)
        return min(options.max_retry_wait, max(hinted, _BACKOFF(state)))

    def stop(state: RetryCallState) -> bool:
        # Re-asks draw on the same retries. After too long a hint, the client can choose to wait.
        is_spent = plan.retries_left <= 0 or plan.hinted_wait() > options.max_retry_wait
        return is_spent or state.upcoming_sleep >= time_left()

    retrying = AsyncRetrying(
        retry=retry_if_result(bool),
        stop=stop,
        wait=wait,
        before_sleep=lambda _: plan.take_soonest(),
        retry_error_callback=lambda _: None,
    )
    ending: Complete | Failed = failure
    async for trial in retrying:
        # tenacity does not wait before its first try, so the failure stands in for that.
        if trial.retry_state.attempt_number > 1:
            ending = await attempt()
        trial.retry_state.set_result(isinstance(ending, Failed) and is_unseen() and plan.can_retry)
    return ending
