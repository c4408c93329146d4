"""Finds where a model has reasoned past `max_reasoning_tokens` with no answer."""

from gateway.core.events import ClientEvent, ReasoningDelta, TextDelta
from gateway.pipeline.estimate import BYTES_PER_TOKEN, utf8_size


class ReasoningLimit:
    """Measures one reply's reasoning, until its answer begins."""

    def __init__(self, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._size = 0  # in bytes
        self._answered = False

    def excess(self, events: list[ClientEvent], counted: int | None, holds_answer: bool) -> int:
        """The tokens so far if they are too many, else 0. `counted` is the provider's own figure."""
        self._answered = self._answered or holds_answer
        for event in events:
            if type(event) is ReasoningDelta:
                self._size += utf8_size(event.text)
            elif type(event) is TextDelta and not event.text.isspace():
                self._answered = True
        tokens = counted or self._size // BYTES_PER_TOKEN
        return tokens if self._size and not self._answered and tokens > self._most_tokens else 0
