"""AWS's binary event stream. Each frame becomes the document {"eventType": payload}."""

import struct
import zlib

from gateway.core.errors import bad_reply
from gateway.core.jsontext import dumps

_PRELUDE = struct.Struct(">III")  # total length, headers length, checksum
_CHECKSUM_SIZE = 4
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by header type


class EventStream:
    """Cuts the stream into frames, and checks each one's checksums."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def held(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> list[bytes]:
        buffer = self._buffer
        buffer += data
        documents: list[bytes] = []
        while len(buffer) >= _PRELUDE.size:
            total, headers_size, checksum = _PRELUDE.unpack_from(buffer)
            payload_at = _PRELUDE.size + headers_size
            if zlib.crc32(buffer[:8]) != checksum or payload_at + _CHECKSUM_SIZE > total:
                return [*documents, _DAMAGED]
            if len(buffer) < total:
                break
            frame = bytes(buffer[: total - _CHECKSUM_SIZE])
            if zlib.crc32(frame) != int.from_bytes(buffer[len(frame) : total]):
                return [*documents, _DAMAGED]
            del buffer[:total]
            documents.append(_document(frame[_PRELUDE.size : payload_at], frame[payload_at:]))
        return documents

    def close(self) -> list[bytes]:
        if self._buffer:
            raise bad_reply("The provider's reply ended in the middle of an event.")
        return []


# A document and not an exception, so that the events before it are still delivered.
_DAMAGED = dumps({"error": {"message": "An event of the provider's reply fails its checksum."}})


def _document(header_bytes: bytes, payload: bytes) -> bytes:
    headers = _headers(header_bytes)
    if headers.get(":message-type", "event") == "event":
        return b"{%b:%b}" % (dumps(headers.get(":event-type", "")), payload or b"{}")
    kind = headers.get(":exception-type") or headers.get(":error-code", "")
    cause = payload or dumps(headers.get(":error-message", kind))
    return b'{"error":%b,"__type":%b}' % (cause, dumps(kind))


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name = data[at + 1 : name_end].decode(errors="replace")
        kind, at = int.from_bytes(data[name_end : name_end + 1]), name_end + 1
        size = _FIXED_SIZES.get(kind)
        if size is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
            headers[name] = data[at : at + size].decode(errors="replace")
        at += size
    return headers
