"""Describes a request's record as JSON, for the inspector's page. Times are in milliseconds."""

import time
from collections import Counter

from gateway.core.jsontext import Json
from gateway.telemetry.record import AttemptRecord, RequestRecord

_LONGEST_NAME = 256
_LONGEST_MESSAGE = 4096
_MOST_TOOLS = 32


def describe_request(record: RequestRecord) -> Json:
    """A row of the list. Its repairs and losses are those of all the attempts."""
    attempts, error = record.attempts, record.error
    repairs, losses = Counter[str](), Counter[str]()
    for attempt in attempts:
        repairs.update(attempt.ledger.repairs)
        losses.update(attempt.ledger.losses)
    return {
        "id": record.id,
        "client": record.client,
        "dialect": record.dialect,
        "path": record.path[:_LONGEST_NAME],
        "model": record.model[:_LONGEST_NAME],
        "route": record.route,
        "target": attempts[-1].breaker if attempts else "",
        "stream": record.stream,
        "on_socket": record.on_socket,
        "outcome": record.outcome if record.ended else "open",
        "status": record.status,
        "error": error.message[:_LONGEST_MESSAGE] if error else "",
        "attempts": len(attempts),
        "reasks": sum(attempt.asks_again for attempt in attempts),
        "first_token": _since(record.started, record.first_token) if record.first_token else None,
        "duration": _since(record.started, record.ended),
        "tokens": _tokens(attempts),
        "cost": record.cost,
        "tools": [name[:_LONGEST_NAME] for each in attempts[-1:] for name in each.tally.tools][
            :_MOST_TOOLS
        ],
        "repairs": _by_name(repairs),
        "losses": _by_name(losses),
    }


def describe_attempt(attempt: AttemptRecord, record: RequestRecord, error: str) -> Json:
    """A step of the timeline. `began` counts from the request's start, other times from its own."""
    ledger = attempt.ledger
    had_first_token = attempt.started <= record.first_token <= (attempt.ended or time.monotonic())
    return {
        "target": attempt.breaker,
        "wire": attempt.wire,
        "outcome": attempt.outcome if attempt.ended else "open",
        "error": error[:_LONGEST_MESSAGE],
        "asks_again": attempt.asks_again,
        "adapted": attempt.adapted,
        "cached": attempt.cache == "hit",
        "queued": round(attempt.queued * 1000, 1),
        "began": _since(record.started, attempt.started),
        "first_token": _since(attempt.started, record.first_token) if had_first_token else None,
        "duration": _since(attempt.started, attempt.ended),
        "tokens": _tokens([attempt]),
        "cost": attempt.cost,
        "repairs": _by_name(Counter[str](ledger.repairs)),
        "losses": _by_name(Counter[str](ledger.losses)),
        "dropped": list(ledger.details),
        "calls": ledger.call_outcomes(),
    }


def _since(start: float, end: float) -> float:
    """What has not ended counts until now."""
    return round(((end or time.monotonic()) - start) * 1000, 1)


def _by_name(counts: Counter[str]) -> Json:
    return {str(name): times for name, times in counts.items()}


def _tokens(attempts: list[AttemptRecord]) -> Json | None:
    usages = [usage for each in attempts if (usage := each.charged or each.tally.usage)]
    if not usages:
        return None
    return {
        "input": sum(usage.input for usage in usages),
        "output": sum(usage.output for usage in usages),
        "estimated": any(
            each.tally.is_estimate
            or (each.charged and not each.tally.usage and each.cache != "hit")
            for each in attempts
        ),
    }
