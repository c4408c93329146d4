"""One error type for everything that a client can be told. Each dialect words it its own way."""

from enum import StrEnum
from typing import Any

from gateway.core.jsontext import Json


class Fault(StrEnum):
    """The kind of a failure, which decides whether and where the request is tried again."""

    BAD_REQUEST = "bad_request"
    CONTEXT_OVERFLOW = "context_overflow"
    REASONING_REJECTED = "reasoning_rejected"
    AUTH = "auth"
    QUOTA = "quota"
    RATE_LIMIT = "rate_limit"
    CONNECTION = "connection"
    TIMEOUT = "timeout"
    UPSTREAM = "upstream_error"
    BROKEN_CALL = "broken_call"
    BROKEN_ANSWER = "broken_answer"  # it is not the JSON that was asked for
    LIMIT = "limit"
    QUEUE_TIMEOUT = "queue_timeout"  # its turn at a provider did not come
    UNSUPPORTED = "unsupported"  # this target cannot take the request; another may
    UNAVAILABLE = "unavailable"  # the gateway itself is full, stopping or at fault


class GatewayError(Exception):
    """A failure, with the HTTP status and the words that the client gets for it."""

    def __init__(
        self,
        fault: Fault,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
        body: Json | None = None,
        should_retry: bool = True,
        upstream_status: int = 0,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.retry_after = retry_after
        self.body = body  # the provider's own error, kept for a client of the same wire
        self.should_retry = should_retry  # false if the provider says that a retry is useless
        self.upstream_status = upstream_status  # if the provider answered with an error status

    def changed(self, **fields: Any) -> "GatewayError":
        """A copy with other values for these fields, and with no traceback."""
        return GatewayError(**{**vars(self), **fields})


def bad_request(
    message: str, param: str | None = None, *, status: int = 400, code: str | None = None
) -> GatewayError:
    return GatewayError(Fault.BAD_REQUEST, status, message, param=param, code=code)


def unsupported(what: str, param: str | None = None) -> GatewayError:
    message = f"This model's provider cannot take {what}."
    return GatewayError(Fault.UNSUPPORTED, 400, message, param=param, code="unsupported_content")


def unsupported_output(what: str) -> GatewayError:
    """Its status keeps the gateway and the SDKs from paying for the same answer again."""
    message = f"The model answered with {what}, for which this API has no place."
    return GatewayError(Fault.UNSUPPORTED, 400, message, code="unsupported_output")


def bad_reply(message: str) -> GatewayError:
    return GatewayError(Fault.UPSTREAM, 502, message, code="bad_upstream_reply")


def broken_call(message: str) -> GatewayError:
    return GatewayError(Fault.BROKEN_CALL, 502, message, code="broken_tool_call")


def over_limit(what: str, setting: str, limit: int) -> GatewayError:
    message = f"{what} is larger than limits.{setting} ({limit} bytes)."
    return GatewayError(Fault.LIMIT, 502, message, code="reply_too_large")


def out_of_files() -> GatewayError:
    message = "The gateway has reached its limit of open files (ulimit -n)."
    return GatewayError(Fault.UNAVAILABLE, 503, message, code="out_of_files", retry_after=1)


def gateway_full(message: str) -> GatewayError:
    return GatewayError(Fault.UNAVAILABLE, 429, message, code="gateway_full", retry_after=1)


def request_too_large(message: str) -> GatewayError:
    return GatewayError(Fault.LIMIT, 413, message, code="request_too_large")
