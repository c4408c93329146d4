"""Remembers for a while the quirks that targets have shown by refusing something."""

import time
from collections.abc import Callable

from cachetools import TTLCache

from gateway.core.jsontext import Json
from gateway.routing.table import Target

_SECONDS = 3600
_MOST_TARGETS = 4096  # clients choose the model names behind a wildcard


class LearnedQuirks:
    """Each target's learned quirks, as the config would write them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._quirks = TTLCache[tuple[str, str], Json](_MOST_TARGETS, _SECONDS, clock)
        self._asked = TTLCache[tuple[str, str], bool](_MOST_TARGETS, _SECONDS, clock)
        self._has_any = False  # saves a look-up for each request while nothing is learned

    def of(self, target: Target, account: str) -> Json:
        return self._quirks.get(_key(target, account), {}) if self._has_any else {}

    def remember(self, target: Target, account: str, quirks: Json) -> None:
        self._quirks[_key(target, account)] = {**self.of(target, account), **quirks}
        self._has_any = True

    def by_target(self) -> dict[str, Json]:
        """All that is remembered, by the target's name, whichever client's key it was learned with."""
        learned: dict[str, Json] = {}
        for (name, _), quirks in list(self._quirks.items()):
            learned.setdefault(name, {}).update(quirks)
        return learned

    def was_asked(self, target: Target) -> bool:
        """Whether the target's server has lately been asked what the model can do."""
        return _key(target, "") in self._asked

    def note_asked(self, target: Target) -> None:
        self._asked[_key(target, "")] = True


def _key(target: Target, account: str) -> tuple[str, str]:
    """What a client's own key is refused says nothing of another client's."""
    return target.name, account if target.provider.forward_client_key else ""
