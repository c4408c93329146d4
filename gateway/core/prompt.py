"""A request, in no dialect.

`raw` on a message, part or tool is the client's own JSON for it. A writer of the client's wire
sends that on, so that fields this vocabulary has no word for survive.
"""

import re
from typing import Any, Literal

from msgspec import Struct

from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.core.quirks import Quirks

Role = Literal["system", "developer", "user", "assistant"]


class Text(Struct, gc=False):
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


class Call(Struct, gc=False):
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


class Thought(Struct, gc=False):
    """Earlier reasoning. `signature` is a provider's own, an envelope, or empty."""

    text: str
    signature: str = ""
    raw: Json | None = None


class Replay(Struct, gc=False):
    """State that the target issued, out of its envelope and in the target's own form."""

    raw: Json


class Opaque(Struct, gc=False):
    """What only the client's own wire understands.

    Other wires go without it, unless it is `essential`: then the request is refused.
    """

    kind: str
    raw: Json
    essential: bool = False
    sealed: str = ""  # a compacted history, which may be in an envelope


Part = Text | Media | Call | Result | Thought | Replay | Opaque


class Message(Struct, gc=False):
    role: Role
    parts: list[Part]
    raw: Json | None = None
    edited: bool = False  # the parts no longer agree with `raw`


class Tool(Struct, gc=False):
    name: str
    description: str = ""
    schema: Json | None = None
    raw: Json | None = None
    cache: Json | None = None
    strict: bool = False
    # custom: takes free text. search: the client finds more tools. hosted: the provider runs it.
    kind: Literal["function", "custom", "search", "hosted"] = "function"
    namespace: str = ""


class ToolChoice(Struct, frozen=True):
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
    choices: int = 1
    effort: str | None = None
    thinking_budget: int | None = None
    wants_reasoning: bool = False
    user: str = ""
    cache_key: str = ""
    cache: Json | None = None  # a mark for the whole prompt
    untranslated: list[str] = []  # settings that only the client's own wire has
    essential: list[str] = []  # the same, where going without would change the answer
    partial: bool = False  # the provider holds part of the history
    compacting: bool = False  # the client wants the history summed up as one opaque item


class HistoryRules(Struct, frozen=True):
    """What a wire demands of a conversation."""

    call_id: re.Pattern[str]
    tool_name: re.Pattern[str]
    refuses_blanks: bool = False
    object_arguments: bool = False  # arguments are sent as JSON, not as a string
    unsigned_reasoning: bool = False
    late_system: bool = False
    media_in_results: bool = True
    user_first: bool = False
    calls_need_tools: bool = False


class Target(Struct):
    """Whom a request is written for."""

    wire: str
    model: str
    issuer: str  # whose signed state may be sent
    quirks: Quirks
    ledger: Ledger
    native: bool  # the client speaks this wire too
    stream: bool = False
    auto_cache: bool = False
    without_reasoning: bool = False  # it has rejected replayed reasoning once
    api_version: str = ""  # the client's, between equal wires


MINTED_ID_PREFIX = "call_gw"
