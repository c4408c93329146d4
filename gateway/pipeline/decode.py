"""Turns a provider's bytes into events for the client: framing, the wire's reader, the stages."""

from collections import defaultdict
from functools import partial

from gateway.core.errors import Fault, GatewayError, bad_reply, unsupported_output
from gateway.core.events import (
    BrokenCall,
    Choice,
    Citation,
    ClientEvent,
    Finish,
    FinishReason,
    Fragment,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    Search,
    Start,
    TextDelta,
    Usage,
    WireSpecific,
    is_content,
    is_other_output,
)
from gateway.core.jsontext import loads, strict_loads, too_deep
from gateway.core.ledger import Check, Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.pipeline.reasoning_limit import ReasoningLimit
from gateway.pipeline.stages import Continuation, Stages
from gateway.reconcile.carrier.stage import Slot
from gateway.reconcile.reply.checks.lookback import Lookback
from gateway.reconcile.reply.options import ReplyOptions
from gateway.reconcile.reply.prose_check import ProseCheck
from gateway.reconcile.reply.text_stages import calls_in_refusal
from gateway.reconcile.toolbox import Toolbox
from gateway.wires import WIRES
from gateway.wires.errors.refusals import quoted_reply
from gateway.wires.framing.framer import Framer, whole_documents
from gateway.wires.framing.sse import END_MARKER
from gateway.wires.interface import Dialect
from gateway.wires.reader import Progress, Saw

_HEARTBEATS = (b"ping", b"keep-alive", b"keepalive")
_SHALLOW_BYTES = 512  # a document this short cannot be nested too deeply
# Looked up for each chunk, and an enum's attributes are slow.
_READING, _FINISHED, _ENDED = Progress.READING, Progress.FINISHED, Progress.ENDED


class ReplyDecoder:
    """Decodes one attempt's reply. It raises nothing: a failure ends up in `error`.

    If a list of events has a `Start`, that comes first.
    """

    def __init__(
        self,
        context: AttemptContext,
        toolbox: Toolbox,
        dialect: Dialect,
        client_slot: Slot,
        options: ReplyOptions,
        lookback: Lookback,
        earlier: Continuation | None = None,
    ) -> None:
        self.error: GatewayError | None = None
        self.done = False  # complete or failed: it takes no more bytes
        self.nears_end = False  # a finish reason has come
        self.made_progress = False  # the last bytes held a real event, not a ping
        self.generating = False  # the first token has come
        self.generated_size = 0  # in characters
        self.start: Start | None = None
        self.usage: Usage | None = None
        self.continuation: Continuation | None = None  # with `error`, if a re-ask should follow
        self.skipped = b""  # a frame of reasoning that has left already, for the reader alone

        self._context = context
        self._ledger = context.ledger
        self._toolbox = toolbox
        self._dialect = dialect
        self._options = options
        self._lookback = lookback
        self._earlier = earlier
        self._framer = Framer(options.event_bytes)
        self._reader = WIRES[context.wire].reader(context, options.stream)
        slot = _slot_for(context, dialect, client_slot, options)
        self._choices: dict[int, Stages] = defaultdict(
            partial(Stages, context, toolbox, dialect, slot, options, lookback, earlier)
        )
        self._stages = self._choices[0]
        self._awaits_content = options.stream  # the client streams, and has had none yet
        most_tokens = options.max_reasoning_tokens
        self._reasoning_limit = ReasoningLimit(most_tokens) if most_tokens else None
        self._may_end_early = bool(most_tokens or options.review.stops)
        self._irregular = False  # a document took the slow path, so text may hold half characters
        self._read_one_plain = False  # the last bytes held one document, of a usual shape
        self._was_stopped = False  # the gateway ended the reply, and not its provider
        self._unfit_media = ""  # the type of some output that the client's dialect cannot hold

    @property
    def complete(self) -> bool:
        """The upstream has said all that it will."""
        return self.done and not self.error and not self._was_stopped

    @property
    def has_final_usage(self) -> bool:
        """The provider has counted all that it generated."""
        return self.usage is not None and self._reader.has_finish_reason and not self._was_stopped

    @property
    def tools(self) -> tuple[str, ...]:
        """The names of the calls that have passed."""
        choices = self._choices.values()
        return tuple(call.name for stages in choices for call in stages.review.so_far.sent)

    @property
    def held_bytes(self) -> int:
        return self._context.budget.held + self._framer.held

    @property
    def may_ask_again(self) -> bool:
        return self._options.review.may_ask_again

    @property
    def has_only_text(self) -> bool:
        """The answer has begun, and there is no sign of a call."""
        return self._stages.review.so_far.has_answer and not self._stages.calls.begun

    @property
    def synthesized(self) -> bool:
        """The client's stream is made from a plain reply."""
        return self._options.stream and self._reader.single_document and not self._framer.streamed

    @property
    def complete_if_silent(self) -> bool:
        """Whether the reply would be complete if the upstream said no more."""
        if self._reader.progress is not _FINISHED or len(self._choices) < self._options.choices:
            return False
        return all(
            stages.finish and (stages.cut or not stages.calls.incomplete)
            for stages in self._choices.values()
        )

    def feed(self, data: bytes) -> list[ClientEvent]:
        """The events that these bytes release. Afterwards, check `done` and `error`."""
        out: list[ClientEvent] = []
        try:
            if self.skipped:
                self._read_skipped()
            self._read(self._framer.feed(data), out)
            if self._may_end_early:
                self._end_early(out)
            if self._reader.progress is not _READING:
                self.nears_end = True
                if self._reader.progress is _ENDED:
                    self._finish(out)
        except GatewayError as error:
            self._fail(error, out)
        if self._awaits_content and not self.done and any(map(is_content, out)):
            self._awaits_content = False
            self._toolbox.shrink()
        return out

    def check_for_repeats(self) -> ProseCheck | None:
        """What a read like the last would have to pass, if that was one whole frame of reasoning."""
        is_whole_event = self._read_one_plain and self._framer.streamed and not self._framer.held
        if not is_whole_event or self._reasoning_limit or self.nears_end or self.done:
            return None
        check = self._stages.reasoning_check()
        return check if check and self._reader.joins_reasoning() else None

    def close(self, interruption: GatewayError | None = None) -> list[ClientEvent]:
        """Ends the body. An interruption is a failure, unless the reply was complete without it."""
        out: list[ClientEvent] = []
        try:
            try:
                self._read(self._framer.close(), out, last=True)
            except _Cut:
                raise (interruption or _incomplete()).changed() from None
            if self._reader.progress is not _ENDED:
                if interruption and not self.complete_if_silent:
                    raise interruption.changed()  # a copy, or it would keep this frame alive
                if not all(stages.finish for stages in self._choices.values()):
                    raise _incomplete()
            self._finish(out)
        except GatewayError as error:
            self._fail(error, out)
        return out

    def interrupt(self) -> list[ClientEvent]:
        """Ends the reply where it stands, as a token limit would."""
        out: list[ClientEvent] = []
        ending: list[ClientEvent] = []
        self._was_stopped = True
        self._stages.note_finish(cut := Finish("length"))
        try:
            self._stages.feed(cut, ending)
            self._end(ending, out)
        except GatewayError as error:
            self._fail(error, out)
        return out

    def forgo_asking_again(self) -> bool:
        """From here on, a fault in the reply is an error at once. False if one awaits a re-ask."""
        return self._stages.review.forgo_asking_again()

    def abandon(self, error: GatewayError) -> None:
        """Fails the reply for a cause that lies outside it."""
        self.error, self.done = error.changed(), True

    def _fail(self, error: GatewayError, out: list[ClientEvent]) -> None:
        review = self._stages.review
        if (
            error.fault is Fault.BROKEN_CALL
            and (quoted := quoted_reply(error))
            and self._may_recover()
        ):
            try:
                self._recover(quoted, error.message, out)
                return
            except GatewayError:
                pass  # the provider's own words say more
        self.abandon(error)
        if error.fault is Fault.BROKEN_CALL:
            self._ledger.calls.append("invalid")
            if not self._ledger.failed_checks:
                self._ledger.fail(Check.BROKEN_CALL)
            if not self._stages.cut:
                self._stages.interrupt(error, out)
        if review.failure:
            self._hand_over()
        elif self._reader.single_document and (self._awaits_content or not self._options.stream):
            out.clear()  # all of it is known to be bad, so none of it need reach the client

    def _may_recover(self) -> bool:
        return self._options.choices == 1 and not self._stages.calls.begun and not self._stages.cut

    def _recover(self, quoted: str, problem: str, out: list[ClientEvent]) -> None:
        """Ends the reply with what the provider quotes in its refusal."""
        budget = self._context.budget
        events = calls_in_refusal(quoted, problem, self._toolbox, budget, self._lookback)
        if self.generating:  # its text has been streamed already
            events = [event for event in events if type(event) in (Fragment, BrokenCall)]
        if any(type(event) is Fragment for event in events):
            self._ledger.repair(Repair.REFUSAL_RECOVERED)
        ending: list[ClientEvent] = []
        self._stages.feed_found([*events, Finish("tool_calls")], ending)
        self._end(ending, out)

    def _hand_over(self) -> None:
        stages = self._stages
        self.continuation = Continuation(stages.review.so_far, stages.carrier, self._total_usage())

    def _total_usage(self) -> Usage | None:
        """Agents take the input for their context's size, so a re-ask adds only its output."""
        first, own = self._earlier and self._earlier.usage, self.usage
        if not first or not own:
            return first or own
        output, reasoning = first.output + own.output, first.reasoning + own.reasoning
        return Usage(first.input, output, first.cache_read, first.cache_write, reasoning)

    def _read(self, documents: list[bytes], out: list[ClientEvent], last: bool = False) -> None:
        reader = self._reader
        events: list[ProviderEvent] = []
        self.made_progress, self._read_one_plain = False, len(documents) == 1
        try:
            for source in documents:
                if reader.progress is _ENDED:
                    break
                if not reader.read_plain(source, events):
                    self._read_document(source, events, last)
        except (TypeError, AttributeError, KeyError) as error:
            raise bad_reply(f"The provider's reply has an unexpected shape ({error!r}).") from None
        finally:
            self._run(_merged(events) if len(documents) > 1 and self._may_merge() else events, out)

    def _read_skipped(self) -> None:
        """A reader may have to keep the reasoning, to send it back with its signature."""
        (source,), self.skipped = whole_documents(self.skipped), b""
        self._reader.read_plain(source, [])

    def _read_document(self, source: bytes, events: list[ProviderEvent], last: bool) -> None:
        reader, self._read_one_plain = self._reader, False
        try:
            document = strict_loads(source)
        except (ValueError, RecursionError):
            document = self._unusual(source, last)
        if type(document) is dict and (len(source) < _SHALLOW_BYTES or not too_deep(document)):
            reader.streamed, reader.made_progress = self._framer.streamed, False
            reader.read(document, source, events)
            self.made_progress = self.made_progress or reader.made_progress
        elif document is not None:
            raise bad_reply("The provider sent JSON that is too deep, or not an object.")

    def _may_merge(self) -> bool:
        """False while a JSON answer streams, as the whole of the piece that closes it is held."""
        is_streaming_json = self._options.review.answer is not None and self._options.stream
        return not is_streaming_json or self._reader.progress in (_FINISHED, _ENDED)

    def _unusual(self, source: bytes, last: bool) -> object:
        """Reads a frame that the quick parser refused. None if it is no document."""
        if source.strip() == END_MARKER:
            self._reader.end_marker()
        elif source.strip() not in _HEARTBEATS:
            self._irregular = True
            try:
                return loads(source)
            except ValueError:
                raise _Cut if last else bad_reply("The provider sent invalid JSON.") from None
        return None

    def _run(self, events: list[ProviderEvent], out: list[ClientEvent]) -> None:
        for event in events:
            self.made_progress = True
            if type(event) is ReasoningDelta or type(event) is TextDelta:
                self.generated_size += len(event.text)
                self.generating = True
            elif type(event) is Fragment:
                self.generated_size += len(event.arguments)
                self.generating = True
            elif type(event) is WireSpecific:
                self.generating = self.generating or event.content
            elif not self._sort(event, out):
                continue
            if self._reader.single_document:
                self._stages.expect_whole_text()
            if self._irregular:
                self._stages.join_surrogates()
            self._stages.feed(event, out)

    def _sort(self, event: ProviderEvent, out: list[ClientEvent]) -> bool:
        """Takes one of the rarer events. Returns True if it is for the stages."""
        if type(event) is Finish:
            self._stages.note_finish(event)
        elif type(event) is Usage:
            self.usage = event
        elif type(event) is Start:
            self.start = event
            if self._earlier is None:
                out.insert(0, event)
        elif type(event) is Choice:
            self._switch(event, out)
        elif type(event) is MediaOutput and not self._dialect.holds_media(event):
            # It fails at the end, once the provider has said what the reply cost.
            self._unfit_media, self.generating = event.mime, True
        elif type(event) in (Citation, Search) and not self._dialect.holds_citations:
            self._ledger.lose(Loss.OUTPUT_DROPPED, "citation")
        else:
            self.generating |= type(event) in (RefusalDelta, BrokenCall) or is_other_output(event)
            return True
        return False

    def _switch(self, choice: Choice, out: list[ClientEvent]) -> None:
        if self._options.choices == 1:
            if choice.index:
                self._ledger.repair_once(Repair.CHOICES_MERGED)
        elif not 0 <= choice.index < self._options.choices:
            raise bad_reply(f"The provider sent choice {choice.index}, which was not asked for.")
        else:
            self._stages = self._choices[choice.index]
            out.append(choice)

    def _end_early(self, out: list[ClientEvent]) -> None:
        """Stops reading a model of which no more is wanted."""
        reason: FinishReason
        if self._reader.progress is _ENDED:
            return
        limit, holds_answer = self._reasoning_limit, self._stages.holds_answer
        if limit and (tokens := limit.excess(out, self._reader.generated_tokens, holds_answer)):
            self._ledger.lose(Loss.REASONING_CUT)
            known = self.usage or Usage()
            self.usage = Usage(known.input, tokens, known.cache_read, known.cache_write, tokens)
            reason = "length"
        elif self._reader.progress is not _FINISHED and self._runs_past_stop_sequence():
            reason = "stop"
        else:
            return
        self._was_stopped = True
        self._reader.advance(Saw.END)
        for stages in self._choices.values():
            stages.note_finish(Finish(reason))

    def _runs_past_stop_sequence(self) -> bool:
        stops = [stages.text.stops for stages in self._choices.values()]
        return len(stops) == self._options.choices and all(s and s.runs_on for s in stops)

    def _finish(self, out: list[ClientEvent]) -> None:
        reader = self._reader
        events: list[ProviderEvent] = []
        reader.close(events)
        self._run(events, out)
        if self._unfit_media:
            raise unsupported_output(f"{self._unfit_media[:64]} content")
        ending: list[ClientEvent] = []
        for index in sorted(self._choices):
            stages = self._choices[index]
            sure = reader.single_document or (stages.finish and reader.progress is _ENDED)
            if not sure and not stages.cut and stages.calls.awaits_arguments:
                raise _incomplete()
            if stages.finish is None:
                self._ledger.repair(Repair.FINISH_MISSING)
            if self._options.choices > 1:
                ending.append(Choice(index))
            stages.feed(stages.finish or Finish("stop"), ending)
        self._end(ending, out)

    def _end(self, ending: list[ClientEvent], out: list[ClientEvent]) -> None:
        self.done = True
        if failure := self._stages.review.failure:
            self.error = failure
            self._hand_over()
        elif usage := self._total_usage():
            out.append(usage)
        out += ending


class _Cut(Exception):
    """The body ended inside a document."""


def _incomplete() -> GatewayError:
    return bad_reply("The provider's reply ended before it was complete.")


def _slot_for(
    context: AttemptContext, dialect: Dialect, client_slot: Slot, options: ReplyOptions
) -> Slot:
    # Chat has no standard place for state, so even an equal wire needs an envelope.
    if context.same_wire and dialect.keeps_own_state:
        return "own_field"
    return "drop" if client_slot == "id" and not options.carry else client_slot


def _merged(events: list[ProviderEvent]) -> list[ProviderEvent]:
    """Joins text that arrived in one read, so that the stages see it once."""
    merged: list[ProviderEvent] = []
    run: list[TextDelta] = []
    for event in [*events, None]:
        if type(event) is TextDelta:
            run.append(event)
            continue
        if run:
            sources = [text.source for text in run]
            source = b"".join(sources) if all(sources) else b""
            merged.append(TextDelta("".join([text.text for text in run]), source))
            run = []
        if event is not None:
            merged.append(event)
    return merged
