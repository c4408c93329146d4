"""Turns a leading <think>…</think> into reasoning."""

from gateway.core.events import Break, Finish, ProviderEvent, ReasoningDelta, TextDelta
from gateway.core.ledger import Ledger, Repair

_OPEN, _CLOSE = "<think>", "</think>"
_MOST_LEADING_SPACE = 16


class ThinkTags:
    """The stage that reads think tags. Once `done`, it only passes events on."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held = ""
        self._inside = False
        self.done = False

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if self.done:
            out.append(event)
        elif type(event) is not TextDelta:
            if type(event) in (Finish, Break) and self._held:
                out.append(ReasoningDelta(self._held) if self._inside else TextDelta(self._held))
                self._held = ""
            out.append(event)
        elif self._inside:
            self._think(self._held + event.text, out)
        else:
            self._begin(event, out)

    def _begin(self, event: TextDelta, out: list[ProviderEvent]) -> None:
        text = self._held + event.text
        start = text.lstrip()
        near = len(text) - len(start) <= _MOST_LEADING_SPACE
        if near and start.startswith(_OPEN):
            self._ledger.repair(Repair.THINK_TAGS)
            self._inside = True
            self._think(start[len(_OPEN) :], out)
        elif near and _OPEN.startswith(start):
            self._held = text
        else:
            out.append(TextDelta(text) if self._held else event)
            self.done = True

    def _think(self, text: str, out: list[ProviderEvent]) -> None:
        thought, closed, answer = text.partition(_CLOSE)
        self._held = ""
        if closed:
            self.done = True
        elif (at := text.rfind("<", -len(_CLOSE))) >= 0 and _CLOSE.startswith(text[at:]):
            thought, self._held = text[:at], text[at:]
        if thought:
            out.append(ReasoningDelta(thought))
        if answer:
            out.append(TextDelta(answer))
