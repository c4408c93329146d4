"""Reads a client's prompt, with its route and its stored history. Several endpoints share this."""

import hashlib

from msgspec import Struct

from gateway.config.providers import Provider
from gateway.core.errors import bad_request
from gateway.core.jsontext import Json
from gateway.pipeline.client_prompt import ClientPrompt, Destination
from gateway.pipeline.request import read_prompt
from gateway.policy.keys import fields_of, permit_model, permit_other_models
from gateway.proxy.bodies import parse_json
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.runtime import Setup
from gateway.routing.balance import ANY_CONVERSATION, Conversation, conversation_of
from gateway.routing.learned import Traits, traits_of
from gateway.routing.table import Route
from gateway.store.new_response import NewResponse
from gateway.store.responses import StoredResponses
from gateway.store.signatures import StoredSignatures
from gateway.telemetry.runs import run_of
from gateway.wires import WIRES
from gateway.wires.interface import PathRequest


class Routed(Struct, frozen=True, kw_only=True):
    """Where a prompt goes, and where its reply's state is kept."""

    model: str  # the name that was asked for
    route: Route
    conversation: Conversation = ANY_CONVERSATION
    stored: StoredResponses | None = None  # for a dialect that refers to earlier responses
    signatures: StoredSignatures | None = None  # with `signatures: store`


def model_name(given: object) -> str:
    if not isinstance(given, str) or not given:
        raise bad_request("'model' is required, and must be a string.", "model")
    return given


async def find_route(exchange: Exchange, setup: Setup, given: object) -> Route:
    model = exchange.observer.record.model = model_name(given)
    permit_model(exchange.caller.client, model)
    route = await setup.model_lists.route_for(model, exchange)
    exchange.observer.routed(route.label)
    return route


async def read_client_prompt(
    exchange: Exchange, setup: Setup, path: PathRequest
) -> tuple[ClientPrompt, Routed]:
    request, caller, limits = exchange.request, exchange.caller, exchange.config.limits
    dialect = request.dialect
    body: Json = await parse_json(await exchange.read_body(), exchange)
    if path.unwrap:
        body = path.unwrap(body)
    model = path.model or body.get("model", "")
    route = await find_route(exchange, setup, model)
    if path.action == "count" and dialect.unwrap_count:
        body = dialect.unwrap_count(body)
    if caller.client.models is not None:
        permit_other_models(caller.client, fields_of(body, "model"), route.providers)
    prompt = read_prompt(dialect, body)
    if path.action == "count" or path.stream:
        prompt.stream, prompt.stream_as_array = bool(path.stream), path.stream == "array"
    stored = resolved = signatures = None
    if dialect.references:
        stored = stored_responses(exchange)
        resolved = await stored.resolve(body)
    asked = ClientPrompt(prompt, resolved)
    if route.stores_signatures:
        signatures = StoredSignatures(exchange.store, caller.name, caller.scope)
        await signatures.load(asked.whole().messages, limits.request_bytes)
        asked = ClientPrompt(prompt, resolved, signatures.known)
    if resolved and resolved.seed:
        conversation = Conversation(resolved.seed, continuing=True)
    else:
        conversation = conversation_of(prompt)
    if exchange.observer.entry:
        exchange.observer.entry.note_history(asked.whole().messages)
    record = exchange.observer.record
    record.run = record.run or run_of(conversation.seed, caller.name)
    return asked, Routed(
        model=model, route=route, conversation=conversation, stored=stored, signatures=signatures
    )


def stored_responses(exchange: Exchange) -> StoredResponses:
    """The caller's own, in a dialect that has them."""
    caller, references = exchange.caller, exchange.request.dialect.references
    assert references is not None
    return StoredResponses(
        exchange.store,
        exchange.memory,
        caller.name,
        caller.scope,
        references,
        exchange.request.lane,
    )


def destination_of(attempt: Attempt, exchange: Exchange, routed: Routed) -> Destination:
    target = attempt.target
    return Destination(
        name=target.name,
        model=target.model,
        wire_for=target.wire_for,
        quirks=target.quirks,
        options=attempt.route.options,
        limits=exchange.config.limits,
        ledger=attempt.ledger,
        account=account_name(target.provider, attempt.key) if routed.stored else "",
        client_headers=exchange.request.headers,
        without_reasoning=attempt.without_reasoning,
        has_retries=attempt.retries_left > 0,
        state_to_store=routed.signatures.unsaved if routed.signatures else None,
    )


def traits_of_prompt(asked: ClientPrompt, exchange: Exchange, route: Route) -> Traits:
    request = exchange.request
    flags = request.joined_header(WIRES[request.dialect.name].beta_header)
    return traits_of(asked.whole(), route.label, flags)


def set_input_aside(
    asked: ClientPrompt, stored: StoredResponses, exchange: Exchange, seed: bytes
) -> NewResponse:
    # With a passthrough provider, even a caller with no name has ids to keep from others.
    notes_owner = bool(exchange.caller.name or exchange.config.passthrough_provider)
    return NewResponse(stored, asked.prompt.body, asked.resolved, seed, notes_owner=notes_owner)


def account_name(provider: Provider, key: str) -> str:
    """Names the provider and key that a stored response belongs to, without the key itself."""
    return f"{provider.name} {hashlib.blake2s(key.encode(), digest_size=8).hexdigest()}"


def provider_of(account: str) -> str:
    return account.partition(" ")[0]
