"""Holds back as much of a JSON answer as its checks need, and fits it.

An answer that begins as an object or an array streams live, but for the piece that closes it.
Any other waits until it has passed, so that a re-ask can replace it.
"""

import re

from gateway.core.events import (
    ASIDES,
    COMMENTARY_BEGINS,
    COMMENTARY_ENDS,
    PROGRESS,
    Break,
    ClientEvent,
    Finish,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
    WireSpecific,
    is_commentary_mark,
    is_other_output,
)
from gateway.core.held_bytes import EVENT_BYTES, HeldBytes
from gateway.core.jsontext import is_json
from gateway.core.ledger import Ledger, Repair
from gateway.reconcile.reply.calls.live import LiveJson
from gateway.reconcile.reply.calls.syntax import mended
from gateway.reconcile.reply.citations import move_back
from gateway.reconcile.reply.options import AnswerRules
from gateway.reconcile.reply.think import THINK_END

_BEGINS_AS_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*["{\[\]\d-])')
_MAY_YET_BEGIN = re.compile(r"\s*(?:[{\[]\s*)?")
_LONGEST_BEGINNING = 128
_FENCE = re.compile(r"`{3,}(?:json[5cl]?\b)?", re.IGNORECASE)
_MOST_FRAMES = 8  # held pieces that keep the provider's frame, which is far larger than its text


class JsonAnswer:
    """Takes one choice's events. What follows held text waits with it, so the order stays.

    Two kinds of text are no part of the answer, and become reasoning if there is one: a message
    that its provider marks as commentary, and a preamble, which is text before a provider's own tool.
    """

    def __init__(
        self, wanted: AnswerRules, ledger: Ledger, budget: HeldBytes, *, may_go_live: bool
    ) -> None:
        self.wanted = wanted
        self.fitted = ""  # the answer, once `fit` has found it to be JSON
        self.has_begun = False  # text other than white space has come
        self._ledger = ledger
        self._budget = budget
        self._may_go_live = may_go_live
        self._held: list[ClientEvent] = []
        self._pieces: list[str] = []  # of the text outside commentary, held or not
        self._live: LiveJson | None = None
        self._sent = 0  # characters
        self._thought = ""
        self._is_in_commentary = False
        self._has_refusal = False
        self._tool: ClientEvent | None = None  # the latest output of a provider's own tool
        self._preambles: list[range] = []  # in `_held`
        self._preamble_pieces = 0
        self._has_words = False  # since the last preamble
        self._words_from = 0  # in `_held`, with the frames that open their message

    @property
    def is_live(self) -> bool:
        """Whether the client has a part of it."""
        return self._sent > 0

    def is_owed(self, finish: Finish) -> bool:
        """False for a refusal, and for a reply that pauses at a tool, to go on in the next request."""
        is_at_tool = self._tool is not None and not self._has_words
        return not (self._has_refusal or (is_at_tool and finish.is_pause))

    def hold_all(self) -> None:
        """Says that the reply came as one document, so that nothing is gained by going live."""
        self._may_go_live = False

    def feed(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        if type(event) is TextDelta:
            self._take_text(event, out)
        elif is_commentary_mark(event):
            self._is_in_commentary, self.has_begun = _begins_commentary(event), True
            self._hold(event)
            self._words_from = self._words_from if self._has_words else len(self._held)
        else:
            self._has_refusal = self._has_refusal or type(event) is RefusalDelta
            if is_other_output(event):
                self._end_preamble()
                self._tool = event
            self._take_other(event, out)

    def _hold(self, event: ClientEvent) -> None:
        self._budget.hold(EVENT_BYTES + len(getattr(event, "text", "")))
        self._held.append(event)

    def _take_text(self, event: TextDelta, out: list[ClientEvent]) -> None:
        self._hold(event if len(self._held) < _MOST_FRAMES else TextDelta(event.text))
        if self._is_in_commentary:
            return
        self._pieces.append(event.text)
        if not event.text.isspace():
            self._has_words = self.has_begun = True
        if self._may_go_live:
            self._decide_whether_live()
        if self._live and (size := len(self._live.safe_text(self._pieces))):
            self._send(size, out)

    def _take_other(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        """Until text has begun, only the frames that may open the answer's own message wait."""
        may_open_message = self._may_open_message(event)
        if self.has_begun or may_open_message:
            self._hold(event)
        else:
            out += [held for held in self._held if type(held) is not TextDelta]
            out.append(event)
            self._held, self._pieces = [], []
        if not (self._has_words or may_open_message):
            self._words_from = len(self._held)

    def _may_open_message(self, event: ClientEvent) -> bool:
        if type(event) is not WireSpecific or event.content or event.kind == PROGRESS:
            return False
        return event.key is None or event.key != getattr(self._tool, "key", None)

    def _end_preamble(self) -> None:
        if self._has_words:
            self._preambles.append(range(self._words_from, len(self._held)))
            self._preamble_pieces, self._has_words = len(self._pieces), False

    def _decide_whether_live(self) -> None:
        start = "".join(self._pieces)
        if _BEGINS_AS_JSON.match(start):
            self._live, self._pieces = LiveJson("{["), [start]
        elif len(start) < _LONGEST_BEGINNING and _MAY_YET_BEGIN.fullmatch(start):
            return
        self._may_go_live = False

    def _send(self, size: int, out: list[ClientEvent]) -> None:
        """Gives out the held events up to the end of this much text."""
        self._sent += size
        held, count = self._without_commentary(), 0
        while size > 0:
            event, count = held[count], count + 1
            size -= len(event.text) if type(event) is TextDelta else 0
        self._budget.hold(-EVENT_BYTES * count)
        out += held[:count]
        self._held = held[count:]

    def fit(self) -> bool:
        """Looks for one JSON value in the text. What the client has already must stand."""
        text = said = "".join(self._pieces)
        fitted = _as_json(text)
        if fitted is None and self._preambles and self._has_words and not self.is_live:
            self._make_preambles_commentary()
            text = "".join(self._pieces)
            fitted = _as_json(text)
        if fitted is None and not self.is_live and (end := THINK_END.search(text)):
            self._thought, text = text[: end.start()], text[end.end() :]
            fitted = _as_json(text)
        if fitted is None or not fitted.startswith(text[: self._sent]):
            return False
        if self._thought:
            self._ledger.repair_once(Repair.THINK_TAGS)
        if fitted != text:
            is_fenced = text.lstrip().startswith("`")
            self._ledger.repair(Repair.ANSWER_UNWRAPPED if is_fenced else Repair.ANSWER_FITTED)
        self.fitted = fitted
        if removed := len(said) - len(text) + max(0, text.find(fitted[0])):
            for event in self._held:
                move_back(event, removed)
        return True

    def _make_preambles_commentary(self) -> None:
        held: list[ClientEvent] = []
        at = 0
        for preamble in self._preambles:
            message = _through_last_message(self._held[preamble.start : preamble.stop])
            held += [*self._held[at : preamble.start], WireSpecific(COMMENTARY_BEGINS, {})]
            held += [event for event in message if not is_commentary_mark(event)]
            held.append(WireSpecific(COMMENTARY_ENDS, {}))
            at = preamble.start + len(message)
        self._held, self._preambles = held + self._held[at:], []
        self._pieces = self._pieces[self._preamble_pieces :]

    def release(self) -> list[ClientEvent]:
        """All that is held: the fitted answer if there is one, and else the text as it came."""
        if not self.fitted:
            return [event for event in self._held if not is_commentary_mark(event)]
        held = self._without_commentary()
        if self.fitted[self._sent :] == "".join(e.text for e in held if type(e) is TextDelta):
            return held
        first = next((at for at, e in enumerate(held) if type(e) is TextDelta), 0)
        thought = [ReasoningDelta(self._thought)] if self._thought else []
        rest = [event for event in held[first:] if type(event) is not TextDelta]
        return [*thought, *held[:first], TextDelta(self.fitted[self._sent :]), *rest]

    def discard(self) -> list[ClientEvent]:
        """What is kept of an answer that will be asked for again: only the reasoning."""
        return [event for event in self._without_commentary() if type(event) is ReasoningDelta]

    def _without_commentary(self) -> list[ClientEvent]:
        """The held events, with each stretch of commentary made reasoning."""
        events: list[ClientEvent] = []
        is_inside = False
        for event in self._held:
            if is_commentary_mark(event):
                is_inside = _begins_commentary(event)
            elif not is_inside:
                events.append(event)
            elif type(event) is TextDelta or type(event) is ReasoningDelta:
                self._ledger.repair_once(Repair.ANSWER_UNWRAPPED)
                events.append(ReasoningDelta(event.text))
        return events


def _through_last_message(events: list[ClientEvent]) -> list[ClientEvent]:
    """The events up to the end of the last text's message, without any reasoning after that."""
    end = max(at for at, event in enumerate(events) if type(event) is TextDelta) + 1
    for kinds in (ASIDES, (Break,)):
        while end < len(events) and type(events[end]) in kinds:
            end += 1
    return events[:end]


def _as_json(text: str) -> str | None:
    """The text itself if it is JSON. Otherwise its one reading as JSON, without a code fence."""
    if is_json(text):
        return text
    if fence := _FENCE.match(text.lstrip()):
        text = text.strip()[fence.end() :].rstrip("`").strip()
    return text if is_json(text) else mended(text)


def _begins_commentary(event: ClientEvent) -> bool:
    return type(event) is WireSpecific and event.kind == COMMENTARY_BEGINS
