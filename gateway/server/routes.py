"""Finds the dialect and the endpoint for a request, by its method and path."""

import re
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from gateway.core.errors import GatewayError, bad_request
from gateway.proxy.count import count_tokens
from gateway.proxy.exchange import Exchange
from gateway.proxy.forward import forward
from gateway.proxy.generate import generate
from gateway.proxy.lifecycle import Endpoint
from gateway.proxy.models import list_models
from gateway.proxy.quota import show_quota
from gateway.proxy.runtime import Runtime, Setup
from gateway.server.admin import ADMIN_PATHS, serve_admin
from gateway.server.cors import preflight
from gateway.server.http import serve_http
from gateway.wires import DEFAULT_DIALECT, DIALECTS
from gateway.wires.interface import Dialect, PathRequest


def _endpoint(path: PathRequest) -> Endpoint:
    return partial(generate if path.action == "generate" else count_tokens, path)


_POSTS = {
    version + path: (dialect, _endpoint(PathRequest(action)))
    for dialect in DIALECTS.values()
    for path, action in dialect.paths.items()
    for version in ("", "/v1")
}
_MODELS = re.compile(r"(?:/v1|/v1beta|/v1alpha)?/models(?:/(?P<name>.+))?")
_WEBSOCKET_DIALECT = next(dialect for dialect in DIALECTS.values() if dialect.has_websocket)


async def serve_api(runtime: Runtime, request: web.BaseRequest) -> web.StreamResponse:
    """Handles every request on the API's port."""
    path = request.rel_url.raw_path.rstrip("/")
    if request.method == "POST" and (found := _POSTS.get(path)):
        return await serve_http(runtime, request, *found)
    if request.method == "OPTIONS":
        return preflight(request, runtime.setup.access)
    if path in ADMIN_PATHS:
        return await serve_admin(runtime, request)
    return await serve_http(runtime, request, *_other(request, path))


def _other(request: web.BaseRequest, path: str) -> tuple[Dialect, Endpoint]:
    if request.headers.get("upgrade", "").lower() == "websocket":
        # Codex falls back to HTTP at once on this status, and only on this one.
        error = bad_request("This gateway does not serve WebSocket. Use HTTP POST.", status=426)
        return _WEBSOCKET_DIALECT, partial(_refuse, error)
    if path in _POSTS and not (request.method == "GET" and path.endswith("/completions")):
        return _POSTS[path][0], partial(_refuse, bad_request("This route takes POST.", status=405))
    if request.method == "GET" and path in ("/quota", "/v1/quota"):
        return DEFAULT_DIALECT, show_quota
    models = _MODELS.fullmatch(path)
    name = unquote(models["name"] or "") if models else ""
    if models and request.method == "GET":
        return _dialect_of(request), partial(list_models, name)
    for dialect in DIALECTS.values() if models and request.method == "POST" else ():
        if dialect.read_model_path:
            try:
                return dialect, _endpoint(dialect.read_model_path(name, request.query))
            except GatewayError as error:
                return dialect, partial(_refuse, error)
    return _dialect_of(request), forward


async def _refuse(error: GatewayError, exchange: Exchange, setup: Setup) -> None:
    """An endpoint that only fails, so that the request is still admitted and logged."""
    raise error


def _dialect_of(request: web.BaseRequest) -> Dialect:
    for dialect in DIALECTS.values():
        if dialect.recognizes and dialect.recognizes(request.path, request.headers, request.query):
            return dialect
    return DEFAULT_DIALECT
