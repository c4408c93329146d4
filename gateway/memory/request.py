"""One request's memory. Bytes reach a request in three ways, and each of them reserves here:

    from its client     `Request.read_body`     prompt
    from the store      `StoreView`             prompt
    from a provider     `sending.send`          reply

JSON takes more memory once it is parsed, so `before_parsing` reserves that too. Whoever lets go of
bytes may shrink a reservation, and the end of the request releases them all.
"""

import asyncio
from collections.abc import Sequence

from gateway.config.schema import Limits
from gateway.core.errors import request_too_large
from gateway.core.json_size import sizes
from gateway.memory.budget import MemoryBudget, Use

# The most that are alive at once. A body is there as bytes, as values, and once more while a string
# is unescaped, an image is cut out of its URL, or a WebSocket's frame is unmasked.
COPIES_OF_A_BODY = 3
# A reply is there as pieces and as text, and the Responses API repeats it in three events at once.
COPIES_OF_A_REPLY = 6
_USUAL_REQUEST_BYTES = 2**27
_ROOM_FOR_STRUCTURE = 2**26  # beyond limits.request_bytes, for the objects around the text
_SLACK_BYTES = 2**24
_STEP_BYTES = 2**19  # measured before other requests get to run


def largest_reservation(limits: Limits) -> int:
    """What the largest body or reply takes. With the default limits, that is 400 MB."""
    body = COPIES_OF_A_BODY * max(limits.request_bytes, _USUAL_REQUEST_BYTES)
    return _SLACK_BYTES + max(body, COPIES_OF_A_REPLY * (limits.held_bytes + limits.event_bytes))


class RequestMemory:
    """One request's reservations, and how much of its limits its JSON has used."""

    def __init__(self, budget: MemoryBudget, request_bytes: int) -> None:
        self.prompt = budget.reserve(Use.PROMPT)
        self.reply = budget.reserve(Use.REPLY)
        self.cache = budget.reserve(Use.SPARE)
        self._largest = budget.largest
        self._request_bytes = request_bytes
        self._text = self._parsed = 0

    async def before_parsing(
        self, documents: Sequence[bytes | bytearray], working: int = 0
    ) -> None:
        """Waits for the memory that JSON will take as values. Raises a 413 past the request's limits.

        `working` is for a copy that it may need, and is reserved as far as one request may go.
        """
        self._count(sum(map(len, documents)), 0)
        before, measured = self._parsed, 0
        for document in documents:
            start = self._parsed
            for size in sizes(document):
                self._count(0, start + size - self._parsed)
                measured += min(len(document), _STEP_BYTES)
                if measured >= _STEP_BYTES:
                    measured = 0
                    await asyncio.sleep(0)
        size = self.prompt.size + self._parsed - before
        await self.prompt.resize(max(size, min(size + working, self._largest)))

    def try_after_parsing(self, text_bytes: int, parsed_bytes: int) -> bool:
        """As `before_parsing`, for a small document that is parsed already. False if it must wait."""
        has_room = self.prompt.try_resize(self.prompt.size + parsed_bytes)
        if has_room:
            self._count(text_bytes, parsed_bytes)
        return has_room

    def shrink_to(self, size: int) -> None:
        """Keeps at most this much in all, for the last bytes on their way to the client."""
        self.reply.shrink_to(size)
        self.prompt.shrink_to(size - self.reply.size)

    def release(self) -> None:
        for reservation in (self.prompt, self.reply, self.cache):
            reservation.release()

    def _count(self, text_bytes: int, parsed_bytes: int) -> None:
        self._text += text_bytes
        self._parsed += parsed_bytes
        limit = self._request_bytes
        if self._text > limit:
            problem = f"is larger than limits.request_bytes ({limit} bytes)"
        elif self._parsed > max(limit, _USUAL_REQUEST_BYTES) + _ROOM_FOR_STRUCTURE:
            problem = "has too many values, or too much text, to be parsed"
        else:
            return
        message = f"The request, with any stored history that it refers to, {problem}."
        raise request_too_large(message)
