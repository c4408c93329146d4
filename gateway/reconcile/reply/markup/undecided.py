"""Holds markup that the prose before it may be quoting, until the prose after it decides."""

from gateway.reconcile.reply.markup.cursor import Cursor, Found
from gateway.reconcile.reply.markup.prose import Lead, first_word, only_separates


class Undecided:
    """A run of calls with only separators between them. All are calls, or all are quoted."""

    def __init__(self, lead: Lead, cursor: Cursor) -> None:
        self.lead = lead
        # A quote must leave the cursor as it found it.
        self.channel, self.last_call = cursor.channel, cursor.last_call
        self.size = 0
        self._pieces: list[Found | str] = []
        self._after = ""  # the prose since the last call

    def add(self, piece: Found | str) -> None:
        self._pieces.append(piece)
        self._after = "" if isinstance(piece, Found) else self._after + piece
        self.size += len(piece.source if isinstance(piece, Found) else piece)

    @property
    def may_continue(self) -> bool:
        """Whether markup that came now would belong to the run."""
        return only_separates(self._after)

    @property
    def has_enough(self) -> bool:
        """Whether more text would not change the decision."""
        return bool(first_word(self._after))

    @property
    def is_quote(self) -> bool:
        return self.lead.quotes(self._after)

    def pieces(self, *, as_text: bool) -> list[Found | str]:
        return [p.source if as_text and isinstance(p, Found) else p for p in self._pieces]
