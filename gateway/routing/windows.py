"""Sizes the context window of a model whose server loads it anew for each size.

Each change costs a reload, so a window only grows, in steps that double it.
"""

import asyncio
import time
from collections.abc import Callable

from gateway.wires.interface import ModelFacts

USUAL_DEFAULT = 4096  # what such a server starts with on most machines
_USUAL_LIMIT = 65536
_LEAST_ROOM = 2048  # for an answer with no cap of its own
_ESTIMATE_MARGIN = 1.5  # code and JSON take more tokens than their bytes suggest
_PENDING_SECONDS = 600  # a reload waits for the answers that are being written
_TOO_LARGE_SECONDS = 300  # memory may come free
_RECENT_SECONDS = 1


def next_step(window: int) -> int:
    """The next power of two that is worth a reload."""
    return 1 << (window * 3 // 2).bit_length()


def has_room(window: int, tokens: int, cap: int | None) -> bool:
    """Whether a prompt of an estimated size fits, with its answer. Agents' caps are far too large."""
    room = max(_LEAST_ROOM, window // 4)
    return tokens * _ESTIMATE_MARGIN + (room if cap is None else min(cap, room)) <= window


def may_overflow(window: int, tokens: int) -> bool:
    """Whether a prompt of an estimated size may be too long by itself."""
    return not has_room(window, tokens, 0)


class ServedModel:
    """What is known of one model at its server. Sizes are in tokens, and 0 means unknown."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.facts: ModelFacts | None = None
        self.default = 0  # what the server gives it when it is asked for no size
        self.latest = 0  # the size that was last seen loaded, or asked for
        self.asking = asyncio.Lock()  # held while the server is asked what it has loaded
        self._answer, self._answer_until = 0, 0.0
        self._largest_loaded = 0
        self._clock = clock
        self._pending, self._pending_until = 0, 0.0
        self._too_large, self._too_large_until = 0, 0.0

    def limit(self, configured: int | None) -> int:
        """How far the window may grow. `configured` is the quirk `context_window`."""
        limit = configured or max(_USUAL_LIMIT, self.default, self._largest_loaded)
        if self.facts and self.facts.trained_window:
            limit = min(limit, self.facts.trained_window)
        if self._clock() < self._too_large_until:
            step_below = 1 << ((self._too_large - 1).bit_length() - 1)
            limit = min(limit, max(step_below, self.default))
        return limit

    @property
    def pending(self) -> int:
        """A size that may not be loaded yet. A request for less would undo the reload."""
        return self._pending if self._clock() < self._pending_until else 0

    @property
    def recent_answer(self) -> int | None:
        """The loaded size, if a request has just asked for it."""
        return self._answer if self._clock() < self._answer_until else None

    def note_answer(self, window: int) -> None:
        self._answer, self._answer_until = window, self._clock() + _RECENT_SECONDS

    def note_loaded(self, window: int) -> None:
        self.latest, self._largest_loaded = window, max(self._largest_loaded, window)

    def note_growth(self, window: int) -> None:
        self._pending = max(window, self.pending)
        self._pending_until = self._clock() + _PENDING_SECONDS

    def note_too_large(self, window: int) -> None:
        """The model failed to load at this size, so the limit is lower for a while."""
        if self._clock() < self._too_large_until:
            window = min(window, self._too_large)
        self._too_large, self._too_large_until = window, self._clock() + _TOO_LARGE_SECONDS
        self.latest = self._pending = self._answer = 0

    def forget_too_large(self) -> None:
        self._too_large_until = 0
