"""The operation that gets a model's reply, streamed or not."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError, unsupported
from gateway.core.events import ClientEvent, Finish, Start, Usage
from gateway.core.fields import merged
from gateway.core.jsontext import dumps
from gateway.core.ledger import Loss, Repair
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.encode import ReplyEncoder
from gateway.pipeline.estimate import BYTES_PER_TOKEN
from gateway.pipeline.reply import ReplyPipeline
from gateway.pipeline.stages import Continuation
from gateway.policy.params import with_params
from gateway.proxy.cache import CacheEntry, cache_entry
from gateway.proxy.capabilities import can_be_asked, with_capabilities
from gateway.proxy.client_stream import ClientStream
from gateway.proxy.exchange import ANSWERED, Attempt, Exchange, Operation, Outcome
from gateway.proxy.kept_prompt import KeptPrompt
from gateway.proxy.prompts import (
    ClientPrompt,
    account_of,
    read_client_prompt,
    remedy_for,
    set_input_aside,
    traits_of_prompt,
    write_prompt,
)
from gateway.proxy.pump import Pump
from gateway.proxy.reply_options import recorder_for, reply_options, review_rules
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import secrets_of, send
from gateway.reconcile.request.adapt.images import has_images
from gateway.routing.learned import Traits
from gateway.store.interface import Store
from gateway.store.new_response import NewResponse
from gateway.store.response_entry import ProviderCopy
from gateway.telemetry.captures.recorder import Recorder
from gateway.telemetry.record import AttemptRecord
from gateway.upstream.redact import redact
from gateway.upstream.transport import UpstreamResponse
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.interface import PathRequest
from gateway.wires.shared.writer import Writer

# The output that a quota holds for a request. Agents name no cap, or one far above what they use.
_USUAL_OUTPUT, _MOST_EXPECTED_OUTPUT = 1024, 4096


async def generate(path: PathRequest, exchange: Exchange, setup: Setup) -> "Generate":
    """The endpoint: reads the request, and sets its input aside if the client may refer to it later."""
    asked = await read_client_prompt(exchange, setup, path)
    writer = exchange.request.dialect.writer(asked.prompt, asked.model)
    new_response = set_input_aside(asked, exchange, asked.conversation.seed)
    if asked.stored:
        claim = partial(setup.issued_ids.claim, leaves_early=asked.prompt.stream)
        asked.stored.references.storable(writer).claim_id = claim
    return Generate(asked, exchange, setup.store, writer, new_response)


class _Reading(Struct, frozen=True):
    """A reply that is about to be read."""

    pipeline: ReplyPipeline
    recorder: Recorder | None
    response: UpstreamResponse | None = None
    refusal: GatewayError | None = None  # in place of a response; it may quote the model's call


class Generate(Operation):
    """Sends a prompt to each attempt's target, and passes the reply through the pipeline."""

    name = "chat"

    def __init__(
        self,
        asked: ClientPrompt,
        exchange: Exchange,
        store: Store | None = None,
        writer: Writer | None = None,
        new_response: NewResponse | None = None,
    ) -> None:
        """`store` is for the cache. `writer` stands in for the dialect's usual one."""
        self.route, self.conversation = asked.route, asked.conversation
        self._prompt = KeptPrompt(asked, exchange, new_response.size if new_response else 0)
        self.counts_tokens = asked.prompt.stream or not asked.prompt.in_background
        self._new_response = new_response
        self._store = store
        self._cache: CacheEntry | None = None  # the latest attempt's
        self._exchange = exchange
        stream = exchange.observer.record.stream = asked.prompt.stream
        writer = writer or exchange.request.dialect.writer(asked.prompt, asked.model)
        self._encoder = ReplyEncoder(writer, stream)
        self._client = ClientStream(self._encoder, exchange, self.route.options.keepalive)
        self._continuation: Continuation | None = None

    async def run(self, attempt: Attempt) -> Outcome:
        self._let_go_of_attempt()
        self._continuation = self._continuation if attempt.asks_again else None
        reading = await self._ask(attempt)
        if isinstance(reading, Outcome):
            return reading
        decoder = self._client.decoder = reading.pipeline.decoder
        last = await self._read(attempt, reading)
        if reading.recorder:
            self._report(reading.recorder, attempt, decoder.error)
        if self._prompt.unsaved_state:
            await self._prompt.save_state()
        if self._cache:
            await self._cache.settle(
                accepted=not (decoder.error or attempt.record.ledger.failed_a_check)
            )
        is_live = not attempt.record.is_cached
        if decoder.error is None:
            attempt.record.accepted = True
            await self._complete(last, attempt, decoder.start)
            return ANSWERED if is_live else Outcome(from_provider=False)
        if last:
            await self._client.send(last)
        if decoder.continuation:
            self._continuation = decoder.continuation
        ask_again = decoder.continuation is not None
        return Outcome(error=decoder.error, ask_again=ask_again, from_provider=is_live)

    def traits(self) -> Traits | None:
        asked = self._prompt.get()
        return traits_of_prompt(asked, self._exchange) if asked else None

    def expected_usage(self) -> Usage:
        asked, params = self._prompt.get(), self.route.options.params
        assert asked is not None
        prompt = (
            with_params(asked.prompt, params, self.route.targets[0].quirks)
            if params
            else asked.prompt
        )
        output = min(prompt.max_tokens or _USUAL_OUTPUT, _MOST_EXPECTED_OUTPUT) * prompt.choices
        history = asked.resolved.size // BYTES_PER_TOKEN if asked.resolved else 0
        return Usage(self._prompt.estimated_tokens() + history, output)

    async def settle_for_earlier_reply(self, error: GatewayError) -> bool:
        earlier, decoder = self._continuation, self._client.decoder
        if earlier is None or earlier.so_far.has_failed or earlier.so_far.excuse is None:
            return False
        if error.fault in (Fault.BROKEN_CALL, Fault.UNAVAILABLE) or (
            decoder and decoder.generating
        ):
            return False
        self._exchange.observer.record.attempts[-1].ledger.lose(earlier.so_far.excuse)
        ending: list[ClientEvent] = [earlier.usage] if earlier.usage else []
        earlier.carrier.feed(Finish("stop"), ending)
        last = self._encoder.encode(ending)
        self._encoder.finish()
        await self._complete(last)
        return True

    async def close(self) -> None:
        self._client.stop_keepalives()
        # An error's traceback may keep this object for a while, so it lets go of what is large.
        self._prompt.forget()
        self._continuation = self._new_response = None
        self._let_go_of_attempt()

    def _let_go_of_attempt(self) -> None:
        self._client.decoder = None
        if self._cache:
            self._cache.close()
            self._cache = None

    async def _ask(self, attempt: Attempt) -> _Reading | Outcome:
        """Sends the translated request. An Outcome says what to do about a refusal.

        It is a separate function so that the request's body is freed before the reply streams.
        """
        exchange, earlier = self._exchange, self._continuation
        asked = self._prompt.get()
        assert asked is not None
        if can_be_asked(attempt):
            attempt = await with_capabilities(attempt, asked.prompt, exchange)
        if (
            not attempt.target.quirks.images
            and not attempt.is_last_resort()
            and has_images(asked.prompt)
        ):
            return Outcome(error=unsupported("images"), defer=True)
        written = write_prompt(asked, exchange, attempt, earlier.so_far.turns if earlier else ())
        is_remote = written.prompt.partial and not (asked.resolved and asked.resolved.body)
        takes_one_call = self._encoder.writer.takes_one_call
        review = review_rules(written, attempt, takes_one_call=takes_one_call, is_remote=is_remote)
        self._prompt.may_ask_again = review.may_ask_again
        options = reply_options(written, exchange, attempt, review)
        recorder = recorder_for(written, options, exchange, attempt)
        context, wire = written.context, WIRES[written.context.wire]
        path, body = endpoints_of(attempt.target.provider, wire).generate(
            written.outgoing.body, context
        )
        if attempt.target.extra_body:
            body = merged(body, attempt.target.extra_body, wire.spelling)
        data, response, refusal = dumps(body), None, None
        self._prompt.sent_size = len(data)
        if self._store and not written.prompt.partial:  # what the provider holds may have changed
            self._cache = cache_entry(self._store, exchange, attempt)
        try:
            response = await send(
                exchange,
                attempt,
                wire,
                path,
                data,
                recorder=recorder,
                cache=self._cache,
                runs_model=True,
            )
        except GatewayError as error:
            if not attempt.record.status:
                raise
            refusal = error.changed()
        if refusal and refusal.fault is not Fault.BROKEN_CALL:
            if recorder:
                self._report(recorder, attempt, refusal)
            return Outcome(error=refusal, remedy=remedy_for(refusal, written, exchange, attempt))
        pipeline = ReplyPipeline(
            context,
            written.outgoing.toolbox,
            exchange.request.dialect,
            options,
            self._encoder,
            recorder.events if recorder else None,
            earlier,
        )
        return _Reading(pipeline, recorder, response, refusal)

    async def _read(self, attempt: Attempt, reading: _Reading) -> bytes:
        """Reads the reply to its end, however that comes. It returns the last bytes unsent."""
        pipeline, response, decoder = reading.pipeline, reading.response, reading.pipeline.decoder
        if response is None:
            return pipeline.close(reading.refusal)
        pump = Pump(pipeline, reading.recorder, self._prompt, attempt, self._exchange)
        try:
            with self._exchange.deadlines:
                return await pump.run(response)
        except GatewayError as interruption:
            if interruption.fault is Fault.UNAVAILABLE:
                raise
            if reading.recorder:
                reading.recorder.capture.interrupted = interruption.fault
            return pipeline.close(interruption)
        finally:
            response.close(complete=decoder.complete)
            self._exchange.ticket.give_back()
            attempt.record.synthesized, attempt.record.tools = decoder.synthesized, decoder.tools
            self._note_usage(attempt.record, decoder)

    def _note_usage(self, record: AttemptRecord, decoder: ReplyDecoder) -> None:
        """Records an attempt's tokens, and charges for them."""
        if record.is_cached:
            record.charged, record.cost = Usage(), 0 if record.price else None
            return
        record.usage = charged = decoder.usage
        if decoder.generating and not decoder.done:  # the client left, and no count will come
            record.usage = charged = self._estimated_usage(decoder)
            record.usage_estimated = True
        elif (
            self._exchange.config.spend.is_on and decoder.generating and not decoder.has_final_usage
        ):
            charged = self._estimated_usage(decoder)
        if charged:
            record.charge(charged)

    def _estimated_usage(self, decoder: ReplyDecoder) -> Usage:
        usage = decoder.usage or Usage()
        output = max(usage.output, -(-decoder.generated_size // BYTES_PER_TOKEN))
        return replace(usage, input=usage.input or self._prompt.estimated_tokens(), output=output)

    def _report(self, recorder: Recorder, attempt: Attempt, error: GatewayError | None) -> None:
        exchange = self._exchange
        secrets = [*secrets_of(exchange, attempt), exchange.caller.scope]
        exchange.observer.reply_recorded(recorder, error, partial(redact, secrets=secrets))

    async def _complete(
        self, last: bytes, attempt: Attempt | None = None, start: Start | None = None
    ) -> None:
        """Stores the response before its last bytes leave, as the client may then refer to it."""
        self._client.stop_keepalives()
        references, record = (
            self._exchange.request.dialect.references,
            self._exchange.observer.record,
        )
        if self._new_response and references:
            reply, copy = references.storable(self._encoder.writer), ProviderCopy()
            if attempt and start and attempt.record.same_wire:
                is_kept, ledger = reply.is_kept_by_provider, attempt.record.ledger
                is_same = not (ledger.changed_reply or Repair.TOOLS_EMULATED in ledger.repairs)
                copy = ProviderCopy(
                    account_of(attempt), start.id if is_kept else "", not (is_kept and is_same)
                )
            if not await self._new_response.commit(reply, copy):
                record.attempts[-1].ledger.lose(Loss.RESPONSE_NOT_STORED)
        await self._client.end(last + self._encoder.end())
