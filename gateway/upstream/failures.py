"""Reads the error in a provider's answer whose status is not a success."""

import asyncio
import math
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from gateway.core.errors import GatewayError, bad_reply
from gateway.upstream.redact import redact
from gateway.upstream.transport import UpstreamResponse, read_all
from gateway.wires.errors.read import http_error

_LONGEST_BODY = 2**18
_BODY_SECONDS = 3


async def read_failure(
    response: UpstreamResponse, secrets: list[str]
) -> tuple[GatewayError, bytes]:
    """The error, and the body that it came in."""
    if 300 <= response.status < 400:
        message = f"The provider answered with a redirect ({response.status}). Check its base_url."
        return bad_reply(message).changed(upstream_status=response.status), b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            body = redact(await read_all(response, _LONGEST_BODY), secrets)
    except (GatewayError, TimeoutError):
        body = b""
    error = http_error(response.status, body, response.headers.get("x-amzn-errortype", ""))
    hint = _retry_hint(response.headers)
    should_retry = response.headers.get("x-should-retry", "").lower() != "false"
    retry_after = error.retry_after if hint is None else hint
    return error.changed(retry_after=retry_after, should_retry=should_retry), body


def _retry_hint(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        return max(
            0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
