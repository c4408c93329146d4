"""What an admitted request works with, and what its attempts are asked to do."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from gateway.config.load import Config
from gateway.policy.keys import Caller
from gateway.proxy.deadlines import Deadlines
from gateway.proxy.downstream import Downstream
from gateway.proxy.request import Request
from gateway.routing.balance import Conversation
from gateway.routing.health import Health
from gateway.routing.table import Route, Target
from gateway.telemetry.observer import Observer
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.transport import Transport


class Exchange(Struct, frozen=True, kw_only=True):
    """An admitted request, with its two sides and the parts that watch it."""

    request: Request
    caller: Caller
    config: Config
    downstream: Downstream
    transport: Transport
    deadlines: Deadlines
    observer: Observer
    health: Health
    via: str  # this process's mark on what it sends, by which it knows a loop


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at one target with one key."""

    route: Route
    target: Target
    key: str
    without_reasoning: bool  # the target has rejected replayed reasoning
    record: AttemptRecord
    trace_headers: Mapping[str, str]


class Outcome(Enum):
    """Who answered an attempt that succeeded."""

    PROVIDER = auto()
    GATEWAY = auto()  # which says nothing of the provider's health


class Operation(Protocol):
    """What a request wants of a provider: to generate, count, forward or list."""

    name: str  # in traces
    route: Route
    conversation: Conversation
    failures_count: bool  # against the target's breaker and its key

    async def run(self, attempt: Attempt) -> Outcome:
        """Makes one attempt, and answers the client. Raises a GatewayError if it fails."""

    async def close(self) -> None:
        """Runs once, however the attempts ended."""
