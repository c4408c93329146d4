"""The one attempt loop: it tries targets and keys until one answers, or none is left."""

import time

from gateway.core.errors import Fault, GatewayError
from gateway.core.ledger import Ledger
from gateway.proxy.exchange import Attempt, Exchange, Operation, Outcome
from gateway.proxy.sending import secrets_of
from gateway.routing.plan import Plan
from gateway.routing.retry import retry
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.redact import redact_error

_RANKS = {Fault.CONTEXT_OVERFLOW: 2, Fault.UNSUPPORTED: 0}


async def run_attempts(operation: Operation, exchange: Exchange) -> None:
    """Runs an operation until an attempt succeeds. Raises the error that the client should get."""
    plan = Plan(operation.route, exchange.health, operation.conversation)
    may_retry = exchange.downstream.may_retry
    errors: list[GatewayError] = []

    async def try_each() -> None:
        """Goes on for as long as the plan has an attempt that needs no wait."""
        while error := await _attempt(operation, exchange, plan):
            errors.append(error)
            replayed_state = exchange.observer.record.attempts[-1].replayed_state
            if not (may_retry() and plan.advance(error, replayed_state)):
                raise error

    try:
        try:
            await try_each()
        except GatewayError as failure:
            await retry(try_each, failure, plan, operation.route.options, may_retry)
    except GatewayError as last:
        raise (_most_useful(errors) if may_retry() else last) from None
    finally:
        errors.clear()
        await operation.close()


async def _attempt(operation: Operation, exchange: Exchange, plan: Plan) -> GatewayError | None:
    """Makes the plan's next attempt, and reports it. Returns its error, fit for the client."""
    target, health, observer = plan.target, exchange.health, exchange.observer
    record = AttemptRecord(
        provider=target.provider.name,
        model=target.model,
        wildcard=target.wildcard,
        ledger=Ledger(),
        started=time.monotonic(),
    )
    attempt = Attempt(
        route=operation.route,
        target=target,
        key=plan.key,
        without_reasoning=plan.without_reasoning,
        record=record,
        trace_headers=observer.attempt_began(record, operation.name),
    )
    health.begin(target.name, operation.route.options)
    try:
        with exchange.deadlines:
            outcome = await operation.run(attempt)
        record.outcome = "ok"
        if outcome is Outcome.PROVIDER:
            health.succeeded(target.name, attempt.key)
        return None
    except GatewayError as error:
        record.outcome = error.fault.value
        if operation.failures_count:
            plan.learn(error)
        # Only a client of the provider's own wire can read the provider's own error body.
        readable = error if record.same_wire else error.changed(body=None)
        return redact_error(readable, secrets_of(exchange, attempt))
    finally:
        health.end(target.name)
        observer.attempt_ended(record, health.is_up(target.name))


def _most_useful(errors: list[GatewayError]) -> GatewayError:
    """Picks the error to report: a context overflow, else the latest. "Unsupported" comes last."""
    return max(reversed(errors), key=lambda error: _RANKS.get(error.fault, 1))
