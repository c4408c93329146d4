"""Decides which argument text can be forwarded before its call is complete."""

from copy import copy

from gateway.core.jsontext import Scanner
from gateway.reconcile.reply.calls.arguments import CONTROL_CHARACTER, is_placeholder


class LiveArguments:
    """Forwards pieces while they read as one growing object, and holds the rest for the end.

    The piece that closes the object is always held, so a client never has arguments that parse
    before the reconciler has accepted them.
    """

    def __init__(self) -> None:
        self._sent: list[str] = []
        self._seen = 0
        self._scanner = Scanner()
        self._holding = False

    def safe_text(self, pieces: list[str]) -> str:
        before = len(self._sent)
        for piece in pieces[self._seen :]:
            if not self._sent and is_placeholder(piece):
                continue
            if self._holding or self._suspect(piece) or self._scanner.scan(piece) >= 0:
                self._holding = True
                break
            self._sent.append(piece)
        self._seen = len(pieces)
        return "".join(self._sent[before:])

    def _suspect(self, piece: str) -> bool:
        if CONTROL_CHARACTER.search(piece) and not self._breaks_only_between(piece):
            return True
        if not self._sent:
            return not piece.lstrip().startswith("{")
        # A piece that repeats all so far may be cumulative. The first test keeps this linear.
        return len(piece) >= len(self._sent) and self._repeats(piece)

    def _breaks_only_between(self, piece: str) -> bool:
        """Pretty JSON has line breaks between its values. One inside a string needs escaping."""
        scanner = copy(self._scanner)
        for line in CONTROL_CHARACTER.split(piece)[:-1]:
            scanner.scan(line)
            if scanner.in_string:
                return False
        return True

    def _repeats(self, piece: str) -> bool:
        at = 0
        for sent in self._sent:
            if not piece.startswith(sent, at):
                return False
            at += len(sent)
        return True

    def rest_of(self, arguments: str) -> str | None:
        """What remains to be sent; None if the arguments do not begin with what was."""
        sent = "".join(self._sent).lstrip()
        arguments = arguments.lstrip()
        return arguments[len(sent) :] if arguments.startswith(sent) else None
