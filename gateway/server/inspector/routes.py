"""Serves /inspect: the page, its files and its API, under one strict security policy."""

import hmac
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from gateway.core.errors import Fault, GatewayError, bad_request
from gateway.core.fields import present
from gateway.core.jsontext import dumps
from gateway.policy.keys import bearer_of, is_local_name
from gateway.proxy.inspection import Inspection
from gateway.proxy.runtime import Runtime
from gateway.server.inspector.api import answer

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With trusted types and no policy for them, the browser refuses to turn any string into markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


async def serve_inspector(
    runtime: Runtime, inspection: Inspection, request: web.BaseRequest
) -> web.Response:
    try:
        return await _serve(runtime, inspection, request)
    except GatewayError as error:
        if error.status == 401 and "authorization" in request.headers:  # the page first sends none
            caller = runtime.setup.access.describe_refused(request.headers, request.query)
            fields = present(peer=request.remote) | caller
            runtime.telemetry.logs.event("warning", "inspector_key_refused", **fields)
        body = dumps({"error": {"message": error.message, "code": error.code}})
        return _response(body, "application/json", error.status)


async def _serve(
    runtime: Runtime, inspection: Inspection, request: web.BaseRequest
) -> web.Response:
    steps = [step for step in request.rel_url.parts[2:] if step]
    refuse_other_sites(request.headers, inspection.key, is_page=not steps)
    if request.method not in ("GET", "HEAD"):
        raise bad_request("The inspector takes only GET.", status=405)
    if steps[:1] == ["api"]:
        demand_key(request.headers, inspection.key)
        found = await answer(runtime, inspection, steps[1:], request.query)
        if isinstance(found, bytes):
            return _response(found, "text/plain")
        return _response(dumps(found), "application/json")
    if not steps and request.path.endswith("/"):  # the page names its files relative to /inspect
        return web.Response(status=308, headers={**_HEADERS, "location": "../inspect"})
    # The files hold no data, so they need no key. The page asks for it.
    name = "/".join(steps) or "index.html"
    if name not in _static_files():
        raise bad_request("The inspector has no such file.", status=404)
    return _response(_static_files()[name], _TYPES[PurePath(name).suffix])


@cache
def _static_files() -> dict[str, bytes]:
    folder = files("gateway.server.inspector") / "static"
    return {f.name: f.read_bytes() for f in folder.iterdir() if PurePath(f.name).suffix in _TYPES}


def _response(body: bytes, content_type: str, status: int = 200) -> web.Response:
    return web.Response(
        body=body, status=status, content_type=content_type, charset="utf-8", headers=_HEADERS
    )


def refuse_other_sites(headers: Mapping[str, str], key: str | None, *, is_page: bool) -> None:
    """Refuses every other origin, those of `cors_origins` too. A link may lead to the page."""
    site, origin, host = headers.get("sec-fetch-site"), headers.get("origin"), headers.get("host")
    # Behind a reverse proxy the Host may differ, but the browser knows its own origin.
    is_own = site == "same-origin" or origin in (None, f"http://{host}", f"https://{host}")
    follows_link = is_page and headers.get("sec-fetch-dest") == "document"
    if not is_own or (site in ("cross-site", "same-site") and not follows_link):
        message = "Only the inspector's own page may call it."
        raise GatewayError(Fault.AUTH, 403, message, code="origin_not_allowed")
    if not key and not is_local_name(host or "localhost"):
        message = "The Host header is not a local name. To allow others, set inspector.key."
        raise GatewayError(Fault.AUTH, 403, message, code="host_not_allowed")


def demand_key(headers: Mapping[str, str], key: str | None) -> None:
    if key and not hmac.compare_digest(bearer_of(headers).encode(errors="replace"), key.encode()):
        message = "This needs the inspector's own key, which is inspector.key in the config."
        raise GatewayError(Fault.AUTH, 401, message, code="invalid_api_key")
