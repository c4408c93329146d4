"""Takes provider state out of a conversation's envelopes. It returns only to its issuer."""

from msgspec.structs import replace

from gateway.core.errors import bad_request
from gateway.core.ledger import Loss
from gateway.core.prompt import (
    AttemptContext,
    Call,
    HistoryRules,
    Message,
    Opaque,
    Part,
    RestoredState,
    Result,
    Text,
    Thought,
)
from gateway.reconcile.carrier.envelope import Envelope, EnvelopeReader, is_envelope, split_id

_SUMMARY_LEAD = "The conversation so far was compacted into this summary:\n\n"


class StateRestorer:
    """Opens one conversation's envelopes. Afterwards none is left, and only the target's own
    state is.
    """

    def __init__(self, context: AttemptContext, rules: HistoryRules) -> None:
        self._takes_call_signatures = context.same_wire or rules.takes_call_signatures
        self._context = context
        self._without_reasoning = context.without_reasoning
        self._envelopes = EnvelopeReader()
        self._for_calls: dict[str, Envelope] = {}
        self._own_ids: dict[str, str] = {}
        self._turn_has_begun = False  # with a call or with state
        self._leading: list[Part] = []
        self._had_envelope = False
        self._has_own_search = False  # this turn's searches go back as their provider made them
        self.client_ids: set[str] = set()
        self.replayed = False  # some state is being sent

    def restore(self, messages: list[Message]) -> list[Message]:
        """A message in which nothing had to change stays the same object."""
        out: list[Message] = []
        turn_start = 0
        for message in messages:
            if message.role != "assistant" or self._context.same_wire:
                self._turn_has_begun = False
                turn_start = len(out) + (message.role != "assistant")
            self._has_own_search = self._has_own_search and message.role == "assistant"
            out.append(self._restore(message))
            if self._leading:
                # A turn may be several messages, and its first call's state came before them all.
                first = out[turn_start]
                out[turn_start] = Message(first.role, self._leading + first.parts, first.raw, True)
                self._leading = []
        return out

    def _restore(self, message: Message) -> Message:
        for part in message.parts:
            if type(part) is not Text:
                break
        else:
            return message
        parts: list[Part] = []
        self._had_envelope = False
        for part in message.parts:
            if type(part) is Result:
                parts.append(self._result(part))
            elif type(part) is Call:
                self._call(part, parts)
                self._turn_has_begun = True
            elif type(part) is Thought:
                parts += self._thought(part)
            elif type(part) is Opaque and is_envelope(part.sealed):
                return Message("user", self._summary(part))
            elif not (type(part) is Opaque and part.is_search and self._has_own_search):
                parts.append(part)
        if self._had_envelope:
            # The envelope knows whose state this is; what the client kept beside it does not.
            parts = [Thought(part.text) if type(part) is Thought else part for part in parts]
        if parts == message.parts:
            return message
        return Message(message.role, parts, message.raw, edited=True)

    def _open(self, text: str) -> Envelope | None:
        envelope = self._envelopes.open(text)
        if envelope is None:
            self._context.ledger.lose(Loss.STATE_UNREADABLE)
        elif envelope.issuer != self._context.issuer:
            self._context.ledger.lose(Loss.STATE_FOREIGN)
        elif self._without_reasoning:
            self._context.ledger.lose(Loss.STATE_REJECTED)
            return Envelope(own_id=envelope.own_id, for_id=envelope.for_id)
        else:
            self.replayed = self.replayed or bool(envelope.before or envelope.call)
            return envelope
        return None

    def _takes_unwrapped(self, accepted: bool) -> bool:
        """State outside an envelope names no issuer, so any provider of its wire gets it."""
        if self._without_reasoning or not accepted:
            self._context.ledger.lose(Loss.STATE_REJECTED if accepted else Loss.STATE_FOREIGN)
            return False
        self.replayed = True
        return True

    def _thought(self, thought: Thought) -> list[Part]:
        if is_envelope(thought.signature):
            envelope = self._open(thought.signature) or Envelope()
            if envelope.for_id:
                self._for_calls[envelope.for_id] = envelope
            self._turn_has_begun = self._turn_has_begun or bool(envelope.before)
            self._has_own_search = self._has_own_search or envelope.has_search
            return [Thought(thought.text), *map(RestoredState, envelope.before)]
        # A Responses item with no blob still names state, which its provider has stored.
        stored = thought.raw is not None and self._context.same_wire and "id" in thought.raw
        if (thought.signature or stored) and not self._takes_unwrapped(self._context.same_wire):
            return [Thought(thought.text)]
        return [thought]

    def _call(self, call: Call, parts: list[Part]) -> None:
        short_id, sealed = split_id(call.id)
        self.client_ids.add(short_id)
        if is_envelope(call.signature):
            sealed = call.signature
        sealed = sealed or self._context.stored_state.get(short_id, "")
        envelope = self._for_calls.pop(short_id, None)
        if not sealed and envelope is None:
            self._own_ids.pop(short_id, None)
            if call.signature and not self._takes_unwrapped(self._takes_call_signatures):
                call = replace(call, signature="", state={})
            parts.append(call)
            return
        if sealed:
            envelope = self._open(sealed)
            self._had_envelope = True
            if envelope:
                (parts if self._turn_has_begun else self._leading).extend(
                    map(RestoredState, envelope.before)
                )
        envelope = envelope or Envelope()
        call_id = self._own_ids[short_id] = envelope.own_id or short_id
        parts.append(replace(call, id=call_id, signature="", state=envelope.call or {}))

    def _result(self, result: Result) -> Result:
        short_id, _ = split_id(result.id)
        call_id = self._own_ids.get(short_id, short_id)
        return result if call_id == result.id else replace(result, id=call_id)

    def _summary(self, item: Opaque) -> list[Part]:
        envelope = self._envelopes.open(item.sealed)
        if envelope is None:
            raise bad_request("A compaction item is damaged, and its history cannot be read.")
        return [Text(_SUMMARY_LEAD + envelope.summary)]
