"""What an admitted request works with, and what its attempts are asked to do."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.settings import Config
from gateway.core.errors import GatewayError
from gateway.core.events import Usage
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.memory.request import RequestMemory
from gateway.pipeline.endings import Complete, Failed, Tally
from gateway.policy.keys import Caller
from gateway.proxy.deadlines import Deadlines
from gateway.proxy.downstream import Downstream
from gateway.proxy.request import Request
from gateway.routing.balance import ANY_CONVERSATION, Conversation
from gateway.routing.health import Health
from gateway.routing.learned import LearnedQuirks, Traits
from gateway.routing.table import Route, Target
from gateway.store.view import StoreView
from gateway.telemetry.observer import Observer
from gateway.upstream.queue import Ticket
from gateway.upstream.transport import Transport
from gateway.wires.errors.refusals import with_quirks


class Exchange(Struct, frozen=True, kw_only=True):
    """An admitted request, with its two sides and the parts that watch it."""

    request: Request
    caller: Caller
    config: Config
    downstream: Downstream
    transport: Transport
    deadlines: Deadlines
    memory: RequestMemory
    store: StoreView
    ticket: Ticket
    observer: Observer
    health: Health
    learned: LearnedQuirks
    via: str  # this process's mark on what it sends, by which it knows a loop

    def read_body(self) -> Awaitable[bytes | bytearray]:
        """The client's body, for which memory is reserved as it arrives."""
        return self.request.read_body(self.memory.prompt)


class Attempt(Struct, kw_only=True):
    """One try at one target with one key."""

    number: int  # from 1
    route: Route
    target: Target
    key: str
    adapted: Json  # the quirks that its target has because of refusals
    asks_again: bool  # it continues the reply of the attempt before it
    retries_left: int
    is_last_resort: Callable[[], bool]  # no other target is left to try
    without_reasoning: bool  # the target has rejected replayed reasoning
    ledger: Ledger
    trace_headers: Mapping[str, str] = {}
    # How far its request has come:
    same_wire: bool = False  # it is written in the client's own API
    cache: Literal["", "hit", "miss"] = ""
    queued: float = 0  # seconds that it waited for a slot
    was_sent: bool = False
    status: int = 0  # the provider's
    headers: Mapping[str, str] = {}  # likewise
    accepted: bool = False  # the provider has begun to answer

    def note_wait(self, seconds: float) -> None:
        self.queued += seconds

    def adapt(self, quirks: Json) -> None:
        """Gives its target these quirks too."""
        if quirks:
            self.adapted = {**self.adapted, **quirks}
            self.target = replace(self.target, quirks=with_quirks(self.target.quirks, quirks))


class Operation(ABC):
    """What a request wants of a provider: to generate, count, forward or list."""

    name: str  # in traces
    failures_count = True  # against the target's breaker and its key
    counts_tokens = True  # its reply shows what it used, or has text from which to estimate that

    def __init__(
        self, exchange: Exchange, route: Route, conversation: Conversation = ANY_CONVERSATION
    ) -> None:
        self.exchange = exchange
        self.route = route
        self.conversation = conversation

    async def run(self, attempt: Attempt) -> Complete | Failed:
        """Makes one attempt. A failure is returned, and never raised."""
        try:
            with self.exchange.deadlines:
                return await self._run(attempt)
        except GatewayError as error:
            # A copy has no traceback, which would hold the body.
            return Failed(error=error.changed(), tally=self.tally())

    @abstractmethod
    async def _run(self, attempt: Attempt) -> Complete | Failed: ...

    def tally(self) -> Tally:
        """What the latest attempt has used so far."""
        return Tally()

    def traits(self) -> Traits | None:
        """What its prompt has that a provider might refuse. None if it has no prompt."""
        return None

    def expected_usage(self) -> Usage | None:
        """An estimate of its tokens, before it is sent. None if no provider charges for it."""
        return None

    async def fall_back(self, error: GatewayError, attempt: Attempt) -> Complete | None:
        """After a re-ask has failed, ends with the reply before it, if that will do."""
        return None

    def close(self) -> None:  # noqa: B027
        """Lets go of what it holds, however the attempts ended."""
