"""Moves one attempt's reply from the provider, through the pipeline, to the client."""

import time

from gateway.pipeline.reply import ReplyPipeline
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.kept_prompt import KeptPrompt
from gateway.telemetry.captures.recorder import Recorder
from gateway.upstream.transport import Pushing, UpstreamResponse

# After a finish reason, how long an upstream that stays open may take to send its usage.
LINGER_SECONDS = 2.0
_CHARGED_STEP_BYTES = 2**18


class Pump:
    """Makes one write for each read.

    While nothing has to be waited for, reads are pushed through from the socket's callback. That
    is the same work with no task to wake.
    """

    def __init__(
        self,
        pipeline: ReplyPipeline,
        recorder: Recorder | None,
        prompt: KeptPrompt,
        attempt: Attempt,
        exchange: Exchange,
    ) -> None:
        self._pipeline, self._decoder = pipeline, pipeline.decoder
        self._recorder = recorder
        self._prompt = prompt
        self._attempt = attempt
        self._exchange = exchange
        self._idle_seconds = attempt.route.options.idle_timeout
        self._is_live = not attempt.record.is_cached  # else it says nothing of the target's health
        self._out = b""  # for the client, and not yet sent
        self._uncharged = 0  # bytes read since the last write, or the last charge for memory

    async def run(self, response: UpstreamResponse) -> bytes:
        """Reads the reply to its end, and returns its last bytes unsent."""
        while data := await response.read():
            if self._uncharged + len(data) > _CHARGED_STEP_BYTES:
                await self._prompt.charge_for_reply(self._uncharged + len(data))
                self._uncharged = -len(data)  # which is paid for, and about to be counted
            has_passed = self._pass_on(data)
            del data  # a stream may stay open for minutes
            if has_passed and isinstance(response, Pushing):
                await response.push(self._pass_on)
            if self._decoder.done:
                return self._out
            if self._out:
                await self._send()
        return self._pipeline.close()

    def _pass_on(self, data: bytes) -> bool:
        """Runs a read through the pipeline. It says no if that leaves something for `run` to do."""
        decoder, exchange = self._decoder, self._exchange
        self._uncharged += len(data)
        if self._recorder:
            self._recorder.add(data)
        out = self._pipeline.feed(data)
        if not self._attempt.record.accepted and decoder.generating:
            self._note_first_token()
        must_wait = decoder.done or self._prompt.unsaved_state
        if must_wait or (out and not exchange.downstream.send_at_once(out)):
            self._out = out
            return False
        if out:
            self._uncharged = 0
            exchange.deadlines.client_was_written_to()
        self._note_progress()
        return self._uncharged <= _CHARGED_STEP_BYTES

    async def _send(self) -> None:
        """Sends what the client could not take at once, such as the first content."""
        exchange, has_content = self._exchange, self._pipeline.has_content
        out, self._out, self._uncharged = self._out, b"", 0
        if self._prompt.whole and has_content:
            self._prompt.put_away(self._prompt.whole, self._decoder)
        with exchange.deadlines.paused:
            await self._prompt.save_state()
            await exchange.downstream.send(out, content=has_content)
        exchange.deadlines.client_was_written_to()
        self._note_progress()

    def _note_first_token(self) -> None:
        exchange = self._exchange
        self._attempt.record.accepted = True
        if exchange.downstream.may_retry():
            exchange.observer.record.first_token = time.monotonic()
        if self._is_live:
            exchange.health.answered(self._attempt.target.name)

    def _note_progress(self) -> None:
        """Moves the deadline on, if the last read was more than a ping."""
        decoder, exchange = self._decoder, self._exchange
        if decoder.made_progress:
            if self._is_live:
                exchange.health.signs_of_life[self._attempt.target.name] += decoder.generating
            if decoder.complete_if_silent:
                exchange.deadlines.await_next_event(min(LINGER_SECONDS, self._idle_seconds))
            elif decoder.generating:  # until then, the first-token deadline stands
                exchange.deadlines.await_next_event(self._idle_seconds)
