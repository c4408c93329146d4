"""A request, in no dialect.

`raw` on a message, part or tool is the client's own JSON for it. A writer of the client's wire
sends that on, so that fields this vocabulary has no word for survive.
"""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.events import ToolKind
from gateway.core.fields import without
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger, Repair
from gateway.core.quirks import Quirks, WireName

Role = Literal["system", "developer", "user", "assistant"]
SYSTEM_ROLES = ("system", "developer")


class Text(Struct, gc=False):
    """A piece of a message's text. `cache`, here and below, marks a prompt cache's end."""

    text: str
    raw: Json | None = None
    cache: Json | None = None


class Media(Struct, gc=False):
    """An image, document or recording: base64 `data`, or a `url`."""

    mime: str
    data: str = ""
    url: str = ""
    name: str = ""
    detail: str = ""
    raw: Json | None = None
    cache: Json | None = None
    charset: str = ""  # of a text file, if it declares one
    caption: str = ""  # what the client says about it, which other wires get as text


class Call(Struct, gc=False):
    """A tool call in an earlier turn."""

    id: str
    name: str
    arguments: str
    raw: Json | None = None
    cache: Json | None = None
    namespace: str = ""
    freeform: bool = False  # `arguments` is free text, not JSON
    signature: str = ""  # as the client sent it: a provider's own, or an envelope
    state: Json | None = None  # fields that the target itself once put on this call


class Result(Struct, gc=False):
    """What an earlier call returned."""

    id: str
    parts: "list[Part]"
    raw: Json | None = None
    cache: Json | None = None
    name: str = ""
    failed: bool = False

    @property
    def mark(self) -> Json | None:
        """Its cache mark. Some dialects put that on a part inside, where Claude refuses it."""
        for part in self.parts:
            if (type(part) is Text or type(part) is Media) and part.cache:
                return part.cache
        return self.cache

    def with_parts(self, parts: "list[Part]") -> "Result":
        """A copy that holds these. A writer fills in the content where its `raw` has none."""
        raw = self.raw and without(self.raw, "content", "output", "parts")
        return replace(self, parts=parts, raw=raw)


class Thought(Struct, gc=False):
    """Earlier reasoning. `signature` is a provider's own, an envelope, or empty."""

    text: str
    signature: str = ""
    raw: Json | None = None


class RestoredState(Struct, gc=False):
    """State that the target issued, out of its envelope and in the target's own form."""

    raw: Json


class Opaque(Struct, gc=False):
    """What only the client's own wire understands.

    If it is `essential`, other wires refuse the request. The rest is only what a reader lists by
    name, such as the traces of provider-run tools. Other wires get its `stand_in`, if it has one.
    """

    kind: str
    raw: Json
    essential: bool = True
    sealed: str = ""  # a compacted history, which may be in an envelope
    stand_in: Text | Media | None = None
    is_search: bool = False  # it is the trace of a web search
    is_minted: bool = False  # the gateway wrote it, so even the client's own wire gets the stand-in


Part = Text | Media | Call | Result | Thought | RestoredState | Opaque


def is_image(part: Part) -> bool:
    return type(part) is Media and part.mime.startswith("image/")


def holds_image(part: Part) -> bool:
    return any(map(is_image, part.parts)) if type(part) is Result else is_image(part)


class Message(Struct, gc=False):
    """One turn of the conversation. A tool's results are parts of a user's turn."""

    role: Role
    parts: list[Part]
    raw: Json | None = None
    edited: bool = False  # the parts no longer agree with `raw`
    name: str = ""  # of the speaker


class WebSearch(Struct, frozen=True, kw_only=True):
    """What a client asks of a provider's web search."""

    allowed_domains: list[str] = []
    blocked_domains: list[str] = []
    # The rest only tunes it: `user_location`, `max_uses`, `search_context_size` and so on.
    settings: Json = {}


class Citable(Struct, frozen=True):
    """A document of the request that the answer is to cite."""

    texts: list[str]  # its blocks
    place: Json  # the fields by which its dialect's citations name it


def joined_assistant_runs(messages: list[Message], are_pieces: bool) -> list[Message]:
    """The conversation with one message for each of the assistant's turns.

    Their texts become paragraphs, unless they are the pieces of one stream.
    """
    joined: list[Message] = []
    for message in messages:
        if message.role != "assistant":
            joined.append(message)
        elif joined and joined[-1].role == "assistant":
            earlier = next((p.text for p in reversed(joined[-1].parts) if type(p) is Text), "\n")
            runs_on = not are_pieces and not earlier[-1:].isspace()
            if runs_on and any(type(part) is Text for part in message.parts):
                joined[-1].parts.append(Text("\n\n"))
            joined[-1].parts += message.parts
        else:
            joined.append(Message("assistant", list(message.parts)))
    return joined


class Tool(Struct, gc=False):
    """A tool that the client declares."""

    name: str
    description: str = ""
    schema: Json | None = None
    raw: Json | None = None
    cache: Json | None = None
    strict: bool = False
    kind: ToolKind = "function"
    namespace: str = ""
    # The client runs it, and its own wire knows it by type. Other wires get it as a function.
    built_in: bool = False
    declared_at: int = 0  # the turn that declares it, counted from 1; 0 for the request's own list
    search: WebSearch | None = None  # if it is a hosted tool that searches the web


class ToolChoice(Struct, frozen=True):
    """Whether the model may, must or must not call tools, and which."""

    mode: Literal["auto", "none", "required"] = "auto"
    names: tuple[str, ...] = ()  # the tools allowed, if not all

    @property
    def only(self) -> str | None:
        """The one tool that must be called."""
        return self.names[0] if self.mode == "required" and len(self.names) == 1 else None


class OutputFormat(Struct, frozen=True):
    """JSON output; any JSON if there is no schema."""

    schema: Json | None = None
    name: str = "output"
    description: str = ""
    strict: bool = False


class Prompt(Struct):
    """A whole request: the conversation, the tools and the settings. `body` is the client's
    JSON.
    """

    dialect: str
    body: Json
    messages: list[Message]
    stream: bool = False
    stream_as_array: bool = False  # one JSON array, in place of server-sent events
    tools: list[Tool] = []
    tool_choice: ToolChoice | None = None
    parallel_calls: bool | None = None
    output: OutputFormat | None = None
    max_tokens: int | None = None
    # By their Chat names: temperature, top_p, top_k, seed, stop, the penalties, verbosity.
    settings: dict[str, Any] = {}
    configured: tuple[str, ...] = ()  # the settings that the config gave, and not the client
    choices: int = 1
    effort: str | None = None
    thinking_budget: int | None = None
    wants_reasoning: bool = False
    user: str = ""
    cache_key: str = ""
    cache: Json | None = None  # a mark for the whole prompt
    service_tier: str = ""  # by OpenAI's names; `auto` is empty
    metadata: Json = {}  # labels for the provider's records
    store: bool = False  # the client asks in so many words that the provider keep the reply
    logprobs: int | None = None  # if they are wanted, how many alternatives for each token
    wants_images: bool = False  # in the answer
    search: WebSearch | None = None  # asked for by a setting, in a dialect with no tool for it
    citable: list[Citable] = []
    wants_continuation: bool = False  # if the last turn is the assistant's, it is a prefill
    warms_cache: bool = False  # the client wants the prompt cached, and no answer
    untranslated: list[str] = []  # settings that only the client's own wire has
    untranslated_fields: list[str] = []  # the same, on messages, calls and results
    essential: list[str] = []  # any other field or tool that was not read: other wires refuse it
    # Likewise for a field whose feature the gateway lacks: its name, and what the client is told.
    unserved: tuple[str, str] | None = None
    repairs: list[Repair] = []  # made while reading
    partial: bool = False  # the provider holds part of the history
    in_background: bool = False  # the reply only says that the work has been queued
    compacting: bool = False  # the client wants the history summed up as one opaque item
    needs_summary: bool = False  # and not even a provider of its own wire does that by itself
    results_by_name: bool = False  # call ids are optional, and a result names its tool
    keeps_pieces: bool = False  # each piece of a streamed answer comes back as a message
    window: int = 0  # the context window that the client asks a local server for
    only_loads: bool = False  # it has no turns, and only asks for the model to be loaded
    as_read: "Prompt | None" = None  # a copy from before any edit

    @property
    def has_images(self) -> bool:
        return any(holds_image(part) for message in self.messages for part in message.parts)

    @property
    def prefill(self) -> str:
        """The text at the end of the conversation, if it is the assistant's and is not blank."""
        last_first = reversed(self.messages) if self.keeps_pieces else self.messages[-1:]
        turn = takewhile(lambda message: message.role == "assistant", last_first)
        texts: list[str] = []
        for part in (part for message in turn for part in reversed(message.parts)):
            if type(part) is not Text:
                break
            texts.append(part.text)
        text = "".join(reversed(texts))
        return "" if text.isspace() else text

    def is_summed_up_here(self, same_wire: bool) -> bool:
        """Whether the gateway asks for a summary, and makes the opaque item of it."""
        return self.compacting and (self.needs_summary or not same_wire)


class HistoryRules(Struct, frozen=True):
    """What a wire demands of a conversation, and what it can carry."""

    call_id: re.Pattern[str]
    tool_name: re.Pattern[str]
    refuses_blanks: bool = False
    object_arguments: bool = False  # arguments are sent as JSON, not as a string
    unsigned_reasoning: bool = False
    wants_reasoning_back: bool = False  # from any provider, for its models' templates
    late_system: bool = False
    media_in_results: bool = True
    user_first: bool = False
    calls_need_tools: bool = False
    takes_call_signatures: bool = False  # it signs calls, whichever dialect brings one back
    media_from_assistant: bool = False
    # The settings, by their Chat names, and the features that it has: see reconcile.request.needs.
    carries: frozenset[str] = frozenset()
    enforces_schema: Callable[[Json], bool] | None = None  # an output's, if it cannot enforce all


class AttemptContext(Struct, kw_only=True):
    """What one attempt's request is written for, and where its repairs and memory are counted."""

    wire: WireName
    model: str
    issuer: str  # whose signed state may be sent
    quirks: Quirks
    ledger: Ledger
    budget: HeldBytes
    same_wire: bool  # the client speaks this wire too
    stream: bool = False
    auto_cache: bool = False
    wants_json: bool = False  # as the answer
    without_reasoning: bool = False  # it has rejected replayed reasoning once
    needs_providers_history: bool = False  # it names a response that the gateway does not have
    api_version: str = ""  # the client's, between equal wires
    window: int = 0  # the context window to ask for, on a wire that takes one
    outgrown_at: int = 0  # an answer that is cut at this many tokens in all can get a larger one
    # With `signatures: store`, envelopes by call id: those of the history, and those of the reply.
    stored_state: dict[str, str] = {}
    state_to_store: dict[str, str] | None = None


STORED_ID_PREFIX = "call_gs"  # the call's state is in the store
MINTED_ID_PREFIX = "call_gw"
WEB_SEARCH = "web_search"  # the name of that hosted tool, whatever its type
# The namespace of built-in tools that have a type but no name, so a function may share theirs.
BUILT_IN_NAMESPACE = "(built-in)"


class FailedTurn(Struct, kw_only=True):
    """What the model wrote, and what was wrong with it."""

    text: str = ""
    state: list[Json] = []  # its signed reasoning, in the provider's own form
    calls: list[tuple[str, str]] = []  # name and arguments, or no name and the markup as written
    accepted: list[tuple[str, str]] = []  # every call so far that the client has, or will get
    problems: list[str] = []
    wants_call: bool = False  # only a call can put it right
