"""Takes keys out of what the feed keeps: headers, URLs and JSON values."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from gateway.core.jsontext import dumps, loads
from gateway.core.mask import MASK, MASK_BYTES, Hide

_PRINT_BYTES = 3

# Any other header may carry a credential, whatever its name.
_HARMLESS_HEADER = re.compile(
    r"""accept(-encoding|-language)? | cache-control | connection | date | host | server
    | content-(encoding|length|type) | transfer-encoding | user-agent | origin | via
    | (x-|apim-)?request-id | x-amzn-requestid | traceparent | retry-after(-ms)? | x-should-retry
    | (x-|anthropic-)?ratelimit.* | (anthropic|openai)-(beta|version) | openai-processing-ms
    | x-stainless-.* | x-goog-api-client | x-accel-buffering
    | (x-|x-claude-code-)?session-id | originator | x-server-timeout | anthropic-dangerous-.*
    | x-gateway-(target|attempts|estimated|cost|cache|losses)""",
    re.VERBOSE,
)
_SECRET_NAME = re.compile(
    r"key|token|secret|sig|auth|pass|code|credential|cookie|jwt", re.IGNORECASE
)
_SECRET_VALUE = re.compile(r"^(bearer|basic)\s|[\w+/=.~-]{16}", re.IGNORECASE)
_USER_IN_URL = re.compile(r"(?<=://)[^/]*@")
KEY_VARIABLE = "API_KEY"


class StandIn(Struct, frozen=True):
    """A shell variable that takes the place of a value which is not kept."""

    name: str  # of a header, or of a parameter as the URL has it
    variable: str
    in_url: bool = False
    prefix: str = ""  # what stood before the value


def masked_headers(
    headers: Mapping[str, str], forwarded: Collection[str] = ()
) -> list[tuple[str, str]]:
    """Every header's name, with the values of only those that are harmless."""
    named = ((name.lower(), value) for name, value in headers.items())
    return [(n, value if _is_harmless(n, value, forwarded) else MASK) for n, value in named]


def _is_harmless(name: str, value: str, forwarded: Collection[str]) -> bool:
    """A header that is passed on is part of the request, so it is kept unless it looks secret."""
    if name in forwarded and not (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value)):
        return True
    return bool(_HARMLESS_HEADER.fullmatch(name))


def masked_url(url: str) -> str:
    """A URL without its user and password, or any parameter that may be a credential."""
    place, _, query = url.partition("?")
    kept = [each for each in query.split("&") if each and not _is_secret_parameter(each)]
    return _USER_IN_URL.sub("", place) + ("?" + "&".join(kept) if kept else "")


def _is_secret_parameter(parameter: str) -> bool:
    return bool(_SECRET_NAME.search(unquote(parameter.partition("=")[0])))


def stand_ins(
    headers: Mapping[str, str], query: str, forwarded: Collection[str], keys: list[str]
) -> list[StandIn]:
    """One for each value that is not kept, and that it takes to repeat a request.

    `keys` are those that came with it. The first is always $API_KEY, wherever it stands.
    """
    variables = dict.fromkeys(keys[:1], KEY_VARIABLE)  # by value

    def stand_in(name: str, value: str, *, in_url: bool = False, prefix: str = "") -> StandIn:
        own = re.sub(r"[^A-Z0-9]", "_", f"{'param' if in_url else 'header'}_{name}".upper())
        return StandIn(name, variables.setdefault(value, own), in_url, prefix)

    found = []
    for given, value in headers.items():
        name, secret = given.lower(), re.sub(r"(?i)^bearer\s+", "", value)
        if (secret in keys or name in forwarded) and not _is_harmless(name, value, forwarded):
            found.append(stand_in(name, secret, prefix="Bearer " if secret != value else ""))
    for name, _, value in (p.partition("=") for p in query.split("&") if _is_secret_parameter(p)):
        found.append(stand_in(name, unquote(value), in_url=True))
    return found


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
                    data = data.replace(candidate, MASK_BYTES)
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
