"""The checks of a reply that has ended. To add one, list it here and give it a row in `failures.py`."""

from collections.abc import Callable

from msgspec import Struct

from gateway.core.events import CUT_REASONS, Finish, ToolCall
from gateway.core.ledger import Check, Loss, Repair
from gateway.reconcile.reply.checks.asked import Asked
from gateway.reconcile.reply.checks.failures import Failure
from gateway.reconcile.reply.checks.json_answer import JsonAnswer

# A large answer may take more of the validator's work than a call does, up to this.
_MOST_STEPS_FOR_AN_ANSWER = 300_000


class Ended(Struct, frozen=True, kw_only=True):
    """A reply that has ended, across its attempts."""

    calls: list[ToolCall]  # those that passed their checks
    finish: Finish
    has_answer: bool  # text, or other output
    has_other_output: bool  # such as a tool that the provider ran
    promised_call: bool  # the finish reason said `tool_calls`
    json: JsonAnswer | None

    @property
    def is_an_answer(self) -> bool:
        return not (self.calls or self.finish.reason in CUT_REASONS)


def is_no_loop(reply: Ended, asked: Asked) -> Failure | None:
    times = asked.lookback.repeats(reply.calls) if reply.calls else 0
    if not times:
        return None
    asked.ledger.repeats = times
    problem = (
        f"The model is in a loop: it has called '{reply.calls[0].name[:128]}' {times - 1} times with "
        "the same arguments and the same result. This call was withheld. Send a message to go on."
    )
    return Failure(Check.REPEATING_CALL, problem, times >= asked.rules.max_repeats)


def has_a_call_if_needed(reply: Ended, asked: Asked) -> Failure | None:
    rules = asked.rules
    is_forced = rules.mode == "required" and not reply.has_other_output
    is_promised = rules.doubts_silence and reply.promised_call and rules.mode != "none"
    if reply.is_an_answer and (is_forced or is_promised):
        problem = "No tool was called, but a call is needed."
        return Failure(Check.MISSING_CALL, problem, is_forced and rules.schemas == "enforce")
    return None


def is_json(reply: Ended, asked: Asked) -> Failure | None:
    answer = reply.json
    if answer and reply.is_an_answer and not answer.fit() and answer.is_owed(reply.finish):
        problem = "The answer must be one JSON value with nothing around it, and it is not."
        return Failure(Check.JSON_ANSWER, problem)
    return None


def fits_its_schema(reply: Ended, asked: Asked) -> Failure | None:
    """Checks a JSON answer's schema, once its strings have been given their types."""
    answer, rules = reply.json, asked.rules
    if not (answer and answer.fitted and answer.wanted.schema) or rules.schemas == "ignore":
        return None
    asked.schemas.allow(min(len(answer.fitted), _MOST_STEPS_FOR_AN_ANSWER))
    checked = asked.schemas.check(answer.fitted, answer.wanted.schema, convert=not answer.is_live)
    if checked is None:
        asked.ledger.lose(Loss.SCHEMA_NOT_ENFORCED, "output schema")
        return None
    if checked.text is not answer.fitted:
        answer.fitted = checked.text
        asked.ledger.repair(Repair.ANSWER_FITTED)
    if not checked.faults:
        return None
    problem = f"The answer breaks its JSON schema: {'; '.join(checked.faults)}."
    return Failure(Check.ANSWER_SCHEMA, problem, answer.wanted.strict or rules.schemas == "enforce")


def says_something(reply: Ended, asked: Asked) -> Failure | None:
    is_silent = reply.is_an_answer and not reply.has_answer and reply.json is None
    if is_silent and asked.rules.doubts_silence and not has_a_call_if_needed(reply, asked):
        return Failure(Check.EMPTY_REPLY, "The reply was empty.")
    return None


REPLY_CHECKS: list[Callable[[Ended, Asked], Failure | None]] = [
    is_no_loop,
    has_a_call_if_needed,
    is_json,
    fits_its_schema,
    says_something,
]
