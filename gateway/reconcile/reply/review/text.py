"""Lets through a reply's text, its reasoning and all else that is no call."""

from gateway.core.events import (
    ClientEvent,
    RefusalDelta,
    State,
    TextDelta,
    is_commentary_mark,
    is_other_output,
)
from gateway.core.ledger import Loss
from gateway.core.prompt import FailedTurn
from gateway.reconcile.reply.checks.asked import Asked
from gateway.reconcile.reply.checks.json_answer import JsonAnswer
from gateway.reconcile.reply.review.so_far import ReplySoFar

_LONGEST_TEXT = 2**14  # of the model's text, kept to be shown to it again


class TextReview:
    """One attempt's text. Of a re-ask, the client gets only the text, and only if it has had none."""

    def __init__(
        self, asked: Asked, so_far: ReplySoFar, turn: FailedTurn, json: JsonAnswer | None
    ) -> None:
        self.json = so_far.live_answer or json  # None once the reply need not be JSON
        self.has_other_output = False
        self._asked = asked
        self._so_far = so_far
        self._turn = turn
        self._is_reask = bool(so_far.turns)
        self._is_muted = so_far.has_answer
        self._muted: list[str] = []  # kept only after a doubted call

    def take_text(self, event: TextDelta | RefusalDelta, out: list[ClientEvent]) -> None:
        if self._asked.rules.may_ask_again and len(self._turn.text) < _LONGEST_TEXT:
            self._turn.text += event.text[:_LONGEST_TEXT]
        if self._is_muted:
            if self._so_far.doubted and not self.json:
                self._asked.budget.hold(len(event.text))
                self._muted.append(event.text)
            return
        if self._is_reask:  # its frames bear another reply's id
            event = type(event)(event.text)
        if self.json:
            self.json.feed(event, out)
        else:
            if not (self._so_far.has_answer or event.text.isspace()):
                self._so_far.has_answer = True
            out.append(event)

    def take_other(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        is_output = is_other_output(event)
        if type(event) is State and self._asked.rules.may_ask_again:
            self._turn.state.append(event.data)
        # A re-ask's signed reasoning stays behind too: it is bound to the re-ask's history.
        if self._is_reask and not is_commentary_mark(event):
            if is_output:
                self._asked.ledger.lose(Loss.OUTPUT_DROPPED, "output of a re-ask")
            return
        self.has_other_output = self.has_other_output or is_output
        if self.json:
            self.json.feed(event, out)
        elif not is_commentary_mark(event):
            self._so_far.has_answer = self._so_far.has_answer or is_output
            out.append(event)

    def release(self, out: list[ClientEvent]) -> None:
        """Gives out the text that was held in case it had to be JSON."""
        if self.json:
            events = self.json.release()
            has_text = any(type(event) is TextDelta and event.text.strip() for event in events)
            self._so_far.has_answer = self._so_far.has_answer or has_text or self.json.is_live
            self.json = self._so_far.live_answer = None
            out += events

    def answer_in_place_of_a_quote(self, out: list[ClientEvent]) -> None:
        """Gives out a re-ask's text after all, as the first attempt's only led up to its quote."""
        had = self._so_far.turns[0].text.strip() if self._muted else ""
        if rest := "".join(self._muted).strip().removeprefix(had).lstrip():
            out.append(TextDelta("\n\n" + rest))

    def make_way_for_reask(self, out: list[ClientEvent]) -> None:
        """Drops a held JSON answer. One that has begun to leave stays, to be judged after the re-ask."""
        if self.json and self.json.is_live:
            self._so_far.live_answer, self._so_far.has_answer = self.json, True
        elif self.json:
            out += self.json.discard()
