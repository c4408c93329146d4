"""Takes off the start of an answer that repeats its prefill, so that the client gets the rest."""

import hashlib
import re
from itertools import islice

from msgspec import Struct

from gateway.core.errors import Fault, GatewayError
from gateway.core.events import CUT_REASONS, Finish, Fragment, ProviderEvent, TextDelta
from gateway.core.held_bytes import HeldBytes
from gateway.reconcile.reply.citations import move_back

_VISIBLE = re.compile(r"\S")
_MORE = (TextDelta, Fragment)


def fingerprint(text: str) -> tuple[int, str]:
    """A text's length and hash, without its white space. A capture may keep this, and no prompt."""
    visible = "".join(text.split())
    return len(visible), hashlib.sha256(visible.encode(errors="replace")).hexdigest()


class Repetition(Struct, frozen=True):
    """How an answer may begin."""

    fingerprints: list[tuple[int, str]]  # the shortest first
    space: str = ""  # what the prefill has after them
    is_required: bool = True  # an answer that begins otherwise is a new turn, and no continuation


class RepeatedPrefill:
    """The stage that holds the answer's start, until that has or has not repeated the prefill."""

    def __init__(self, repetition: Repetition, budget: HeldBytes) -> None:
        self._budget = budget
        self._awaited = list(repetition.fingerprints)
        self._space = repetition.space
        self._is_required = repetition.is_required
        self._held: list[str] = []
        self._visible = 0  # of the held characters
        self._removed = 0
        self._has_more = False  # than the repetition

    def run(self, events: list[ProviderEvent]) -> list[ProviderEvent]:
        out: list[ProviderEvent] = []
        for event in events:
            if type(event) is TextDelta and (self._awaited or self._space):
                text = self._without_space(self._take(event.text) if self._awaited else event.text)
                out += [TextDelta(text)] if text else []
            elif type(event) is Finish:
                self._end(event, out)
            else:
                move_back(event, self._removed)
                out.append(event)
            self._has_more = self._has_more or (bool(out) and type(out[-1]) in _MORE)
        return out

    def _end(self, finish: Finish, out: list[ProviderEvent]) -> None:
        has_gone_on = self._has_more and not self._awaited  # a weak model may only repeat the words
        if not self._is_required:
            out += [TextDelta(self._give_up())] if self._awaited and self._held else []
        elif self._visible and not has_gone_on and finish.reason not in CUT_REASONS:
            raise _not_continued()
        out.append(finish)

    def _take(self, piece: str) -> str:
        """What follows the repetition, once that is whole."""
        self._budget.hold(len(piece))
        self._held.append(piece)
        self._visible += len("".join(piece.split()))
        while self._visible >= self._awaited[0][0]:
            text, awaited = "".join(self._held), self._awaited.pop(0)
            end = next(islice(_VISIBLE.finditer(text), awaited[0] - 1, None)).end()
            if fingerprint(text[:end]) == awaited:
                self._awaited, self._removed = [], end
                return text[end:]
            if not self._awaited:
                return self._give_up()
        return ""

    def _without_space(self, text: str) -> str:
        size = min(len(text), len(self._space))
        if text[:size] != self._space[:size]:
            size, self._space = 0, ""
        self._space = self._space[size:]
        self._removed += size
        return text[size:]

    def _give_up(self) -> str:
        if self._is_required:
            raise _not_continued()
        self._awaited, self._space = [], ""
        return "".join(self._held)


def _not_continued() -> GatewayError:
    """Another target may do better, and this one's health is not in doubt."""
    message = "The model did not continue the assistant's last turn."
    return GatewayError(Fault.UNSUPPORTED, 400, message, code="prefill_not_continued")
