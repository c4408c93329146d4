"""Reads a request's body, within its limits."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.core.errors import Fault, GatewayError, bad_request

_SILENCE_SECONDS = 60


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """The whole body. aiohttp's own `read` would keep a copy for as long as the reply streams."""
    content, pieces, size = request.content, [], 0
    expected = request.content_length or 0
    if expected <= limit and request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    try:
        while max(size, expected) <= limit:
            data = content.read_nowait()
            if not data and not content.is_eof():
                async with asyncio.timeout(_SILENCE_SECONDS):
                    data = await content.readany()
            pieces.append(data)
            size += len(data)
            if content.at_eof() and size <= limit:
                return b"".join(pieces)
    except (HttpProcessingError, web.RequestPayloadError):
        raise bad_request("The request body could not be decoded.") from None
    except TimeoutError:
        raise bad_request("The request body stopped arriving.", status=408) from None
    message = f"The request body is larger than limits.request_bytes ({limit} bytes)."
    raise GatewayError(Fault.LIMIT, 413, message, code="request_too_large")
