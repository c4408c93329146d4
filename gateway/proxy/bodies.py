"""Parses a request's JSON once there is memory for what it will become."""

import asyncio

from gateway.core.errors import Fault, GatewayError
from gateway.core.json_size import rough_size, sizes
from gateway.core.jsontext import Json
from gateway.pipeline.request import parse_body
from gateway.proxy.exchange import Exchange

_SMALL_BYTES = 2**19
_ROOM_FOR_STRUCTURE = 2**26  # beyond limits.request_bytes, for the objects around the text


async def parse_json(data: bytearray, exchange: Exchange) -> Json:
    """Charges the request for its parsed body, and for the copy that each attempt sends."""
    if len(data) <= _SMALL_BYTES:
        parsed_size = rough_size(data)
    else:
        limit = exchange.config.limits.request_bytes
        for parsed_size in sizes(data):
            if parsed_size > max(limit, 2 * _ROOM_FOR_STRUCTURE) + _ROOM_FOR_STRUCTURE:
                message = "The request body has too many values, or too much text, to be parsed."
                raise GatewayError(Fault.LIMIT, 413, message, code="request_too_large")
            await asyncio.sleep(0)
    await exchange.memory.grow_to(parsed_size + len(data))
    return parse_body(data)
