"""Moves a generated reply from the provider, through the translator, to the client."""

import asyncio
import contextlib
from collections.abc import Callable

from gateway.core.ledger import Loss
from gateway.memory.request import COPIES_OF_A_REPLY
from gateway.pipeline.translator import DONE, FINISHING, GENERATING, Translator
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Attempt, Exchange
from gateway.store.signatures import StoredSignatures
from gateway.upstream.transport import Pushing, UpstreamResponse
from gateway.wires.writer import Writer

# After a finish reason, how long an upstream that stays open may take to send its usage.
LINGER_SECONDS = 2.0
_STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_MOST_PUSHED_BYTES = 2**16  # in and out, before the reservation is brought up to date


class ReplyStream:
    """One request's way out, across all of its attempts. It makes one write for each read.

    While nothing has to be waited for, reads are pushed through from the socket's callback. That
    is the same work with no task to wake.
    """

    def __init__(
        self, translator: Translator, exchange: Exchange, signatures: StoredSignatures | None
    ) -> None:
        self._translator = translator
        self._exchange = exchange
        self._signatures = signatures
        # Envelopes that must reach the store before their calls reach the client.
        self._unsaved_state = signatures.unsaved if signatures else {}
        self._keepalive: asyncio.Task[None] | None = None
        self._out = b""  # for the client, and not yet sent
        self._pushed = 0
        self._is_steady = False  # the first token has come, and `idle_timeout` is running

    def open(self, writer: Writer, keepalive_seconds: float) -> None:
        """Gets ready for a client that streams, and keeps it alive while there is nothing to send."""
        head = Head(200, {"content-type": writer.content_type, **_STREAM_HEADERS})
        self._exchange.downstream.prepare_stream(head, writer.fail)
        self._exchange.deadlines.keep_alive(keepalive_seconds, self._keepalive_due)

    def stop_keepalives(self) -> None:
        self._exchange.deadlines.stop_keepalives()
        if self._keepalive:
            self._keepalive.cancel()

    async def read(
        self, response: UpstreamResponse, attempt: Attempt, on_content: Callable[[], None]
    ) -> None:
        """Reads a reply to its end. It calls `on_content` when the prompt can be put away."""
        translator, self._attempt, self._is_steady = self._translator, attempt, False
        try:
            while data := await response.read():
                has_passed = self._pass_on(data)
                del data  # a stream may stay open for minutes
                if has_passed and isinstance(response, Pushing):
                    await self._reserve_what_is_held()
                    await response.push(self._pass_on)
                if translator.state is DONE:
                    return
                if self._out:
                    if translator.has_whole_prompt and translator.has_content:
                        on_content()
                    await self.send(self.take_unsent(), attempt)
                    self._note_progress()
                await self._reserve_what_is_held()
        finally:
            response.close(complete=translator.is_read_to_its_end)

    def take_unsent(self) -> bytes:
        """What is translated and not yet sent. An interruption of `read` may leave some."""
        data, self._out = self._out, b""
        return data

    async def send(self, data: bytes, attempt: Attempt) -> None:
        """Sends what the client could not take at once, such as the first content."""
        exchange = self._exchange
        with exchange.deadlines.paused:
            await self.save_state(attempt)
            await exchange.downstream.send(data, content=self._translator.has_content)
        exchange.deadlines.client_was_written_to()

    async def save_state(self, attempt: Attempt) -> None:
        if self._signatures and self._unsaved_state and not await self._signatures.save():
            attempt.ledger.lose(Loss.STATE_DROPPED)

    async def _reserve_what_is_held(self) -> None:
        reply, size = self._exchange.memory.reply, COPIES_OF_A_REPLY * self._translator.held_bytes
        self._pushed = 0
        if not reply.try_resize(size):
            with self._exchange.deadlines.paused:
                await reply.resize(size)

    def _pass_on(self, data: bytes) -> bool:
        """Translates a read. Returns False if that leaves something for `read` to wait for."""
        translator, exchange = self._translator, self._exchange
        out = translator.feed(data)
        self._pushed += len(data) + len(out)
        is_usual = out and self._is_steady and translator.state is GENERATING
        if is_usual and not self._unsaved_state and exchange.downstream.send_at_once(out):
            exchange.deadlines.renew()
            exchange.health.signs_of_life[self._attempt.target.name] += 1
        elif not self._pass_on_any(out):
            return False
        return self._pushed <= _MOST_PUSHED_BYTES

    def _pass_on_any(self, out: bytes) -> bool:
        translator, exchange = self._translator, self._exchange
        if translator.has_tokens and not self._attempt.accepted:
            self._note_first_token()
        must_wait = translator.state is DONE or self._unsaved_state
        if must_wait or (out and not exchange.downstream.send_at_once(out)):
            self._out = out
            return False
        if out:
            exchange.deadlines.client_was_written_to()
        self._note_progress()
        return True

    def _note_first_token(self) -> None:
        exchange, attempt = self._exchange, self._attempt
        attempt.accepted = True
        if exchange.downstream.may_retry():
            exchange.observer.first_token()
        if attempt.cache != "hit":
            exchange.health.answered(attempt.target.name)

    def _note_progress(self) -> None:
        """Moves the deadline on, if the last read was more than a ping."""
        translator, exchange, attempt = self._translator, self._exchange, self._attempt
        if translator.made_progress:
            if attempt.was_sent:
                exchange.health.signs_of_life[attempt.target.name] += translator.has_tokens
            idle_seconds = attempt.route.options.idle_timeout
            self._is_steady = translator.state is GENERATING and attempt.was_sent
            if translator.state is GENERATING:  # until then, the first-token deadline stands
                exchange.deadlines.await_next_event(idle_seconds)
            elif translator.state is FINISHING:
                exchange.deadlines.await_next_event(min(LINGER_SECONDS, idle_seconds))

    def _keepalive_due(self) -> None:
        if self._keepalive is None or self._keepalive.done():
            self._keepalive = asyncio.create_task(self._send_keepalive())

    async def _send_keepalive(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._exchange.downstream.send(self._translator.keepalive(), content=False)
