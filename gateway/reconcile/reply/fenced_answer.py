"""Removes the code fence around an answer that should be nothing but JSON."""

import re

from gateway.core.events import ClientEvent, Finish, TextDelta
from gateway.core.ledger import Ledger, Repair

_OPENING = re.compile(r"\s{0,16}```(?:json)?[ \t\r]{0,8}\n?(?=\s*[^\sj`])\s*", re.IGNORECASE)
_MAY_OPEN = re.compile(r"\s{0,16}(`{1,3}|```(j|js|jso|json)?\s{0,16})?", re.IGNORECASE)
_LONGEST_CLOSING = 32


class FencedAnswer:
    """The stage that drops an opening fence, and then holds back only what could close it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held = ""
        self._fenced: bool | None = None  # not known until the answer has begun

    def run(self, events: list[ClientEvent]) -> list[ClientEvent]:
        out: list[ClientEvent] = []
        for event in events:
            if type(event) is TextDelta and self._fenced is not False:
                text = self._take(self._held + event.text)
                out += [TextDelta(text)] if text else []
                continue
            if type(event) is Finish and self._held:
                closes = self._fenced and self._held.strip() in ("```", "")
                out += [] if closes else [TextDelta(self._held)]
            out.append(event)
        return out

    def _take(self, text: str) -> str:
        self._held = ""
        if self._fenced is None:
            if _MAY_OPEN.fullmatch(text):
                self._held = text
                return ""
            opening = _OPENING.match(text)
            self._fenced = opening is not None and text[opening.end() :].startswith(("{", "[", '"'))
            if opening is None or not self._fenced:
                return text
            self._ledger.repair(Repair.ANSWER_UNWRAPPED)
            text = text[opening.end() :]
        end = max(len(text.rstrip("` \t\r\n")), len(text) - _LONGEST_CLOSING)
        self._held = text[end:]
        return text[:end]
