"""Reads a provider's error. Compatible servers mix the shapes, so one reader takes them all."""

import re
from typing import Any

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json, dumps, loads, too_deep
from gateway.wires.errors.signs import STATUS_BY_NAME, Signs, before_echo, signs_of

_LONGEST_MESSAGE = 8000

# Failures of the provider that come with a status of the client's: Bedrock's model failed, and
# Groq has no spare capacity.
_TRUE_STATUS = {424: 502, 498: 503}
_MARKUP = re.compile(r"<(script|style)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# The fields in which a provider describes a failure. Any other may repeat the request.
_OWN_FIELDS = {
    *("error", "message", "Message", "msg", "detail", "details", "metadata", "raw", "reasons"),
    *("code", "error_code", "type", "__type", "status", "status_code", "reason", "param", "loc"),
    *("violations", "quotaId", "retryDelay", "request_id"),
}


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
    error = provider_error({"__type": name, **document} if name else document, status)
    error.upstream_status = status
    return error


def without_echoes(body: bytes) -> bytes:
    """An error's body without what it may quote of the request."""
    try:
        document = loads(body)
    except ValueError:
        return before_echo(body[:_LONGEST_MESSAGE].decode(errors="replace")).encode()
    return dumps({} if too_deep(document) else _own_words(document))


def _own_words(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _own_words(item) for name, item in value.items() if name in _OWN_FIELDS}
    if isinstance(value, list):
        return [_own_words(item) for item in value]
    return before_echo(value[:_LONGEST_MESSAGE]) if isinstance(value, str) else value


def provider_error(document: Json, status: int | None = None) -> GatewayError:
    if too_deep(document):
        document = {}
    inner, outer = document, document
    for _ in range(2):  # an SSE error event wraps a body that has an `error` of its own
        if isinstance(inner.get("error"), dict):
            inner, outer = inner["error"], inner
    message = _message(inner)[:_LONGEST_MESSAGE]
    signs = signs_of(inner, message, string(document.get("__type")))
    flagged = status in (None, 0, 403) and mapping(inner.get("metadata")).get("reasons")
    if flagged or (not status and signs.show("refused_content")):
        status = 400
    status = status or _status(inner, signs)
    status = _TRUE_STATUS.get(status, status)
    fault = _fault(status, inner, signs)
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


def _status(error: Json, signs: Signs) -> int:
    for key in ("status_code", "code", "status"):
        if re.fullmatch(r"[45]\d\d", str(error.get(key)), re.ASCII):
            return int(error[key])
    if signs.show("quota"):
        return 429
    names = " ".join(signs.codes)
    return next((status for name, status in STATUS_BY_NAME.items() if name in names), 502)


def _fault(status: int, error: Json, signs: Signs) -> Fault:
    spent = signs.show("quota") or _is_daily_limit(error)
    if status == 402 or (status in (400, 403, 429) and spent):
        return Fault.QUOTA
    if status == 429:
        return Fault.RATE_LIMIT
    if status in (401, 403) or (status == 400 and signs.show("bad_key")):
        return Fault.AUTH
    if signs.show("broken_call"):
        return Fault.BROKEN_CALL
    if signs.show("overflow"):
        return Fault.CONTEXT_OVERFLOW
    if status in (408, 504):
        return Fault.TIMEOUT
    if status == 508 or (400 <= status < 500 and status != 409):
        return Fault.REASONING_REJECTED if signs.show("reasoning") else Fault.BAD_REQUEST
    return Fault.UPSTREAM


def is_load_failure(error: GatewayError) -> bool:
    """Whether a local server could not load its model, as when memory is short."""
    return error.fault is Fault.UPSTREAM and signs_of({}, error.message, "").show("not_loaded")


def _is_daily_limit(error: Json) -> bool:
    return any(
        "PerDay" in string(violation.get("quotaId"))
        for detail in objects(error.get("details"))
        for violation in objects(detail.get("violations"))
    )


def _retry_delay(error: Json) -> float | None:
    for detail in objects(error.get("details")):
        if delay := re.fullmatch(r"(\d{1,9}(\.\d+)?)s", string(detail.get("retryDelay"))):
            return float(delay[1])
    return None
