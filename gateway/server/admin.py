"""The routes for Prometheus and for probes. They need no key."""

from aiohttp import web

from gateway.config.settings import METRICS_NEED_ADMIN_PORT
from gateway.proxy.runtime import Runtime

ADMIN_PATHS = ("/healthz", "/readyz", "/metrics")


async def serve_admin(
    runtime: Runtime, request: web.BaseRequest, *, on_api_port: bool = False
) -> web.StreamResponse:
    path = request.path.rstrip("/")
    if path == "/metrics" and on_api_port and runtime.setup.config.clients:
        return web.Response(status=404, text=f"{METRICS_NEED_ADMIN_PORT}\n")
    if path == "/metrics":
        await runtime.refresh_gauges()
        body, content_type = runtime.telemetry.metrics.render(request.headers.get("accept", ""))
        return web.Response(body=body, headers={"content-type": content_type})
    if path == "/readyz" and runtime.draining:
        return web.Response(status=503, text="draining\n")
    if path in ("/healthz", "/readyz"):
        return web.Response(text="ok\n")
    return web.Response(status=404, text="This port serves /metrics, /healthz and /readyz.\n")
