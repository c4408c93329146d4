"""Moves a generated reply from the provider, through the translator, to the client."""

import asyncio
import contextlib
from collections.abc import Callable

from gateway.core.ledger import Loss
from gateway.pipeline.translator import DONE, FINISHING, GENERATING, Translator
from gateway.proxy.downstream import Head
from gateway.proxy.exchange import Attempt, Exchange
from gateway.store.signatures import StoredSignatures
from gateway.upstream.transport import Pushing, UpstreamResponse
from gateway.wires.writer import Writer

# After a finish reason, how long an upstream that stays open may take to send its usage.
LINGER_SECONDS = 2.0
_STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}
_CHARGED_STEP_BYTES = 2**18
_COPIES_OF_A_REPLY = 3  # as bytes, values and events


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
        self._uncharged = 0  # bytes read since the last write, or the last charge for memory
        self._reply_charge = 0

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
        self, response: UpstreamResponse, attempt: Attempt, on_content: Callable[[], int]
    ) -> None:
        """Reads a reply to its end. `on_content` puts the prompt away, and returns what is kept."""
        translator, self._attempt = self._translator, attempt
        try:
            while data := await response.read():
                if self._uncharged + len(data) > _CHARGED_STEP_BYTES:
                    await self._charge(self._uncharged + len(data))
                    self._uncharged = -len(data)  # which is paid for, and about to be counted
                has_passed = self._pass_on(data)
                del data  # a stream may stay open for minutes
                if has_passed and isinstance(response, Pushing):
                    await response.push(self._pass_on)
                if translator.state is DONE:
                    return
                if self._out:
                    if translator.has_whole_prompt and translator.has_content:
                        kept = on_content() + _COPIES_OF_A_REPLY * self._reply_charge
                        self._exchange.memory.shrink_to(kept)
                    out, self._out, self._uncharged = self._out, b"", 0
                    await self.send(out, attempt)
                    del out
                    self._note_progress()
        finally:
            response.close(complete=translator.is_read_to_its_end)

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

    async def _charge(self, size: int) -> None:
        """Waits for memory for more of a reply that is being held."""
        exchange = self._exchange
        self._reply_charge += size
        if self._reply_charge <= exchange.config.limits.held_bytes:  # past that, it is not held
            with exchange.deadlines.paused:
                await exchange.memory.grow_to(exchange.memory.size + _COPIES_OF_A_REPLY * size)

    def _pass_on(self, data: bytes) -> bool:
        """Translates a read. Returns False if that leaves something for `read` to wait for."""
        translator, exchange = self._translator, self._exchange
        self._uncharged += len(data)
        out = translator.feed(data)
        if translator.has_tokens and not self._attempt.accepted:
            self._note_first_token()
        must_wait = translator.state is DONE or self._unsaved_state
        if must_wait or (out and not exchange.downstream.send_at_once(out)):
            self._out = out
            return False
        if out:
            self._uncharged = 0
            exchange.deadlines.client_was_written_to()
        self._note_progress()
        return self._uncharged <= _CHARGED_STEP_BYTES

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
