"""What all requests share. A reload swaps the Setup, and open requests keep the one they had."""

import os
import secrets
from typing import TYPE_CHECKING

from gateway.config.document import ConfigError
from gateway.config.load import Config
from gateway.routing.health import Health
from gateway.routing.table import RouteTable
from gateway.server.access import Access
from gateway.server.listing import ModelLists
from gateway.server.store import ResponseStore
from gateway.server.upstream import Upstream
from gateway.server.watchdog import Watchdog
from gateway.telemetry.captures import CaptureFolder
from gateway.telemetry.logs import Logs
from gateway.telemetry.metrics import Metrics

if TYPE_CHECKING:
    from gateway.telemetry.traces import Traces


class Setup:
    def __init__(self, config: Config, upstream: Upstream, via: str) -> None:
        self.config = config
        self.table = RouteTable(config)
        self.access = Access(config)
        self.model_lists = ModelLists(self.table, upstream, via)


class Gateway:
    def __init__(self, config: Config, log_descriptor: int = 2) -> None:
        self.traces = _traces()
        self.via = f"1.1 gateway-{secrets.token_hex(6)}"  # a request that has it came from here
        self.metrics = Metrics()
        self.logs = Logs(self.metrics.dropped["log",].inc, log_descriptor)
        self.captures = CaptureFolder(self.metrics.dropped["capture",].inc)
        self.health = Health()
        self.upstream = Upstream()
        self.store = ResponseStore(config.limits)
        self.open_requests: set[Watchdog] = set()
        self.draining = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.setup = Setup(config, self.upstream, self.via)
        self.store.limits = config.limits
        self.logs.configure(config.log)
        self.upstream.reconfigure()
        fixed = self.setup.table.fixed_targets()
        self.metrics.set_targets({pair: self.health.is_up("/".join(pair)) for pair in fixed})

    async def close(self) -> None:
        await self.upstream.close()
        if self.traces:
            self.traces.close()
        self.captures.drain()
        self.logs.drain()


def _traces() -> "Traces | None":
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
        raise ConfigError(
            "OTEL_* variables ask for traces, which need the 'otel' extra. Run: pip install "
            "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http; "
            "or set OTEL_SDK_DISABLED=true"
        ) from None
    return Traces()
