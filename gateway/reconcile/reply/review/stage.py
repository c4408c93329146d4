"""Runs the checks on a reply, lets through what passes, and finds the replies to ask for again.

A reply that was asked for again continues the first one. The client gets the first's text and
reasoning, and then each call that passed: once, and in the order in which the model first made it.
A reply that was cut, and a call that has left live, are never asked for again.
"""

from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.events import (
    CUT_REASONS,
    BrokenCall,
    CallClose,
    CallOpen,
    CallText,
    ClientEvent,
    Finish,
    ReconciledEvent,
    RefusalDelta,
    TextDelta,
    ToolCall,
)
from gateway.core.ledger import Check, Loss, Repair
from gateway.core.prompt import FailedTurn
from gateway.reconcile.reply.checks.asked import Asked
from gateway.reconcile.reply.checks.failures import Failure, Then
from gateway.reconcile.reply.checks.json_answer import JsonAnswer
from gateway.reconcile.reply.checks.replies import REPLY_CHECKS, Ended
from gateway.reconcile.reply.review.calls import CallReview
from gateway.reconcile.reply.review.lineup import calls_in, owes
from gateway.reconcile.reply.review.so_far import ReplySoFar
from gateway.reconcile.reply.review.text import TextReview

_ASKS_ONCE = (Then.ASK_ONCE_OR_PASS, Then.ASK_ONCE_OR_FAIL)


class Review:
    """The stage after the reconciler, for one choice of one attempt."""

    def __init__(self, asked: Asked, so_far: ReplySoFar, json: JsonAnswer | None) -> None:
        self.so_far = so_far
        self.failure: GatewayError | None = None  # set if the reply is to be asked for again
        self._asked = asked
        self._is_reask = bool(so_far.turns)
        self._turn = FailedTurn()  # what the model said, in case it has to be shown that
        self._text = TextReview(asked, so_far, self._turn, json)
        self._calls = CallReview(asked, so_far, self._turn, self._text.release)
        self.take_text = self._text.take_text  # a shorter way than `run`, for prose
        if self._is_reask:
            asked.ledger.repair(Repair.ASKED_AGAIN)

    def run(self, events: list[ReconciledEvent], promised_call: bool = False) -> list[ClientEvent]:
        """The events that may go on. With `promised_call`, the finish reason said `tool_calls`."""
        out: list[ClientEvent] = []
        for event in events:
            if type(event) is TextDelta or type(event) is RefusalDelta:
                self.take_text(event, out)
            elif type(event) is ToolCall:
                self._calls.take_call(event, out)
            elif type(event) is BrokenCall:
                self._calls.take_broken(event)
            elif type(event) is CallOpen or type(event) is CallText or type(event) is CallClose:
                self._calls.take_live(event, out)
            elif type(event) is Finish:
                self._finish(event, promised_call, out)
            else:
                self._text.take_other(event, out)
        return self._calls.settle(out)

    def forgo_asking_again(self) -> bool:
        """False if it is too late, as a call has been held back for a re-ask."""
        if not self._calls.failures:
            self._asked.rules = replace(self._asked.rules, may_ask_again=False)
        return not self._calls.failures

    def interrupt(self, error: GatewayError, out: list[ClientEvent]) -> None:
        """Takes a broken call that ended the reply early as a reason to ask again, if it can be."""
        if self._asked.rules.may_ask_again and not self._calls.is_forwarding:
            self._calls.leave_gap(Failure(Check.BROKEN_CALL, error.message))
            self.so_far.has_failed = True
            self._ask_again(self._calls.failures, out)
            self.failure = error

    def _finish(self, finish: Finish, promised_call: bool, out: list[ClientEvent]) -> None:
        so_far, is_cut = self.so_far, finish.reason in CUT_REASONS
        if self._is_reask:
            self._calls.check_what_was_owed(is_cut=is_cut)
        if failures := self._calls.failures:
            if is_cut or not self._asked.rules.may_ask_again:
                raise failures[0].error()
            so_far.has_failed = True
            self._ask_again(failures, out)
        elif failure := self._check_reply(finish, promised_call=promised_call):
            self._ask_again([failure], out)
        else:
            self._text.release(out)
            self._calls.release(out)
            if not so_far.sent:
                self._text.answer_in_place_of_a_quote(out)
            if so_far.lesser_fault is Loss.CALL_MISSING and not (so_far.sent or is_cut):
                self._asked.ledger.losses.setdefault(Loss.CALL_MISSING, 1)
            out.append(self._finish_of_whole(finish) if self._is_reask else finish)

    def _check_reply(self, finish: Finish, *, promised_call: bool) -> Failure | None:
        """Runs the checks of a whole reply. Returns the first failure that calls for a re-ask."""
        so_far, json, ledger = self.so_far, self._text.json, self._asked.ledger
        reply = Ended(
            calls=so_far.sent + calls_in(self._calls.lineup),
            finish=finish,
            has_answer=so_far.has_answer,
            has_other_output=self._text.has_other_output,
            promised_call=promised_call,
            json=json,
        )
        may_ask = self._asked.rules.may_ask_again
        # A re-ask's text would be muted, so it could not mend an answer that has begun to leave.
        is_too_late = json is not None and json.is_live
        for check in REPLY_CHECKS:
            if (failure := check(reply, self._asked)) is None:
                continue
            failure.count(ledger)
            if failure.then is Then.ASK_OR_FAIL and may_ask and not is_too_late:
                so_far.has_failed = True
                return failure
            if failure.then in _ASKS_ONCE and may_ask and so_far.lesser_fault is None:
                so_far.lesser_fault = failure.rule.loss
                so_far.has_failed |= failure.then is Then.ASK_ONCE_OR_FAIL or json is not None
                return failure
            if failure.then not in (Then.PASS, Then.ASK_ONCE_OR_PASS):
                raise failure.error()
            if failure.rule.loss:
                ledger.lose(failure.rule.loss)
        return None

    def _finish_of_whole(self, finish: Finish) -> Finish:
        """A re-ask's finish, as that of the whole reply."""
        if finish.reason in CUT_REASONS:
            return Finish(finish.reason)
        if self.so_far.sent:
            return Finish("tool_calls")
        return Finish("stop", stop_sequence=finish.stop_sequence)

    def _ask_again(self, failures: list[Failure], out: list[ClientEvent]) -> None:
        so_far, turn = self.so_far, self._turn
        self._calls.keep_for_reask()
        owes_call = owes(so_far.waiting)
        if owes_call or so_far.passed:  # whatever follows, the reply is no JSON answer
            self._text.release(out)
        else:
            self._text.make_way_for_reask(out)
        turn.problems = [failure.problem for failure in failures]
        turn.accepted = [(call.name, call.arguments) for call in so_far.passed]
        turn.wants_call = owes_call or failures[0].check is Check.MISSING_CALL
        so_far.turns.append(turn)
        self.failure = failures[0].error()
