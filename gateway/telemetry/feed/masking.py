"""Takes keys out of what the feed keeps: headers, URLs and JSON values."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from gateway.core.jsontext import dumps, loads

# Replaces every key that it knows of in some bytes.
Hide = Callable[[bytes], bytes]

MASK = "[redacted]"
_PRINT_BYTES = 3

# Any other header may carry a credential, whatever its name.
_HARMLESS_HEADER = re.compile(
    r"""accept(-encoding|-language)? | cache-control | connection | date | host | server
    | content-(encoding|length|type) | transfer-encoding | user-agent | origin | via
    | (x-|apim-)?request-id | x-amzn-requestid | traceparent | retry-after(-ms)? | x-should-retry
    | (x-|anthropic-)?ratelimit.* | (anthropic|openai)-(beta|version) | openai-processing-ms
    | x-stainless-.* | x-goog-api-client | x-accel-buffering
    | x-gateway-(target|attempts|estimated|cost|cache)""",
    re.VERBOSE,
)
_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|auth|pass|code|credential", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/]*@")


def masked_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """Every header's name, with the values of only those that are known to be harmless."""
    named = ((name.lower(), value) for name, value in headers.items())
    return [(name, value if _HARMLESS_HEADER.fullmatch(name) else MASK) for name, value in named]


def masked_url(url: str) -> str:
    """A URL without its user and password, or any parameter that may be a credential."""
    place, _, query = url.partition("?")
    kept = [
        parameter
        for parameter in query.split("&")
        if parameter and not _SECRET_PARAMETER.search(unquote(parameter.partition("=")[0]))
    ]
    return _USER_IN_URL.sub("", place) + ("?" + "&".join(kept) if kept else "")


class KeyPrints:
    """Finds keys again without keeping them, by their first bytes, their length and a digest."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._salt = secrets.token_bytes(16)
        encoded = [key.encode(errors="replace") for key in keys]
        self._prints = [(key[:_PRINT_BYTES], len(key), self._digest(key)) for key in encoded]

    def _digest(self, data: bytes) -> bytes:
        return hashlib.blake2s(data, key=self._salt).digest()

    def hide(self, data: bytes) -> bytes:
        for start, length, digest in self._prints:
            for found in re.finditer(re.escape(start), data):
                candidate = data[found.start() : found.start() + length]
                if self._digest(candidate) == digest:
                    data = data.replace(candidate, MASK.encode())
                    break
        return data


def hidden(value: Any, hide: Hide) -> Any:
    """A JSON value with no key in its strings. Names of fields are left as they are."""
    data = dumps(value)
    if (clean := hide(data)) == data:
        return value
    if isinstance(value, dict):
        return {name: hidden(inner, hide) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [hidden(inner, hide) for inner in value]
    if not isinstance(value, str):
        return value
    try:
        return loads(clean)
    except ValueError:  # the key overlapped an escape
        return MASK
