"""How an attempt ends, which decides what follows it.

Complete    the client gets the last bytes
Failed      another key, another target or a retry, if the client has had no content
├ Adapt     the same target, without what it refused, or with another context window
├ AskAgain  the same target, told what its model got wrong
└ Defer     the other targets, and only then this one
"""

from collections.abc import Mapping

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import Usage
from gateway.wires.errors.refusals import Remedy


class Tally(Struct, frozen=True, kw_only=True):
    """What an attempt used and delivered."""

    usage: Usage | None = None
    is_estimate: bool = False  # `usage` is the gateway's own
    estimate: Usage | None = None  # what to charge, if the provider's count is missing or partial
    tools: tuple[str, ...] = ()  # the names of the calls that the client was sent
    synthesized: bool = False  # the client's stream was made from a plain reply


class Ending(Struct, frozen=True, kw_only=True):
    """The end of an attempt. One that is of no further kind was left by its client."""

    last: bytes = b""  # for the client, and not yet sent
    tally: Tally = Tally()


class Complete(Ending, frozen=True, kw_only=True):
    """The reply is whole."""

    headers: Mapping[str, str] = {}
    is_local: bool = False  # the gateway answered by itself, which says nothing of the provider
    provider_id: str = ""  # of the reply, if the client speaks the provider's wire


class Failed(Ending, frozen=True, kw_only=True):
    """The attempt gave no usable reply."""

    error: GatewayError
    replayed_state: bool = False  # its request held signed reasoning


class Adapt(Failed, frozen=True, kw_only=True):
    """The provider refused something that the request can do without, or its window was too small."""

    remedy: Remedy


class AskAgain(Failed, frozen=True, kw_only=True):
    """The model can be told what was wrong with its reply."""


class Defer(Failed, frozen=True, kw_only=True):
    """The target could take the request only with a loss."""
