"""Finds and replaces the model's name in a body that is otherwise passed on as it came."""

import re

from msgspec import Struct

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json, dumps
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Exchange

_BOUNDARY = re.compile(r"""boundary=(?:"([^"]+)"|([^;\s]+))""", re.IGNORECASE)
_MODEL_FIELD = re.compile(rb"""(?im)^content-disposition:\s*form-data;\s*name="?model"?\s*(;|$)""")
_LONGEST_PART_HEADERS = 1024
_MOST_PARTS = 10_000


class OpaqueBody(Struct, frozen=True):
    """A request's body, and the model that it names, if any."""

    data: bytes | bytearray  # unless it is parsed
    model: object = ""
    parsed: Json | None = None  # if it is JSON
    model_span: tuple[int, int] = (0, 0)  # where a multipart body has the name

    def for_model(self, model: str) -> bytes:
        if self.parsed is not None:
            return dumps({**self.parsed, "model": model} if self.model else self.parsed)
        start, end = self.model_span
        data = memoryview(self.data)
        return b"".join([data[:start], model.encode() if self.model else b"", data[end:]])


async def find_model(data: bytearray, exchange: Exchange) -> OpaqueBody:
    """Reads a JSON or multipart body."""
    boundary = _BOUNDARY.search(exchange.request.headers.get("content-type", ""))
    if boundary is None:
        parsed = await parse_json(data, exchange)
        return OpaqueBody(b"", parsed.get("model") or "", parsed)
    await exchange.memory.grow_to(2 * len(data))
    # A parser would copy every part; only this one field is wanted, and its place.
    delimiter = b"--" + (boundary[1] or boundary[2]).encode(errors="replace")
    at, spans = data.find(delimiter), []
    for _ in range(_MOST_PARTS):
        if at < 0 or (end := data.find(b"\r\n" + delimiter, at + 2)) < 0:
            break
        start = data.find(b"\r\n\r\n", at, min(end + 2, at + _LONGEST_PART_HEADERS))
        if start >= 0 and _MODEL_FIELD.search(data[at:start]):
            spans.append((start + 4, end))
        at = end
    else:
        raise bad_request(f"The request has more than {_MOST_PARTS} parts.")
    if len(spans) > 1:
        raise bad_request("The request names its model more than once.", "model")
    if not spans:
        return OpaqueBody(data)
    return OpaqueBody(
        data, data[slice(*spans[0])].decode(errors="replace").strip(), model_span=spans[0]
    )
