"""What the stores outside the process share: a time limit, and failing at once while they are down."""

import asyncio
import hashlib
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.config.schema import Limits
from gateway.store.interface import Report, Store, StoreError

T = TypeVar("T")

FORMAT_VERSION = 1
TIMEOUT_SECONDS = 2
_PROBE_SECONDS = 0.25


class ExternalStore(Store):
    """A store that can be slow or absent.

    After one failure no request waits for it again, until a probe in the background has succeeded.
    """

    failures: tuple[type[Exception], ...]  # what its library raises, and TimeoutError
    most_calls = 16  # at one time

    def __init__(self, limits: Limits, report: Report, clock: Callable[[], float] = time.time):
        self._limits = limits
        self._report = report
        self._clock = clock
        self._turns = asyncio.Semaphore(self.most_calls)
        self._recovery: asyncio.Task[None] | None = None

    def configure(self, limits: Limits) -> None:
        self._limits = limits

    async def close(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    @abstractmethod
    async def _probe(self) -> None:
        """Writes something, as a store that is full or read-only still answers."""

    async def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        # The wait for a turn is not timed, or a flood of requests would pass for an outage.
        async with self._turns:
            if self._recovery is None:
                try:
                    async with asyncio.timeout(TIMEOUT_SECONDS):
                        return await work()
                except self.failures as error:
                    self._went_down(error)
        raise StoreError

    def _went_down(self, error: Exception) -> None:
        if self._recovery is None:
            self._report(str(error)[:200] or f"No answer in {TIMEOUT_SECONDS} s.")
            self._recovery = asyncio.create_task(self._recover())

    async def _recover(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                await asyncio.wait_for(self._probe(), TIMEOUT_SECONDS)
            except self.failures:
                continue
            self._recovery = None
            self._report(None)
            return


def digest_of(key: str) -> str:
    """What stands for a key in the store. The key may be a client's text, of any length."""
    return hashlib.blake2s(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()
