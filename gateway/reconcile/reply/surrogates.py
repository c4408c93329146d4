"""Joins the halves of a character that a provider split between two chunks."""

from typing import Any

from msgspec.structs import replace

from gateway.core.events import (
    Finish,
    Fragment,
    FragmentsEnd,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
)
from gateway.core.jsontext import join_surrogates
from gateway.core.ledger import Ledger, Repair


class Surrogates:
    """The stage that holds back half a character until its other half comes."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._halves: dict[Any, TextDelta | ReasoningDelta | RefusalDelta | Fragment] = {}

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if isinstance(event, TextDelta | ReasoningDelta | RefusalDelta):
            kind = type(event)
            text, half = self._split(kind, event.text)
            if half:
                self._halves[kind] = kind(half)
            if text:
                out.append(kind(text))
        elif isinstance(event, Fragment) and event.arguments and not event.whole:
            text, half = self._split((event.index,), event.arguments)
            if half:
                self._halves[(event.index,)] = Fragment(event.index, arguments=half)
            out.append(replace(event, arguments=text))
        else:
            if isinstance(event, Finish | FragmentsEnd):
                out += self._halves.values()
                self._halves.clear()
            out.append(event)

    def _split(self, key: Any, text: str) -> tuple[str, str]:
        if held := self._halves.pop(key, None):
            self._ledger.repair(Repair.SURROGATES_JOINED)
            half = held.arguments if isinstance(held, Fragment) else held.text
            text = join_surrogates(half + text)
        if "\ud800" <= text[-1:] <= "\udbff":
            return text[:-1], text[-1]
        return text, ""
