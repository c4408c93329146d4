"""Keeps keys out of errors and captures. Providers quote them back."""

from collections.abc import Iterable

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps, loads

# Replacing a shorter "key", such as a local server's `x`, would only garble the text.
_SHORTEST_SECRET = 6
_MASK = b"[redacted]"


def redact(data: bytes, secrets: Iterable[str]) -> bytes:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            escaped = dumps(secret)[1:-1]
            for form in (secret.encode(errors="replace"), escaped, escaped.replace(b"/", b"\\/")):
                data = data.replace(form, _MASK)
    return data


def redact_error(error: GatewayError, secrets: list[str]) -> GatewayError:
    def clean(text: str) -> str:
        return redact(text.encode(errors="replace"), secrets).decode(errors="replace")

    try:
        body = error.body and loads(redact(dumps(error.body), secrets))
    except ValueError:
        body = None
    return error.changed(
        message=clean(error.message),
        code=error.code and clean(error.code),
        param=error.param and clean(error.param),
        body=body,
    )
