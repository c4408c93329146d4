"""Reads a request's body, within its limits of size, time and memory."""

import asyncio
import math

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.config.schema import Limits
from gateway.core.errors import GatewayError, bad_request, request_too_large
from gateway.core.inflate import inflater_for
from gateway.memory.budget import Reservation

SLOWEST_BYTES_A_SECOND = 2**13


async def read_body(
    request: web.BaseRequest, limits: Limits, reservation: Reservation
) -> bytearray:
    """The whole body, decompressed. aiohttp's `read` would keep a copy while the reply streams."""
    content = request.content
    is_here = content.is_eof() and not content.exception()  # it came with the headers
    if is_here and "content-encoding" not in request.headers:
        size = content.total_bytes
        if size <= limits.request_bytes and reservation.try_resize(size):
            return bytearray(content.read_nowait())
    return await _read_as_it_comes(request, limits, reservation)


async def _read_as_it_comes(
    request: web.BaseRequest, limits: Limits, reservation: Reservation
) -> bytearray:
    content, limit = request.content, limits.request_bytes
    if (request.content_length or 0) > limit:
        raise too_large(limit)
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    body, received, pace = bytearray(), 0, _Pace(limits.header_timeout)
    try:
        inflater = inflater_for(request.headers.get("content-encoding", ""))
        while not content.at_eof():
            data = content.read_nowait() or await pace.read(request)
            received += len(data)
            for piece in inflater.steps(data) if inflater else (data,):
                if max(received, len(body) + len(piece)) > limit:
                    raise too_large(limit)
                await reservation.resize(len(body) + len(piece))
                body += piece
                if inflater:
                    await asyncio.sleep(0)
        if inflater:
            inflater.end()
    except ValueError as error:
        raise bad_request(f"The request body could not be decoded: {error}.") from None
    except (HttpProcessingError, web.RequestPayloadError):
        raise bad_request("The request body could not be decoded.") from None
    return body


class _Pace:
    """Gives a body some seconds of credit, which waiting spends and arriving bytes earn back."""

    def __init__(self, seconds: float) -> None:
        self._most = self._left = seconds

    async def read(self, request: web.BaseRequest) -> bytes:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(None if self._left == math.inf else self._left):
                data = await request.content.readany()
        except TimeoutError:
            message = "The request body stopped arriving, or came too slowly."
            raise bad_request(message, status=408) from None
        earned = len(data) / SLOWEST_BYTES_A_SECOND - (clock() - began)
        self._left = min(self._most, self._left + earned)
        return data


def too_large(limit: int) -> GatewayError:
    message = f"The request body is larger than limits.request_bytes ({limit} bytes)."
    return request_too_large(message)
