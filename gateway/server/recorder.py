"""Collects one attempt's reply for a capture, and saves it if the config asks for that."""

from functools import partial

import msgspec

from gateway.core.errors import GatewayError
from gateway.core.events import Event
from gateway.core.jsontext import dumps
from gateway.core.ledger import REPLY_REPAIRS, Ledger, Loss
from gateway.pipeline.capture import Capture, outcome_of
from gateway.server.scrub import scrub
from gateway.server.state import Gateway


class Recorder:
    def __init__(self, gateway: Gateway, capture: Capture) -> None:
        self.capture = capture
        self.events: list[Event] = []
        self._gateway = gateway
        self._settings = gateway.setup.config.capture
        self._pieces: list[bytes] = []
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        if self._size <= self.capture.held_bytes:
            self._pieces.append(data)
        else:
            self._pieces.clear()
            self.events.clear()

    def save(self, error: GatewayError | None, ledger: Ledger, secrets: list[str]) -> str:
        """The file's name, or "" if none was wanted."""
        settings = self._settings
        failed = error is not None or "invalid" in ledger.calls
        repaired = (
            not REPLY_REPAIRS.isdisjoint(ledger.repairs) or Loss.CALL_TRUNCATED in ledger.losses
        )
        wanted = failed or settings.when == "always" or (repaired and settings.when == "repaired")
        if not wanted or not settings.dir:
            return ""
        if self._size > self.capture.held_bytes:
            self._gateway.metrics.dropped["capture",].inc()
            return ""
        self.capture.outcome = outcome_of(self.events, error)
        render = partial(_render, self.capture, self._pieces, secrets)
        return self._gateway.captures.save(
            settings.dir, settings.max_bytes, render, self._size + 1024
        )


def _render(capture: Capture, pieces: list[bytes], secrets: list[str]) -> bytes:
    capture.set_body(scrub(b"".join(pieces), secrets))
    return scrub(dumps(msgspec.to_builtins(capture)), secrets) + b"\n"
