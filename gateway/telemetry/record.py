"""What happened to one request. Metrics, the log line and spans are all made from it."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import Usage
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger

TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "reasoning")  # fields of a Usage


class AttemptRecord(Struct, kw_only=True):
    """What happened in one attempt. It is filled in as the attempt runs."""

    provider: str
    model: str
    target: str  # provider/model
    breaker: str  # the target's own name, which for passthrough is only the provider's
    preset: str = ""
    wire: str = ""  # once the request has been written
    wildcard: bool  # the client chose the model's name
    ledger: Ledger
    started: float
    ended: float = 0
    outcome: str = "cancelled"  # ok, cancelled, or a Fault
    error_code: str | None = None
    status: int = 0  # the upstream's
    headers: Mapping[str, str] = {}  # the upstream's
    same_wire: bool = False  # the client speaks the wire that was used
    replayed_state: bool = False  # the request held signed reasoning
    adapted: Json = {}  # the quirks that it ran with because of refusals
    queued: float = 0  # seconds that it waited for a slot
    was_sent: bool = False
    asks_again: bool = False  # the model was told what it got wrong in the attempt before
    accepted: bool = False  # the provider began to answer
    synthesized: bool = False
    usage: Usage | None = None
    usage_estimated: bool = False
    price: Callable[[Usage], float] | None = None
    charged: Usage | None = None  # what counts for cost and quotas: `usage`, or else an estimate
    cost: float | None = None  # an estimate in US dollars, if there is a price
    tools: list[str] = []  # the names of the calls that the client was sent
    cache: str = ""  # hit or miss, if its route has a cache
    is_cached: bool = False  # it was a hit, so the provider had no part in the reply

    def charge(self, usage: Usage) -> None:
        """Sets its cost, by the provider's own figure if there is one."""
        self.charged = usage
        if usage.bill and usage.bill.dollars is not None:
            self.cost = usage.bill.dollars
        elif self.price:
            self.cost = self.price(usage)


class RequestRecord(Struct):
    """What happened to one request, with each of its attempts."""

    id: str
    dialect: str
    started: float
    path: str = ""
    model: str = ""  # the name that the client asked for
    route: str = ""
    client: str = ""
    stream: bool = False
    on_socket: bool = False
    attempts: list[AttemptRecord] = []
    queued: float = 0  # seconds that all of them waited for a slot
    first_token: float = 0
    ended: float = 0
    status: int = 0  # the one that the client was sent
    outcome: str = "cancelled"
    error: GatewayError | None = None
    capture: str = ""

    @property
    def cost(self) -> float | None:
        """The estimate for all its attempts together, or None if none of them has one."""
        total = None
        for attempt in self.attempts:
            if attempt.cost is not None:
                total = (total or 0) + attempt.cost
        return None if total is None else round(total, 9)
