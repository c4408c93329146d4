"""A reply, in no dialect, as a list of events.

    reader ──▶ ProviderEvent ──▶ stages ──▶ ClientEvent ──▶ writer

The stages turn `Fragment`s into a `ToolCall` (or, live, `CallOpen`, `CallText` and `CallClose`),
and `State` into a `Signature` or part of a call. Each choice ends with exactly one `Finish`.
"""

from typing import Any, Literal, Protocol, TypeVar, final

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.ledger import CallOutcome

FinishReason = Literal["stop", "tool_calls", "length", "content_filter"]
CUT_REASONS = ("length", "content_filter")  # the model was stopped, perhaps inside a call

# function: takes JSON. custom: takes free text. search: finds more tools, on the client.
# hosted: the provider runs it. The rest are built into Responses, and the client runs them.
ToolKind = Literal["function", "custom", "search", "hosted", "shell", "local_shell", "apply_patch"]

# What a reader knows a call by: the provider's index (with its choice, after the first), a name
# that the reader made up because its wire has no index, or None if the provider left it out.
CallIndex = int | tuple[int, int] | str | None


@final
class Start(Struct, gc=False):
    """The reply has begun."""

    id: str = ""
    model: str = ""
    raw: Json | None = None  # like every `raw` here, set only between equal wires
    usage: "Usage | None" = None


@final
class Choice(Struct, gc=False):
    """The events that follow belong to this choice."""

    index: int


@final
class TextDelta(Struct, gc=False):
    """The next piece of the answer."""

    text: str
    source: bytes = b""  # upstream frames that say just this, fit to be copied to the client


@final
class ReasoningDelta(Struct, gc=False):
    """The next piece of the model's reasoning."""

    text: str
    written: bytes = b""  # the client's frame, if it also holds fields that came beside the text


@final
class RefusalDelta(Struct, gc=False):
    """The next piece of the model's refusal to answer."""

    text: str


@final
class MediaOutput(Struct, gc=False):
    """An image or a recording in the answer: base64 `data`, or a `url`. Sound may come in pieces."""

    mime: str
    data: str = ""
    url: str = ""


class Source(Struct, frozen=True, gc=False):
    """A web page."""

    url: str
    title: str = ""


@final
class Search(Struct, gc=False):
    """A web search that the provider has run."""

    queries: list[str]
    sources: list[Source] = []
    failed: bool = False
    state: list[Json] = []  # the search as its provider wants it back on the next turn


@final
class Citation(Struct, gc=False):
    """A source of the answer. `start` and `end` count characters from the answer's beginning.

    They are equal if it belongs to no span in particular.
    """

    source: Source
    start: int = 0
    end: int = 0
    quote: str = ""  # from the source


class Token(Struct, frozen=True, gc=False):
    """A token with its log probability, and the likeliest tokens in its place."""

    text: str
    logprob: float
    utf8: list[int]  # which the text cannot show for part of a character
    alternatives: "list[Token]" = []


@final
class Logprobs(Struct, gc=False):
    """The tokens of the latest text."""

    tokens: list[Token]


@final
class Break(Struct, gc=False):
    """The block or item of text or reasoning has ended."""

    raw: Json | None = None


@final
class Fragment(Struct, gc=False):
    """Whatever a reader saw of a call. The reconciler decides which call it belongs to."""

    index: CallIndex = None
    id: str = ""
    name: str = ""
    arguments: str = ""
    whole: bool = False  # `arguments` is the complete value, not the next piece
    freeform: bool = False  # `arguments` is free text, not JSON
    recovered: bool = False  # it was written as text
    state: Json | None = None  # fields that the provider wants back on this call
    raw: Json | None = None  # other fields, for a client of the same wire


@final
class FragmentsEnd(Struct, gc=False):
    """The provider says that the call at this index is complete."""

    index: CallIndex


@final
class ToolCall(Struct, gc=False):
    """A whole call, which the client may run."""

    id: str
    name: str
    arguments: str  # free text if the kind is custom, else a JSON object
    namespace: str = ""
    kind: ToolKind = "function"
    own_id: str = ""  # the provider's id, where the client could not be given it
    state: Json | None = None
    signature: str = ""  # an envelope
    raw: Json | None = None
    outcome: CallOutcome = "clean"


@final
class BrokenCall(Struct, gc=False, kw_only=True):
    """Something that the model meant as a call, and that has no sure reading. No client gets it."""

    problem: str  # one sentence, for the client's error and for the model
    name: str = ""
    text: str = ""  # the arguments as they came, or all of the markup
    written_as_text: bool = False


@final
class CallOpen(Struct, gc=False):
    """A call whose arguments follow live. Only one is open at a time."""

    call: ToolCall


@final
class CallText(Struct, gc=False):
    """The next piece of the open call's arguments."""

    text: str


@final
class CallClose(Struct, gc=False):
    """The open call has ended, whole or cut."""

    complete: bool = True


@final
class State(Struct, gc=False):
    """Opaque state that the provider wants back on the next turn, in its own form."""

    data: Json


@final
class Signature(Struct, gc=False):
    """An envelope of provider state for the client to keep. It ends the reasoning before it."""

    envelope: str
    compaction: bool = False


@final
class WireSpecific(Struct, gc=False):
    """What only its own wire understands. It passes from a reader to the same wire's writer."""

    kind: str
    data: Json
    key: Any = None
    content: bool = False  # it is output, and not metadata


class Bill(Struct, frozen=True, gc=False):
    """What a provider says of a reply's price, beside its token counts."""

    dollars: float | None = None
    service_tier: str = ""
    is_fast: bool = False
    hour_cache_write: int = 0  # of the tokens written to the cache, those kept for an hour
    web_searches: int = 0
    file_searches: int = 0
    details: Json | None = None  # the provider's usage object, if it counts images or audio
    # If several runs of a model made the reply, these are priced in place of its own counts.
    steps: tuple["Step", ...] = ()
    is_forecast: bool = False  # of a reply that is yet to come, whose output may be of any kind


class Step(Struct, frozen=True):
    """One run of a model, within a reply."""

    usage: "Usage"
    model: str = ""  # if it is not the one that was asked


@final
class Usage(Struct, gc=False):
    """Token counts. `input` includes cached tokens, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    raw: Json | None = None
    bill: Bill | None = None


@final
class Finish(Struct, gc=False):
    """Why a choice ended."""

    reason: FinishReason
    raw: Json | None = None
    stop_sequence: str | None = None  # if one ended it; empty if the provider does not say which
    is_pause: bool = False  # the turn goes on in the next request, as only an equal wire can say


Delta = TextDelta | ReasoningDelta | RefusalDelta
# What an answer holds beside text and calls. Between equal wires it passes as `WireSpecific`.
Extra = MediaOutput | Search | Citation | Logprobs
_Common = Start | Choice | Delta | Extra | Break | State | WireSpecific | Usage | Finish

ProviderEvent = _Common | Fragment | FragmentsEnd | BrokenCall
ClientEvent = _Common | ToolCall | CallOpen | CallText | CallClose | Signature
# Between the reconciler and the review.
ReconciledEvent = ClientEvent | BrokenCall

# A WireSpecific that shows the upstream is at work. It goes out at once, but is not content.
PROGRESS = "progress"
# Two that enclose a message which is no part of a JSON answer. No writer gets them.
COMMENTARY_BEGINS, COMMENTARY_ENDS = "commentary begins", "commentary ends"

# These may come in the middle of a block, and do not end it.
ASIDES = (WireSpecific, Citation, Logprobs)

_CONTENT = (TextDelta, ReasoningDelta, RefusalDelta, ToolCall, CallOpen, Finish)


def is_other_output(event: ProviderEvent | ClientEvent) -> bool:
    """Whether the model made this, and it is neither text nor a call for the client to run."""
    return type(event) in (MediaOutput, Search) or (type(event) is WireSpecific and event.content)


def is_commentary_mark(event: ClientEvent) -> bool:
    return type(event) is WireSpecific and event.kind in (COMMENTARY_BEGINS, COMMENTARY_ENDS)


def is_content(event: ClientEvent) -> bool:
    """Whether a client would see this twice if the request were tried again."""
    return type(event) in _CONTENT or is_other_output(event)


E = TypeVar("E")


class Stage(Protocol[E]):
    """One step of a choice's pipeline. Finish comes once, last, and flushes what is held."""

    def feed(self, event: E, out: list[E]) -> None: ...
