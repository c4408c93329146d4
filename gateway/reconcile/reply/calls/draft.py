"""Holds the pieces of one call while it arrives."""

from gateway.core.events import Fragment
from gateway.core.jsontext import Json, Scanner, fix_surrogates, is_object, loads
from gateway.core.ledger import Repair
from gateway.core.snapshots import could_be_one_call, extends
from gateway.reconcile.reply.calls.arguments import fingerprint, is_placeholder, read_arguments

_PIECE_BYTES = 8  # about what one more piece costs in memory
# Keeping every snapshot of a long argument would take quadratic memory. If a piece this long
# was honest after all, dropping it leaves brackets unbalanced, and the call fails.
_SURELY_CUMULATIVE = 256


class Draft:
    """A call that is still arriving."""

    def __init__(self, first: Fragment, position: int) -> None:
        self.position = position
        self.index = first.index
        self.id = ""
        self.name = ""
        self.pieces: list[str] = []
        self.whole = ""  # a complete value that the wire sent besides the pieces
        self.whole_is_later = False
        self.freeform = first.freeform
        self.recovered = first.recovered
        self.state: Json | None = None
        self.raw: Json | None = None
        self.repairs: set[Repair] = set()
        self.cumulative = True  # so far, each piece begins with the one before
        self.ended = False
        self.announced = False  # the client has its id, so no state can ride on it any more
        self.released = False
        self.guessed = False  # it took a fragment that named no call, while others lay empty
        self.closed_early = False  # it came as closed snapshots, so its JSON cannot show a cut
        self.shares_a_fragment = False  # some text could be its own, or another draft's
        self._replaced = False  # one whole value took the place of a different one
        self._scanner: Scanner | None = None
        self._scanned = 0

    @property
    def empty(self) -> bool:
        return not self.pieces and not self.whole

    @property
    def has_no_arguments(self) -> bool:
        """It has no arguments, or only a placeholder for them."""
        return is_placeholder(self.whole) and all(map(is_placeholder, self.pieces))

    @property
    def text(self) -> str:
        return fix_surrogates("".join(self.best_pieces()))

    @property
    def contradicts_itself(self) -> bool:
        """It has two complete values, and the later does not hold all of the earlier."""
        if self._replaced or not (self.whole and self.pieces) or self.freeform:
            return self._replaced
        joined = "".join(self.pieces)
        return _differ(joined, self.whole) if self.whole_is_later else _differ(self.whole, joined)

    def announces(self, other: "Draft") -> bool:
        """Whether this is only a name, and the next draft is that tool's call with an id."""
        is_next = other.position == self.position + 1 and other.name == self.name
        return is_next and self.empty and not self.id and bool(other.id)

    def set_whole(self, text: str) -> None:
        if not self.freeform:
            if is_placeholder(text) and not is_placeholder(self.whole):
                return
            self._replaced = self._replaced or _differ(self.whole, text)
        self.whole, self.whole_is_later = text, True

    def append(self, piece: str) -> int:
        """Returns how much more memory the draft now takes."""
        pieces, freed = self.pieces, 0
        if self.cumulative and pieces and not is_placeholder(pieces[-1]):
            self.cumulative = piece.startswith(pieces[-1])
            if self.cumulative and len(pieces[-1]) >= _SURELY_CUMULATIVE and self.inside_json:
                freed = sum(map(len, pieces))
                pieces.clear()
                self._scanner, self._scanned = None, 0
                self.repairs.add(Repair.ARGUMENTS_CUMULATIVE)
        pieces.append(piece)
        self.whole_is_later = False
        return len(piece) + _PIECE_BYTES - freed

    def best_pieces(self) -> list[str]:
        """The streamed pieces, or the whole value where that says more."""
        if not self.whole:
            return self.pieces
        if all(map(is_placeholder, self.pieces)):
            return [self.whole]
        if not self.whole_is_later or is_placeholder(self.whole):
            return self.pieces
        joined = "".join(self.pieces)
        agree = joined == self.whole or fingerprint(joined) == fingerprint(self.whole)
        return [joined if agree else self.whole]

    def repeats(self, arguments: str) -> bool:
        known = (self.whole, "".join(self.pieces))
        return arguments in known or fingerprint(arguments) in map(fingerprint, known)

    def may_be_part(self, arguments: str) -> bool:
        """Whether an object may be a later snapshot of these arguments, or their other half."""
        last = self.pieces[-1] if self.pieces else ""
        if not (is_object(last) and is_object(arguments)) or self.repeats(arguments):
            return False
        return not is_placeholder(arguments) and could_be_one_call(loads(last), loads(arguments))

    @property
    def inside_json(self) -> bool:
        """The arguments have begun and their brackets are not yet closed."""
        return self._scan().depth > 0

    def _scan(self) -> Scanner:
        # Only odd streams and live mode ask, so scanning waits until then.
        scanner = self._scanner = self._scanner or Scanner()
        for piece in self.pieces[self._scanned :]:
            at = 0
            while at >= 0:
                at = scanner.scan(piece, at)
        self._scanned = len(self.pieces)
        return scanner

    def continues_with(self, arguments: str) -> bool:
        """Whether text reads as more of these arguments, and not as the start of others."""
        if not arguments or not self.inside_json:
            return False
        if not arguments.lstrip().startswith("{") or self._scan().in_string:
            return True
        return self.pieces[-1].rstrip().endswith((":", "[", ",")) or arguments.startswith(
            self.pieces[-1]
        )


def _differ(earlier: str, later: str) -> bool:
    """Text that does not parse, as when a piece was lost, gives way to a complete value."""
    if earlier == later or is_placeholder(earlier) or is_placeholder(later):
        return False
    before, after = read_arguments([earlier]), read_arguments([later])
    if before is None or after is None:
        return False
    return not extends([*map(loads, before[0])], [*map(loads, after[0])])
