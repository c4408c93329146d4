"""What an admitted request works with, and what its attempts are asked to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from msgspec import Struct

from gateway.config.load import Config
from gateway.core.errors import GatewayError
from gateway.core.events import Usage
from gateway.policy.keys import Caller
from gateway.policy.memory import Charge
from gateway.policy.queues import Ticket
from gateway.proxy.deadlines import Deadlines
from gateway.proxy.downstream import Downstream
from gateway.proxy.request import Request
from gateway.routing.balance import Conversation
from gateway.routing.health import Health
from gateway.routing.learned import LearnedQuirks, Traits
from gateway.routing.table import Route, Target
from gateway.telemetry.observer import Observer
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.transport import Transport
from gateway.wires.shared.refusals import Remedy


class Exchange(Struct, frozen=True, kw_only=True):
    """An admitted request, with its two sides and the parts that watch it."""

    request: Request
    caller: Caller
    config: Config
    downstream: Downstream
    transport: Transport
    deadlines: Deadlines
    memory: Charge
    ticket: Ticket
    observer: Observer
    health: Health
    learned: LearnedQuirks
    via: str  # this process's mark on what it sends, by which it knows a loop


class Attempt(Struct, frozen=True, kw_only=True):
    """One try at one target with one key."""

    route: Route
    target: Target
    key: str
    asks_again: bool  # it continues the reply of the attempt before it
    retries_left: int
    is_last_resort: Callable[[], bool]  # no other target is left to try
    without_reasoning: bool  # the target has rejected replayed reasoning
    record: AttemptRecord
    trace_headers: Mapping[str, str]


class Outcome(Struct, frozen=True, kw_only=True):
    """How an attempt ended. A failure that calls for nothing special may be raised instead."""

    error: GatewayError | None = None
    from_provider: bool = True  # an answer of the gateway's own says nothing of the provider
    # What should follow the error, in place of the next target:
    remedy: Remedy | None = None  # the same target, without what it refused
    ask_again: bool = False  # the same target, told what its model got wrong
    defer: bool = False  # the other targets, and only then this one


ANSWERED = Outcome()


class Operation(ABC):
    """What a request wants of a provider: to generate, count, forward or list."""

    name: str  # in traces
    route: Route
    conversation: Conversation
    failures_count = True  # against the target's breaker and its key
    counts_tokens = True  # its reply shows what it used, or has text from which to estimate that

    @abstractmethod
    async def run(self, attempt: Attempt) -> Outcome:
        """Makes one attempt, and answers the client unless it fails."""

    def traits(self) -> Traits | None:
        """What its prompt has that a provider might refuse. None if it has no prompt."""
        return None

    def expected_usage(self) -> Usage | None:
        """An estimate of its tokens, before it is sent. None if no provider charges for it."""
        return None

    async def settle_for_earlier_reply(self, error: GatewayError) -> bool:
        """After a re-ask has failed, answers with the reply before it, if that will do."""
        return False

    async def close(self) -> None:  # noqa: B027
        """Lets go of what it holds, however the attempts ended. It may run twice."""
