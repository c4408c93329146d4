"""Tells browsers which web pages may call the gateway."""

from aiohttp import web

from gateway.policy.keys import Access
from gateway.upstream.headers import is_header_text


def cors_headers(request: web.BaseRequest, access: Access) -> dict[str, str]:
    """The headers that let a page read a reply; none unless its origin is allowed."""
    origin = request.headers.get("origin")
    if not origin or not access.allows_origin(origin):
        return {}
    return {
        "access-control-allow-origin": origin if is_header_text(origin) else "null",
        "access-control-expose-headers": "*",
        "vary": "origin",
    }


async def preflight(request: web.BaseRequest, access: Access) -> web.Response:
    headers = cors_headers(request, access)
    if not headers:
        return web.Response(status=403, text="This origin is not in cors_origins.\n")
    asked = request.headers.get("access-control-request-headers", "")
    allowed = {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": asked if asked.isascii() else "",
        "access-control-max-age": "600",
    }
    return web.Response(status=204, headers={**headers, **allowed})
