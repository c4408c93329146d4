"""One client request from start to end: admission, attempts, the reply's status, and its record."""

import asyncio
import itertools
import logging
import math
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache, partial
from urllib.parse import quote

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.core.errors import Fault, GatewayError, bad_request
from gateway.core.jsontext import Json, dumps
from gateway.core.ledger import Ledger
from gateway.routing.balance import Conversation
from gateway.routing.plan import Plan
from gateway.routing.table import Route
from gateway.server import endpoints
from gateway.server.access import Caller
from gateway.server.scrub import scrub_error
from gateway.server.state import Gateway
from gateway.server.upstream import Reply
from gateway.server.watchdog import Watchdog
from gateway.telemetry.record import AttemptRecord, RequestRecord
from gateway.wires.base import Dialect

_REQUEST_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_RATE_LIMIT_HEADERS = ("x-ratelimit-", "anthropic-ratelimit-", "ratelimit")
_quoted = lru_cache(maxsize=256)(partial(quote, safe="/:@"))
_BODY_SILENCE_SECONDS = 60
_CLIENT_LEFT = 499
_ID_PREFIX, _ID_NUMBERS = f"req_{secrets.token_hex(6)}", itertools.count()


class Exchange(ABC):
    operation = "chat"
    route: Route
    plan: Plan
    caller: Caller

    def __init__(self, gateway: Gateway, request: web.BaseRequest, dialect: Dialect) -> None:
        self.gateway = gateway
        self.setup = gateway.setup
        self.request = request
        self.dialect = dialect
        request_id = request.headers.get("x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = f"{_ID_PREFIX}{next(_ID_NUMBERS):08x}"
        self.record = RequestRecord(request_id, dialect.name, time.monotonic())
        self.watchdog = Watchdog()
        self.response: web.StreamResponse | None = None  # set once the status line is fixed
        self.flowing = False  # content has reached the client
        self.replayed_state = False
        self._reply_headers: Mapping[str, str] = {}
        self._trace = gateway.traces.begin(request.headers) if gateway.traces else None
        self._trace_headers: dict[str, str] = {}

    @abstractmethod
    async def serve(self) -> web.StreamResponse: ...

    async def attempt(self, record: AttemptRecord) -> web.StreamResponse:
        """One try at `plan.destination`, for a subclass that calls `run_attempts`."""
        raise AssertionError

    async def fail_in_stream(self, response: web.StreamResponse, error: GatewayError) -> None:
        """With no way to word an error, a broken connection is the only honest signal."""
        if self.request.transport:
            self.request.transport.abort()

    async def handle(self) -> web.StreamResponse:
        record, gateway = self.record, self.gateway
        try:
            try:
                with self.watchdog:
                    self._admit()
                    response = await self.serve()
                record.outcome, record.status = "ok", response.status
            except GatewayError as error:
                response = await self._fail(error)
            except ConnectionError:
                raise
            except Exception:
                logging.getLogger("gateway").exception("request %s failed", record.id)
                message = f"The gateway failed. Its log has the cause, under {record.id}."
                response = await self._fail(GatewayError(Fault.UNAVAILABLE, 500, message))
            return response
        except ConnectionError:
            return self.response or web.Response(status=_CLIENT_LEFT)
        finally:
            self.watchdog.stop()
            gateway.open_requests.discard(self.watchdog)
            self._report()

    def _admit(self) -> None:
        gateway = self.gateway
        if gateway.via in ",".join(self.request.headers.getall("via", ())):
            message = "The request came back to this gateway. Check each provider's base_url."
            raise bad_request(message, status=508, code="loop_detected")
        self.caller = self.setup.access.admit(self.request)
        self.record.client = self.caller.name
        if gateway.draining:
            raise shutting_down()
        limit = self.setup.config.limits.concurrent_requests
        if len(gateway.open_requests) >= limit:
            message = f"The gateway is at limits.concurrent_requests ({limit})."
            raise GatewayError(Fault.UNAVAILABLE, 429, message, code="gateway_full", retry_after=1)
        gateway.open_requests.add(self.watchdog)

    async def _fail(self, error: GatewayError) -> web.StreamResponse:
        self.watchdog.keepalive_at = math.inf
        self.record.outcome, self.record.error = error.fault.value, error.with_traceback(None)
        if self.response is not None:
            await self.fail_in_stream(self.response, error)
            return self.response
        response = self.json(self.dialect.write_error(error), error.status)
        self.record.status = error.status
        if error.retry_after is not None:
            response.headers["retry-after"] = str(math.ceil(error.retry_after))
        if error.fault is Fault.QUOTA:
            response.headers["x-should-retry"] = "false"
        if self.gateway.draining or self.request.content.exception():
            response.force_close()
        return response

    def _report(self) -> None:
        record, metrics = self.record, self.gateway.metrics
        record.ended = time.monotonic()
        record.status = self.response.status if self.response else record.status or _CLIENT_LEFT
        if record.route:
            metrics.active[record.route,].dec()
        metrics.request_ended(record)
        self.gateway.logs.request(record)
        if self._trace:
            self._trace.end(record)

    async def read_body(self) -> bytes:
        """aiohttp's own `read` would keep a copy for as long as the reply streams."""
        request, limit = self.request, self.setup.config.limits.request_bytes
        content, pieces, size = request.content, [], 0
        expected = request.content_length or 0
        if expected <= limit and request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        try:
            while max(size, expected) <= limit:
                data = content.read_nowait()
                if not data and not content.is_eof():
                    async with asyncio.timeout(_BODY_SILENCE_SECONDS):
                        data = await content.readany()
                pieces.append(data)
                size += len(data)
                if content.at_eof() and size <= limit:
                    return b"".join(pieces)
        except (HttpProcessingError, web.RequestPayloadError):
            raise bad_request("The request body could not be decoded.") from None
        except TimeoutError:
            raise bad_request("The request body stopped arriving.", status=408) from None
        message = f"The request body is larger than limits.request_bytes ({limit} bytes)."
        raise GatewayError(Fault.LIMIT, 413, message, code="request_too_large")

    def choose(self, route: Route) -> None:
        self.route, self.record.route = route, route.label
        self.gateway.metrics.active[route.label,].inc()

    def choose_by_name(self, model: object) -> None:
        if not isinstance(model, str) or not model:
            raise bad_request("'model' is required, and must be a string.", "model")
        self.choose(self.setup.table.find(model))

    async def run_attempts(self, conversation: Conversation) -> web.StreamResponse:
        self.plan = Plan(self.route, self.gateway.health, conversation)
        told: list[GatewayError] = []

        def may_retry(error: GatewayError) -> bool:
            told.append(error)
            return not self.flowing and self.plan.advance(error, self.replayed_state)

        try:
            return await self.plan.run(self._attempt, may_retry)
        except GatewayError as last:
            raise (last if self.flowing else _most_telling(told)) from None
        finally:
            told.clear()

    async def _attempt(self) -> web.StreamResponse:
        plan, gateway = self.plan, self.gateway
        destination, health = plan.destination, gateway.health
        ledger = Ledger(self.setup.config.limits.held_bytes)
        record = AttemptRecord(
            destination.provider.name,
            destination.model,
            destination.wildcard,
            ledger,
            time.monotonic(),
        )
        self.record.attempts.append(record)
        self._reply_headers = {}
        if self._trace:
            self._trace_headers = self._trace.begin_attempt(record, self.operation)
        health.begin(destination.name, self.route.options)
        try:
            with self.watchdog:
                response = await self.attempt(record)
            record.outcome = "ok"
            health.succeeded(destination.name, plan.key)
            return response
        except GatewayError as error:
            record.outcome = error.fault.value
            scrub_error(error, self.secrets())
            if self.operation != "count_tokens":  # a provider may refuse that alone
                plan.learn(error)
            raise
        finally:
            health.end(destination.name)
            record.ended = time.monotonic()
            gateway.metrics.attempt_ended(record, self.record, health.is_up(destination.name))
            if self._trace:
                self._trace.end_attempt(record)

    def secrets(self) -> list[str]:
        own = self.gateway.upstream.secrets_of(self.plan.destination.provider)
        return [
            *own,
            *([self.caller.key] if self.plan.destination.provider.forward_client_key else []),
        ]

    def upstream_headers(self, wire: str, native: bool) -> dict[str, str]:
        destination, given = self.plan.destination, self.request.headers
        provider = destination.provider
        key = self.caller.key if provider.forward_client_key else self.plan.key
        headers = endpoints.headers_for(provider, wire, key, given if native else None)
        for name in destination.quirks.refused_fields:
            headers.pop(name, None)
        for name in ("traceparent", "tracestate", "via"):
            if name in given and endpoints.is_header_text(value := ", ".join(given.getall(name))):
                headers[name] = value
        via = self.gateway.via
        headers["via"] = f"{headers['via']}, {via}" if "via" in headers else via
        headers.update(self._trace_headers)
        return headers

    async def send_upstream(
        self, url: str, headers: dict[str, str], body: bytes, method: str = "POST"
    ) -> Reply:
        options, provider = self.route.options, self.plan.destination.provider
        self.watchdog.limit("first_token_timeout", options.first_token_timeout)
        upstream = self.gateway.upstream
        reply = await upstream.send(provider, method, url, headers, body, options.connect_timeout)
        self._reply_headers = reply.headers
        self.record.attempts[-1].status = reply.status
        return reply

    def client_headers(self, content_type: str) -> dict[str, str]:
        record = self.record
        headers = {"content-type": content_type, "x-request-id": record.id}
        if record.attempts:
            last = record.attempts[-1]
            headers["x-gateway-target"] = _quoted(f"{last.provider}/{last.model}")
            headers["x-gateway-attempts"] = str(len(record.attempts))
            for name, value in self._reply_headers.items():
                if name.lower().startswith(_RATE_LIMIT_HEADERS) and endpoints.is_header_text(value):
                    headers[name] = value
        origin = self.request.headers.get("origin")
        if origin and self.setup.access.allows_origin(origin):
            headers.update(cors_headers(origin))
        return headers

    def json(self, body: Json | bytes, status: int = 200) -> web.Response:
        data = body if isinstance(body, bytes) else dumps(body)
        return web.Response(
            body=data, status=status, headers=self.client_headers("application/json")
        )


def _most_telling(errors: list[GatewayError]) -> GatewayError:
    """The last, but an overflow tells a client what to do, and a fallback's refusal does not."""
    ranks = {Fault.CONTEXT_OVERFLOW: 2, Fault.UNSUPPORTED: 0}
    return max(reversed(errors), key=lambda error: ranks.get(error.fault, 1))


def cors_headers(origin: str) -> dict[str, str]:
    return {
        "access-control-allow-origin": origin if endpoints.is_header_text(origin) else "null",
        "access-control-expose-headers": "*",
        "vary": "origin",
    }


def shutting_down() -> GatewayError:
    message = "The gateway is shutting down."
    return GatewayError(Fault.UNAVAILABLE, 503, message, code="shutting_down", retry_after=1)
