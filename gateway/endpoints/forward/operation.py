"""The operation for OpenAI's other routes: they are passed on as they came, but for the model."""

import contextlib
import re
import secrets
from urllib.parse import unquote

from gateway.core.errors import bad_request, unsupported
from gateway.core.events import Usage
from gateway.core.fields import count
from gateway.core.jsontext import Json, dumps
from gateway.endpoints.about import main_endpoints
from gateway.endpoints.forward.body import OpaqueBody, find_model, form_fields, reserve_copy
from gateway.endpoints.forward.completions import refuse_if_cut
from gateway.endpoints.forward.embeddings import Embedding, in_encoding
from gateway.endpoints.forward.usage import UsageFinder
from gateway.endpoints.prompts import find_route
from gateway.pipeline.endings import Complete, Failed, Tally
from gateway.pipeline.estimate import BYTES_PER_TOKEN, expected_output
from gateway.policy.keys import fields_of, permit_other_models, permit_passthrough
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import secrets_of, send
from gateway.proxy.servers import confirm_wire
from gateway.routing.balance import Conversation
from gateway.routing.table import Route
from gateway.store.owners import Owners
from gateway.store.responses import no_such_response
from gateway.upstream.headers import is_header_text
from gateway.upstream.redact import StreamRedactor
from gateway.upstream.transport import UpstreamResponse, read_all
from gateway.wires.errors.read import http_error
from gateway.wires.shared.embeddings import OPENAI_FORM

_BY_MODEL = re.compile(r"/(embeddings|completions|moderations|rerank|(audio|images)/\w+)")
# However the rest of a path is spelled, one that ends so would run a model with no route.
_GENERATES = re.compile(rf"({_BY_MODEL.pattern}|/responses(/compact)?|^(/v1)*/messages)$")
_OF_A_RESPONSE = re.compile(r"(?:/v1)*/responses/([^/]+)", re.IGNORECASE)
_CONVERSATIONS = re.compile(r"(/v1)?/conversations\b")
_PASSTHROUGH = "passthrough"  # the operation's name on any other path
_OF_TEXT = ("embeddings", "completions", "moderations", "rerank")
_MAY_BE_CUT = ("embeddings", "completions")
_REQUEST_HEADERS = ("content-type", "accept", "idempotency-key")
_REPLY_HEADERS = ("content-type", "content-disposition", "cache-control")
_ERROR_BODY = re.compile(rb'\s*(?:data:\s*)?(\{\s*(?:"error"\s*:\s*[{"]|"object"\s*:\s*"error"))')
_LONGEST_ERROR = 2**16


async def forward(exchange: Exchange, setup: Setup) -> "Forward":
    """The endpoint: routes a request by its model, or else to `passthrough_provider`."""
    request = exchange.request
    path = re.sub(r"^/v1/", "/", request.path).rstrip("/") or "/"
    if {".", ".."} & set(re.split(r"[/\\]", unquote(path))) or not is_header_text(path):
        raise bad_request("The path is not valid.")
    exchange.observer.record.dialect = "openai-other"
    by_model = request.method == "POST" and _BY_MODEL.fullmatch(path) is not None
    body = None
    if by_model:
        body = await find_model(await exchange.read_body(), exchange)
    elif request.method == "POST" and _GENERATES.search(plain_path(path)):
        advice = "Remove /v1 from" if request.path.startswith("/v1/v1/") else "Check"
        message = f"There is no route {request.path[:200]}. {advice} the base URL."
        raise bad_request(f"{message} {_real_endpoints()}", status=404)
    elif found := _OF_A_RESPONSE.match(plain_path(path, keep_case=True)):
        await _refuse_anothers_response(found[1], exchange)
    if body and body.model:
        route = await find_route(exchange, setup, body.model)
    else:
        route = _passthrough(exchange, setup, repeatable=by_model or request.method == "GET")
    if exchange.caller.client.models is not None:
        body = await _permitted(body, route, exchange)
    elif body is None:
        body = OpaqueBody(await exchange.read_body())
        await reserve_copy(body.data, exchange)
    return Forward(path[1:] if by_model else _PASSTHROUGH, route, path, body, exchange)


async def _permitted(body: OpaqueBody | None, route: Route, exchange: Exchange) -> OpaqueBody:
    """Reads all of a request, and refuses one that names a model which its key may not use."""
    request = exchange.request
    if body is None:
        data = await exchange.read_body()
        found = await find_model(data, exchange) if data else OpaqueBody(data)
        body = OpaqueBody(found.data, parsed=found.parsed)  # its model, if any, stays as it is
    routed_by = "model" if body.model else ""
    fields: list[tuple[str, object]] = list(request.query.items())
    if body.parsed is not None:
        fields += fields_of(body.parsed, routed_by)
    elif body.data:
        form = form_fields(body.data, request.headers.get("content-type", ""))
        fields += [(name, value) for name, value in form if name != routed_by]
    permit_other_models(exchange.caller.client, fields, route.providers)
    return body


def plain_path(path: str, keep_case: bool = False) -> str:
    """A path as a lenient server might read it: without escapes, parameters or spare slashes."""
    steps = (step.partition(";")[0].strip() for step in re.split(r"[/\\]", unquote(unquote(path))))
    plain = "".join(f"/{step}" for step in steps if step)
    return plain if keep_case else plain.lower()


async def _refuse_anothers_response(response_id: str, exchange: Exchange) -> None:
    caller, provider = exchange.caller, exchange.config.passthrough_provider
    if not caller.name and (provider is None or provider.forward_client_key):
        return  # the provider tells its callers apart by itself
    if await Owners(exchange.store, caller.name, caller.scope).forbids_reading(response_id):
        raise no_such_response(response_id)


def _real_endpoints() -> str:
    return f"The main endpoints are {', '.join(main_endpoints())}."


def _passthrough(exchange: Exchange, setup: Setup, repeatable: bool) -> Route:
    request, route = exchange.request, setup.table.passthrough(repeatable)
    if route is None:
        if _CONVERSATIONS.match(request.path):
            message = (
                "This gateway does not keep conversations. Send the history or use "
                "previous_response_id, or set `passthrough_provider` to one that keeps them."
            )
            raise bad_request(message, status=404, code="no_route")
        message = (
            f"{request.method} {unquote(request.path)[:200]} is no endpoint of this gateway, and "
            f"names no model. {_real_endpoints()} To send other requests to a provider, "
            "set `passthrough_provider: NAME` in the config."
        )
        raise bad_request(message, status=404, code="no_route")
    permit_passthrough(exchange.caller.client)
    exchange.observer.routed(route.label)
    return route


def _output_of_completions(body: Json) -> int:
    """`prompt` is a text, a list of token numbers, or a list of either."""
    given = body.get("prompt")
    prompts = sum(type(each) is not int for each in given) if type(given) is list else 1
    choices = max(1, count(body.get("n")), count(body.get("best_of")))
    return expected_output(count(body.get("max_tokens")), max(1, prompts) * choices)


class Forward(Operation):
    """Sends a request to each attempt's target, and copies the reply's bytes to the client."""

    def __init__(
        self, name: str, route: Route, path: str, body: OpaqueBody, exchange: Exchange
    ) -> None:
        super().__init__(exchange, route, Conversation(secrets.token_bytes(8)))
        self.name = name
        self.counts_tokens = name in _OF_TEXT
        self._path = path
        self._body = body
        self._names_model = bool(body.model)
        self._watched: UsageFinder | None = None  # once a reply has been accepted
        self._input_tokens = 0  # an estimate, for a text completion
        self._embedding = None
        if name == "embeddings" and body.model and body.parsed is not None:
            self._embedding = Embedding(body.parsed, OPENAI_FORM, exchange)

    async def _run(self, attempt: Attempt) -> Complete | Failed:
        if self._embedding:
            await self._embedding.prepare(attempt)
            wire = attempt.target.provider.wire_for_other_routes
            if wire is None or wire.endpoints.embedder:
                return await self._embedding.run(attempt)
        if self.name == "completions" and self._body.parsed is not None:
            await refuse_if_cut(self._body.parsed, attempt, self.exchange)
        with contextlib.closing(await self._ask(attempt)) as response:
            return Complete(last=await self._copy(response, attempt), tally=self.tally())

    def tally(self) -> Tally:
        if self._watched is None:
            return self._embedding.tally if self._embedding else Tally()
        # A stored object's usage was counted when it was made.
        usage = self._watched.reported() if self._names_model else None
        if usage or not self._input_tokens:
            return Tally(usage=usage)
        return Tally(estimate=Usage(self._input_tokens, self._watched.estimated_output()))

    def expected_usage(self) -> Usage | None:
        if self.exchange.request.method != "POST":
            return None
        body = self._body.parsed
        if body is None or not self._names_model:
            return Usage()
        output = _output_of_completions(body) if self.name == "completions" else 0
        return Usage(len(dumps(body)) // BYTES_PER_TOKEN, output)

    def close(self) -> None:
        self._body, self._embedding = OpaqueBody(b""), None

    async def _ask(self, attempt: Attempt) -> UpstreamResponse:
        request, wire = self.exchange.request, attempt.target.provider.wire_for_other_routes
        if wire is None:
            raise unsupported(f"{self._path}: it has no OpenAI-compatible API")
        attempt.same_wire = True
        # A client's key may be in the query, and does not go upstream.
        query = [
            p for p in request.query_string.split("&") if p and not unquote(p).startswith("key=")
        ]
        given = {name: request.headers.get(name, "") for name in _REQUEST_HEADERS}
        if self._body.parsed is not None:  # the provider must read it as the gateway did
            given["content-type"] = "application/json"
        response = await send(
            self.exchange,
            attempt,
            wire,
            wire.other_routes_root + self._path + ("?" + "&".join(query) if query else ""),
            self._body.for_model(attempt.target.model),
            method=request.method,
            repeatable=self.name != _PASSTHROUGH or request.method == "GET",
            runs_model=self._names_model,
            more_headers={name: v for name, v in given.items() if v and is_header_text(v)},
        )
        if self.name in _MAY_BE_CUT:
            return await confirm_wire(self.exchange, attempt, wire, response)
        return response

    async def _copy(self, response: UpstreamResponse, attempt: Attempt) -> bytes:
        """Sends the reply on as it comes, but for its last bytes, which it returns."""
        exchange, data = self.exchange, await response.read()
        # Such an error is short and comes first; a stored object's `error` is only a field.
        if self.name != _PASSTHROUGH and (found := _ERROR_BODY.match(data)):
            whole = data[found.start(1) :] + await read_all(response, _LONGEST_ERROR)
            raise http_error(0, whole.partition(b"\n\ndata:")[0])
        if self.name == "embeddings" and self._body.parsed is not None:
            form = self._body.parsed.get("encoding_format") or "float"
            if form in ("float", "base64"):
                data = await in_encoding(data, response, exchange, as_base64=form == "base64")
        attempt.accepted = True
        if self.name == "completions" and exchange.config.spend.keeps_usage:
            self._input_tokens = (self.expected_usage() or Usage()).input
        self.close()
        exchange.memory.prompt.release()
        self._watched = UsageFinder(makes_images=self.name.startswith("images/"))
        redactor = StreamRedactor(secrets_of(exchange, attempt))
        exchange.health.signs_of_life[attempt.target.name] += 1
        given = {
            name: response.headers[name] for name in _REPLY_HEADERS if name in response.headers
        }
        head = Head(response.status, {"content-type": "application/json", **given})
        exchange.downstream.prepare_stream(head)
        while data:
            self._watched.add(data)
            with exchange.deadlines.paused:
                await exchange.downstream.send(redactor.feed(data), content=True)
            exchange.memory.reply.release()
            exchange.deadlines.await_next_event(attempt.route.options.idle_timeout)
            data = await response.read()
        return redactor.close()
