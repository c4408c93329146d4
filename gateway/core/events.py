"""A reply, in no dialect, as a list of events.

reader  ──▶  Start, Text, Reasoning, Refusal, Break, Fragment, FragmentsEnd, State,
             Native, Choice, Usage, Finish
stages  ──▶  Fragment and FragmentsEnd become Call (or CallOpen, CallText, CallClose);
             State becomes Seal or rides on a call; each choice gets exactly one Finish
writer
"""

from typing import Any, Literal, Protocol

from msgspec import Struct

from gateway.core.jsontext import Json

FinishReason = Literal["stop", "tool_calls", "length", "content_filter"]
CUT_REASONS = ("length", "content_filter")  # the model was stopped, perhaps inside a call


class Start(Struct, gc=False):
    id: str = ""
    model: str = ""
    raw: Json | None = None  # like every `raw` here, set only between equal wires
    usage: "Usage | None" = None


class Choice(Struct, gc=False):
    """The events that follow belong to this choice."""

    index: int


class Text(Struct, gc=False):
    text: str
    source: bytes = b""  # upstream frames that say just this, fit to be copied to the client


class Reasoning(Struct, gc=False):
    text: str


class Refusal(Struct, gc=False):
    text: str


class Break(Struct, gc=False):
    """The block or item of text or reasoning has ended."""

    raw: Json | None = None


class Fragment(Struct, gc=False):
    """Whatever a reader saw of a call. The reconciler decides which call it belongs to."""

    index: Any = None
    id: str = ""
    name: str = ""
    arguments: str = ""
    whole: bool = False  # `arguments` is the complete value, not the next piece
    freeform: bool = False
    recovered: bool = False  # it was written as text
    state: Json | None = None  # fields that the provider wants back on this call
    raw: Json | None = None  # other fields, for a client of the same wire


class FragmentsEnd(Struct, gc=False):
    index: Any


class Call(Struct, gc=False):
    id: str
    name: str
    arguments: str
    namespace: str = ""
    kind: str = "function"  # as Tool.kind; a custom call's arguments are free text
    own_id: str = ""  # the provider's id, where the client could not be given it
    state: Json | None = None
    signature: str = ""  # an envelope
    raw: Json | None = None


class CallOpen(Struct, gc=False):
    """A call whose arguments follow live. Only one is open at a time."""

    call: Call


class CallText(Struct, gc=False):
    text: str


class CallClose(Struct, gc=False):
    complete: bool = True


class State(Struct, gc=False):
    """Opaque state that the provider wants back on the next turn, in its own form."""

    data: Json


class Seal(Struct, gc=False):
    """An envelope, which ends the reasoning before it."""

    envelope: str
    compaction: bool = False


class Native(Struct, gc=False):
    """What only its own wire understands. `content` marks output, as opposed to metadata."""

    kind: str
    data: Json
    key: Any = None
    content: bool = False


class Usage(Struct, gc=False):
    """`input` includes cached tokens, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    raw: Json | None = None


class Finish(Struct, gc=False):
    reason: FinishReason
    raw: Json | None = None


Event = (
    Start
    | Choice
    | Text
    | Reasoning
    | Refusal
    | Break
    | Fragment
    | FragmentsEnd
    | Call
    | CallOpen
    | CallText
    | CallClose
    | State
    | Seal
    | Native
    | Usage
    | Finish
)

# A Native that shows the upstream is at work. It goes out at once, but is not content.
PROGRESS = "progress"


class Stage(Protocol):
    """One step of a choice's pipeline. Finish comes once, last, and flushes what is held."""

    def feed(self, event: Event, out: list[Event]) -> None: ...
