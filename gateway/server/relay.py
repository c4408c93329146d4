"""OpenAI's other routes. They are passed on as they came, but for the model's name."""

import math
import re
import secrets
from urllib.parse import unquote

from aiohttp import web

from gateway.core.errors import bad_request, unsupported
from gateway.core.events import Usage
from gateway.core.jsontext import Json, dumps
from gateway.pipeline.request import parse_body
from gateway.reconcile.envelope import has_envelope
from gateway.routing.balance import Conversation
from gateway.server import endpoints
from gateway.server.exchange import Exchange
from gateway.server.upstream import Reply, read_all, read_failure
from gateway.telemetry.record import AttemptRecord
from gateway.wires.errors import http_error

_BY_MODEL = re.compile(
    r"/(embeddings|completions|moderations|rerank|(audio|images)/\w+|responses/compact)"
)
_REPLY_HEADERS = ("content-disposition", "cache-control")
_BOUNDARY = re.compile(r"""boundary=(?:"([^"]+)"|([^;\s]+))""", re.IGNORECASE)
_MODEL_FIELD = re.compile(rb"""(?im)^content-disposition:\s*form-data;\s*name="?model"?\s*(;|$)""")
_TOKENS = re.compile(rb'"(prompt|input|completion|output)_tokens"\s*:\s*(\d{1,12})')
_ERROR_BODY = re.compile(rb'\s*\{\s*"error"\s*:\s*[{"]')
_LONGEST_ERROR = 2**16
_USAGE_TAIL_BYTES = 2048
_LONGEST_PART_HEADERS = 1024


class Relay(Exchange):
    _model = ""
    _body = b""
    _json: Json | None = None
    _model_span = (0, 0)  # where a multipart body has the model's name

    @property
    def _path(self) -> str:
        path = self.request.rel_url.raw_path
        return path[3:] if path.startswith("/v1/") else path

    async def serve(self) -> web.StreamResponse:
        request, path = self.request, self._path
        if {".", ".."} & set(re.split(r"[/\\]", unquote(path))) or not endpoints.is_header_text(
            path
        ):
            raise bad_request("The path is not valid.")
        self.record.dialect = "openai-other"
        by_model = request.method == "POST" and _BY_MODEL.fullmatch(path)
        self.operation = path[1:] if by_model else "passthrough"
        if by_model:
            self._body = await self.read_body()
            self._find_model()
        if self._model:
            self.choose_by_name(self._model)
        elif route := self.setup.table.passthrough(
            repeatable=bool(by_model) or request.method == "GET"
        ):
            self.choose(route)
            self._body = self._body or await self.read_body()
        else:
            message = (
                f"{request.method} {request.path[:200]} names no model. To send "
                "such requests to a provider, set `passthrough_provider: NAME` in the config."
            )
            raise bad_request(message, status=404, code="no_route")
        return await self.run_attempts(Conversation(secrets.token_bytes(8)))

    def _find_model(self) -> None:
        boundary = _BOUNDARY.search(self.request.headers.get("content-type", ""))
        if boundary is None:
            self._json = parse_body(self._body)
            self._model = self._json.get("model") or ""
            if self._path == "/responses/compact" and has_envelope(self._body):
                raise unsupported("another provider's state on this route")
            return
        # A parser would copy every part; only this one field is wanted, and its place.
        delimiter = b"--" + (boundary[1] or boundary[2]).encode(errors="replace")
        body, at = self._body, self._body.find(delimiter)
        while at >= 0 and (end := body.find(b"\r\n" + delimiter, at + 2)) >= 0:
            start = body.find(b"\r\n\r\n", at, min(end + 2, at + _LONGEST_PART_HEADERS))
            if start >= 0 and _MODEL_FIELD.search(body[at:start]):
                self._model_span = (start + 4, end)
                self._model = body[start + 4 : end].decode(errors="replace").strip()
                return
            at = end

    def _body_for(self, model: str) -> bytes:
        if model == self._model:
            return self._body
        if self._json is not None:
            return dumps({**self._json, "model": model})
        start, end = self._model_span
        return self._body[:start] + model.encode() + self._body[end:]

    async def attempt(self, record: AttemptRecord) -> web.StreamResponse:
        request, destination = self.request, self.plan.destination
        provider = destination.provider
        wire = next((wire for wire in provider.base_urls if wire.startswith("openai-")), None)
        if wire is None:
            raise unsupported(f"{self._path}: it has no OpenAI-compatible API")
        # A client's key may be in the query, and does not go upstream.
        query = [
            p for p in request.rel_url.raw_query_string.split("&") if p and not p.startswith("key=")
        ]
        path = self._path + ("?" + "&".join(query) if query else "")
        headers = self.upstream_headers(wire, native=True)
        for name in ("content-type", "accept", "idempotency-key"):
            if endpoints.is_header_text(value := request.headers.get(name, "")) and value:
                headers[name] = value
        url = endpoints.url_of(provider, wire, destination.model, path)
        body = self._body_for(destination.model)
        reply = await self.send_upstream(url, headers, body, request.method)
        try:
            if not 200 <= reply.status < 300:
                raise (await read_failure(reply, self.secrets()))[0]
            return await self._copy(reply, record)
        finally:
            reply.close()

    async def _copy(self, reply: Reply, record: AttemptRecord) -> web.StreamResponse:
        data = await reply.read()
        # Such an error is short and comes first; a stored object's `error` is only a field.
        if self.operation != "passthrough" and _ERROR_BODY.match(data):
            raise http_error(0, data + await read_all(reply, _LONGEST_ERROR))
        headers = self.client_headers(reply.headers.get("content-type", "application/json"))
        headers.update(
            {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
        )
        response = self.response = web.StreamResponse(status=reply.status, headers=headers)
        self.flowing = record.accepted = True
        self._body, self._json, tail = b"", None, b""
        await response.prepare(self.request)
        while data:
            tail = (tail + data[-_USAGE_TAIL_BYTES:])[-_USAGE_TAIL_BYTES:]
            self.watchdog.paused = True
            await response.write(data)
            self.watchdog.paused = False
            self.watchdog.limit("idle_timeout", self.route.options.idle_timeout)
            data = await reply.read()
        self.watchdog.deadline = math.inf
        if self._model:  # a stored object's usage was counted when it was made
            record.usage = _usage(tail)
        await response.write_eof()
        return response


def _usage(tail: bytes) -> Usage | None:
    """Usage comes last, and parsing megabytes of vectors to find it would be waste."""
    _, found, rest = tail.rpartition(b'"usage"')
    tokens = {name: int(number) for name, number in _TOKENS.findall(rest)} if found else {}
    given, made = (
        tokens.get(a) or tokens.get(b, 0)
        for a, b in ((b"prompt", b"input"), (b"completion", b"output"))
    )
    return Usage(given, made) if tokens else None
