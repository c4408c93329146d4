"""A bounded queue in front of a thread, so that a slow disk or reader never stalls a request."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Waking the thread for each item would cost more than the item itself.
_BATCH_SECONDS = 0.05


class Background(Generic[T]):
    """Hands items in batches to a function on another thread, and drops them when it is behind."""

    def __init__(self, write: Callable[[list[T]], None], most_bytes: int) -> None:
        self._write = write
        self._most_bytes = most_bytes
        self._queue: deque[tuple[T, int]] = deque()
        self._queued = self._written = 0  # each is changed by one thread only
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def put(self, item: T, size: int) -> bool:
        """False if the queue is full and the item was dropped."""
        if self._queued - self._written > self._most_bytes:
            return False
        self._queued += size
        self._queue.append((item, size))
        if not self._wake.is_set():
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()
            self._wake.set()
        return True

    def _work(self) -> None:
        while self._wake.wait():
            time.sleep(_BATCH_SECONDS)
            self._wake.clear()
            self._write_queued()

    def _write_queued(self) -> None:
        batch = [self._queue.popleft() for _ in range(len(self._queue))]
        with contextlib.suppress(Exception):  # a batch may be lost, but never the thread
            self._write([item for item, _ in batch])
        self._written += sum(size for _, size in batch)

    def flush(self, seconds: float = 2) -> None:
        deadline = time.monotonic() + seconds
        while self._written < self._queued and time.monotonic() < deadline:
            time.sleep(0.005)
