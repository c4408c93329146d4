"""One side of an HTTP exchange, as the feed keeps it."""

from collections.abc import Callable, Collection, Mapping

from gateway.core.jsontext import Json
from gateway.core.mask import Hide
from gateway.telemetry.feed.masking import masked_headers, masked_url
from gateway.wires.framing.framer import editable

# Asks for room for some more bytes of a body that already has so many. Returns how many fit.
Reserve = Callable[[int, int], int]


class Message:
    """A request or a reply. Its body is kept as far as there is room."""

    def __init__(self, reserve: Reserve) -> None:
        self.method = self.url = ""  # of a request
        self.status = 0  # of a reply
        self.size = 0  # of the whole body
        self.kept = 0  # of the start of it that there was room for
        self._headers: list[tuple[str, str]] = []
        self._body: bytearray | bytes = bytearray()  # bytes once it is sealed
        self._reserve = reserve

    def begin_request(
        self, method: str, url: str, headers: Mapping[str, str], forwarded: Collection[str] = ()
    ) -> None:
        self.method, self.url = method, masked_url(url)
        self._headers = masked_headers(headers, forwarded)

    def begin_reply(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self._headers = status, masked_headers(headers)

    def add(self, data: bytes | bytearray) -> None:
        if isinstance(self._body, bytearray) and self.kept == self.size:
            room = self._reserve(len(data), self.kept)
            self._body += memoryview(data)[:room]
            self.kept += room
        self.size += len(data)

    def body(self, hide: Hide) -> bytes:
        """The body so far, with no key in it."""
        if isinstance(self._body, bytes):
            return self._body
        clean = hide(sent := bytes(self._body))
        return clean if clean == sent or not self.status else hide(editable(sent))

    def seal(self, hide: Hide) -> None:
        """Ends the body, and takes the keys out of it for good. One may span two pieces."""
        self._body = self.body(hide)

    def forget_head(self) -> None:
        """A report has it now, with the keys taken out."""
        self.url, self._headers = "", []

    def head(self) -> Json:
        """All but the body, for a report."""
        return {
            "method": self.method,
            "url": self.url,
            "status": self.status,
            "headers": self._headers,
            "size": self.size,
            "kept": self.kept,
        }
