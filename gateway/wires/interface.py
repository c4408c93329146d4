"""What a wire provides: a Wire to speak to providers, and a Dialect to serve clients.

Every fact that differs between wires is a field here, so no other package needs their names.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, Protocol

from msgspec import Struct

from gateway.core.errors import GatewayError
from gateway.core.events import MediaOutput, Usage
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.core.prompt import AttemptContext, HistoryRules, Prompt
from gateway.core.quirks import WireName
from gateway.wires.reader import Reader
from gateway.wires.shared.edits import Edits
from gateway.wires.shared.embeddings import Embedder, EmbeddingForm
from gateway.wires.writer import Writer

# From the body of a request to generate: the path to post to, and the body to post there.
Post = Callable[[Json, AttemptContext], tuple[str, Json]]
Action = Literal["generate", "count", "compact"]


class ModelInfo(Struct, frozen=True):
    """A model in a list, with its limits in tokens where they are known."""

    name: str
    context_window: int | None = None
    max_output_tokens: int | None = None
    sees: bool = True  # images, as far as is known
    reasons: bool = False  # likewise


class Question(Struct, frozen=True):
    """A request for a path below a server's root: a POST if it has a body, and else a GET."""

    path: str
    body: Json | None = None


class ModelFacts(Struct, frozen=True, kw_only=True):
    """What a server says of one of its models. Windows are in tokens, and 0 if it does not say."""

    abilities: frozenset[str] | None = None  # such as tools, vision and thinking
    trained_window: int = 0
    own_window: int = 0  # what the model is set to be loaded with
    is_remote: bool = False  # the server only passes its requests on


class ModelServer(Protocol):
    """How to ask a server that loads each model with the context window that a request names."""

    loaded_models: Question
    version: Question

    def is_one(self, loaded_models: Json) -> bool:
        """Whether an answer to `loaded_models` is such a server's."""

    def is_imitation(self, front_page: bytes) -> bool:
        """Whether another program gave that answer, to please this server's clients."""

    def has_signed(self, reply: bytes) -> bool:
        """Whether the start of a reply on OpenAI's routes shows that such a server wrote it."""

    def always_cuts(self, version: Json) -> bool:
        """Whether this version cuts a prompt that is too long, whatever the request says."""

    def trial_of(self, model: str, completion: Json) -> Question:
        """Fails with an overflow if the server would cut this body for OpenAI's /completions."""

    def describe(self, model: str) -> Question: ...

    def read_facts(self, description: Json) -> ModelFacts: ...

    def loaded_window(self, loaded_models: Json, model: str) -> int:
        """0 if the model is not loaded."""

    def load(self, model: str, window: int = 0, request: Json | None = None) -> Question:
        """Loads a model and generates nothing. `request` is a client's own, which asks for that."""

    def loaded_reply(self, request: Json, model: str) -> Json:
        """What the server would answer to such a request."""

    def fixed_window(self, extra_body: Json) -> int:
        """The window that a config sends with every request, or else 0."""

    def misplaced_fields(self, extra_body: Json) -> list[str]:
        """Advice on each field that a config sends where the server would ignore it."""


class Endpoints(Struct, frozen=True, kw_only=True):
    """Where a provider takes each kind of request."""

    generate: Post
    count: Post | None = None
    compact_path: str = ""  # where a provider may compact a history by itself
    embedder: Callable[[str], Embedder | None] | None = None  # by model, if not as OpenAI does it
    root: str = ""  # what precedes each path; a cloud fills in {project} and {region}


class Wire(Struct, frozen=True, kw_only=True):
    """An API as the gateway speaks it to a provider."""

    name: WireName
    rules: HistoryRules
    write_request: Callable[[Prompt, AttemptContext], Json]
    reader: Callable[[AttemptContext, bool], Reader]  # with whether the client streams
    reply_signs: frozenset[str]  # fields and event types by which its replies are known
    endpoints: Endpoints
    on_vertex: Endpoints | None = None
    base_path: Callable[[str], str]  # a configured URL's path, as `endpoints` need it
    models_path: str = ""  # where it lists its models, if it does
    count_field: str = ""  # the field that holds a count of tokens
    key_header: str  # `authorization` takes "Bearer KEY"
    version_header: str = ""
    version: str = ""  # sent in that header, unless the client names another
    forwarded_headers: tuple[str, ...] = ()  # prefixes, passed on from a client of the same wire
    beta_header: str = ""  # it holds a list of flags
    operation: str = "chat"  # OpenTelemetry's name for generating on this wire
    # For a wire that takes several spellings of a field: the one that an object has.
    spelling: Callable[[Json, str], str] | None = None
    has_choices: bool = False
    thinking_tag_is_text: bool = False  # its applications expect <thinking> in the text
    has_other_routes: bool = False  # embeddings, audio, files and so on, as OpenAI has them
    other_routes_root: str = ""  # what precedes their paths
    output_rules_out_calls: bool = False  # under an output format, its models cannot write a call
    server: ModelServer | None = None


class PathRequest(Struct, frozen=True):
    """What a request's path asks for."""

    action: Action
    model: str = ""  # if the path names it
    stream: Literal["", "events", "array"] = ""  # if the path decides it
    unwrap: Callable[[Json], Json] | None = None  # finds the request in what the client sent


class Storable(Protocol):
    """A writer whose reply a later request may refer to."""

    claim_id: Callable[[str], bool] | None  # asked before the reply takes its provider's id
    is_kept_by_provider: bool  # as far as the provider says
    is_interrupted: bool  # its client has asked for it to end

    @property
    def response_id(self) -> str: ...

    def finished(self) -> tuple[Json, list[Json]]:
        """The response without its output, and that output."""

    def rename(self) -> None:
        """Gives the response an id of the gateway's own."""

    def mark_not_stored(self) -> None: ...


class References(Protocol):
    """How a dialect's requests refer to earlier responses, in place of repeating them."""

    def wants_stored(self, body: Json) -> bool: ...

    def previous_id(self, body: Json) -> str: ...

    def items(self, body: Json) -> list[Json]:
        """The request's own input."""

    def referenced_id(self, item: Json) -> str | None:
        """The id of the item that this one stands for; None if it is no reference."""

    def is_minted(self, known_id: str) -> bool:
        """Whether the gateway made this id, so that no provider knows it."""

    def with_items(self, body: Json, items: list[Json]) -> Json:
        """The request with this input, and no reference to a previous response."""

    def with_previous_id(self, body: Json, response_id: str) -> Json: ...

    def storable(self, writer: Writer) -> Storable: ...

    def as_history(self, items: list[Json]) -> list[Json]:
        """What a later turn goes on from, given all the items of the turns before it."""

    def self_contained(self, output: list[Json]) -> list[Json]:
        """An output without what only a provider that has stored it could read."""

    def refuse_stray_results(self, items: list[Json], latest: int) -> None:
        """Raises if one of the `latest` items is the result of a call that is not among them all."""

    def page_of(self, response_id: str, items: list[Json], query: Mapping[str, str]) -> Json:
        """The part of a stored response's input that a query asks for."""


class Compacting(Protocol):
    """How a dialect's clients ask for a history to be compacted, on a route of its own."""

    def request_in(self, body: Json) -> Json: ...

    def writer(self, body: Json) -> Writer:
        """Writes the answer from a summary. `body` has its references filled in."""

    def usage_of(self, answer: Json, ledger: Ledger) -> Usage:
        """Checks the answer of a provider that has this route too, and reads its usage."""


class ClientFrame(Struct, frozen=True, kw_only=True):
    """What a WebSocket frame asks for: a turn, unless it has an `error` or an `answer`."""

    lane: str = ""
    previous_id: str = ""
    warms_up: bool = False
    interrupts: str = ""  # the id of a response that is to end now
    error: GatewayError | None = None
    answer: bytes = b""  # a frame to send back


class SocketRules(Protocol):
    """How a dialect's requests and events travel on a WebSocket."""

    def turn_headers(self, handshake: Mapping[str, str]) -> dict[str, str]:
        """The headers in which a turn differs from the handshake."""

    def read(self, data: bytes) -> ClientFrame: ...

    def request_in(self, frame: Json) -> Json:
        """The body that an HTTP client would have sent for this turn."""

    def frames(self, stream: bytes, lane: str) -> Iterator[bytes]:
        """The frames for some of a writer's bytes."""

    def error_frame(self, status: int, body: Json, headers: Mapping[str, str], lane: str) -> bytes:
        """The frame for what would have been an HTTP error."""


class OwnRoutes(Struct, frozen=True, kw_only=True):
    """The paths of a dialect that has its own for what the others share."""

    models: str  # GET
    model: str  # POST, with the name in the body
    write_details: Callable[[ModelInfo], Json]  # the answer there
    embed: str  # POST
    embedding_form: EmbeddingForm
    fixed: Mapping[str, Json]  # GET, each with its answer


class Dialect(Struct, frozen=True, kw_only=True):
    """An API as the gateway serves it to clients."""

    name: str
    read_request: Callable[[Json], Prompt]
    apply_edits: Callable[[Prompt, Edits], Prompt]  # makes the body agree with an edited prompt
    writer: Callable[[Prompt, str], Writer]  # with the model name that the client asked for
    write_error: Callable[[GatewayError], Json]
    write_model: Callable[[ModelInfo], Json]
    write_models: Callable[[list[Json]], Json]
    paths: Mapping[str, Action] = {}
    unwrap: Mapping[str, Callable[[Json], Json]] = {}  # by path: checks and finds the request
    own_routes: OwnRoutes | None = None
    # Reads what follows /models/ in a POST, with the query.
    read_model_path: Callable[[str, Mapping[str, str]], PathRequest] | None = None
    # Knows its clients on a path that all dialects share, by path, headers and query.
    recognizes: Callable[[str, Mapping[str, str], Mapping[str, str]], bool] | None = None
    unwrap_count: Callable[[Json], Json] | None = None  # finds the prompt in a request to count
    references: References | None = None
    compacting: Compacting | None = None
    socket: SocketRules | None = None  # on the path at which it generates
    choices_field: str = "n"
    usable_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
    live_calls: Literal["never", "serial", "interleaved"] = "serial"
    carries_invalid_arguments: bool = False
    holds_media: Callable[[MediaOutput], bool] = lambda media: False  # in a reply
    holds_citations: bool = True
    keeps_own_state: bool = True  # it has a standard place for its own wire's state
