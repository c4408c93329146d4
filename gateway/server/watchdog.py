"""One timer for a request's deadlines and keep-alives.

A read only moves a number. The timer looks at it when it fires, and sets itself again if it
was early; a timeout around each read would cost a sixth more CPU.
"""

import asyncio
import math
import time
from collections.abc import Callable
from types import TracebackType

from gateway.core.errors import Fault, GatewayError

_PAUSED_SECONDS = 0.25


class Watchdog:
    """As a context manager, it turns its own interruption into the error that caused it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = None
        self._fires_at = math.inf
        self._interruption: GatewayError | None = None
        self._setting = ("", 0.0)
        self.deadline = math.inf
        self.keepalive_at = math.inf
        self.paused = False  # the client is slow, so the upstream is not being read
        self.on_keepalive: Callable[[], None] | None = None

    def limit(self, setting: str, seconds: float) -> None:
        self._setting = (setting, seconds)
        self.deadline = time.monotonic() + seconds
        self.arm()

    def arm(self) -> None:
        """Needed only after a deadline has moved closer."""
        due = min(self.deadline, self.keepalive_at)
        if due < self._fires_at:
            if self._timer:
                self._timer.cancel()
            self._fires_at = due
            self._timer = self._loop.call_later(max(due - time.monotonic(), 0.001), self._fire)

    def _fire(self) -> None:
        self._timer, self._fires_at = None, math.inf
        now = time.monotonic()
        if self.paused:
            self._fires_at = now + _PAUSED_SECONDS
            self._timer = self._loop.call_later(_PAUSED_SECONDS, self._fire)
            return
        if now >= self.deadline:
            setting, seconds = self._setting
            message = f"The provider sent nothing for {seconds:g} s ({setting})."
            self.interrupt(GatewayError(Fault.TIMEOUT, 504, message, code=setting))
        elif now >= self.keepalive_at and self.on_keepalive:
            self.on_keepalive()
        self.arm()

    def interrupt(self, error: GatewayError) -> None:
        self.deadline = math.inf
        if self._interruption is None and self._task:
            self._task.cancel()
        self._interruption = error

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._task = self.on_keepalive = None
        self.deadline = self.keepalive_at = math.inf

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.deadline, self.paused = math.inf, False
        if kind is asyncio.CancelledError and self._interruption and self._task:
            interruption, self._interruption = self._interruption, None
            if self._task.uncancel() == 0:  # else the client has left too
                raise interruption from None
