"""Finds and replaces the model's name in a body that is otherwise passed on as it came."""

import re

from msgspec import Struct

from gateway.core.errors import bad_request
from gateway.core.jsontext import Json, dumps
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Exchange

_BOUNDARY = re.compile(r"""boundary=(?:"([^"]+)"|([^;\s]+))""", re.IGNORECASE)
_MODEL_FIELD = re.compile(rb"""(?im)^content-disposition:\s*form-data;\s*name="?model"?\s*(;|$)""")
# A form that every server reads alike: one boundary, and one plain name for each part.
_PLAIN_FORM = re.compile(
    r"""multipart/form-data; ?(?:charset=[\w-]+; ?)?boundary=("?)([\w'+./=-]+)\1(?:; ?charset=[\w-]+)?""",
    re.IGNORECASE,
)
_OTHER_HEADERS = rb"(?:content-(?:type|length|transfer-encoding):[^\r\n]*\r\n)*"
_PLAIN_PART = re.compile(
    rb"\r\n" + _OTHER_HEADERS + rb"""content-disposition: ?form-data; ?name=("?)([\w.\[\]-]+)\1"""
    rb"""(?:; ?filename\*?=(?:"[^"\r\n]*(?<!\\)"|[\w.%'-]+))*\r\n""" + _OTHER_HEADERS + rb"\r\n",
    re.IGNORECASE,
)
_LONGEST_PART_HEADERS = 1024
_LONGEST_VALUE = 1024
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


async def reserve_copy(data: bytes | bytearray, exchange: Exchange) -> None:
    """Waits for memory for a body that is not parsed, and for the copy that each attempt sends."""
    await exchange.memory.prompt.resize(2 * len(data))


async def find_model(data: bytes | bytearray, exchange: Exchange) -> OpaqueBody:
    """Reads a JSON or multipart body."""
    boundary = _BOUNDARY.search(exchange.request.headers.get("content-type", ""))
    if boundary is None:
        parsed = await parse_json(data, exchange)
        return OpaqueBody(b"", parsed.get("model") or "", parsed)
    await reserve_copy(data, exchange)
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


def form_fields(data: bytes | bytearray, content_type: str) -> list[tuple[str, str]]:
    """Each part's name, and how its value begins. Raises if servers might find other parts."""
    form = _PLAIN_FORM.fullmatch(content_type.strip())
    delimiter = b"--" + form[2].encode() if form else b""
    fields: list[tuple[str, str]] = []
    at = data.find(delimiter) + len(delimiter)
    while form and len(fields) <= _MOST_PARTS:
        end = data.find(delimiter, at)
        if end < 0 and data.startswith(b"--", at):
            return fields
        part = _PLAIN_PART.match(data, at, at + _LONGEST_PART_HEADERS)
        if part is None or end < part.end() + 2 or not data.startswith(b"\r\n", end - 2):
            break
        value = data[part.end() : min(end - 2, part.end() + _LONGEST_VALUE)]
        fields.append((part[2].decode(), value.decode(errors="replace")))
        at = end + len(delimiter)
    raise bad_request(
        "A key with a list of models must send plain multipart/form-data: one boundary, "
        'and one header `Content-Disposition: form-data; name="NAME"` for each part.'
    )
