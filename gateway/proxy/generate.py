"""The operation that gets a model's reply, streamed or not."""

import asyncio
import contextlib
import time
from functools import partial

from gateway.core.errors import Fault, GatewayError
from gateway.core.jsontext import dumps
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.encode import ReplyEncoder
from gateway.pipeline.reply import ReplyPipeline
from gateway.pipeline.stages import ReplyOptions
from gateway.proxy.answers import answer, reply_headers
from gateway.proxy.downstream import Head, Seen
from gateway.proxy.exchange import Attempt, Exchange, Outcome
from gateway.proxy.prompts import (
    ClientPrompt,
    Written,
    account_of,
    is_on,
    read_client_prompt,
    write_prompt,
)
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import secrets_of, send
from gateway.telemetry.captures.format import Capture
from gateway.telemetry.captures.recorder import Recorder
from gateway.telemetry.record import RequestRecord
from gateway.upstream.redact import redact
from gateway.upstream.transport import UpstreamResponse
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import PathRequest

# After a finish reason, how long an upstream that stays open may take to send its usage.
LINGER_SECONDS = 2.0
_STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


async def generate(path: PathRequest, exchange: Exchange, setup: Setup) -> "Generate":
    """The endpoint: reads the request, and stores its input if the client may refer to it later."""
    asked = await read_client_prompt(exchange, setup, path)
    references = exchange.request.dialect.references
    if asked.stored and references and references.wants_stored(asked.prompt.body):
        await asked.stored.begin(asked.prompt.body, asked.conversation.seed)
    return Generate(asked, exchange)


class Generate:
    """Sends a prompt to each attempt's target, and passes the reply through the pipeline."""

    name = "chat"
    failures_count = True

    def __init__(self, asked: ClientPrompt, exchange: Exchange) -> None:
        self.route, self.conversation = asked.route, asked.conversation
        self._asked: ClientPrompt | None = asked  # let go of once there can be no other attempt
        self._stored = asked.stored
        self._exchange = exchange
        stream = exchange.observer.record.stream = asked.prompt.stream
        writer = exchange.request.dialect.writer(asked.prompt, asked.model)
        self._encoder = ReplyEncoder(writer, stream)
        self._decoder: ReplyDecoder | None = None  # of the attempt whose reply is being read
        self._keepalive: asyncio.Task[None] | None = None
        if stream:
            head = partial(_stream_head, exchange.observer.record, writer.content_type)
            exchange.downstream.prepare_stream(head, writer.fail)
            exchange.deadlines.keep_alive(self.route.options.keepalive, self._keepalive_due)

    async def run(self, attempt: Attempt) -> Outcome:
        self._decoder = None
        response, pipeline, recorder = await self._ask(attempt)
        decoder = self._decoder = pipeline.decoder
        try:
            with self._exchange.deadlines:
                last = await self._pump(attempt, response, pipeline, recorder)
        except GatewayError as interruption:
            if interruption.fault is Fault.UNAVAILABLE:
                raise
            last = pipeline.close(interruption)
            if recorder:
                recorder.capture.interrupted = interruption.fault
        finally:
            response.close(complete=decoder.complete)
            attempt.record.usage, attempt.record.synthesized = decoder.usage, decoder.synthesized
        self._report(attempt, recorder, decoder.error)
        if decoder.error:
            if last:
                await self._exchange.downstream.send(last, content=self._encoder.has_content)
            raise decoder.error
        await self._complete(attempt, decoder, last)
        return Outcome.PROVIDER

    async def close(self) -> None:
        self._exchange.deadlines.stop_keepalives()
        if self._keepalive:
            self._keepalive.cancel()
        if self._stored:
            await self._stored.discard()

    async def _ask(
        self, attempt: Attempt
    ) -> tuple[UpstreamResponse, ReplyPipeline, Recorder | None]:
        """Sends the translated request, and raises unless the status is 2xx.

        It is a separate function so that the request's body is freed before the reply streams.
        """
        assert self._asked is not None
        exchange = self._exchange
        written = write_prompt(self._asked, exchange, attempt)
        context, toolbox = written.context, written.outgoing.toolbox
        options = _reply_options(written, exchange, attempt)
        recorder = _recorder(written, options, exchange, attempt)
        wire = WIRES[context.wire]
        endpoint = endpoints_of(attempt.target.provider, wire).generate
        path, body = endpoint(written.outgoing.body, context)
        try:
            response = await send(exchange, attempt, wire, path, dumps(body), recorder=recorder)
        except GatewayError as error:
            if attempt.record.status:
                self._report(attempt, recorder, error)
            raise
        seen = recorder.events if recorder else None
        dialect = exchange.request.dialect
        return (
            response,
            ReplyPipeline(context, toolbox, dialect, options, self._encoder, seen),
            recorder,
        )

    async def _pump(
        self,
        attempt: Attempt,
        response: UpstreamResponse,
        pipeline: ReplyPipeline,
        recorder: Recorder | None,
    ) -> bytes:
        """Moves the reply along, one write for each read. It returns the last bytes unsent."""
        downstream, deadlines = self._exchange.downstream, self._exchange.deadlines
        decoder, encoder, record = pipeline.decoder, self._encoder, attempt.record
        idle_limit = attempt.route.options.idle_timeout
        while data := await response.read():
            if recorder:
                recorder.add(data)
            out = pipeline.feed(data)
            if not record.accepted and decoder.generating:
                self._saw_first_token(attempt)
            if decoder.done:
                return out
            if out:
                if encoder.has_content:
                    self._asked = None
                with deadlines.paused:
                    await downstream.send(out, content=encoder.has_content)
                deadlines.client_was_written_to()
            if decoder.made_progress:
                if decoder.complete_if_silent:
                    deadlines.await_next_event(min(LINGER_SECONDS, idle_limit))
                elif decoder.generating:  # until then, the first-token deadline stands
                    deadlines.await_next_event(idle_limit)
        return pipeline.close()

    def _saw_first_token(self, attempt: Attempt) -> None:
        attempt.record.accepted = True
        self._exchange.observer.record.first_token = time.monotonic()
        self._exchange.health.answered(attempt.target.name)

    def _report(
        self, attempt: Attempt, recorder: Recorder | None, error: GatewayError | None
    ) -> None:
        if recorder:
            exchange = self._exchange
            secrets = [*secrets_of(exchange, attempt), exchange.caller.scope]
            exchange.observer.reply_recorded(recorder, error, partial(redact, secrets=secrets))

    async def _complete(self, attempt: Attempt, decoder: ReplyDecoder, last: bytes) -> None:
        """Stores the response before its last bytes leave, as the client may then refer to it."""
        exchange, start = self._exchange, decoder.start
        attempt.record.accepted = True
        exchange.deadlines.stop_keepalives()
        if self._stored and (references := exchange.request.dialect.references):
            response_id, output = references.stored_reply(self._encoder.writer)
            if start and attempt.record.same_wire:
                await self._stored.commit(response_id, output, account_of(attempt), start.id)
            else:
                await self._stored.commit(response_id, output, account="", own_id="")
        if self._encoder.stream:
            await exchange.downstream.end(last)
        else:
            await answer(exchange, last)

    def _keepalive_due(self) -> None:
        if self._keepalive is None or self._keepalive.done():
            self._keepalive = asyncio.create_task(self._send_keepalive())

    async def _send_keepalive(self) -> None:
        downstream, decoder = self._exchange.downstream, self._decoder
        if downstream.seen is Seen.ENDED or (decoder and decoder.done and not decoder.error):
            return
        with contextlib.suppress(ConnectionError):
            data = self._encoder.writer.keepalive(decoder.start if decoder else None)
            await downstream.send(data, content=False)


def _stream_head(record: RequestRecord, content_type: str) -> Head:
    return Head(200, {**reply_headers(record, content_type), **_STREAM_HEADERS})


def _reply_options(written: Written, exchange: Exchange, attempt: Attempt) -> ReplyOptions:
    prompt, context, options = written.prompt, written.context, attempt.route.options
    may_write_markup = not context.quirks.native_calls
    return ReplyOptions(
        stream=prompt.stream,
        choices=prompt.choices,
        compacting=prompt.compacting and not context.same_wire,
        markup=is_on(options.markup, may_write_markup),
        think_tags=is_on(options.think_tags, may_write_markup),
        live_calls=options.tool_calls == "live",
        pass_invalid=options.invalid_arguments == "pass",
        carry=options.signatures == "carry",
        max_reasoning_tokens=options.max_reasoning_tokens,
        event_bytes=int(exchange.config.limits.event_bytes),
    )


def _recorder(
    written: Written, options: ReplyOptions, exchange: Exchange, attempt: Attempt
) -> Recorder | None:
    if not exchange.observer.wants_replies:
        return None
    capture = Capture(
        request_id=exchange.request.id,
        target=attempt.target.name,
        wire=written.context.wire,
        dialect=exchange.request.dialect.name,
        options=options,
        toolbox=written.outgoing.toolbox.contents,
        held_bytes=int(exchange.config.limits.held_bytes),
    )
    return Recorder(capture)
