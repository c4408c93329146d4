"""Collects one attempt's reply, to be saved as a capture."""

from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError
from gateway.core.events import ClientEvent, Delta, WireSpecific
from gateway.core.jsontext import as_json, dumps
from gateway.core.ledger import REPLY_REPAIRS, Check, Ledger, Loss
from gateway.core.mask import Hide
from gateway.memory.budget import Reservation
from gateway.pipeline.translator import Watcher
from gateway.telemetry.captures.echoes import error_without_prompt, reply_without_prompt
from gateway.telemetry.captures.format import CANCELLED, Capture, Outcome, outcome_of
from gateway.telemetry.captures.split_keys import without_split_keys

_COPIES = 4  # while a capture is written


class Recorder(Watcher):
    """Keeps a reply's outcome and, as far as there is memory to spare, its bytes."""

    def __init__(self, capture: Capture, reservation: Reservation | None) -> None:
        """With no reservation, it keeps the bytes only of an error status."""
        super().__init__()
        self.capture = capture
        self.size = 0
        self.has_body = reservation is not None
        self._reservation = reservation
        self._pieces: list[bytes] = []
        self._earlier_bodies: list[list[bytes]] = []  # one for each of `capture.earlier`
        self._handed_over: list[list[bytes]] = []

    def add(self, data: bytes) -> None:
        if self.has_body:
            self._pieces.append(data)
            self._reserve(len(data))

    def _reserve(self, more: int) -> None:
        self.size += more
        is_small = self.size <= self.capture.held_bytes
        if not (
            is_small and self._reservation and self._reservation.try_resize(_COPIES * self.size)
        ):
            self.drop_body()

    def hand_over(self) -> None:
        self._handed_over = [*self._earlier_bodies, self._pieces] if self.has_body else []

    def continue_from(self, earlier: Watcher) -> None:
        assert isinstance(earlier, Recorder)
        super().continue_from(earlier)
        self.capture.earlier = [*earlier.capture.earlier, earlier.capture]
        if self.has_body and earlier._handed_over:
            self._earlier_bodies = earlier._handed_over
            self._reserve(sum(len(piece) for body in self._earlier_bodies for piece in body))
        else:
            self.drop_body()

    def see(self, events: list[ClientEvent]) -> None:
        self.events += [event for event in events if not isinstance(event, Delta | WireSpecific)]

    def drop_body(self) -> None:
        self.has_body, self._pieces, self._earlier_bodies = False, [], []
        if self._reservation:
            self._reservation.release()

    def interrupt(self, fault: Fault) -> None:
        if not self.capture.is_refusal:
            self.capture.interrupted = fault

    def stop(self) -> None:
        self.capture.client = "interrupted"

    def forgo_asking_again(self) -> None:
        options = self.capture.options
        self.capture.options = replace(options, review=replace(options.review, may_ask_again=False))

    def refuse(self, status: int, body: bytes, request: bytes) -> None:
        """Takes an error status, in place of a reply."""
        self.capture.status = status
        model = self.capture.target.partition("/")[2]
        self._pieces = [error_without_prompt(status, body, request, model)]
        self.size += len(self._pieces[0])

    def finish(self, error: GatewayError | None) -> None:
        self.capture.outcome = outcome_of(self.events, error)

    def abandon(self) -> None:
        """In place of `finish`, if the client has left."""
        self.capture.client, self.capture.outcome = "left", Outcome(error=CANCELLED)

    def render(self, redact: Hide) -> bytes:
        """The capture's file."""
        bodies = [b"".join(pieces) for pieces in (*self._earlier_bodies, self._pieces)]
        return redact(render(self.capture, bodies, redact))

    @property
    def refusal(self) -> bytes:
        """The body of an error status, without what it quotes of the request."""
        return b"".join(self._pieces) if self.capture.is_refusal else b""


def render(capture: Capture, bodies: list[bytes], redact: Hide) -> bytes:
    """The file for a capture, given the bodies of its earlier replies and then its own."""
    filled = [replace(each, earlier=[]) for each in (*capture.earlier, capture)]
    for each, body in zip(filled, bodies, strict=True):
        clean = redact(without_split_keys(body, redact))
        each.set_body(clean if each.is_refusal else reply_without_prompt(clean))
    return dumps(as_json(replace(filled[-1], earlier=filled[:-1]))) + b"\n"


def is_wanted(when: str, error: GatewayError | None, ledger: Ledger) -> bool:
    """Whether the setting `capture.when` asks for this attempt."""
    faults = ledger.failed_checks.keys() - {Check.STOP_SEQUENCE}
    failed = error is not None or bool(faults) or "invalid" in ledger.calls
    repaired = not REPLY_REPAIRS.isdisjoint(ledger.repairs) or Loss.CALL_TRUNCATED in ledger.losses
    return failed or when == "always" or (repaired and when == "repaired")
