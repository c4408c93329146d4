"""What happened to one request. Metrics, the log line and spans are all made from it."""

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import Usage
from gateway.core.ledger import Ledger


class AttemptRecord(Struct):
    provider: str
    model: str
    wildcard: bool  # the client chose the model's name
    ledger: Ledger
    started: float
    ended: float = 0
    outcome: str = "cancelled"  # ok, cancelled, or a Fault
    status: int = 0  # the upstream's
    accepted: bool = False  # the provider began to answer
    synthesized: bool = False
    usage: Usage | None = None


class RequestRecord(Struct):
    id: str
    dialect: str
    started: float
    route: str = ""
    client: str = ""
    stream: bool = False
    attempts: list[AttemptRecord] = []
    first_token: float = 0
    ended: float = 0
    status: int = 0  # the one that the client was sent
    outcome: str = "cancelled"
    error: GatewayError | None = None
    capture: str = ""
