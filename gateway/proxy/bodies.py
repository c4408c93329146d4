"""Parses a request's JSON, and keeps it only once there is memory for what it becomes."""

import asyncio

from gateway.core.errors import Fault, GatewayError
from gateway.core.json_size import rough_size, sizes
from gateway.core.jsontext import Json
from gateway.pipeline.request import parse_and_count, parse_body
from gateway.proxy.exchange import Exchange

_SMALL_BYTES = 2**19  # parsing this much takes some 20 MB at worst, and only for a moment
_ROOM_FOR_STRUCTURE = 2**26  # beyond limits.request_bytes, for the objects around the text


async def parse_json(data: bytearray, exchange: Exchange) -> Json:
    """Charges the request for its parsed body, and for the copy that each attempt sends."""
    if len(data) <= _SMALL_BYTES:
        body, values = parse_and_count(data)
        parsed_size = rough_size(len(data), values)
        if exchange.memory.try_grow_to(parsed_size + len(data)):
            return body
        del body  # it waits as bytes, which are paid for
    else:
        parsed_size = await _size_once_parsed(data, exchange.config.limits.request_bytes)
    await exchange.memory.grow_to(parsed_size + len(data))
    return parse_body(data)


async def _size_once_parsed(data: bytearray, request_limit: int) -> int:
    """Measures a large body in steps, between which other requests run."""
    for size in sizes(data):
        if size > max(request_limit, 2 * _ROOM_FOR_STRUCTURE) + _ROOM_FOR_STRUCTURE:
            message = "The request body has too many values, or too much text, to be parsed."
            raise GatewayError(Fault.LIMIT, 413, message, code="request_too_large")
        await asyncio.sleep(0)
    return size
