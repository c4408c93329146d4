"""The headers of every reply, and the replies that are one JSON document."""

import math
from collections.abc import Awaitable
from functools import lru_cache, partial
from urllib.parse import quote

from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import Json, dumps
from gateway.proxy.downstream import Downstream, Head, Seen
from gateway.proxy.exchange import Exchange
from gateway.telemetry.record import RequestRecord
from gateway.upstream.headers import headers_beginning
from gateway.wires.interface import Dialect

_RATE_LIMIT_HEADERS = ("x-ratelimit-", "anthropic-ratelimit-", "ratelimit")
_quoted = lru_cache(maxsize=256)(partial(quote, safe="/:@"))


def reply_headers(record: RequestRecord, content_type: str = "application/json") -> dict[str, str]:
    """Names the request and its latest attempt, and passes on that provider's rate limits."""
    headers = {"content-type": content_type, "x-request-id": record.id, "request-id": record.id}
    if record.attempts:
        last = record.attempts[-1]
        headers["x-gateway-target"] = _quoted(last.target)
        headers["x-gateway-attempts"] = str(len(record.attempts))
        if last.cache:
            headers["x-gateway-cache"] = last.cache
        headers.update(headers_beginning(_RATE_LIMIT_HEADERS, last.headers))
    return headers


def _whole_reply_headers(record: RequestRecord) -> dict[str, str]:
    """A reply that is not streamed leaves once its cost is known."""
    headers = reply_headers(record)
    if (cost := record.cost) is not None:
        headers["x-gateway-cost"] = f"{cost:.9f}".rstrip("0").rstrip(".")
    return headers


def answer(
    exchange: Exchange, body: Json | bytes, more_headers: Json | None = None
) -> Awaitable[None]:
    """Sends a successful reply."""
    headers = _whole_reply_headers(exchange.observer.record)
    if more_headers:
        headers.update(more_headers)
    data = body if isinstance(body, bytes) else dumps(body)
    return exchange.downstream.reply(Head(200, headers), data)


async def answer_error(
    error: GatewayError, dialect: Dialect, downstream: Downstream, record: RequestRecord
) -> None:
    """Tells the client of a failure: with its own status, or inside a stream that has begun."""
    record.outcome, record.error = error.fault.value, error.with_traceback(None)
    if downstream.seen is not Seen.WAITING:
        await downstream.fail_in_stream(error)
        return
    headers = _whole_reply_headers(record)
    if error.retry_after is not None:
        headers["retry-after"] = str(math.ceil(error.retry_after))
    if error.fault is Fault.QUOTA or not error.should_retry:
        headers["x-should-retry"] = "false"
    await downstream.reply(Head(error.status, headers), dumps(dialect.write_error(error)))
