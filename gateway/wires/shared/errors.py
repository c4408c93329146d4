"""Reads a provider's error. Compatible servers mix the shapes, so one reader takes them all."""

import re
from typing import Any

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json, dumps, loads, too_deep

_LONGEST_MESSAGE = 8000

# For errors inside a 200, which have only a name. The first that occurs in it wins.
_STATUS_BY_NAME = {
    "overloaded_error": 529,
    "rate_limit": 429,
    "insufficient_quota": 429,
    "throttling": 429,
    "resource_exhausted": 429,
    "slow_down": 429,
    "tool_use_failed": 502,
    "context_length": 400,
    "invalid_request": 400,
    "invalid_prompt": 400,
    "invalid_argument": 400,
    "validation": 400,
    "authentication": 401,
    "billing": 402,
    "permission": 403,
    "not_found": 404,
    "overloaded": 503,
    "unavailable": 503,
    "timeout": 504,
}
_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(exceeded|reached)"
    r"|usage_limit_exceeded|\"quotaId\":\"[^\"]*PerDay|credit balance is too low"
    r"|reached your specified (workspace )?API usage limits"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens|maximum context length|maximum prompt length"
    r"|exceeds? the (available )?context (size|window)|longer than the model's context length"
    r"|exceed context limit",
    re.IGNORECASE,
)
_REASONING = re.compile(
    r"signature|bound to a different conversation|encrypted[_ ]content|of type 'reasoning'"
    r"|item with id 'rs_|`(redacted_)?thinking`|reasoning_details",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|Incorrect API key")
_MARKUP = re.compile(r"<(script|style)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)


def http_error(status: int, body: bytes, name: str = "") -> GatewayError:
    """`name` is an error type that came in a header. With status 0, the body decides it."""
    try:
        document = loads(body)
    except ValueError:
        document = " ".join(_MARKUP.sub(" ", body[:4096].decode(errors="replace")).split())[:300]
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        document = {"message": document if isinstance(document, str) else ""}
    return provider_error({"__type": name, **document} if name else document, status)


def provider_error(document: Json, status: int | None = None) -> GatewayError:
    if too_deep(document):
        document = {}
    inner, outer = document, document
    for _ in range(2):  # an SSE error event wraps a body that has an `error` of its own
        if isinstance(inner.get("error"), dict):
            inner, outer = inner["error"], inner
    message = _message(inner)[:_LONGEST_MESSAGE]
    name = " ".join(
        string(value).lower()
        for value in (*map(inner.get, ("code", "type", "status")), document.get("__type"))
    )
    status = status or _status(inner, name)
    fault = _fault(status, name, dumps(inner)[: 4 * _LONGEST_MESSAGE].decode(errors="replace"))
    return GatewayError(
        fault,
        400 if fault is Fault.CONTEXT_OVERFLOW else status if 400 <= status < 600 else 502,
        message or f"The provider failed with status {status} and gave no reason.",
        code=string(inner.get("code")) or None,
        param=string(inner.get("param")) or None,
        retry_after=_retry_delay(inner),
        body=outer if inner is not outer else None,
    )


def _message(error: Json) -> str:
    found: Any = next(
        (error[key] for key in ("message", "Message", "error", "detail", "msg") if error.get(key)),
        "",
    )
    if isinstance(found, dict):
        return _message(found) or dumps(found).decode()
    if isinstance(found, list):
        return "; ".join(
            f"{_message(item)} ({item['loc']})" if "loc" in item else _message(item)
            for item in objects(found)
        )
    cause = string(mapping(error.get("metadata")).get("raw"))
    return f"{found}: {cause}" if cause else str(found)


def _status(error: Json, name: str) -> int:
    for key in ("status_code", "code", "status"):
        if re.fullmatch(r"[45]\d\d", str(error.get(key)), re.ASCII):
            return int(error[key])
    return next((status for word, status in _STATUS_BY_NAME.items() if word in name), 502)


def _fault(status: int, name: str, text: str) -> Fault:
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text)):
        return Fault.QUOTA
    if status == 429:
        return Fault.RATE_LIMIT
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
        return Fault.AUTH
    if _OVERFLOW.search(text):
        return Fault.CONTEXT_OVERFLOW
    if "tool_use_failed" in name:
        return Fault.BROKEN_CALL
    if status in (408, 504):
        return Fault.TIMEOUT
    if status == 508 or (400 <= status < 500 and status != 409):
        return Fault.REASONING_REJECTED if _REASONING.search(text) else Fault.BAD_REQUEST
    return Fault.UPSTREAM


def _retry_delay(error: Json) -> float | None:
    for detail in objects(error.get("details")):
        if delay := re.fullmatch(r"(\d{1,9}(\.\d+)?)s", string(detail.get("retryDelay"))):
            return float(delay[1])
    return None
