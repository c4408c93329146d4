"""Words an error for a Gemini client."""

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping
from gateway.core.jsontext import Json

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}
_OVERFLOW = "exceeds the maximum number of tokens allowed"


def write_error(error: GatewayError) -> Json:
    status = _STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
    message = error.message
    if error.fault is Fault.CONTEXT_OVERFLOW and _OVERFLOW not in message:
        message = f"The input token count {_OVERFLOW}: {message}"
    own = mapping(mapping(error.body).get("error"))
    return {"error": {"status": status, **own, "code": error.status, "message": message}}
