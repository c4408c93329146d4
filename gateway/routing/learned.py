"""Remembers for an hour what targets have refused, for requests like the refused one.

A refusal's words cannot show whether it was about a whole feature or about one use of it. So a
lesson applies only to a request with the same settings and tools, which also has all that the
refused one had of what the remedy removes. Unless the refusal is known to be about the model, that
request must also continue the same conversation. Any other request is sent as it is.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from enum import Enum, auto

from cachetools import TTLCache
from msgspec import Struct

from gateway.core.fields import without
from gateway.core.jsontext import Json, dumps
from gateway.core.prompt import Call, Media, Message, Part, Prompt, Result
from gateway.routing.table import Target
from gateway.routing.windows import ServedModel
from gateway.wires.errors.refusals import Remedy

_SECONDS = 3600
_UNSURE_SECONDS = 60
_MOST_TARGETS = 4096  # clients choose the model names behind a wildcard
_MOST_DETAILS = 2**14  # in all lessons together
_MOST_LESSONS = 64  # for one target and one set of settings

_CONVERSATION = ("messages", "input", "contents", "system", "instructions", "systemInstruction")
# These differ between one agent's requests. They count only when they are what was refused.
_VARYING = (
    *("user", "safety_identifier", "metadata", "client_metadata", "prompt_cache_key"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "stream", "stream_options"),
)
_KINDS = "kinds"  # of content that the conversation has; they count for every remedy

Detail = tuple[str, int]  # a name, and the hash of a value


class Traits(Struct, frozen=True):
    """What a request has that a provider might refuse."""

    settings: int  # a hash of all but the conversation
    details: frozenset[Detail]
    conversation: frozenset[Detail]  # the details that only its later turns share


class _Lesson(Struct, frozen=True):
    details: frozenset[Detail]  # it applies to a request that has them all
    quirks: Json


def traits_of(prompt: Prompt, route: str, beta_flags: str) -> Traits:
    settings = without(prompt.body, *_CONVERSATION, *_VARYING, "previous_response_id")
    starts = list(itertools.accumulate(prompt.messages, _with_message, initial=0))
    ending = [("last role", hash(message.role)) for message in prompt.messages[-1:]]
    return Traits(
        settings=hash(dumps([route, beta_flags, settings])),
        details=frozenset([*_details(prompt), *ending, *(("start", start) for start in starts)]),
        conversation=frozenset([*ending, ("start", starts[-1])]),
    )


def _with_message(start: int, message: Message) -> int:
    """The hash of a conversation's start, with one more message."""
    return hash((start, message.role, *map(_hash_of, message.parts)))


def _hash_of(part: Part) -> int:
    if type(part) is Result:
        return hash(tuple(map(_hash_of, part.parts)))
    return hash(tuple(getattr(part, field, "") for field in ("text", "arguments", "data", "url")))


def _details(prompt: Prompt) -> Iterator[Detail]:
    yield from ((name, hash(dumps(prompt.body[name]))) for name in _VARYING if name in prompt.body)
    if prompt.stream:
        yield _KINDS, hash("stream")
    for message in prompt.messages:
        for name, value in without(message.raw or {}, "role", "content", "parts").items():
            yield f"message.{name}", hash(dumps(value))
        results = (part for part in message.parts if type(part) is Result)
        for part in (*message.parts, *(inner for result in results for inner in result.parts)):
            if type(part) is Call:
                yield _KINDS, hash("call")
            elif type(part) is Media:
                yield _KINDS, hash(part.mime)
                yield "images", hash((part.data, part.url, part.detail, message.role))


def _removed_by(quirks: Json) -> set[str]:
    """The names of the details that a remedy removes."""
    in_messages = (f"message.{name}" for name in quirks.get("refused_message_fields", ()))
    in_stream = ["stream_options"] if "stream_usage" in quirks else []
    return {_KINDS, *quirks, *quirks.get("refused_fields", ()), *in_messages, *in_stream}


def _weight(lessons: list[_Lesson]) -> int:
    return sum(8 + len(lesson.details) for lesson in lessons)


class Unanswered(Enum):
    """Why a server has not said whether it is Ollama."""

    SLOW = auto()  # the question timed out, and no reply has come since
    FAILED = auto()
    FORBIDDEN = auto()  # the server, or a proxy before it, will never answer it


class LearnedQuirks:
    """Each target's learned quirks, as the config would write them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        # By the target's name, the client's own key if that is sent, and the request's settings.
        self._lessons = TTLCache[tuple[str, str, int], list[_Lesson]](
            _MOST_DETAILS, _SECONDS, clock, _weight
        )
        self._taught = TTLCache[str, bool](_MOST_TARGETS, _SECONDS, clock)  # they have lessons
        self._stated = TTLCache[str, Json](_MOST_TARGETS, _SECONDS, clock)
        self._served = TTLCache[str, ServedModel](_MOST_TARGETS, _SECONDS, clock)
        # By provider: the running checks of an assumed wire, and those that lately showed nothing.
        self.wire_checks: dict[str, asyncio.Task[Unanswered | None]] = {}
        self.unsure_of = TTLCache[str, Unanswered](_MOST_TARGETS, _UNSURE_SECONDS, clock)

    def of(self, target: Target, account: str, traits: Callable[[], Traits | None]) -> Json:
        """The quirks for one request. `traits` is called only if the target has any lesson."""
        quirks = self._stated.get(target.name, {})
        if target.name in self._taught and (own := traits()):
            for lesson in self._lessons.get(_key(target, account, own), ()):
                if lesson.details <= own.details:
                    quirks = _joined(quirks, lesson.quirks)
        return quirks

    def remember(self, target: Target, account: str, traits: Traits, remedy: Remedy) -> None:
        """Keeps one remedy, with which a request of these traits has succeeded."""
        names, key = _removed_by(remedy.quirks), _key(target, account, traits)
        needs = frozenset(detail for detail in traits.details if detail[0] in names)
        lesson = _Lesson(
            needs if remedy.is_about_model else needs | traits.conversation, remedy.quirks
        )
        lessons = [*(old for old in self._lessons.get(key, ()) if old != lesson), lesson]
        if _weight(lessons := lessons[-_MOST_LESSONS:]) <= _MOST_DETAILS // 8:
            self._lessons[key], self._taught[target.name] = lessons, True

    def by_target(self) -> dict[str, Json]:
        """All that is remembered, by the target's name, whichever request it was learned from."""
        learned = {name: quirks for name, quirks in list(self._stated.items()) if quirks}
        for (name, _, _), lessons in list(self._lessons.items()):
            for lesson in lessons:
                learned[name] = _joined(learned.get(name, {}), lesson.quirks)
        return learned

    def served(self, target: Target) -> ServedModel:
        """What is known of how a local server runs this model."""
        return self._served.setdefault(target.name, ServedModel())

    def was_asked(self, target: Target) -> bool:
        """Whether the target's server has lately been asked what the model can do."""
        return target.name in self._stated

    def note_stated(self, target: Target, quirks: Json) -> None:
        """Keeps what a server says that its model lacks. That holds for every request."""
        self._stated[target.name] = quirks


def _key(target: Target, account: str, traits: Traits) -> tuple[str, str, int]:
    """What a client's own key is refused says nothing of another client's."""
    return target.name, account if target.provider.forward_client_key else "", traits.settings


def _joined(quirks: Json, more: Json) -> Json:
    """Lists of refused names add up, and any other quirk is replaced."""
    lists = {name for name in quirks.keys() & more.keys() if name.startswith("refused_")}
    return quirks | more | {name: list(dict.fromkeys(quirks[name] + more[name])) for name in lists}
