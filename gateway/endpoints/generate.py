"""The operation that gets a model's reply, streamed or not."""

from functools import partial

from msgspec.structs import replace

from gateway.config.routes import settings_in
from gateway.config.schema import OFF
from gateway.core.errors import Fault, GatewayError, unsupported
from gateway.core.events import Usage
from gateway.core.fields import merged
from gateway.core.jsontext import dumps
from gateway.core.ledger import Loss, Repair
from gateway.endpoints.capabilities import ask_capabilities
from gateway.endpoints.load_model import LoadModel
from gateway.endpoints.prompts import (
    Routed,
    account_name,
    destination_of,
    read_client_prompt,
    set_input_aside,
    traits_of_prompt,
)
from gateway.endpoints.stream import ReplyStream
from gateway.endpoints.window import Size, Window
from gateway.pipeline.client_prompt import ClientPrompt, WrittenPrompt
from gateway.pipeline.endings import Complete, Defer, Failed, Tally
from gateway.pipeline.estimate import estimate_tokens, expected_output
from gateway.pipeline.params import with_params
from gateway.pipeline.translator import Translator
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import send
from gateway.proxy.servers import confirm_wire, settle_wire
from gateway.routing.learned import Traits
from gateway.store.new_response import NewResponse
from gateway.store.response_entry import ProviderCopy
from gateway.upstream.cache import CacheEntry
from gateway.upstream.transport import UpstreamResponse
from gateway.upstream.urls import endpoints_of
from gateway.wires import WIRES
from gateway.wires.errors.refusals import Refused, Remedy, find_remedy
from gateway.wires.interface import PathRequest
from gateway.wires.writer import Writer

_MOST_JOINED_BYTES = 2**16
_INTERRUPTED = GatewayError(Fault.UNAVAILABLE, 499, "The client interrupted.", code="interrupted")


async def generate(path: PathRequest, exchange: Exchange, setup: Setup) -> Operation:
    """The endpoint."""
    asked, routed = await read_client_prompt(exchange, setup, path)
    if asked.prompt.only_loads:
        return LoadModel(asked.prompt, routed, exchange)
    writer = exchange.request.dialect.writer(asked.prompt, routed.model)
    if routed.stored:
        claim = partial(setup.issued_ids.claim, leaves_early=asked.prompt.stream)
        routed.stored.references.storable(writer).claim_id = claim
    return Generate(asked, routed, writer, exchange)


class Generate(Operation):
    """Sends a prompt to each attempt's target, and passes the reply through a translator."""

    name = "chat"
    keeps_reply = True  # in the cache and the store, where the route or the request asks for that

    def __init__(
        self,
        asked: ClientPrompt,
        routed: Routed,
        writer: Writer,
        exchange: Exchange,
    ) -> None:
        super().__init__(exchange, routed.route, routed.conversation)
        self.counts_tokens = asked.prompt.stream or not asked.prompt.in_background
        self._routed = routed
        self._writer = writer
        self._translator = Translator(asked, writer)
        self._stream = ReplyStream(self._translator, exchange, routed.signatures)
        self._window = Window(exchange)
        self._cache: CacheEntry | None = None  # the latest attempt's
        self._sent_size = 0  # of the latest attempt's body
        self._history_size = asked.resolved.size if asked.resolved else 0
        self._prompt_size = exchange.memory.prompt.size  # while it is whole
        self._new_response: NewResponse | None = None  # once the input has been set aside
        self._whole_tokens: int | None = None  # an estimate, with the stored history
        self._is_interrupted = False
        self._awaits_provider = False
        if exchange.request.lane:
            exchange.downstream.interrupt = self._interrupt
        exchange.observer.record.stream = asked.prompt.stream
        if asked.prompt.stream:
            self._stream.open(writer, self.route.options.keepalive)

    async def _run(self, attempt: Attempt) -> Complete | Failed:
        translator = self._translator
        translator.next_attempt(asks_again=attempt.asks_again)
        await self.exchange.memory.prompt.resize(self._prompt_size)  # a re-ask unpacks it
        await settle_wire(self.exchange, attempt.target.provider)
        if self._only_warms_cache(attempt):
            return await self._completed(translator.answer_with_nothing(), attempt)
        await ask_capabilities(attempt, translator.asked().prompt, self.exchange)
        is_blind = not attempt.target.quirks.images and not attempt.is_last_resort()
        if is_blind and translator.asked().prompt.has_images:
            return Defer(error=unsupported("images"))
        interruption = None
        try:
            with self.exchange.deadlines:
                self._awaits_provider = True
                await self._stream.read(await self._send(attempt), attempt, self._put_prompt_away)
        except GatewayError as error:
            interruption = error.changed()
        finally:
            self._awaits_provider = False
        if interruption and interruption.code == _INTERRUPTED.code and self._is_interrupted:
            self._use_cache(None)
            ending = translator.interrupt()
        else:
            ending = translator.close(interruption, partial(self._find_remedy, attempt))
        if unsent := self._stream.take_unsent():
            ending = replace(ending, last=unsent + ending.last)
        is_unseen = not (translator.has_tokens and (translator.has_content or attempt.asks_again))
        ending = self._window.review(ending, may_repeat=is_unseen)
        await self._stream.save_state(attempt)
        if self._cache:
            is_sound = isinstance(ending, Complete) and not attempt.ledger.failed_a_check
            await self._cache.settle(accepted=is_sound)
        attempt.accepted = attempt.accepted or isinstance(ending, Complete)
        # A Complete's bytes wait for the stream's last event, unless joining them is a long copy.
        if len(ending.last) > (_MOST_JOINED_BYTES if isinstance(ending, Complete) else 0):
            await self._stream.send(ending.last, attempt)
            ending = replace(ending, last=b"")
        return await self._completed(ending, attempt) if isinstance(ending, Complete) else ending

    async def fall_back(self, error: GatewayError, attempt: Attempt) -> Complete | None:
        earlier = self._translator.fall_back(error, attempt.ledger)
        return earlier and await self._completed(earlier, attempt)

    def tally(self) -> Tally:
        return self._translator.tally()

    def traits(self) -> Traits:
        return traits_of_prompt(self._translator.asked(), self.exchange, self.route)

    def expected_usage(self) -> Usage:
        asked, params = self._translator.asked(), self.route.options.params
        prompt = asked.prompt
        if params:
            prompt = with_params(prompt, params, self.route.targets[0].quirks)
        output = expected_output(prompt.max_tokens, prompt.choices)
        return Usage(self._translator.input_tokens(), output)

    def close(self) -> None:
        self.exchange.downstream.interrupt = None
        self._stream.stop_keepalives()
        self._translator.forget_prompt()
        self._translator.next_attempt(asks_again=False)
        self._new_response = None
        self._use_cache(None)

    def _only_warms_cache(self, attempt: Attempt) -> bool:
        """Whether the request wants no output, which only its own wire can be told."""
        asked = self._translator.asked()
        if not asked.prompt.warms_cache:
            return False
        if attempt.target.wire_for(asked.prompt) == asked.prompt.dialect:
            return False
        if asked.resolved and asked.resolved.miss:
            raise asked.resolved.miss.changed()
        attempt.ledger.lose(Loss.SETTING_DROPPED, "cache warm-up")
        return True

    def _interrupt(self, response_id: str) -> None:
        assert self._routed.stored is not None
        reply = self._routed.stored.references.storable(self._writer)
        if reply.response_id == response_id:
            self._is_interrupted = reply.is_interrupted = True
            if self._awaits_provider:
                self.exchange.deadlines.interrupt_between_writes(_INTERRUPTED)

    async def _send(self, attempt: Attempt) -> UpstreamResponse:
        """Translates and sends the request. Its bytes are freed before the reply streams."""
        exchange, target = self.exchange, attempt.target
        to = destination_of(attempt, exchange, self._routed)
        if target.provider.model_server:
            size = await self._choose_window(attempt)
            to = replace(to, window=size.window, outgrown_at=size.outgrown_at)
        self._use_cache(None)
        written = self._translator.begin(to, exchange.observer.watch)
        if self._is_interrupted:  # between two attempts
            raise _INTERRUPTED.changed()
        wire, attempt.same_wire = WIRES[written.context.wire], written.context.same_wire
        endpoint = endpoints_of(target.provider, wire).generate
        path, body = endpoint(written.outgoing.body, written.context)
        data = dumps(merged(body, target.extra_body, wire.spelling) if target.extra_body else body)
        self._sent_size = len(data)
        if not written.prompt.partial:  # else what the provider holds may have changed
            self._use_cache(self._cache_entry(attempt))
        reply = await send(exchange, attempt, wire, path, data, cache=self._cache, runs_model=True)
        return await confirm_wire(exchange, attempt, wire, reply)

    async def _choose_window(self, attempt: Attempt) -> Size:
        asked = self._translator.asked()
        if self._whole_tokens is None:
            self._whole_tokens = estimate_tokens(asked.whole())
        cap, wish = asked.prompt.max_tokens, asked.prompt.window
        return await self._window.choose(attempt, self._whole_tokens, cap, wish)

    def _put_prompt_away(self) -> None:
        """Content has left, so only a re-ask can need the prompt."""
        self._set_input_aside()
        reservation = self.exchange.memory.prompt
        kept = self._new_response.size if self._new_response else 0
        # The sent body lacks a history that only its provider was told of.
        has_room = reservation.can_spare(kept + max(self._sent_size, self._history_size))
        reservation.shrink_to(kept + self._translator.put_prompt_away(has_room=has_room))

    def _set_input_aside(self) -> None:
        stored, seed = self._routed.stored, self.conversation.seed
        if stored and self.keeps_reply and self._new_response is None:
            self._new_response = set_input_aside(
                self._translator.asked(), stored, self.exchange, seed
            )

    async def _completed(self, ending: Complete, attempt: Attempt) -> Complete:
        """Stores the response before its last bytes leave, as the client may then refer to it."""
        self._set_input_aside()
        self._translator.forget_prompt()
        self._stream.stop_keepalives()
        if self._new_response and self._routed.stored:
            reply, copy = self._routed.stored.references.storable(self._writer), ProviderCopy()
            if ending.provider_id:
                copy = _providers_copy(attempt, ending.provider_id, reply.is_kept_by_provider)
            if not await self._new_response.commit(reply, copy):
                attempt.ledger.lose(Loss.RESPONSE_NOT_STORED)
        return replace(ending, last=ending.last + self._translator.end())

    def _find_remedy(
        self, attempt: Attempt, error: GatewayError, written: WrittenPrompt
    ) -> Remedy | None:
        """The change with which the target would take the prompt that it refused, if there is one."""
        options, target = attempt.route.options, attempt.target
        beta = WIRES[written.context.wire].beta_header
        flags = (
            f"{self.exchange.request.joined_header(beta)},{target.provider.headers.get(beta, '')}"
        )
        refused = Refused(
            prompt=written.prompt,
            body=written.outgoing.body,
            beta_flags=[flag.strip() for flag in flags.split(",")],
            quirks=written.context.quirks,
            stream=written.context.stream,
            is_translated=not written.context.same_wire,
            forced=[
                *settings_in(options.params.force if options.params else None),
                *target.extra_body,
            ],
        )
        remedy = find_remedy(error, refused) if options.adapt else None
        if remedy is None and written.could_fill_in and error.fault is Fault.BAD_REQUEST:
            return Remedy({"keeps_responses": False}, lasting=False)  # it may have lost its copy
        return remedy

    def _cache_entry(self, attempt: Attempt) -> CacheEntry | None:
        """None if the route has no cache, or the client says `Cache-Control: no-store`."""
        exchange, age = self.exchange, attempt.route.options.cache
        if not self.keeps_reply or age in (0, OFF):
            return None
        control = exchange.request.joined_header("cache-control").lower()
        directives = [directive.strip() for directive in control.split(",")]
        if "no-store" in directives:
            return None
        return CacheEntry(
            exchange.store.using(exchange.memory.cache),
            exchange.caller.name,
            exchange.caller.scope,
            age,
            exchange.config.limits,
            refresh="no-cache" in directives or "max-age=0" in directives,
        )

    def _use_cache(self, entry: CacheEntry | None) -> None:
        if self._cache:
            self._cache.close()
        self._cache = entry


def _providers_copy(attempt: Attempt, own_id: str, is_kept: bool) -> ProviderCopy:
    ledger, account = attempt.ledger, account_name(attempt.target.provider, attempt.key)
    differs = not is_kept or ledger.changed_reply or Repair.TOOLS_EMULATED in ledger.repairs
    return ProviderCopy(account, own_id if is_kept else "", differs)
