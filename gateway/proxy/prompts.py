"""Reads a client's prompt once, and writes it for each attempt. Generating and counting share it."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.providers import Provider
from gateway.config.routes import settings_in
from gateway.config.schema import Switch
from gateway.core.budget import MemoryBudget
from gateway.core.errors import Fault, GatewayError, bad_request
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.prompt import AttemptContext, Prompt, ToolChoice
from gateway.core.turns import FailedTurn
from gateway.pipeline.request import Outgoing, read_prompt, translate
from gateway.policy.keys import fields_of, permit_model, permit_other_models
from gateway.policy.params import with_params
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.runtime import Setup
from gateway.routing.balance import Conversation, conversation_of
from gateway.routing.learned import Traits, traits_of
from gateway.routing.table import Route
from gateway.store.new_response import NewResponse
from gateway.store.responses import Resolved, StoredResponses
from gateway.store.signatures import StoredSignatures
from gateway.wires import WIRES
from gateway.wires.interface import Dialect, PathRequest
from gateway.wires.shared.refusals import Refused, Remedy, find_remedy

_SMALL_BYTES = 2**14
_COPIES_OF_HISTORY = 4  # of a stored one: parsed, translated and sent


class ClientPrompt(Struct, frozen=True, kw_only=True):
    """A prompt as its client sent it, with where it goes and what it refers to."""

    prompt: Prompt
    model: str  # the name that was asked for
    route: Route
    conversation: Conversation = Conversation(b"")
    stored: StoredResponses | None = None  # for a dialect that refers to earlier responses
    resolved: Resolved | None = None
    signatures: StoredSignatures | None = None  # with `signatures: store`
    wants_summary: bool = False  # in place of a reply

    def packed(self, dialect: Dialect) -> Callable[[], "ClientPrompt"]:
        """Puts the prompt away as JSON, which takes far less memory. The result brings it back."""
        prompt, resolved = self.prompt, self.resolved
        data = dumps([prompt.body, resolved and resolved.body])
        if len(data) < _SMALL_BYTES:  # orjson's buffer is much larger than a small result
            data = bytes(memoryview(data))
        empty = Prompt(prompt.dialect, {}, [], prompt.stream, prompt.stream_as_array)
        rest = replace(self, prompt=empty, resolved=resolved and replace(resolved, body=None))
        return partial(_unpacked, rest, data, dialect)


def _unpacked(rest: ClientPrompt, data: bytes, dialect: Dialect) -> ClientPrompt:
    body, filled = loads(data)
    prompt = read_prompt(dialect, body)
    prompt.stream, prompt.stream_as_array = rest.prompt.stream, rest.prompt.stream_as_array
    return replace(
        rest, prompt=prompt, resolved=rest.resolved and replace(rest.resolved, body=filled)
    )


class Written(Struct, frozen=True):
    """A prompt as one attempt's target takes it."""

    prompt: Prompt
    context: AttemptContext
    outgoing: Outgoing
    could_fill_in: bool  # it leaves references to the provider, which the gateway could follow too


def find_route(exchange: Exchange, setup: Setup, model: object) -> Route:
    if not isinstance(model, str) or not model:
        raise bad_request("'model' is required, and must be a string.", "model")
    exchange.observer.record.model = model
    permit_model(exchange.caller.client, model)
    route = setup.table.find(model, exchange.caller.client)
    exchange.observer.routed(route.label)
    return route


async def read_client_prompt(exchange: Exchange, setup: Setup, path: PathRequest) -> ClientPrompt:
    dialect = exchange.request.dialect
    body: Json = await parse_json(await exchange.request.read_body(exchange.memory), exchange)
    if path.unwrap:
        body = path.unwrap(body)
    model = path.model or body.get("model", "")
    route = find_route(exchange, setup, model)
    if path.action == "count" and dialect.unwrap_count:
        body = dialect.unwrap_count(body)
    if exchange.caller.client.models is not None:
        permit_other_models(exchange.caller.client, fields_of(body, "model"), route.providers)
    prompt = read_prompt(dialect, body)
    if path.action == "count" or path.stream:
        prompt.stream, prompt.stream_as_array = bool(path.stream), path.stream == "array"
    stored = resolved = None
    if dialect.references:
        stored = StoredResponses(
            setup.store,
            exchange.caller.name,
            exchange.caller.scope,
            dialect.references,
            exchange.request.lane,
        )
        resolved = await stored.resolve(body, exchange.config.limits.request_bytes)
    if resolved:
        await exchange.memory.grow_to(exchange.memory.size + _COPIES_OF_HISTORY * resolved.size)
    signatures = None
    if route.stores_signatures:
        signatures = StoredSignatures(setup.store, exchange.caller.name, exchange.caller.scope)
        whole = read_prompt(dialect, resolved.body) if resolved and resolved.body else prompt
        size = await signatures.load(whole.messages, exchange.config.limits.request_bytes)
        await exchange.memory.grow_to(exchange.memory.size + _COPIES_OF_HISTORY * size)
    if resolved and resolved.seed:
        conversation = Conversation(resolved.seed, continuing=True)
    else:
        conversation = conversation_of(prompt) if route.balances else Conversation(b"")
    return ClientPrompt(
        prompt=prompt,
        model=model,
        route=route,
        conversation=conversation,
        stored=stored,
        resolved=resolved,
        signatures=signatures,
    )


def set_input_aside(asked: ClientPrompt, exchange: Exchange, seed: bytes) -> NewResponse | None:
    """None if neither the store nor a socket is to keep the response."""
    if asked.stored is None:
        return None
    # With a passthrough provider, even a caller with no name has ids to keep from others.
    notes_owner = bool(exchange.caller.name or exchange.config.passthrough_provider)
    new = NewResponse(
        asked.stored, asked.prompt.body, asked.resolved, seed, notes_owner=notes_owner
    )
    return new if new.size else None


def traits_of_prompt(asked: ClientPrompt, exchange: Exchange) -> Traits:
    request, prompt = exchange.request, asked.prompt
    if asked.resolved and asked.resolved.body:
        whole = read_prompt(request.dialect, asked.resolved.body)
        prompt = replace(prompt, messages=whole.messages)
    flags = request.joined_header(WIRES[request.dialect.name].beta_header)
    return traits_of(prompt, asked.route.label, flags)


def write_prompt(
    asked: ClientPrompt,
    exchange: Exchange,
    attempt: Attempt,
    failed_turns: Sequence[FailedTurn] = (),
) -> Written:
    """Translates the prompt for an attempt's target, and notes on its record how."""
    prompt, has_foreign_state = _with_references(asked, exchange, attempt)
    resolved, references = asked.resolved, exchange.request.dialect.references
    has_history = bool(resolved and resolved.body)
    is_filled_in = resolved is None or prompt.body is resolved.body
    target, options, record = attempt.target, attempt.route.options, attempt.record
    if options.params:
        prompt = with_params(prompt, options.params, target.quirks)
    if asked.wants_summary:
        no_calls = ToolChoice("none") if prompt.tools else None
        prompt = replace(prompt, compacting=True, needs_summary=True, tool_choice=no_calls)
    wire = WIRES[target.wire_for(prompt)]
    record.wire = wire.name
    same_wire = record.same_wire = wire.name == prompt.dialect
    # Reasoning can be stopped only while it streams.
    wants_stream = prompt.stream or options.max_reasoning_tokens is not None
    versioned = same_wire and wire.version_header
    context = AttemptContext(
        wire=wire.name,
        model=target.model,
        issuer=f"{wire.name} {target.name}",
        quirks=target.quirks,
        ledger=record.ledger,
        budget=MemoryBudget(exchange.config.limits.held_bytes),
        same_wire=same_wire,
        stream=target.quirks.streams and wants_stream,
        auto_cache=is_on(options.cache_marks, not same_wire and bool(prompt.tools)),
        without_reasoning=has_foreign_state or attempt.without_reasoning,
        needs_providers_history=bool(
            references and references.previous_id(prompt.body) and not has_history
        ),
        api_version=exchange.request.headers.get(wire.version_header, "") if versioned else "",
        stored_state=asked.signatures.known if asked.signatures else {},
        state_to_store=(
            asked.signatures.unsaved if asked.signatures and options.signatures == "store" else None
        ),
    )
    outgoing = translate(prompt, context, failed_turns)
    record.replayed_state = outgoing.replays_state
    return Written(prompt, context, outgoing, has_history and not is_filled_in)


def _with_references(
    asked: ClientPrompt, exchange: Exchange, attempt: Attempt
) -> tuple[Prompt, bool]:
    """Leaves references to an account that holds them all, and fills them in for any other.

    It also says whether the prompt then has another account's state.
    """
    prompt, resolved, dialect = asked.prompt, asked.resolved, exchange.request.dialect
    if resolved is None or dialect.references is None:
        return prompt, False
    same_wire = attempt.target.wire_for(prompt) == dialect.name
    held_elsewhere = bool(resolved.held_by - {account_of(attempt)})
    can_follow = same_wire and attempt.target.quirks.keeps_responses
    if can_follow and not held_elsewhere and not resolved.has_local_ids:
        if resolved.own_id:
            body = dialect.references.with_previous_id(prompt.body, resolved.own_id)
            prompt = replace(prompt, body=body)
        return prompt, False
    if resolved.body is None:
        assert resolved.miss is not None
        raise resolved.miss.changed()
    return read_prompt(dialect, resolved.body), same_wire and held_elsewhere


def remedy_for(
    error: GatewayError, written: Written, exchange: Exchange, attempt: Attempt
) -> Remedy | None:
    """The change with which the target would take the prompt that it refused, if there is one."""
    remedy = _adaptation(error, written, exchange, attempt) if attempt.route.options.adapt else None
    if remedy is None and written.could_fill_in and error.fault is Fault.BAD_REQUEST:
        return Remedy({"keeps_responses": False}, lasting=False)  # it may have lost its copy
    return remedy


def _adaptation(
    error: GatewayError, written: Written, exchange: Exchange, attempt: Attempt
) -> Remedy | None:
    wire, provider = WIRES[written.context.wire], attempt.target.provider
    params = attempt.route.options.params
    given = [
        exchange.request.joined_header(wire.beta_header),
        provider.headers.get(wire.beta_header, ""),
    ]
    refused = Refused(
        prompt=written.prompt,
        body=written.outgoing.body,
        beta_flags=[flag.strip() for flag in ",".join(given).split(",")],
        quirks=written.context.quirks,
        stream=written.context.stream,
        forced=[*settings_in(params.force if params else None), *attempt.target.extra_body],
    )
    return find_remedy(error, refused)


def account_of(attempt: Attempt) -> str:
    return account_name(attempt.target.provider, attempt.key)


def account_name(provider: Provider, key: str) -> str:
    """Names the provider and key that a stored response belongs to, without the key itself."""
    return f"{provider.name} {hashlib.blake2s(key.encode(), digest_size=8).hexdigest()}"


def provider_of(account: str) -> str:
    return account.partition(" ")[0]


def is_on(switch: Switch, automatically: bool) -> bool:
    return automatically if switch == "auto" else switch == "on"
