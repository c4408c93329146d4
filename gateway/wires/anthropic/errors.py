"""Words an error for a Messages client."""

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping
from gateway.core.jsontext import Json

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_OVERFLOW = "prompt is too long"  # the words that make Claude Code compact


def write_error(error: GatewayError) -> Json:
    kind = _TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    message = error.message
    if error.fault is Fault.CONTEXT_OVERFLOW and not message.startswith(_OVERFLOW):
        message = f"{_OVERFLOW}: {message}"
    own = mapping(error.body)
    written = {"type": kind, **mapping(own.get("error")), "message": message}
    if error.fault is Fault.UNSUPPORTED and error.param == "thread":
        # On this code, Anthropic's SDKs send the whole history instead.
        written["details"] = {"error_code": "thread_unsupported_request"}
    return {**own, "type": "error", "error": written}
