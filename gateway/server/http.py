"""Joins aiohttp to a request's life: it makes the `Request`, and is its `Downstream`."""

from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from gateway.proxy.downstream import Downstream, Head
from gateway.proxy.lifecycle import CLIENT_LEFT, Endpoint, serve
from gateway.proxy.request import Request, request_id
from gateway.proxy.runtime import Runtime
from gateway.server.body import read_body
from gateway.server.cors import cors_headers
from gateway.wires.interface import Dialect


async def serve_http(
    runtime: Runtime, given: web.BaseRequest, dialect: Dialect, endpoint: Endpoint
) -> web.StreamResponse:
    url, setup = given.rel_url, runtime.setup
    request = Request(
        id=request_id(given.headers.get("x-request-id")),
        dialect=dialect,
        method=given.method,
        path=url.raw_path,
        query_string=url.raw_query_string,
        query=url.query,
        headers=given.headers,
        read_body=partial(read_body, given, setup.config.limits.request_bytes),
    )
    downstream = HttpDownstream(given, cors_headers(given, setup.access))
    await serve(request, endpoint, downstream, runtime)
    response = downstream.response
    if response is None:
        return web.Response(status=CLIENT_LEFT)
    if response.status >= 400 and (runtime.draining or given.content.exception()):
        response.force_close()
    return response


class HttpDownstream(Downstream):
    """Writes a reply to an HTTP connection. aiohttp sends a whole one when the handler returns."""

    def __init__(self, request: web.BaseRequest, more_headers: dict[str, str]) -> None:
        super().__init__()
        self.response: web.StreamResponse | None = None
        self._request = request
        self._more_headers = more_headers

    async def _write_whole(self, head: Head, body: bytes) -> None:
        headers = head.headers | self._more_headers
        self.response = web.Response(body=body, status=head.status, headers=headers)

    async def _write_head(self, head: Head) -> None:
        headers = head.headers | self._more_headers
        self.response = web.StreamResponse(status=head.status, headers=headers)
        await self.response.prepare(self._request)

    def _write(self, data: bytes) -> Awaitable[None]:
        assert self.response is not None
        return self.response.write(data)

    async def _write_last(self, data: bytes) -> None:
        assert self.response is not None
        await self.response.write_eof(data)

    def _abort(self) -> None:
        if self._request.transport:
            self._request.transport.abort()
