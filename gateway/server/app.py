"""The routes."""

import re
from urllib.parse import unquote

from aiohttp import web

from gateway.core.errors import bad_request
from gateway.server.counting import Counting
from gateway.server.exchange import Exchange, cors_headers
from gateway.server.generation import Generation
from gateway.server.relay import Relay
from gateway.server.state import Gateway
from gateway.wires import DIALECTS
from gateway.wires.base import Dialect

_CHAT, _RESPONSES, _ANTHROPIC, _GEMINI = (
    DIALECTS[name] for name in ("openai-chat", "openai-responses", "anthropic", "gemini")
)
_POSTS: dict[str, tuple[type[Generation | Counting], Dialect]] = {
    "/chat/completions": (Generation, _CHAT),
    "/responses": (Generation, _RESPONSES),
    "/responses/input_tokens": (Counting, _RESPONSES),
    "/messages": (Generation, _ANTHROPIC),
    "/messages/count_tokens": (Counting, _ANTHROPIC),
}
_POSTS |= {"/v1" + path: handler for path, handler in _POSTS.items()}
_MODELS = re.compile(r"(?:/v1|/v1beta|/v1alpha)?/models(?:/(?P<name>.+))?")
_GEMINI_METHODS = ("generateContent", "streamGenerateContent", "countTokens")


class Listing(Exchange):
    name = ""

    async def serve(self) -> web.StreamResponse:
        if self.name:
            self.setup.table.find(self.name)
            return self.json(self.dialect.write_model(self.name))
        names = await self.setup.model_lists.names()
        return self.json(self.dialect.write_models(list(map(self.dialect.write_model, names))))


class Refusal(Exchange):
    status, message = 405, "This route takes POST."

    async def serve(self) -> web.StreamResponse:
        raise bad_request(self.message, status=self.status)


class NoWebSocket(Refusal):
    # Codex falls back to HTTP at once on this status, and only on this one.
    status, message = 426, "This gateway does not serve WebSocket. Use HTTP POST."


class NoSuchMethod(Refusal):
    status, message = 404, f"This gateway serves only {', '.join(_GEMINI_METHODS)} on a model."


class Routes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def api(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.rel_url.raw_path.rstrip("/")
        if request.method == "POST" and (handler := _POSTS.get(path)):
            return await handler[0](self._gateway, request, handler[1]).handle()
        if request.method == "OPTIONS":
            return self._preflight(request)
        if path in ("/healthz", "/readyz", "/metrics"):
            return await self.admin(request)
        return await self._other(request, path).handle()

    def _other(self, request: web.BaseRequest, path: str) -> Exchange:
        gateway = self._gateway
        if request.headers.get("upgrade", "").lower() == "websocket":
            return NoWebSocket(gateway, request, _RESPONSES)
        if path in _POSTS and not (request.method == "GET" and path.endswith("/completions")):
            return Refusal(gateway, request, _POSTS[path][1])
        models = _MODELS.fullmatch(path)
        name = unquote(models["name"] or "") if models else ""
        if models and request.method == "GET":
            listing = Listing(gateway, request, _dialect_of(request))
            listing.name = name
            return listing
        if models and request.method == "POST":
            return self._gemini(request, name)
        return Relay(gateway, request, _dialect_of(request))

    def _gemini(self, request: web.BaseRequest, name: str) -> Exchange:
        model, _, method = name.rpartition(":")
        if method not in _GEMINI_METHODS or not model:
            return NoSuchMethod(self._gateway, request, _GEMINI)
        if method == "countTokens":
            return Counting(self._gateway, request, _GEMINI, model)
        generation = Generation(self._gateway, request, _GEMINI, model)
        if method == "streamGenerateContent":
            generation.gemini_stream = "sse" if request.query.get("alt") == "sse" else "array"
        return generation

    def _preflight(self, request: web.BaseRequest) -> web.Response:
        origin = request.headers.get("origin", "")
        if not origin or not self._gateway.setup.access.allows_origin(origin):
            return web.Response(status=403, text="This origin is not in cors_origins.\n")
        asked = request.headers.get("access-control-request-headers", "")
        allowed = {
            "access-control-allow-methods": "GET, POST, DELETE",
            "access-control-allow-headers": asked if asked.isascii() else "",
            "access-control-max-age": "600",
        }
        return web.Response(status=204, headers={**cors_headers(origin), **allowed})

    async def admin(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.rstrip("/")
        if path == "/metrics":
            body, content_type = self._gateway.metrics.render(request.headers.get("accept", ""))
            return web.Response(body=body, headers={"content-type": content_type})
        if path == "/readyz" and self._gateway.draining:
            return web.Response(status=503, text="draining\n")
        if path in ("/healthz", "/readyz"):
            return web.Response(text="ok\n")
        return web.Response(status=404, text="This port serves /metrics, /healthz and /readyz.\n")


def _dialect_of(request: web.BaseRequest) -> Dialect:
    if "anthropic-version" in request.headers:
        return _ANTHROPIC
    is_google = "x-goog-api-key" in request.headers or "key" in request.query
    return _GEMINI if is_google or request.path.startswith("/v1beta") else _CHAT
