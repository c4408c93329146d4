"""What all the requests of one process share."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.config.schema import Size
from gateway.config.settings import Config
from gateway.core.errors import Fault, GatewayError, bad_request, gateway_full
from gateway.core.fields import present
from gateway.memory.budget import MemoryBudget
from gateway.memory.request import RequestMemory, largest_reservation
from gateway.policy.keys import Access, Caller
from gateway.proxy.deadlines import Deadlines
from gateway.proxy.downstream import Downstream
from gateway.proxy.exchange import Exchange
from gateway.proxy.listing import ModelLists
from gateway.proxy.request import Request
from gateway.routing.health import Health
from gateway.routing.learned import LearnedQuirks
from gateway.routing.table import RouteTable
from gateway.store.interface import StoreError
from gateway.store.memory import MemoryStore
from gateway.store.new_response import IssuedIds
from gateway.store.open import open_store
from gateway.store.view import StoreView
from gateway.telemetry.observer import Observer, Reporter, Telemetry
from gateway.telemetry.record import RequestRecord
from gateway.telemetry.runs import named_run
from gateway.upstream.queue import Queues, Ticket
from gateway.upstream.transport import Transport

if TYPE_CHECKING:
    from gateway.policy.quota_writer import QuotaWriter
    from gateway.proxy.inspection import Inspection
    from gateway.proxy.spending import Spending

_BYTES_FOR_A_CONNECTION = 48 * 2**10  # mostly aiohttp's objects, for both of its sides


class Setup:
    """A config, and what is built from it. A reload makes a new one."""

    def __init__(self, config: Config, issued_ids: IssuedIds, spending: "Spending | None") -> None:
        self.config = config
        self.issued_ids = issued_ids
        self.spending = spending
        self.table = RouteTable(config)
        self.learned = LearnedQuirks()
        self.access = Access(config)
        self.model_lists = ModelLists(self.table)


class Runtime:
    """Holds the current Setup and what outlives it, and admits requests."""

    def __init__(self, config: Config, transport: Transport, telemetry: Telemetry) -> None:
        self.transport = transport
        self.telemetry = telemetry
        self.health = Health()
        self.store = open_store(config, self._report_store)
        self.socket_histories = MemoryStore(config.limits)
        self.queues = Queues()
        self.issued_ids = IssuedIds()
        self._quota_writer: QuotaWriter | None = None
        self._watching_limits: asyncio.Task[None] | None = None
        self.memory = MemoryBudget(0, 0, self._overhead)  # until it is configured
        # Each key can interrupt its request.
        self.open_requests: dict[Deadlines, RequestMemory] = {}
        self.open_sockets: set[Callable[[], None]] = set()  # each closes one once it is idle
        self.draining = False
        self.inspection: Inspection | None = None  # while the inspector is on
        self._via = f"1.1 gateway-{secrets.token_hex(6)}"
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Serves new requests with this config. Raises a ConfigError, having changed nothing."""
        if config.spend.lasting_limits:
            self.store.ensure_lasting()
        metrics = self.telemetry.metrics
        metrics.quota_limit.clear()
        self.setup = Setup(config, self.issued_ids, self._spending(config))
        self.queues.configure(config.providers.values())
        self.store.configure(config.limits)
        for_sockets = Size(min(config.limits.stored_in_memory, config.limits.open_bytes // 3))
        self.socket_histories.configure(replace(config.limits, stored_bytes=for_sockets))
        self.memory.limit = config.limits.open_bytes
        self.memory.largest = largest_reservation(config.limits)
        self.memory.wake()
        self.transport.reconfigure()
        self.telemetry.logs.configure(config.log)
        self._configure_inspection(config)
        if self._watching_limits:
            self._watching_limits.cancel()
        if spending := self.setup.spending:
            self._watching_limits = asyncio.create_task(spending.watch_limits())
        fixed = self.setup.table.fixed_targets()
        metrics.set_targets({pair: self.health.is_up("/".join(pair)) for pair in fixed})
        metrics.foretell(config, self.setup.table.fixed_targets_by_route())

    def _overhead(self) -> int:
        connections = len(self.open_requests) + len(self.open_sockets)
        return connections * _BYTES_FOR_A_CONNECTION + self.socket_histories.size

    def revoke_keys(self, admitted: Collection[str] | None) -> None:
        """Stops admitting the keys that a refused config, or a key file, no longer has."""
        config = self.setup.config
        config.clients = {
            name: c.without_revoked_keys(admitted) for name, c in config.clients.items()
        }
        self.setup.access = Access(config)

    def _spending(self, config: Config) -> "Spending | None":
        if not config.spend.keeps_usage:
            return None
        from gateway.policy.quota_writer import QuotaWriter
        from gateway.proxy.spending import Spending

        self._quota_writer = self._quota_writer or QuotaWriter(self.store)
        return Spending(config.spend, self._quota_writer, self.telemetry.metrics)

    def _configure_inspection(self, config: Config) -> None:
        if config.inspector is None:
            self.inspection = None
        elif self.inspection:
            self.inspection.configure(config, config.inspector)
        else:
            from gateway.proxy.inspection import Inspection

            self.inspection = Inspection(config, config.inspector, self.transport)

    async def refresh_gauges(self) -> None:
        """Brings up to date what changes with no request to report it."""
        metrics = self.telemetry.metrics
        metrics.open_bytes.set(self.memory.total)
        metrics.recover_targets(self.health.is_up)
        metrics.queue_depth.clear()
        for provider, queue in self.queues.by_provider.items():
            metrics.queue_depth.labels(provider).set(len(queue.waiting))
        metrics.quota_remaining.clear()
        if self.setup.spending:
            with contextlib.suppress(StoreError):
                await self.setup.spending.refresh_gauges()

    def _report_store(self, failure: str | None) -> None:
        self.telemetry.metrics.store_up.set(failure is None)
        if failure is None:
            self.telemetry.logs.event("info", "store_up")
        else:
            self.telemetry.logs.event("error", "store_down", error=failure)

    def observe(self, request: Request) -> Reporter:
        record = RequestRecord(request.id, request.dialect.name, time.monotonic(), request.path)
        record.on_socket = request.lane is not None
        record.run = named_run(request.headers)
        entry = self.inspection.begin(request, record) if self.inspection else None
        return Reporter(
            record, self.telemetry, self.setup.config.capture, self.memory, request.headers, entry
        )

    def admit(
        self, request: Request, downstream: Downstream, deadlines: Deadlines, observer: Observer
    ) -> Exchange:
        """Checks a request's key, and gives it a place until `release`. Raises to refuse it."""
        config = self.setup.config
        if self.inspection and observer.entry:
            request = self.inspection.follow(observer.entry, request, downstream)
        if self._via in request.joined_header("via"):
            message = "The request came back to this gateway. Check each base_url, and OLLAMA_HOST."
            raise bad_request(message, status=508, code="loop_detected")
        try:
            caller = self.setup.access.admit(request.headers, request.query)
        except GatewayError:
            described = self.setup.access.describe_refused(request.headers, request.query)
            observer.record.refused_caller = present(peer=request.peer) | described
            raise
        observer.record.client = caller.name
        if self.draining:
            raise shutting_down()
        if len(self.open_requests) >= (limit := config.limits.concurrent_requests):
            raise _full(limit)
        memory = self.open_requests[deadlines] = RequestMemory(
            self.memory, config.limits.request_bytes
        )
        return Exchange(
            request=request,
            caller=caller,
            config=config,
            downstream=downstream,
            transport=self.transport,
            deadlines=deadlines,
            memory=memory,
            store=StoreView(self.store, memory.prompt),
            ticket=Ticket(self.queues),
            observer=observer,
            health=self.health,
            learned=self.setup.learned,
            via=self._via,
        )

    def admit_socket(self, request: Request) -> Caller:
        """Checks a WebSocket's handshake. Each of its turns is then admitted as any request is."""
        caller = self.setup.access.admit(request.headers, request.query)
        if self.draining:
            raise shutting_down()
        if len(self.open_sockets) >= (limit := self.setup.config.limits.concurrent_requests):
            raise _full(limit)
        return caller

    def release(self, deadlines: Deadlines) -> None:
        deadlines.close()
        if memory := self.open_requests.pop(deadlines, None):
            memory.release()

    async def close(self) -> None:
        await self.transport.close()
        if self._watching_limits:
            self._watching_limits.cancel()
        if self._quota_writer:
            await self._quota_writer.close()
        await self.store.close()
        self.telemetry.close()


def _full(limit: int) -> GatewayError:
    return gateway_full(f"The gateway is at limits.concurrent_requests ({limit}).")


def shutting_down() -> GatewayError:
    message = "The gateway is shutting down."
    return GatewayError(Fault.UNAVAILABLE, 503, message, code="shutting_down", retry_after=1)
