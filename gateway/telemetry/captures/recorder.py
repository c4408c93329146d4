"""Collects one attempt's reply, to be saved as a capture."""

from collections.abc import Callable

import msgspec

from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import dumps
from gateway.core.ledger import REPLY_REPAIRS, Ledger, Loss
from gateway.pipeline.translator import Watcher
from gateway.telemetry.captures.echoes import error_without_prompt, reply_without_prompt
from gateway.telemetry.captures.format import Capture, outcome_of


class Recorder(Watcher):
    """Keeps the provider's bytes and the client's events, up to the capture's `held_bytes`."""

    def __init__(self, capture: Capture) -> None:
        super().__init__()
        self.capture = capture
        self.size = 0
        self._pieces: list[bytes] = []

    @property
    def overflowed(self) -> bool:
        return self.size > self.capture.held_bytes

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._pieces.append(data)
        if self.overflowed:
            self._pieces.clear()
            self.events.clear()

    def interrupt(self, fault: Fault) -> None:
        if not self.capture.is_refusal:
            self.capture.interrupted = fault

    def refuse(self, status: int, body: bytes, request: bytes) -> None:
        """Takes an error status, in place of a reply."""
        self.capture.status = status
        self.add(error_without_prompt(status, body, request, self.capture.target.partition("/")[2]))

    def finish(self, error: GatewayError | None) -> None:
        self.capture.outcome = outcome_of(self.events, error)

    def render(self, redact: Callable[[bytes], bytes]) -> bytes:
        """The capture's file."""
        body = redact(b"".join(self._pieces))
        self.capture.set_body(body if self.capture.is_refusal else reply_without_prompt(body))
        return redact(dumps(msgspec.to_builtins(self.capture))) + b"\n"


def is_wanted(when: str, error: GatewayError | None, ledger: Ledger) -> bool:
    """Whether the setting `capture.when` asks for this attempt."""
    failed = error is not None or "invalid" in ledger.calls or "nonconforming" in ledger.calls
    repaired = not REPLY_REPAIRS.isdisjoint(ledger.repairs) or Loss.CALL_TRUNCATED in ledger.losses
    return failed or when == "always" or (repaired and when == "repaired")
