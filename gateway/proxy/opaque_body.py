"""Finds and replaces the model's name in a body that is otherwise passed on as it came."""

import re

from msgspec import Struct

from gateway.core.jsontext import Json, dumps
from gateway.pipeline.request import parse_body

_BOUNDARY = re.compile(r"""boundary=(?:"([^"]+)"|([^;\s]+))""", re.IGNORECASE)
_MODEL_FIELD = re.compile(rb"""(?im)^content-disposition:\s*form-data;\s*name="?model"?\s*(;|$)""")
_LONGEST_PART_HEADERS = 1024


class OpaqueBody(Struct, frozen=True):
    """A request's body, and the model that it names, if any."""

    data: bytes
    model: object = ""
    parsed: Json | None = None  # if it is JSON
    model_span: tuple[int, int] = (0, 0)  # where a multipart body has the name

    def for_model(self, model: str) -> bytes:
        if model == self.model:
            return self.data
        if self.parsed is not None:
            return dumps({**self.parsed, "model": model})
        start, end = self.model_span
        return self.data[:start] + model.encode() + self.data[end:]


def find_model(data: bytes, content_type: str) -> OpaqueBody:
    """Reads a JSON or multipart body."""
    boundary = _BOUNDARY.search(content_type)
    if boundary is None:
        parsed = parse_body(data)
        return OpaqueBody(data, parsed.get("model") or "", parsed)
    # A parser would copy every part; only this one field is wanted, and its place.
    delimiter = b"--" + (boundary[1] or boundary[2]).encode(errors="replace")
    at = data.find(delimiter)
    while at >= 0 and (end := data.find(b"\r\n" + delimiter, at + 2)) >= 0:
        start = data.find(b"\r\n\r\n", at, min(end + 2, at + _LONGEST_PART_HEADERS))
        if start >= 0 and _MODEL_FIELD.search(data[at:start]):
            model = data[start + 4 : end].decode(errors="replace").strip()
            return OpaqueBody(data, model, model_span=(start + 4, end))
        at = end
    return OpaqueBody(data)
