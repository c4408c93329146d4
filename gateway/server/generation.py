"""A request for a model's reply, streamed or not."""

import asyncio
import contextlib
import math
from time import monotonic

from aiohttp import web

from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import dumps
from gateway.pipeline.capture import Capture
from gateway.pipeline.reply import ReplyPipeline
from gateway.routing.balance import Conversation
from gateway.server import endpoints
from gateway.server.prompted import Prompted
from gateway.server.recorder import Recorder
from gateway.server.store import Key
from gateway.server.targets import reply_options
from gateway.server.upstream import Reply, read_failure
from gateway.telemetry.record import AttemptRecord
from gateway.wires.base import Writer
from gateway.wires.openai_responses.write_reply import ResponsesWriter

# After a finish reason, how long an upstream that stays open may take to send its usage.
LINGER_SECONDS = 2.0
_ERROR_PIECE_SECONDS = 0.05
_STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


class Generation(Prompted):
    gemini_stream = ""  # "sse" or "array": Gemini's route decides, not its body
    _writer: Writer
    _pipeline: ReplyPipeline | None = None
    _recorder: Recorder | None = None
    _ticket: Key | None = None
    _keepalive: asyncio.Task[None] | None = None

    async def serve(self) -> web.StreamResponse:
        conversation = await self._prepare()
        try:
            return await self.run_attempts(conversation)
        finally:
            if self._keepalive:
                self._keepalive.cancel()
            if self._ticket:
                self.gateway.store.finish(self._ticket, None)

    async def _prepare(self) -> Conversation:
        body = await self.read_json()
        prompt, conversation = self.read(body)
        if self.gemini_stream:
            prompt.stream, prompt.stream_as_array = True, self.gemini_stream == "array"
        self.record.stream = prompt.stream
        self._writer = self.dialect.writer(prompt, self.model)
        if isinstance(self._writer, ResponsesWriter) and body.get("store") is not False:
            self._ticket = self.gateway.store.begin(self.caller.scope, body, conversation.seed)
        if prompt.stream:
            self.watchdog.on_keepalive = self._keepalive_due
            self.watchdog.keepalive_at = monotonic() + self.route.options.keepalive
        return conversation

    async def attempt(self, record: AttemptRecord) -> web.StreamResponse:
        self._pipeline = self._recorder = None
        reply, pipeline = await self._ask(record)
        try:
            try:
                with self.watchdog:
                    last = await self._pump(reply, pipeline, record)
            except GatewayError as error:
                if error.fault is Fault.UNAVAILABLE:
                    raise
                last = pipeline.close(error)
                if self._recorder:
                    self._recorder.capture.interrupted = error.fault
        finally:
            reply.close(complete=pipeline.complete)
            record.usage, record.synthesized = pipeline.usage, pipeline.synthesized
        self._save_capture(pipeline.error, record)
        if pipeline.error:
            if last:
                await (self.response or await self._commit()).write(last)
            self.flowing = pipeline.flowing
            raise pipeline.error
        record.accepted = True
        return await self._complete(last)

    async def _ask(self, record: AttemptRecord) -> tuple[Reply, ReplyPipeline]:
        """In a frame of its own, so that the request's body is gone once the reply begins."""
        prompt, target, outgoing = self.write_for_target(record.ledger)
        provider, config = self.plan.destination.provider, self.setup.config
        options = reply_options(prompt, target, self.route.options, config.limits)
        pipeline = ReplyPipeline(target, outgoing.toolbox, self.dialect, self._writer, options)
        url = endpoints.generation_url(provider, target, outgoing.body)
        headers = self.upstream_headers(target.wire, target.native)
        reply = await self.send_upstream(url, headers, dumps(outgoing.body))
        self._pipeline = pipeline
        if config.capture.dir:
            capture = Capture(
                request_id=self.record.id,
                target=self.plan.destination.name,
                wire=target.wire,  # type: ignore[arg-type]
                dialect=self.dialect.name,
                options=options,
                toolbox=outgoing.toolbox.contents,
                held_bytes=int(config.limits.held_bytes),
                status=reply.status,
            )
            self._recorder = Recorder(self.gateway, capture)
            pipeline.seen = self._recorder.events
        if not 200 <= reply.status < 300:
            try:
                error, body = await read_failure(reply, self.secrets())
            finally:
                reply.close()
            if self._recorder:
                self._recorder.add(body)
            self._save_capture(error, record)
            error.body = error.body if target.native else None
            raise error
        return reply, pipeline

    async def _pump(self, reply: Reply, pipeline: ReplyPipeline, record: AttemptRecord) -> bytes:
        """Moves the reply along, one write for each read. It returns the last bytes unsent."""
        watchdog, recorder, options = self.watchdog, self._recorder, self.route.options
        patience = math.inf  # until the first token, the deadline stays where it is
        while data := await reply.read():
            if recorder:
                recorder.add(data)
            out = pipeline.feed(data)
            if not record.accepted and pipeline.generating:
                self._first_token(record)
            if pipeline.done:
                return out
            if out:
                if not self.flowing and pipeline.flowing:
                    self.flowing = True
                    self.forget_prompt()
                watchdog.paused = True
                await (self.response or await self._commit()).write(out)
                watchdog.paused = False
            now = monotonic()
            if out:
                watchdog.keepalive_at = now + options.keepalive
            settled = pipeline.settled
            if pipeline.active and (settled or pipeline.generating):
                wanted = (
                    min(LINGER_SECONDS, options.idle_timeout) if settled else options.idle_timeout
                )
                watchdog.deadline = now + wanted
                if wanted != patience:
                    patience = wanted
                    watchdog.limit("idle_timeout", wanted)
        return pipeline.close()

    def _first_token(self, record: AttemptRecord) -> None:
        record.accepted = True
        self.record.first_token = monotonic()
        self.gateway.health.answered(self.plan.destination.name)

    def _save_capture(self, error: GatewayError | None, record: AttemptRecord) -> None:
        if self._recorder:
            secrets = [*self.secrets(), self.caller.scope]
            name = self._recorder.save(error, record.ledger, secrets)
            self.record.capture = name or self.record.capture

    async def _complete(self, last: bytes) -> web.StreamResponse:
        self.flowing = True
        self.watchdog.keepalive_at = math.inf
        if self._ticket and isinstance(self._writer, ResponsesWriter):
            start = self._pipeline.start if self._pipeline else None
            kept = (self.issuer, start.id) if start and start.raw is not None else ()
            self.gateway.store.finish(self._ticket, self._writer.response, *kept)
        if not self.record.stream:
            return self.json(last)
        response = self.response or await self._commit()
        await response.write_eof(last + self._writer.end())
        return response

    async def _commit(self) -> web.StreamResponse:
        headers = {**self.client_headers(self._writer.content_type), **_STREAM_HEADERS}
        response = self.response = web.StreamResponse(headers=headers)
        await response.prepare(self.request)
        return response

    def _keepalive_due(self) -> None:
        self.watchdog.keepalive_at = monotonic() + self.route.options.keepalive
        if self._keepalive is None or self._keepalive.done():
            self._keepalive = asyncio.create_task(self._send_keepalive())

    async def _send_keepalive(self) -> None:
        if self.watchdog.keepalive_at == math.inf:  # the reply has ended meanwhile
            return
        with contextlib.suppress(ConnectionError):
            response = self.response or await self._commit()
            start = self._pipeline.start if self._pipeline else None
            await response.write(self._writer.keepalive(start))

    async def fail_in_stream(self, response: web.StreamResponse, error: GatewayError) -> None:
        first, *others = self._writer.fail(error)
        await response.write(first)
        for piece in others:
            await asyncio.sleep(_ERROR_PIECE_SECONDS)
            await response.write(piece)
        await response.write_eof()
