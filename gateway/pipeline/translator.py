"""Translates one request and its reply, across all of its attempts. It does no I/O.

translator = Translator(asked, writer)
written = translator.begin(destination)    # for each attempt: the provider's request
data = translator.feed(read)               # for each read: the client's bytes
ending = translator.close()                # Complete, Failed, Adapt or AskAgain
data = ending.last + translator.end()      # after a Complete
"""

from collections.abc import Callable
from enum import StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError
from gateway.core.events import ClientEvent, Finish, Start, Usage
from gateway.core.held_bytes import HeldBytes
from gateway.core.ledger import Ledger
from gateway.core.prompt import AttemptContext, Message
from gateway.pipeline.client_prompt import (
    ClientPrompt,
    Destination,
    PackedPrompt,
    WrittenPrompt,
    write_prompt,
)
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.encode import ReplyEncoder
from gateway.pipeline.endings import Adapt, AskAgain, Complete, Failed, Tally
from gateway.pipeline.estimate import BYTES_PER_TOKEN, estimate_tokens
from gateway.pipeline.options import reply_options, review_rules
from gateway.pipeline.repeats import Repeats
from gateway.pipeline.stages import Continuation
from gateway.reconcile.reply.checks.lookback import ConversationLookback, Lookback
from gateway.reconcile.reply.options import ReplyOptions
from gateway.reconcile.toolbox import Toolbox
from gateway.wires import DIALECTS
from gateway.wires.errors.refusals import Remedy
from gateway.wires.writer import Writer

FindRemedy = Callable[[GatewayError, WrittenPrompt], Remedy | None]

_USUAL_TOOLS_BYTES = 2**18


class State(StrEnum):
    """How far the latest attempt's reply has come."""

    WAITING = auto()  # for its first token
    GENERATING = auto()
    FINISHING = auto()  # it would be complete if the provider said no more
    DONE = auto()  # it takes no more bytes


# Looked up for each chunk, and an enum's attributes are slow.
WAITING, GENERATING, FINISHING, DONE = State


class Reading(Struct, frozen=True):
    """All that decides how one reply is read. A capture keeps it, in place of the prompt."""

    dialect: str
    context: AttemptContext
    toolbox: Toolbox
    options: ReplyOptions
    lookback: Lookback


class Watcher:
    """Sees what goes into a reply's translation and what comes out. This one keeps the events."""

    def __init__(self) -> None:
        self.events: list[ClientEvent] = []

    def add(self, data: bytes) -> None:
        """Takes the provider's next bytes."""

    def see(self, events: list[ClientEvent]) -> None:
        self.events += events

    def interrupt(self, fault: Fault) -> None:
        """Takes the reason why the provider's body ended early."""

    def stop(self) -> None:
        """The client has asked for the reply to end where it stands."""

    def forgo_asking_again(self) -> None:
        """The prompt has been let go, so a fault in the reply can no longer lead to a re-ask."""

    def hand_over(self) -> None:
        """A re-ask may follow, whose watcher will continue from this one."""

    def continue_from(self, earlier: "Watcher") -> None:
        self.events = list(earlier.events)


class Translator:
    """Owns one request's prompt and encoder, each attempt's decoder, and what a re-ask takes over."""

    def __init__(self, asked: ClientPrompt, writer: Writer) -> None:
        self.state = WAITING
        self.has_tokens = False  # the latest attempt's provider has begun to generate
        self._dialect = DIALECTS[asked.prompt.dialect]
        self._asked: ClientPrompt | PackedPrompt | None = asked
        self._input_tokens = 0  # an estimate, once it has been needed
        self._encoder = ReplyEncoder(writer, asked.prompt.stream)
        self._continuation: Continuation | None = None
        self._written: WrittenPrompt | None = None  # until the provider has accepted it
        self._replayed_state = False
        self._decoder: ReplyDecoder | None = None
        self._repeats: Repeats | None = None  # while there may be some
        self._lookback: ConversationLookback | None = None  # if the reply may hold a call
        self._toolbox: Toolbox | None = None
        self._watcher: Watcher | None = None
        self._earlier_watcher: Watcher | None = None  # of the reply that a re-ask continues
        self._last = b""

    # The prompt

    @property
    def has_whole_prompt(self) -> bool:
        return isinstance(self._asked, ClientPrompt)

    def asked(self) -> ClientPrompt:
        """The prompt, unpacked again if it was put away for a re-ask."""
        if isinstance(self._asked, PackedPrompt):
            self._asked = self._asked.unpack()
        assert self._asked is not None
        return self._asked

    def input_tokens(self) -> int:
        """An estimate of the prompt's size, with the stored history that it refers to."""
        if isinstance(self._asked, ClientPrompt) and not self._input_tokens:
            self._input_tokens = estimate_tokens(self._asked.whole())
        return self._input_tokens

    def _conversation(self) -> list[Message]:
        """All of the history that the gateway has. A packed prompt stays packed."""
        asked = self._asked.unpack() if isinstance(self._asked, PackedPrompt) else self._asked
        assert asked is not None
        return asked.whole().messages

    def put_prompt_away(self, *, has_room: bool) -> int:
        """Packs the prompt if a re-ask or a check may need it, else drops it. Returns the bytes kept."""
        asked, decoder = self.asked(), self._decoder
        assert decoder is not None and self._toolbox is not None
        self._input_tokens, tools = self.input_tokens(), self._toolbox.shrink()
        # A call unpacks the tools, and cannot wait for memory.
        kept = tools.size + (tools.json_size if tools.json_size > _USUAL_TOOLS_BYTES else 0)
        may_need = decoder.may_ask_again and (asked.prompt.tools or not decoder.has_only_text)
        if (lookback := self._lookback) and asked.filled_body is None:
            lookback.read_end(asked.prompt.messages)
        may_look = lookback is not None and lookback.needs_conversation
        if ((may_need or may_look) and has_room) or not decoder.forgo_asking_again():
            self._asked = PackedPrompt(asked)
            return kept + self._asked.size
        if lookback:
            lookback.read_all()
        self._asked = None
        if self._watcher:
            self._watcher.forgo_asking_again()
        return kept

    def forget_prompt(self) -> None:
        """Lets go of it, as no further attempt will follow."""
        self._asked = None

    # Each attempt

    def next_attempt(self, *, asks_again: bool) -> None:
        """Drops what the last attempt left, but for what a re-ask takes over."""
        self.state, self.has_tokens, self._last = WAITING, False, b""
        self._written = self._decoder = self._toolbox = self._lookback = self._watcher = None
        self._repeats = None
        if not asks_again:
            self._continuation = self._earlier_watcher = None

    def begin(
        self, to: Destination, watch: Callable[[Reading], Watcher | None] | None = None
    ) -> WrittenPrompt:
        """Writes the request for one target, and gets ready for its reply."""
        asked, earlier = self.asked(), self._continuation
        written = self._written = write_prompt(asked, to, earlier.so_far.turns if earlier else ())
        prompt, self._replayed_state = written.prompt, written.outgoing.replays_state
        self._encoder.writer.begin_attempt(
            written.context, written.outgoing.left_out, self.input_tokens
        )
        # If only the provider has the history, a re-ask would be added to it.
        is_remote = prompt.partial and asked.filled_body is None
        review = review_rules(
            prompt,
            written.context,
            to.options,
            takes_one_call=self._encoder.writer.takes_one_call,
            may_ask_again=to.has_retries and not is_remote,
        )
        options = reply_options(prompt, written.context, to.options, to.limits, review)
        toolbox = written.outgoing.toolbox
        self._lookback = (
            ConversationLookback(self._conversation, toolbox, options) if toolbox.callable else None
        )
        reading = Reading(
            prompt.dialect, written.context, toolbox, options, self._lookback or Lookback()
        )
        self.expect(reading, watch(reading) if watch else None)
        return written

    def expect(self, reading: Reading, watcher: Watcher | None = None) -> None:
        """Gets ready for a reply. A replay begins here, as it has no request to write."""
        context, earlier, slot = reading.context, self._continuation, self._encoder.writer.slot
        self._decoder = ReplyDecoder(
            context,
            reading.toolbox,
            self._dialect,
            slot,
            reading.options,
            reading.lookback,
            earlier,
        )
        self._toolbox, self._watcher = reading.toolbox, watcher
        if self._encoder.stream:
            self._repeats = Repeats(self._decoder, reading.options.event_bytes)
        if watcher and self._earlier_watcher:
            watcher.continue_from(self._earlier_watcher)
        self._encoder.begin_attempt(context.budget, continues=earlier is not None)

    def feed(self, data: bytes) -> bytes:
        """Returns the bytes to send now. Those of the last read are in the ending."""
        decoder, self._written = self._decoder, None
        assert decoder is not None
        if self._watcher:
            self._watcher.add(data)
        repeats = self._repeats
        if repeats and repeats.is_on and (events := repeats.take(data)):
            out = self._encode(decoder, events, len(data))
        else:
            events = decoder.feed(data)
            out = self._encode(decoder, events, len(data))
            if repeats and events and not repeats.learn(data, events, out):
                self._repeats = None
        if self.state is GENERATING and not (decoder.nears_end or decoder.done):
            return out
        self.has_tokens = decoder.generating
        if decoder.done:
            self.state, self._last = DONE, out
            return b""
        if decoder.complete_if_silent:
            self.state = FINISHING
        else:
            self.state = GENERATING if decoder.generating else WAITING
        return out

    @property
    def made_progress(self) -> bool:
        """Whether the last bytes held a real event, and not only a ping."""
        return self._decoder is not None and self._decoder.made_progress

    def close(
        self, interruption: GatewayError | None = None, find_remedy: FindRemedy | None = None
    ) -> Complete | Failed:
        """Ends the attempt, because the provider's body has ended or for this error."""
        decoder, written, self._written = self._decoder, self._written, None
        if interruption and self._watcher:
            self._watcher.interrupt(interruption.fault)
        # The refusal of a broken call may quote that call, and so is read as a reply.
        if interruption and interruption.upstream_status and not _is_broken_call(interruption):
            remedy = find_remedy(interruption, written) if find_remedy and written else None
            if remedy:
                return Adapt(error=interruption, remedy=remedy, replayed_state=self._replayed_state)
            return Failed(error=interruption, replayed_state=self._replayed_state)
        if interruption and (decoder is None or interruption.fault is Fault.UNAVAILABLE):
            return Failed(error=interruption, tally=self.tally())
        assert decoder is not None
        if not decoder.done:
            self.state, self._last = DONE, self._encode(decoder, decoder.close(interruption), 0)
        return self._ending(decoder)

    def interrupt(self) -> Complete | Failed:
        """Ends the attempt with what has come so far, because the client wants no more."""
        decoder, self._written = self._decoder, None
        assert decoder is not None
        if not decoder.done:
            if self._watcher:
                self._watcher.stop()
            self.state, self._last = DONE, self._encode(decoder, decoder.interrupt(), 0)
        ending = self._ending(decoder)
        # The provider's copy of the reply is not the client's.
        return (
            replace(ending, provider_id="", is_local=True) if type(ending) is Complete else ending
        )

    def answer_with_nothing(self) -> Complete:
        """In place of an attempt, for a request that wants no output."""
        self._encoder.begin_attempt(HeldBytes(), continues=False)
        last = self._encoder.encode([Start(), Usage(), Finish("stop")])
        self._encoder.finish()
        return Complete(last=last, is_local=True)

    def tally(self) -> Tally:
        """What the latest attempt has used so far."""
        decoder = self._decoder
        if decoder is None:
            return Tally()
        tally = Tally(usage=decoder.usage, tools=decoder.tools, synthesized=decoder.synthesized)
        known = decoder.usage or Usage()
        # Some servers send zeros in place of counting.
        is_counted = decoder.done and decoder.has_final_usage and known.input + known.output > 0
        if is_counted or not decoder.generating:
            return tally
        output = max(known.output, -(-decoder.generated_size // BYTES_PER_TOKEN))
        estimate = replace(known, input=known.input or self.input_tokens(), output=output)
        if decoder.done:
            return replace(tally, estimate=estimate)
        return replace(tally, usage=estimate, is_estimate=True)  # no count will come

    def fall_back(self, error: GatewayError, ledger: Ledger) -> Complete | None:
        """After a re-ask has failed, ends with the reply before it, if its fault was a lesser one."""
        earlier = self._continuation
        if earlier is None or earlier.so_far.has_failed or earlier.so_far.lesser_fault is None:
            return None
        if error.fault in (Fault.BROKEN_CALL, Fault.UNAVAILABLE) or self.has_tokens:
            return None
        ledger.lose(earlier.so_far.lesser_fault)
        events: list[ClientEvent] = [earlier.usage] if earlier.usage else []
        earlier.carrier.feed(Finish("stop"), events)
        last = self._encoder.encode(events)
        self._encoder.finish()
        return Complete(last=last)

    # The client's side

    @property
    def has_content(self) -> bool:
        """Whether the bytes that it has given out hold text, reasoning or a call."""
        return self._encoder.has_content

    @property
    def held_bytes(self) -> int:
        """About how much it holds of the latest reply. What it has given out does not count."""
        return self._decoder.held_bytes if self._decoder else 0

    @property
    def is_read_to_its_end(self) -> bool:
        """Whether the provider has said all that it will, so that its connection can be kept."""
        return self._decoder is not None and self._decoder.complete

    def keepalive(self) -> bytes:
        return self._encoder.writer.keepalive(self._decoder.start if self._decoder else None)

    def end(self) -> bytes:
        """The bytes that follow a Complete's own: a stream's last event, or the whole reply."""
        return self._encoder.end()

    def _encode(self, decoder: ReplyDecoder, events: list[ClientEvent], read_size: int) -> bytes:
        if self._watcher:
            self._watcher.see(events)
        try:
            data = self._encoder.encode(events, read_size)
            if decoder.done and not decoder.error:
                self._encoder.finish()
        except GatewayError as error:
            decoder.abandon(error)
            return b""
        return data

    def _ending(self, decoder: ReplyDecoder) -> Complete | Failed:
        last, self._last, tally = self._last, b"", self.tally()
        if decoder.error is None:
            start = decoder.start
            own_id = start.id if start and start.raw is not None else ""
            return Complete(last=last, tally=tally, provider_id=own_id)
        self._continuation = decoder.continuation or self._continuation
        self._decoder = self._repeats = None
        if self._continuation is None:
            self._encoder.drop_held()
        elif self._watcher:
            self._watcher.hand_over()
            self._earlier_watcher = self._watcher
        kind = AskAgain if decoder.continuation else Failed
        return kind(
            last=last, tally=tally, error=decoder.error, replayed_state=self._replayed_state
        )


def _is_broken_call(error: GatewayError) -> bool:
    return error.fault is Fault.BROKEN_CALL
