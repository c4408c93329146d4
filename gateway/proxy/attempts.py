"""The one attempt loop: it tries targets and keys until one answers, or none is left."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.config.schema import OFF
from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import without
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.proxy.exchange import Attempt, Exchange, Operation, Outcome
from gateway.proxy.sending import secrets_of
from gateway.routing.learned import Traits
from gateway.routing.plan import Plan
from gateway.routing.retry import retry
from gateway.routing.table import Target
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.redact import redact_error
from gateway.wires.shared.refusals import Remedy, with_quirks

if TYPE_CHECKING:
    from gateway.proxy.spending import Meter

_RANKS = {Fault.CONTEXT_OVERFLOW: 2, Fault.UNSUPPORTED: 0}


async def run_attempts(
    operation: Operation, exchange: Exchange, meter: "Meter | None" = None
) -> None:
    """Runs an operation until an attempt succeeds. Raises the error that the client should get."""
    plan = Plan(operation.route, exchange.health, operation.conversation)
    may_retry = exchange.downstream.may_retry
    options, deadlines = operation.route.options, exchange.deadlines
    errors: list[GatewayError] = []
    if options.deadline != OFF:
        deadlines.await_content(options.deadline, may_retry)
    try:
        try:
            await _try_each(operation, exchange, plan, meter, errors)
        except GatewayError as failure:
            again = partial(_try_each, operation, exchange, plan, meter, errors)
            await retry(again, failure, plan, options, may_retry, deadlines.time_left)
    except GatewayError as last:
        raise (_most_useful(errors) if may_retry() else last) from None
    finally:
        errors.clear()
        await operation.close()


async def _try_each(
    operation: Operation,
    exchange: Exchange,
    plan: Plan,
    meter: "Meter | None",
    errors: list[GatewayError],
) -> None:
    """Goes on for as long as the plan has an attempt that needs no wait, and adds to `errors`."""
    while error := (outcome := await _attempt(operation, exchange, plan, meter)).error:
        if exchange.deadlines.is_overdue:
            errors.append(error)
            raise error.changed()
        if outcome.remedy and plan.adapt(outcome.remedy):
            plan.traits = plan.traits or operation.traits()  # now, while it has its prompt
            continue
        errors.append(error)
        replayed_state = exchange.observer.record.attempts[-1].replayed_state
        if outcome.ask_again:
            plan.ask_again()
        elif outcome.defer:
            plan.defer()
        elif plan.asks_again and await operation.settle_for_earlier_reply(error):
            return
        elif not (exchange.downstream.may_retry() and plan.advance(error, replayed_state)):
            raise error.changed()  # a copy, or this frame and it would keep each other alive


async def _attempt(
    operation: Operation, exchange: Exchange, plan: Plan, meter: "Meter | None"
) -> Outcome:
    """Makes the plan's next attempt, learns from it, and reports it."""
    attempt, health = _next_attempt(operation, exchange, plan), exchange.health
    target, record = attempt.target, attempt.record
    is_probe = health.begin(target.name, attempt.route.options)
    began, signs_of_life = health.now(), health.signs_of_life[target.name]
    try:
        try:
            if meter:
                meter.begin(attempt)
            with exchange.deadlines:
                outcome = await operation.run(attempt)
        except GatewayError as error:
            outcome = Outcome(error=error.changed())  # with no traceback, which holds the body
        if outcome.error is None:
            record.outcome = "ok"
            if outcome.from_provider:
                plan.succeeded()
                if plan.traits:
                    _remember(plan.remedies, plan.traits, target, exchange)
            return outcome
        record.outcome, record.error_code = outcome.error.fault.value, outcome.error.code
        if exchange.deadlines.is_overdue:  # the time may have gone on other targets
            _give_up(operation, exchange, attempt, began, signs_of_life)
        elif operation.failures_count and outcome.from_provider and not outcome.remedy:
            plan.learn(outcome.error)
        # Only a client of the provider's own wire can read the provider's own error body.
        readable = outcome.error if record.same_wire else outcome.error.changed(body=None)
        failure = redact_error(readable, secrets_of(exchange, attempt, in_error=True))
        if exchange.observer.entry:
            exchange.observer.entry.attempt_failed(failure)
        return replace(outcome, error=failure)
    except (asyncio.CancelledError, ConnectionError):  # the client has left
        _give_up(operation, exchange, attempt, began, signs_of_life)
        raise
    finally:
        exchange.ticket.give_back()
        if meter:
            meter.end(record)
        if is_probe and not record.was_sent:
            health.forgo_probe(target.name)
        if record.outcome == "ok" and record.status and not record.is_cached:
            health.signs_of_life[target.name] += 1
        health.end(target.name)
        exchange.observer.attempt_ended(record, health.is_up(target.name))


def _give_up(
    operation: Operation, exchange: Exchange, attempt: Attempt, began: float, signs_of_life: int
) -> None:
    """Counts an abandoned attempt against a target that has long answered nobody."""
    health, name, options = exchange.health, attempt.target.name, attempt.route.options
    is_silent = health.signs_of_life[name] == signs_of_life and not attempt.record.accepted
    waited = health.now() - began - attempt.record.queued
    if is_silent and operation.failures_count and waited >= options.stalled_after:
        health.failed(name, options)


def _next_attempt(operation: Operation, exchange: Exchange, plan: Plan) -> Attempt:
    target, route = plan.target, operation.route.for_target(plan.target)
    quirks = (
        exchange.learned.of(target, exchange.caller.key, operation.traits)
        if route.options.adapt
        else {}
    )
    for remedy in plan.remedies:
        quirks = {**quirks, **remedy.quirks}
    record = AttemptRecord(
        provider=target.provider.name,
        model=target.model,
        target=f"{target.provider.name}/{target.model}",
        breaker=target.name,
        preset=target.provider.preset.name,
        wildcard=target.wildcard,
        adapted=quirks,
        asks_again=plan.asks_again,
        ledger=Ledger(),
        started=time.monotonic(),
    )
    return Attempt(
        route=route,
        target=replace(target, quirks=with_quirks(target.quirks, quirks)) if quirks else target,
        key=plan.key,
        asks_again=plan.asks_again,
        retries_left=plan.retries_left,
        is_last_resort=plan.is_last_resort,
        without_reasoning=plan.without_reasoning,
        record=record,
        trace_headers=exchange.observer.attempt_began(record, operation.name),
    )


def _remember(remedies: list[Remedy], traits: Traits, target: Target, exchange: Exchange) -> None:
    """Keeps the changes with which a request has now succeeded."""
    passing = [name for remedy in remedies if not remedy.lasting for name in remedy.quirks]
    learned: Json = {}
    for remedy in remedies:
        if quirks := without(remedy.quirks, *passing):
            exchange.learned.remember(
                target, exchange.caller.key, traits, replace(remedy, quirks=quirks)
            )
            learned |= quirks
    if learned:
        exchange.observer.learned(learned)


def _most_useful(errors: list[GatewayError]) -> GatewayError:
    """Picks the error to report: a context overflow, else the latest. "Unsupported" comes last."""
    return max(reversed(errors), key=lambda error: _RANKS.get(error.fault, 1))
