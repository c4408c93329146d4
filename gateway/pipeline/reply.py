"""bytes ─ framing ─ read_reply ─ events ─ stages ─ write_reply ─ bytes

One ReplyPipeline serves one attempt. It writes nothing until there is content, so an attempt
that fails before then leaves no trace with the client.
"""

from gateway.core.errors import Fault, GatewayError, bad_reply
from gateway.core.events import (
    PROGRESS,
    Call,
    CallOpen,
    Choice,
    Event,
    Finish,
    Fragment,
    Native,
    Reasoning,
    Refusal,
    Start,
    Text,
    Usage,
)
from gateway.core.jsontext import dumps, loads, strict_loads, too_deep
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import Target
from gateway.pipeline.estimate import BYTES_PER_TOKEN, utf8_size
from gateway.pipeline.stages import ReplyOptions, Stages
from gateway.reconcile.carrier import Slot
from gateway.reconcile.toolbox import Toolbox
from gateway.wires import WIRES
from gateway.wires.base import Dialect, Writer
from gateway.wires.framing import END_MARKER, Framer

_CONTENT = (Text, Reasoning, Refusal, Call, CallOpen, Finish)
_TOKENS = (Text, Reasoning, Refusal, Fragment)
_HEARTBEATS = (b"ping", b"keep-alive", b"keepalive")
_EVENT_BYTES = 64  # about what one held event costs
_SHALLOW_BYTES = 512  # a document this short cannot be nested too deeply


class ReplyPipeline:
    def __init__(
        self,
        target: Target,
        toolbox: Toolbox,
        dialect: Dialect,
        writer: Writer,
        options: ReplyOptions,
    ) -> None:
        self.error: GatewayError | None = None
        self.done = False  # complete or failed: it takes no more bytes
        self.active = False  # the last bytes held a real event, not a ping
        self.generating = False  # the first token has come
        self.flowing = False  # content has been written, so there is no retry
        self.start: Start | None = None
        self.usage: Usage | None = None
        self.seen: list[Event] | None = None  # set it to a list to get the client's events

        self._target = target
        self._ledger = target.ledger
        self._toolbox = toolbox
        self._dialect = dialect
        self._writer = writer
        self._options = options
        self._framer = Framer(options.event_bytes)
        self._reader = WIRES[target.wire].reader(target, options.stream)
        self._choices: dict[int, Stages] = {}
        self._stages = self._choice(0)
        self._pending: list[Event] = []
        self._irregular = False  # a document took the slow path, so text may hold half characters
        self._reasoned = 0
        self._answered = False

    @property
    def complete(self) -> bool:
        """The upstream has said all that it will."""
        return self.done and not self.error and Loss.REASONING_CUT not in self._ledger.losses

    @property
    def synthesized(self) -> bool:
        return self._options.stream and self._reader.whole and not self._framer.streamed

    @property
    def settled(self) -> bool:
        """Whether the reply would be complete if the upstream said no more."""
        reader = self._reader
        if not reader.finished or reader.doubtful or len(self._choices) < self._options.choices:
            return False
        return all(
            stages.finish and (stages.cut or not stages.calls.incomplete)
            for stages in self._choices.values()
        )

    def feed(self, data: bytes) -> bytes:
        """What to send the client for these bytes. Afterwards, check `done` and `error`."""
        out: list[Event] = []
        try:
            self._read(self._framer.feed(data), out)
            if self._options.max_reasoning_tokens and not self._reader.done:
                self._limit_reasoning(out)
            if self._reader.done:
                self._finish(out)
        except GatewayError as error:
            self._fail(error, out)
        return self._write(out, len(data))

    def close(self, interruption: GatewayError | None = None) -> bytes:
        """The body has ended, or was interrupted; that is a failure unless it had settled."""
        out: list[Event] = []
        try:
            try:
                self._read(self._framer.close(), out, last=True)
            except _Cut:
                raise interruption or _incomplete() from None
            if not self._reader.done:
                if interruption and not self.settled:
                    raise interruption
                if not all(stages.finish for stages in self._choices.values()):
                    raise _incomplete()
            self._finish(out)
        except GatewayError as error:
            self._fail(error, out)
        return self._write(out, 0)

    def _fail(self, error: GatewayError, out: list[Event]) -> None:
        self.error, self.done = error, True
        if error.fault is Fault.BROKEN_CALL:
            self._ledger.calls.append("invalid")
        if not self._target.native:
            error.body = None
        if self._reader.whole and not self.flowing:
            out.clear()  # all of it is known to be bad, so none of it need reach the client

    def _read(self, documents: list[bytes], out: list[Event], last: bool = False) -> None:
        reader = self._reader
        events: list[Event] = []
        reader.busy, reader.streamed = False, self._framer.streamed
        try:
            for source in documents:
                try:
                    document = strict_loads(source)
                except (ValueError, RecursionError):
                    document = self._unusual(source, last)
                if type(document) is dict and (
                    len(source) < _SHALLOW_BYTES or not too_deep(document)
                ):
                    reader.read(document, source, events)
                elif document is not None:
                    raise bad_reply("The provider sent JSON that is too deep, or not an object.")
                if reader.done:
                    break
        except (TypeError, AttributeError, KeyError) as error:
            raise bad_reply(f"The provider's reply has an unexpected shape ({error!r}).") from None
        finally:
            self.active = reader.busy or bool(events)
            self._run(_merged(events) if len(documents) > 1 else events, out)

    def _unusual(self, source: bytes, last: bool) -> object:
        """A frame that the quick parser refused. None if it is no document."""
        if source.strip() == END_MARKER:
            self._reader.end_marker()
        elif source.strip() not in _HEARTBEATS:
            self._irregular = True
            try:
                return loads(source)
            except ValueError:
                raise _Cut if last else bad_reply("The provider sent invalid JSON.") from None
        return None

    def _run(self, events: list[Event], out: list[Event]) -> None:
        for event in events:
            if type(event) is Finish:
                self._stages.note_finish(event)
            elif type(event) is Usage:
                self.usage = event
            elif type(event) is Start:
                self.start = event
                if not self.flowing:  # metadata that came before it stays after it
                    self._pending.insert(0, event)
            elif type(event) is Choice:
                self._switch(event, out)
            else:
                self.generating = self.generating or _is(event, _TOKENS)
                if self._irregular:
                    self._stages.join_surrogates()
                self._stages.feed(event, out)

    def _switch(self, choice: Choice, out: list[Event]) -> None:
        if self._options.choices == 1:
            if choice.index:
                self._ledger.repair_once(Repair.CHOICES_MERGED)
        elif not 0 <= choice.index < self._options.choices:
            raise bad_reply(f"The provider sent choice {choice.index}, which was not asked for.")
        else:
            self._stages = self._choice(choice.index)
            out.append(choice)

    def _choice(self, index: int) -> Stages:
        if index not in self._choices:
            target, slot = self._target, self._slot()
            self._choices[index] = Stages(target, self._toolbox, self._dialect, slot, self._options)
        return self._choices[index]

    def _slot(self) -> Slot:
        # Chat has no standard place for state, so even an equal wire needs an envelope.
        if self._target.native and self._dialect.keeps_own_state:
            return "native"
        slot = self._writer.slot
        return "drop" if slot == "id" and not self._options.carry else slot

    def _limit_reasoning(self, out: list[Event]) -> None:
        for event in out:
            if type(event) is Reasoning:
                self._reasoned += utf8_size(event.text)
            elif type(event) is Text and not event.text.isspace():
                self._answered = True
        self._answered = self._answered or self._stages.calls.begun
        tokens = self._reader.generated_tokens or self._reasoned // BYTES_PER_TOKEN
        limit = self._options.max_reasoning_tokens or tokens
        if self._reasoned and not self._answered and tokens > limit:
            self._ledger.lose(Loss.REASONING_CUT)
            known = self.usage or Usage()
            self.usage = Usage(known.input, tokens, known.cache_read, known.cache_write, tokens)
            self._reader.done = True
            for stages in self._choices.values():
                stages.note_finish(Finish("length"))

    def _finish(self, out: list[Event]) -> None:
        events: list[Event] = []
        self._reader.close(events)
        self._run(events, out)
        ending: list[Event] = [self.usage] if self.usage else []
        for index in sorted(self._choices):
            stages = self._choices[index]
            sure = self._reader.whole or (stages.finish and self._reader.done)
            if not sure and not stages.cut and stages.calls.awaits_arguments:
                raise _incomplete()
            if stages.finish is None:
                self._ledger.repair(Repair.FINISH_MISSING)
            if self._options.choices > 1:
                ending.append(Choice(index))
            stages.feed(stages.finish or Finish("stop"), ending)
        out += ending
        self.done = True

    def _write(self, events: list[Event], read_size: int) -> bytes:
        if not events:
            return b""
        if self.seen is not None:
            self.seen += events
        try:
            if not self.flowing or self._writer.keeps_reply:
                self._account(events, read_size)
            if self.flowing:
                return self._writer.write(events)
            return self._write_first(events)
        except GatewayError as error:
            self.error, self.done = error, True
            return b""

    def _write_first(self, events: list[Event]) -> bytes:
        self._pending += events
        if not self._options.stream:
            complete = self.done and not self.error
            return dumps(self._writer.fold(self._pending)) if complete else b""
        content = any(_is(event, _CONTENT) for event in events)
        if not content and not any(type(e) is Native and e.kind == PROGRESS for e in events):
            return b""
        pending, self._pending = self._pending, []
        data = self._writer.write(pending)
        self.flowing = content
        if content and not self.done:
            self._toolbox.shrink()
        return data

    def _account(self, events: list[Event], read_size: int) -> None:
        size = _EVENT_BYTES * len(events)
        for event in events:
            if type(event) is Text or type(event) is Reasoning or type(event) is Refusal:
                size += len(event.text)
            elif type(event) is Native:
                size, read_size = size + read_size, 0
        self._ledger.hold(size)


class _Cut(Exception):
    """The body ended inside a document."""


def _incomplete() -> GatewayError:
    return bad_reply("The provider's reply ended before it was complete.")


def _is(event: Event, kinds: tuple[type, ...]) -> bool:
    return type(event) in kinds or (type(event) is Native and event.content)


def _merged(events: list[Event]) -> list[Event]:
    """Joins text that arrived in one read, so that the stages see it once."""
    merged: list[Event] = []
    run: list[Text] = []
    for event in [*events, None]:
        if type(event) is Text:
            run.append(event)
            continue
        if run:
            sources = [text.source for text in run]
            source = b"".join(sources) if all(sources) else b""
            merged.append(Text("".join([text.text for text in run]), source))
            run = []
        if event is not None:
            merged.append(event)
    return merged
