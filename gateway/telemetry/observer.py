"""The one place through which a request's life reaches metrics, logs, traces, captures and the feed."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from gateway.config.extras import how_to_install
from gateway.config.schema import CaptureSettings
from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import Json
from gateway.core.mask import Hide
from gateway.memory.budget import MemoryBudget, Use
from gateway.pipeline.translator import Reading, Watcher
from gateway.telemetry.captures.folder import CaptureFolder
from gateway.telemetry.captures.format import capture_of
from gateway.telemetry.captures.recorder import Recorder, is_wanted
from gateway.telemetry.logs import Logs
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.record import AttemptRecord, RequestRecord

if TYPE_CHECKING:
    from gateway.telemetry.feed.entry import Entry
    from gateway.telemetry.feed.message import Message
    from gateway.telemetry.traces import Traces


class Telemetry:
    """Where one process's reports go."""

    def __init__(self, log_descriptor: int = 2) -> None:
        self.metrics = Metrics()
        self.logs = Logs(partial(self.metrics.count_dropped, "log"), log_descriptor)
        self.traces = _traces(self.logs)
        self.captures = CaptureFolder(partial(self.metrics.count_dropped, "capture"))
        self.on_request_end: list[Callable[[RequestRecord], None]] = []

    def close(self) -> None:
        if self.traces:
            self.traces.close()
        self.captures.drain()
        self.logs.drain()


class Observer:
    """Keeps one request's record, and reports it to nobody."""

    entry: "Entry | None" = None  # its place in the feed, if the inspector is on

    def __init__(self, record: RequestRecord) -> None:
        self.record = record

    def routed(self, label: str) -> None:
        self.record.route = label

    def attempt_began(self, attempt: AttemptRecord, operation: str) -> Mapping[str, str]:
        """Returns the headers that pass a trace on."""
        self.record.attempts.append(attempt)
        return {}

    def watch(self, reading: Reading) -> Watcher | None:
        """Returns what should see the latest attempt's reply being translated, if anything."""
        return None

    def sending(
        self, wire: str, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> "Message | None":
        """Returns the place for a copy of the reply, if one is wanted."""
        self.record.attempts[-1].wire = wire
        return None

    def refused(self, status: int, body: bytes, request: bytes) -> None:
        """The provider has answered with an error status."""

    def first_token(self) -> None:
        self.record.first_token = time.monotonic()

    def learned(self, quirks: Json) -> None:
        """The latest attempt's target has shown these quirks."""

    def attempt_ended(self, error: GatewayError | None, hide: Hide, target_is_up: bool) -> None:
        """The latest attempt's record is complete. `hide` takes its keys out of some bytes."""


class Reporter(Observer):
    """Keeps a client's request's record, and reports each step to the process's telemetry."""

    def __init__(
        self,
        record: RequestRecord,
        telemetry: Telemetry,
        capture: CaptureSettings,
        memory: MemoryBudget,
        headers: Mapping[str, str],
        entry: "Entry | None" = None,
    ) -> None:
        super().__init__(record)
        self.entry = entry
        self._telemetry = telemetry
        self._capture = capture
        self._memory = memory
        self._recorder: Recorder | None = None  # of the latest attempt
        self._trace = telemetry.traces.begin(record, headers) if telemetry.traces else None

    def routed(self, label: str) -> None:
        super().routed(label)
        self._telemetry.metrics.active(label).inc()

    def attempt_began(self, attempt: AttemptRecord, operation: str) -> Mapping[str, str]:
        super().attempt_began(attempt, operation)
        if self.entry:
            self.entry.attempt_began()
        return self._trace.begin_attempt(attempt, operation) if self._trace else {}

    def watch(self, reading: Reading) -> Watcher | None:
        if self._capture.dir or self.entry:
            target = self.record.attempts[-1].target
            reservation = self._memory.reserve(Use.SPARE) if self._capture.dir else None
            self._recorder = Recorder(capture_of(reading, self.record.id, target), reservation)
        return self._recorder

    def sending(
        self, wire: str, method: str, url: str, headers: Mapping[str, str], body: bytes
    ) -> "Message | None":
        super().sending(wire, method, url, headers, body)
        return self.entry.sending(method, url, headers, body) if self.entry else None

    def refused(self, status: int, body: bytes, request: bytes) -> None:
        if self._recorder:
            self._recorder.refuse(status, body, request)

    def attempt_ended(self, error: GatewayError | None, hide: Hide, target_is_up: bool) -> None:
        attempt, recorder, self._recorder = self.record.attempts[-1], self._recorder, None
        has_ended = attempt.outcome not in ("cancelled", Fault.UNAVAILABLE)
        is_recorded = bool(attempt.status) and has_ended
        if recorder and is_recorded:
            recorder.finish(error)
        self._telemetry.metrics.attempt_ended(attempt, self.record, target_is_up)
        if self.entry:
            self.entry.attempt_ended(error, recorder)
        if self._trace:
            self._trace.end_attempt(attempt)
        if recorder and not (is_recorded and self._save(recorder, error, hide)):
            recorder.drop_body()

    def _save(self, recorder: Recorder, error: GatewayError | None, hide: Hide) -> bool:
        """Returns True if the capture is on its way to a file, and will then free its memory."""
        settings, loop = self._capture, asyncio.get_running_loop()
        if not settings.dir or not is_wanted(settings.when, error, self.record.attempts[-1].ledger):
            return False
        if not recorder.has_body:
            self._telemetry.metrics.count_dropped("capture")
            return False

        def render() -> bytes:
            try:
                return recorder.render(hide)
            finally:
                loop.call_soon_threadsafe(recorder.drop_body)

        name = self._telemetry.captures.save(
            settings.dir, settings.max_bytes, render, recorder.size + 1024
        )
        self.record.capture = name or self.record.capture
        return bool(name)

    def learned(self, quirks: Json) -> None:
        attempt = self.record.attempts[-1]
        target = attempt.target
        line = f"model_quirks: {json.dumps({target: quirks})}"  # YAML wants a space after a colon
        self._telemetry.logs.event(
            "info", "quirks_learned", id=self.record.id, target=target, config=line
        )
        self._telemetry.metrics.learned(attempt, quirks)

    def request_ended(self, status: int) -> None:
        """Writes the log line."""
        record, metrics = self.record, self._telemetry.metrics
        record.ended, record.status = time.monotonic(), status
        if record.route:
            metrics.active(record.route).dec()
        metrics.request_ended(record)
        self._telemetry.logs.request(record)
        for listener in self._telemetry.on_request_end:
            listener(record)
        if self._trace:
            self._trace.end()
        if self.entry:
            self.entry.request_ended()


def _traces(logs: Logs) -> "Traces | None":
    setting = os.environ.get
    exporter = setting("OTEL_TRACES_EXPORTER", "")
    endpoint = setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or setting(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    disabled = setting("OTEL_SDK_DISABLED", "").lower() == "true" or exporter == "none"
    if disabled or not (endpoint or exporter == "otlp"):
        return None
    try:
        from gateway.telemetry.traces import Traces
    except ImportError:
        # The variables may be meant for the application beside it, so this must not stop it.
        message = (
            f"OTEL_* variables ask for traces, which need {how_to_install('otel')}; "
            "or set OTEL_SDK_DISABLED=true"
        )
        logs.event("warning", "traces_off", message=message)
        return None
    return Traces()
