"""Reads a provider's Chat reply into events."""

from typing import Any

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import (
    CUT_REASONS,
    PROGRESS,
    Choice,
    Citation,
    Finish,
    FinishReason,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    Start,
    State,
    TextDelta,
    Usage,
    WireSpecific,
)
from gateway.core.fields import count, mapping, objects, string, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.wires.errors.read import provider_error
from gateway.wires.openai_chat.plain_chunk import PlainDelta, parse_plain_chunk
from gateway.wires.openai_chat.read_calls import ChatCalls
from gateway.wires.openai_chat.read_content import read_parts, reasoning_in, unknown_fields
from gateway.wires.openai_chat.read_extras import listed_citations, read_extras
from gateway.wires.openai_chat.reasoning_details import MessageState
from gateway.wires.reader import Reader, Saw, second_reply
from gateway.wires.shared import openai_usage
from gateway.wires.shared.bills import read_bill
from gateway.wires.shared.finishes import KNOWN_FINISHES, read_finish
from gateway.wires.shared.reply_values import (
    every_object,
    filled,
    one_object,
    token,
    unreadable,
    unwrapped,
)

_CHUNK = "chat.completion.chunk"
_CHUNK_FIELDS = {"id", "object", "created", "model", "choices", "usage", "obfuscation", "p"}
_CONSTANT_FIELDS = ("created", "system_fingerprint", "service_tier", "provider")
_CHOICE_FIELDS = {"index", "delta", "message", "finish_reason"}
_ANSWER_FIELDS = {"role", "content", "refusal", "tool_calls", "function_call", "index"}
_DELTA_FIELDS = _ANSWER_FIELDS | {"reasoning", "reasoning_content"}
# Where a reply's content would be, if it came with no `choices` around it.
_BARE_CONTENT = ("choice", "delta", "content", "text", "response", "tool_calls", "function_call")
_LINE_FEED = ord("\n")  # searching bytes for a number is the quickest form
_MEDIA = ("audio", "images")


class ChatReader(Reader):
    """Reads one Chat reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._copies = context.same_wire and client_streams
        self._keeps_reasoning = context.quirks.replays_reasoning is not None
        self._started = False
        self._saw_choice = False
        self._streamed: set[str] = set()  # the fields that deltas have filled
        self._choice = 0
        self._states: dict[int, MessageState] = {}
        self._reasons: set[int] = set()  # the choices that have had a finish reason
        self._extras: Json = {}
        self._usage_from_timings: Usage | None = None
        self._has_usage = False
        self._called = False
        self._calls = ChatCalls(self)
        self._first_id: Any = None
        self._last_id: Any = None  # of the latest chunk after the first
        self._answered = False
        self._listed_citations: list[Citation] = []  # each chunk repeats them
        self._unknown_field = ""  # of a message, which may have held the answer

    def read_plain(self, source: bytes, out: list[ProviderEvent]) -> bool:
        if not self._saw_choice or self._reasons or self._choice:
            return False
        try:
            chunk = parse_plain_chunk(source)
        except ValueError:
            return False
        delta = chunk.choices[0].delta
        if (text := delta.content) and delta == PlainDelta(text):  # so the client can have a copy
            self._streamed.add("content")
            if self._copies and chunk.object == _CHUNK and _LINE_FEED not in source:
                out.append(TextDelta(text, b"data: %b\n\n" % source))
            else:
                out.append(TextDelta(text))
        elif delta.role and chunk.id != self._first_id:  # it may begin a second reply
            return False
        elif delta.reasoning_content or delta.reasoning:
            if text or delta.tool_calls:
                return False
            self._read_plain_reasoning(delta, out)
        elif delta.reasoning_details or bool(text) == bool(delta.tool_calls):
            return False
        elif text:
            self._streamed.add("content")
            out.append(TextDelta(text))
        elif delta.tool_calls:
            self._streamed.add("tool_calls")
            self._read_calls(delta.tool_calls, out)
            self.object_arguments.check(source)
        self._last_id = chunk.id
        return True

    def _read_plain_reasoning(self, delta: PlainDelta, out: list[ProviderEvent]) -> None:
        thought, details = delta.reasoning_content or delta.reasoning or "", delta.reasoning_details
        if delta.reasoning_content:
            self._streamed.add("reasoning_content")
        if delta.reasoning and "reasoning" not in self._streamed:
            self._streamed.add("reasoning")
            self._mirror_reasoning(out)
        out.append(ReasoningDelta(thought))
        if details or self._keeps_reasoning:
            self._state().add_reasoning(thought, details or [])
        if details:
            self._streamed.add("reasoning_details")
            if self.same_wire:
                out.append(WireSpecific("delta", {"reasoning_details": details}))

    def joins_reasoning(self) -> bool:
        state = self._states.get(self._choice)
        return state is None or state.details.are_growing()

    def _mirror_reasoning(self, out: list[ProviderEvent]) -> None:
        """A client of this wire gets the reasoning under the provider's name for it too."""
        if self.same_wire and "reasoning" not in self._extras:
            self._extras["reasoning"] = True
            out.append(WireSpecific("mirror", {"name": "reasoning"}))

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if "choices" not in document and not document.get("error"):
            document = unwrapped(document, "choices")
        _refuse_errors(document)
        choices = every_object(document.get("choices"), "a choice")
        if not choices and (bare := [key for key in _BARE_CONTENT if filled(document.get(key))]):
            raise unreadable("content outside any choice", bare[0])
        if choices and self._saw_choice:
            self._refuse_second_reply(document.get("id"), choices[0])
        elif choices:
            self._first_id = document.get("id")
        if not self._started and (choices or document.get("id")):
            constants = {name: document[name] for name in _CONSTANT_FIELDS if name in document}
            self._start(string(document.get("id")), string(document.get("model")), constants, out)
        if not _CHUNK_FIELDS.issuperset(document):
            self._read_extras(document, out)
        if choices and not self._saw_choice:
            self.single_document = self._is_whole(document, choices[0])
        for position, choice in enumerate(choices):
            self._read_choice(choice, position, out)
        self.object_arguments.check(source)
        usage = document.get("usage") or mapping(document.get("x_groq")).get("usage")
        if not usage and choices:  # Moonshot puts it on the choice
            usage = choices[0].get("usage") or usage
        if type(usage) is dict:
            self._read_usage(usage, document.get("service_tier"), out)
        if self.single_document and not self.streamed:
            self.advance(Saw.END)

    def _read_usage(self, usage: Json, service_tier: object, out: list[ProviderEvent]) -> None:
        read = openai_usage.read_usage(usage, "prompt_tokens", "completion_tokens", self.ledger)
        read.raw = usage if self.same_wire else None
        read.bill = read_bill(usage, service_tier)
        out.append(read)
        self._has_usage = True

    def _refuse_second_reply(self, reply_id: Any, choice: Json) -> None:
        """Some servers give each chunk a new id, so only a change from a steady one counts."""
        steady, self._last_id = self._last_id == self._first_id, reply_id
        if not (reply_id and self._first_id) or reply_id == self._first_id:
            return
        delta = mapping(choice.get("delta"))
        opens = delta.get("role") and not choice.get("finish_reason")
        has_begun = self._streamed - {"role"}
        restarts = steady and opens and has_begun and (self._calls.begun or not _has_content(delta))
        if restarts or (self.single_document and choice.get("message")):
            raise second_reply()

    def _is_whole(self, document: Json, choice: Json) -> bool:
        if not choice.get("message") or _has_content(mapping(choice.get("delta"))):
            return False
        if choice.get("finish_reason"):
            return True
        return not (self.streamed or "delta" in choice or "chunk" in string(document.get("object")))

    def _start(self, reply_id: str, model: str, constants: Json, out: list[ProviderEvent]) -> None:
        self._started = True
        out.append(Start(reply_id, model, constants if self.same_wire else None))
        self._extras.update(constants)

    def _read_extras(self, document: Json, out: list[ProviderEvent]) -> None:
        if timings := mapping(document.get("timings")):
            self.generated_tokens = count(timings.get("predicted_n"))
            cached = count(timings.get("cache_n"))
            prompt = cached + count(timings.get("prompt_n"))
            self._usage_from_timings = Usage(prompt, self.generated_tokens, cached)
        self.made_progress = self.made_progress or "prompt_progress" in document
        if not self.same_wire:
            self._listed_citations = listed_citations(document) or self._listed_citations
            return
        changed = {
            name: value
            for name, value in document.items()
            if name not in _CHUNK_FIELDS and value is not None and self._extras.get(name) != value
        }
        if changed:
            self._extras.update(changed)
            out.append(WireSpecific(PROGRESS if "prompt_progress" in changed else "chunk", changed))

    def _read_choice(self, choice: Json, position: int, out: list[ProviderEvent]) -> None:
        if choice.get("error"):
            raise provider_error(choice)
        index = choice["index"] if type(choice.get("index")) is int else position
        if index != self._choice:
            self._choice = index
            out.append(Choice(index))
        delta = one_object(choice.get("delta"), "a delta")
        message = one_object(choice.get("message"), "a message")
        finish = _finish_of(choice)
        self._saw_choice = True
        before = len(out)
        if "text" in choice or "tool_calls" in choice:
            delta = _with_content_beside(delta, message, choice)
        for name, value in delta.items():
            if filled(value):
                self._streamed.add(name)
        if message and not _has_content(delta):
            # Beside deltas, a message repeats them. Only what they never held is news.
            delta = message if self.single_document else without(message, *self._streamed)
        self._read_delta(delta, out)
        if finish and not delta.get("tool_calls") and message.get("tool_calls"):
            out += self._calls.read_again(every_object(message["tool_calls"], "a tool call"), index)
        if index in self._reasons and len(out) > before:
            self.advance(Saw.MORE_CONTENT)
        if self.same_wire:
            self._read_choice_extras(choice, delta, out)
        else:
            out += read_extras(choice, delta, self.ledger)
        if finish:
            self._reasons.add(index)
            self.advance(Saw.FINISH_REASON)
            # vLLM and SGLang name the sequence. A number there is a token.
            named = string(choice.get("stop_reason")) or string(choice.get("matched_stop"))
            out.append(Finish(finish, stop_sequence=named or None))

    def _read_beside_answer(self, delta: Json, out: list[ProviderEvent]) -> None:
        """Reads a delta's reasoning and state, and accounts for its unknown fields."""
        for name in unknown_fields(delta):
            if not self.same_wire:
                self._unknown_field = name
                self.ledger.lose(Loss.OUTPUT_DROPPED, name)
        details = objects(delta["reasoning_details"]) if "reasoning_details" in delta else []
        thought = reasoning_in(delta)
        if thought:
            if delta.get("reasoning"):
                self._mirror_reasoning(out)
            out.append(ReasoningDelta(thought))
        if details or (thought and self._keeps_reasoning):
            self._state().add_reasoning(thought, details)
        if "extra_content" in delta or "thought_signature" in delta:
            self._state().add_signatures(delta)

    def _read_delta(self, delta: Json, out: list[ProviderEvent]) -> None:
        if not _ANSWER_FIELDS.issuperset(delta):
            self._read_beside_answer(delta, out)
        content = delta.get("content")
        calls = every_object(delta.get("tool_calls"), "a tool call")
        if type(content) in (list, dict):
            # A part that is also in `tool_calls` is one call, said twice.
            ids_given = {string(call.get("id")) for call in calls} - {""}
            parts = every_object(read_parts(content, self.ledger, out), "a tool call")
            calls = [part for part in parts if string(part.get("id")) not in ids_given] + calls
        elif text := token(content):
            out.append(TextDelta(text))
        if delta.get("refusal") and (refusal := token(delta["refusal"])):
            out.append(RefusalDelta(refusal))
        legacy = one_object(delta.get("function_call"), "a tool call")
        if calls:
            names = [mapping(call.get("function")).get("name") for call in calls]
            if legacy.get("name") and legacy["name"] not in names:
                raise broken_call("The reply's function_call is none of its tool_calls.")
            self._read_calls(calls, out)
        elif legacy and any(map(filled, legacy.values())):
            self.ledger.repair_once(Repair.LEGACY_FUNCTION_CALL)
            self._read_calls([{"index": 0, "function": legacy}], out)
        self._answered = self._answered or bool(calls or legacy or filled(content))

    def _state(self) -> MessageState:
        if self._choice not in self._states:
            self._states[self._choice] = MessageState(self._keeps_reasoning, self.budget)
        return self._states[self._choice]

    def _read_calls(self, calls: list[Any], out: list[ProviderEvent]) -> None:
        # A live call leaves at once, and the state so far must leave with it.
        if self._states and not self._called:
            self._called = True
            self._flush_state(self._choice, out)
        out += self._calls.read(calls, self._choice, whole=self.single_document)

    def _read_choice_extras(self, choice: Json, delta: Json, out: list[ProviderEvent]) -> None:
        if _DELTA_FIELDS.issuperset(delta) and _CHOICE_FIELDS.issuperset(choice):
            return
        if extras := {k: v for k, v in delta.items() if v and k not in _DELTA_FIELDS}:
            out.append(WireSpecific("delta", extras, content=not extras.keys().isdisjoint(_MEDIA)))
        if extras := {k: v for k, v in choice.items() if v and k not in _CHOICE_FIELDS}:
            out.append(WireSpecific("choice", extras))

    def _flush_state(self, index: int, out: list[ProviderEvent]) -> None:
        if index in self._states and (data := self._states[index].collected()):
            del self._states[index]
            out += [Choice(index), State(data)]

    def end_marker(self) -> None:
        if self._saw_choice:
            self.advance(Saw.END)

    def close(self, out: list[ProviderEvent]) -> None:
        if not self._saw_choice:
            raise bad_reply("The provider's reply has no choices.")
        if self._unknown_field and not (
            self._answered or self._streamed & {"content", "tool_calls"}
        ):
            raise unreadable("no answer, but a field", self._unknown_field)
        out += self._listed_citations
        for index in list(self._states):
            self._flush_state(index, out)
        if self._usage_from_timings and not self._has_usage:
            out.append(self._usage_from_timings)


def _refuse_errors(document: Json) -> None:
    if document.get("error") or document.get("object") == "error":
        raise provider_error(document)
    if "choices" not in document and any(map(document.get, ("message", "msg", "detail"))):
        raise provider_error(document)
    if "base_resp" in document and (status := mapping(document["base_resp"])).get("status_code"):
        raise provider_error({"message": status.get("status_msg")})


def _has_content(delta: Json) -> bool:
    if not delta:
        return False
    return any(filled(value) for name, value in delta.items() if name not in ("role", "index"))


def _with_content_beside(delta: Json, message: Json, choice: Json) -> Json:
    """Takes in the text or the calls that some servers put beside the delta, or there as well."""
    for outer, inner in (("text", "content"), ("tool_calls", "tool_calls")):
        if filled(choice.get(outer)) and not (_has_content(delta) or message.get(inner)):
            delta = {**delta, inner: choice[outer]}
    return delta


def _finish_of(choice: Json) -> FinishReason | None:
    """A relay's finish reason gives way to the model's own, if that tells of a cut or a failure."""
    if "native_finish_reason" in choice:
        native = string(choice["native_finish_reason"]).lower()
        if "malformed" in native:
            raise broken_call("The provider says that the model's tool call was malformed.")
        if KNOWN_FINISHES.get(native) in CUT_REASONS or native in ("error", "failed", "abort"):
            return read_finish(native)
    return read_finish(choice.get("finish_reason"))
