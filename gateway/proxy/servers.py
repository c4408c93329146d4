"""Asks a provider's server about itself: whether it runs its own models, and how it runs one."""

import asyncio
import contextlib
from functools import partial

from msgspec.structs import replace

from gateway.config.providers import Provider
from gateway.config.schema import Options
from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping
from gateway.core.jsontext import Json, dumps, loads
from gateway.pipeline.endings import Complete
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.internal_requests import InternalRequest, one_try
from gateway.proxy.sending import NO_SUCH_ROUTE, send
from gateway.routing.learned import Unanswered
from gateway.routing.table import Target
from gateway.routing.windows import ServedModel
from gateway.upstream.transport import Peeked, UpstreamResponse, read_all
from gateway.wires import SERVER, SERVER_WIRE
from gateway.wires.interface import ModelServer, Question, Wire

_TIMEOUT_SECONDS = 3
_LONGEST_ANSWER = 2**22
_TRY_LATER = (408, 429)


async def ask_server(
    exchange: Exchange, target: Target, question: Question, seconds: float = _TIMEOUT_SECONDS
) -> Json:
    """The answer from below the server's root, or {} if that is no JSON object. Raises if it fails."""
    with contextlib.suppress(ValueError):
        return mapping(loads(await _fetch(exchange, target, question, seconds)))
    return {}


async def _fetch(exchange: Exchange, target: Target, question: Question, seconds: float) -> bytes:
    answers: list[bytes] = []
    asking = InternalRequest(exchange.config, exchange.transport, exchange.via)
    key = exchange.caller.key if target.provider.forward_client_key else ""
    await asking.run(partial(_Ask, question, target, key, answers), seconds)
    return answers[0]


async def settle_wire(exchange: Exchange, provider: Provider) -> None:
    """Moves a provider with no preset and no `wire` to Ollama's own wire, if that is what it is."""
    unsure_of = exchange.learned.unsure_of
    if not provider.wire_is_assumed or provider.name in unsure_of:
        return
    if await _shared_check(exchange, provider) is Unanswered.SLOW:  # or each request would wait
        unsure_of.setdefault(provider.name, Unanswered.SLOW)


async def confirm_wire(
    exchange: Exchange, attempt: Attempt, wire: Wire, response: UpstreamResponse
) -> UpstreamResponse:
    """Passes a model's reply on, unless it shows that the prompt took Ollama's route that cuts.

    A server that did not answer `settle_wire` is now answering, so it is asked again.
    """
    provider, unsure_of = attempt.target.provider, exchange.learned.unsure_of
    is_settled = not provider.wire_is_assumed and wire.name in provider.base_urls
    if is_settled or attempt.cache == "hit":
        return response
    with contextlib.ExitStack() as unread:
        unread.callback(response.close)
        why = unsure_of.get(provider.name)
        if provider.wire_is_assumed and why in (None, Unanswered.SLOW):
            with exchange.deadlines.paused:
                why = await _shared_check(exchange, provider, attempt.key)
            unsure_of[provider.name] = why if why is Unanswered.FORBIDDEN else Unanswered.FAILED
        is_ollama = wire.name not in provider.base_urls  # a check has moved it to its own wire
        if provider.wire_is_assumed and why is not Unanswered.FORBIDDEN:
            response = Peeked(response, start := await response.read())
            is_ollama = SERVER.has_signed(start)
        if is_ollama:
            unsure_of.pop(provider.name, None)
            raise _recognised_late(provider)
        unread.pop_all()
    return response


def _recognised_late(provider: Provider) -> GatewayError:
    message = (
        f"Provider '{provider.name}' is Ollama, but did not say so in time, and may have cut the "
        "prompt. Try again, or give it `preset: ollama`. If a proxy before it passes on only /v1, "
        "`wire: openai-chat` accepts that risk."
    )
    return GatewayError(Fault.UPSTREAM, 503, message, code="wire_unsettled", retry_after=0)


async def _shared_check(exchange: Exchange, provider: Provider, key: str = "") -> Unanswered | None:
    """Requests that arrive together share one check."""
    checks = exchange.learned.wire_checks
    if provider.name not in checks:
        checks[provider.name] = asyncio.create_task(_check_wire(exchange, provider, key))
        checks[provider.name].add_done_callback(lambda _: checks.pop(provider.name))
    return await asyncio.shield(checks[provider.name])


async def _check_wire(exchange: Exchange, provider: Provider, key: str) -> Unanswered | None:
    """Settles the wire, or returns why the server's answer does not allow that."""
    moved = replace(provider, keys=(key,) if key else provider.keys)
    moved.move_to(SERVER_WIRE)
    target = Target.of(moved)
    try:
        is_one = SERVER.is_one(await ask_server(exchange, target, SERVER.loaded_models))
    except GatewayError as error:
        if error.upstream_status not in (400, *NO_SUCH_ROUTE):
            return _why_unanswered(error)
        is_one = False
    if is_one:
        with contextlib.suppress(GatewayError):
            front_page = await _fetch(exchange, target, Question("/"), _TIMEOUT_SECONDS)
            is_one = not SERVER.is_imitation(front_page)
    if is_one:
        provider.move_to(SERVER_WIRE)
    provider.wire_is_assumed = False
    return None


def _why_unanswered(error: GatewayError) -> Unanswered:
    status = error.upstream_status
    if status in NO_SUCH_ROUTE or (300 <= status < 500 and status not in _TRY_LATER):
        return Unanswered.FORBIDDEN
    return Unanswered.SLOW if error.fault is Fault.TIMEOUT and not status else Unanswered.FAILED


async def served_model(exchange: Exchange, target: Target, server: ModelServer) -> ServedModel:
    """What is known of a model. Its server is asked once an hour, or until it has answered."""
    model = exchange.learned.served(target)
    if model.facts is None:
        with contextlib.suppress(GatewayError):
            description = await ask_server(exchange, target, server.describe(target.model))
            model.facts = server.read_facts(description)
            model.default = model.facts.own_window or model.default
    return model


async def loaded_window(
    exchange: Exchange, target: Target, server: ModelServer, model: ServedModel
) -> int:
    """0 if the model is not loaded. If the server does not say, it is the latest known size."""
    with contextlib.suppress(GatewayError):
        loaded_models = await ask_server(exchange, target, server.loaded_models)
        if server.is_one(loaded_models):
            model.note_loaded(server.loaded_window(loaded_models, target.model))
    return model.latest


async def always_cuts(exchange: Exchange, target: Target, server: ModelServer) -> bool:
    """Whether the server is too old to be told not to cut a prompt."""
    try:
        return server.always_cuts(await ask_server(exchange, target, server.version))
    except GatewayError as error:
        if _why_unanswered(error) is Unanswered.FORBIDDEN:
            return False
        raise


async def window_limit(exchange: Exchange, target: Target) -> int | None:
    """How large a target's window can get. None unless the gateway sizes it."""
    server = target.provider.model_server
    if server is None:
        return None
    if fixed := server.fixed_window(target.extra_body):
        return fixed
    model = await served_model(exchange, target, server)
    if model.facts is None:
        return None
    if model.facts.is_remote:
        return target.quirks.context_window or model.facts.trained_window
    await loaded_window(exchange, target, server, model)
    return model.limit(target.quirks.context_window)


class _Ask(Operation):
    name = "ask_server"

    def __init__(
        self,
        question: Question,
        target: Target,
        client_key: str,
        answers: list[bytes],
        exchange: Exchange,
    ) -> None:
        provider = target.provider
        roots = {wire: url.removesuffix("/v1") for wire, url in provider.base_urls.items()}
        keys = (client_key,) if client_key else provider.keys
        at_root = replace(provider, base_urls=roots, keys=keys, forward_client_key=False)
        super().__init__(exchange, one_try(replace(target, provider=at_root), Options()))
        self._question = question
        self._answers = answers

    async def _run(self, attempt: Attempt) -> Complete:
        wire, asked = attempt.target.provider.wire, self._question
        method, body = ("GET", b"") if asked.body is None else ("POST", dumps(asked.body))
        response = await send(self.exchange, attempt, wire, asked.path, body, method=method)
        with contextlib.closing(response):
            self._answers.append(await read_all(response, _LONGEST_ANSWER))
        return Complete()
