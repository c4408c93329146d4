"""Keeps keys out of errors and captures. Providers quote them back."""

from collections.abc import Iterable

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps, loads

# Replacing a shorter "key", such as a local server's `x`, would only garble the text.
_SHORTEST_SECRET = 6
_MASK = b"[redacted]"


def scrub(data: bytes, secrets: Iterable[str]) -> bytes:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            escaped = dumps(secret)[1:-1]
            for form in (secret.encode(errors="replace"), escaped, escaped.replace(b"/", b"\\/")):
                data = data.replace(form, _MASK)
    return data


def scrub_error(error: GatewayError, secrets: list[str]) -> None:
    def clean(text: str) -> str:
        return scrub(text.encode(errors="replace"), secrets).decode(errors="replace")

    error.message = clean(error.message)
    error.code = error.code and clean(error.code)
    error.param = error.param and clean(error.param)
    try:
        error.body = error.body and loads(scrub(dumps(error.body), secrets))
    except ValueError:
        error.body = None
