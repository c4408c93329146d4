"""Orders targets and keys for a conversation, by a hash that every replica computes alike."""

import hashlib
import math
from collections.abc import Sequence

from msgspec import Struct

from gateway.core.prompt import Prompt, Text
from gateway.routing.table import Route, Target

_HASHED_CHARACTERS = 2048
# A conversation leaves its target only for one that has this much less to do.
_BUSY_FACTOR, _BUSY_MARGIN = 2, 4


class Conversation(Struct, frozen=True):
    """What keeps a conversation's requests on one target and key."""

    seed: bytes
    continuing: bool = False  # it has a prompt cache to lose


ANY_CONVERSATION = Conversation(b"")  # for a request that need not keep to one target


def conversation_of(prompt: Prompt) -> Conversation:
    """Known by the client's cache key or conversation id, or else by its first user turn."""
    key = prompt.cache_key or str(prompt.body.get("conversation") or "")
    digest = hashlib.blake2s(key.encode(errors="replace"))
    continuing = False
    for message in prompt.messages:
        if message.role == "assistant":
            continuing = True
            break
        if message.role == "user" and not key:
            for text in (part.text for part in message.parts if type(part) is Text):
                ends = text[:_HASHED_CHARACTERS] + text[-_HASHED_CHARACTERS:]
                digest.update(ends.encode(errors="replace"))
    return Conversation(digest.digest(), continuing)


def _score(seed: bytes, name: str, weight: float = 1) -> float:
    """Rendezvous hashing: removing one choice moves only the conversations that were on it."""
    draw = int.from_bytes(hashlib.blake2s(seed + name.encode(), digest_size=6).digest())
    return -math.log((draw + 1) / (2**48 + 1)) / weight


def order_targets(
    route: Route, conversation: Conversation, in_flight: dict[str, int]
) -> list[Target]:
    """A route's targets in the order to try them. A route among them keeps its own together."""
    if route.strategy == "ordered" and not route.members:
        return route.targets
    ordered: list[Target] = []
    for member in _order_members(route, conversation, in_flight):
        if isinstance(member, Route):
            ordered += order_targets(member, conversation, in_flight)
        else:
            ordered.append(member)
    return ordered


def _order_members(
    route: Route, conversation: Conversation, in_flight: dict[str, int]
) -> Sequence[Target | Route]:
    members: Sequence[Target | Route] = route.members or route.targets
    if route.strategy == "ordered" or not members:
        return members
    ranked = sorted(members, key=lambda m: _score(conversation.seed, m.name, m.weight))
    if route.strategy == "weighted":
        return ranked

    def load(member: Target | Route) -> float:
        targets = member.targets if isinstance(member, Route) else [member]
        return sum(in_flight.get(target.name, 0) for target in targets) / member.weight

    by_load = sorted(ranked, key=load)
    tolerated = load(by_load[0]) * _BUSY_FACTOR + _BUSY_MARGIN
    return ranked if conversation.continuing and load(ranked[0]) <= tolerated else by_load


def order_keys(keys: Sequence[str], conversation: Conversation) -> Sequence[str]:
    if len(keys) < 2:
        return keys or ("",)
    return sorted(keys, key=lambda key: _score(conversation.seed, key))
