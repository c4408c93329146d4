"""Keeps a request's deadlines and the times of its keep-alives.

A read only moves a number, as a timeout around each read would cost a sixth more CPU. One timer
fires at the earliest of the numbers, and sets itself again if that has moved.
"""

import asyncio
import math
import traceback
from collections.abc import Callable
from types import TracebackType

from gateway.core.errors import Fault, GatewayError

_PAUSED_SECONDS = 0.25


class _Pause:
    active = False
    interruption: GatewayError | None = None  # it is raised as the pause ends

    def __enter__(self) -> None:
        self.active = True

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        interruption, self.interruption, self.active = self.interruption, None, False
        if interruption and kind is None:
            raise interruption.changed()


class Deadlines:
    """Interrupts the task that made it when a provider is silent for too long.

    It does so by cancelling that task. The innermost `with deadlines:` turns the cancellation
    into the error that caused it, and lifts the deadline. Inside `with deadlines.paused:` the
    client is being written to, so the provider's silence does not count.
    """

    def __init__(self) -> None:
        self.paused = _Pause()
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = None
        self._fires_at = math.inf
        self._interruption: GatewayError | None = None
        self._setting, self._seconds = "", math.inf
        self._deadline = math.inf
        self._keepalive_at = self._keepalive_seconds = math.inf
        self._on_keepalive: Callable[[], None] | None = None
        self._content_due = self._content_seconds = math.inf
        self._lacks_content: Callable[[], bool] | None = None
        self.is_overdue = False  # the request has been interrupted for its `deadline`

    def await_content(self, seconds: float, is_lacking: Callable[[], bool]) -> None:
        """Sets the deadline for all attempts together, which `lift` leaves in place."""
        self._content_seconds, self._lacks_content = seconds, is_lacking
        self._content_due = self._loop.time() + seconds
        self._set_timer()

    def time_left(self) -> float:
        return 0 if self.is_overdue else self._content_due - self._loop.time()

    def await_first_token(self, seconds: float) -> None:
        self._limit("first_token_timeout", seconds)

    def await_next_event(self, seconds: float) -> None:
        self._limit("idle_timeout", seconds)

    def keep_alive(self, seconds: float, send: Callable[[], None]) -> None:
        """Calls `send` whenever the client has had nothing for this long."""
        self._keepalive_seconds, self._on_keepalive = seconds, send
        self.client_was_written_to()
        self._set_timer()

    def client_was_written_to(self) -> None:
        self._keepalive_at = self._loop.time() + self._keepalive_seconds

    def renew(self) -> None:
        """Another event has come and gone to the client, so both waits begin again."""
        now = self._loop.time()
        self._deadline = now + self._seconds
        self._keepalive_at = now + self._keepalive_seconds

    def stop_keepalives(self) -> None:
        self._keepalive_at = self._keepalive_seconds = math.inf
        self._on_keepalive = None

    def interrupt(self, error: GatewayError) -> None:
        """Makes the request fail with this error, wherever it is waiting."""
        self._deadline = math.inf
        if self._interruption is None and self._task:
            self._task.cancel()
        self._interruption = error

    def interrupt_between_writes(self, error: GatewayError) -> None:
        """As `interrupt`, but a write to the client that has begun is finished first."""
        if self.paused.active:
            self.paused.interruption = error
        else:
            self.interrupt(error)

    def lift(self) -> None:
        """Nothing more is expected of the provider."""
        self._deadline = math.inf

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._task = self._lacks_content = self._on_keepalive = None

    def _limit(self, setting: str, seconds: float) -> None:
        self._setting, self._seconds = setting, seconds
        self._deadline = self._loop.time() + seconds
        if self._deadline < self._fires_at:
            self._set_timer()

    def _set_timer(self) -> None:
        now, due = self._loop.time(), min(self._deadline, self._keepalive_at, self._content_due)
        if due < self._fires_at:
            if self._timer:
                self._timer.cancel()
            self._fires_at = due
            self._timer = self._loop.call_later(max(due - now, 0.001), self._fire)

    def _fire(self) -> None:
        self._timer, self._fires_at = None, math.inf
        now = self._loop.time()
        if self.paused.active:
            self._fires_at = now + _PAUSED_SECONDS
            self._timer = self._loop.call_later(_PAUSED_SECONDS, self._fire)
            return
        if now >= self._content_due:
            self._check_content()
        elif now >= self._deadline:
            message = f"The provider sent nothing for {self._seconds:g} s ({self._setting})."
            self.interrupt(GatewayError(Fault.TIMEOUT, 504, message, code=self._setting))
        elif now >= self._keepalive_at and self._on_keepalive:
            self.client_was_written_to()
            self._on_keepalive()
        self._set_timer()

    def _check_content(self) -> None:
        self._content_due = math.inf
        if self._lacks_content and self._lacks_content():
            self.is_overdue = True
            message = f"No provider answered within {self._content_seconds:g} s (deadline)."
            late = GatewayError(Fault.TIMEOUT, 504, message, code="deadline")
            self.interrupt(self._interruption or late)

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        self._deadline = math.inf
        if kind is asyncio.CancelledError:
            traceback.clear_frames(frames)  # aiohttp keeps them in a cycle, and they hold the body
            if self._interruption and self._task:
                interruption, self._interruption = self._interruption, None
                if self._task.uncancel() == 0:  # else the client has left too
                    raise interruption.changed() from None
