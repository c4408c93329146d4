"""Reads a provider's Chat reply into events."""

from typing import Any

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import (
    PROGRESS,
    Choice,
    Finish,
    FinishReason,
    Fragment,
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
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.wires.openai_chat.reasoning_details import MessageState
from gateway.wires.shared import openai_usage
from gateway.wires.shared.errors import provider_error
from gateway.wires.shared.reader import Reader, Saw

_FINISHES: dict[str, FinishReason] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(
        ("model_context_window_exceeded", "token_limit", "context_length_exceeded"), "length"
    ),
    **dict.fromkeys(("content_filter", "sensitive", "safety", "refusal"), "content_filter"),
    **dict.fromkeys(("recitation", "prohibited_content", "guardrail_intervened"), "content_filter"),
    **dict.fromkeys(("content_filtered", "blocklist", "spii"), "content_filter"),
    **dict.fromkeys(("tool_calls", "function_call", "tool_call", "tool_use"), "tool_calls"),
}
_FAILURES = (
    "fail",
    "unexpected",
    "error",
    "abort",
    "insufficient_system_resource",
    "malformed",
    "cancel",
    "timeout",
)

_CHUNK_FIELDS = {"id", "object", "created", "model", "choices", "usage", "obfuscation", "p"}
_CONSTANT_FIELDS = ("created", "system_fingerprint", "service_tier", "provider")
_PLAIN_CHUNK = _CHUNK_FIELDS | set(_CONSTANT_FIELDS)
_CHOICE_FIELDS = {"index", "delta", "message", "finish_reason"}
_PLAIN_CHOICE = {"index", "delta", "finish_reason", "logprobs"}
_DELTA_FIELDS = {
    *("role", "content", "refusal", "tool_calls", "function_call", "index"),
    *("reasoning", "reasoning_content"),
}
_CALL_FIELDS = {"index", "id", "type", "function", "custom"}
_LINE_FEED = ord("\n")  # searching bytes for a number is the quickest form
_MEDIA = ("audio", "images")
_CALL_STATE = ("extra_content", "thought_signature")


class ChatReader(Reader):
    """Reads one Chat reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._copies = context.same_wire and client_streams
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

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if self._saw_choice and not self._reasons and self._plain(document, source, out):
            return
        if document.get("error") or document.get("object") == "error":
            raise provider_error(document)
        choices = objects(document.get("choices"))
        if "choices" not in document and any(map(document.get, ("message", "msg", "detail"))):
            raise provider_error(document)
        if (status := mapping(document.get("base_resp"))).get("status_code"):
            raise provider_error({"message": status.get("status_msg")})
        if not self._started and (choices or document.get("id")):
            self._start(document, out)
        self._read_extras(document, out)
        if choices and not self._saw_choice:
            self.single_document = self._is_whole(document, choices[0])
        for position, choice in enumerate(choices):
            self._read_choice(choice, position, out)
        usage = document.get("usage") or mapping(document.get("x_groq")).get("usage")
        if type(usage) is dict:
            read = openai_usage.read_usage(usage, "prompt_tokens", "completion_tokens", self.ledger)
            read.raw = usage if self.same_wire else None
            out.append(read)
            self._has_usage = True
        if self.single_document and not self.streamed:
            self.advance(Saw.END)

    def _plain(self, document: Json, source: bytes, out: list[ProviderEvent]) -> bool:
        """The fast path, for a chunk that holds only text or only a piece of a call."""
        try:
            (choice,) = document["choices"]
            delta = choice["delta"]
            if not (
                len(delta) == 1
                and choice["index"] == self._choice == 0
                and not (choice.get("finish_reason") or choice.get("logprobs"))
                and not document.get("usage")
                and document.keys() <= _PLAIN_CHUNK
                and choice.keys() <= _PLAIN_CHOICE
            ):
                return False
            text = delta.get("content")
            calls = delta.get("tool_calls")
        except (AttributeError, KeyError, TypeError, ValueError):
            return False
        if type(text) is str and text:
            self._streamed.add("content")
            copy = self._copies and document.get("object") == "chat.completion.chunk"
            out.append(
                TextDelta(
                    text, b"data: %b\n\n" % source if copy and _LINE_FEED not in source else b""
                )
            )
        elif type(calls) is list and calls:
            self._streamed.add("tool_calls")
            self._read_calls(calls, out)
        else:
            return False
        return True

    def _is_whole(self, document: Json, choice: Json) -> bool:
        if not choice.get("message") or _has_content(mapping(choice.get("delta"))):
            return False
        piecewise = self.streamed or "delta" in choice or "chunk" in string(document.get("object"))
        return bool(choice.get("finish_reason")) or not piecewise

    def _start(self, document: Json, out: list[ProviderEvent]) -> None:
        self._started = True
        constants = {name: document[name] for name in _CONSTANT_FIELDS if name in document}
        raw = constants if self.same_wire else None
        out.append(Start(string(document.get("id")), string(document.get("model")), raw))
        self._extras.update(constants)

    def _read_extras(self, document: Json, out: list[ProviderEvent]) -> None:
        if timings := mapping(document.get("timings")):
            self.generated_tokens = count(timings.get("predicted_n"))
            cached = count(timings.get("cache_n"))
            prompt = cached + count(timings.get("prompt_n"))
            self._usage_from_timings = Usage(prompt, self.generated_tokens, cached)
        self.made_progress = self.made_progress or "prompt_progress" in document
        if not self.same_wire or document.keys() <= _CHUNK_FIELDS:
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
        delta, message = mapping(choice.get("delta")), mapping(choice.get("message"))
        self._saw_choice = True
        self._streamed.update(name for name, value in delta.items() if value)
        if message and not _has_content(delta):
            # Beside deltas, a message repeats them. Only what they never held is news.
            delta = message if self.single_document else without(message, *self._streamed)
        before = len(out)
        self._read_delta(delta, out)
        if index in self._reasons and len(out) > before:
            self.advance(Saw.MORE_CONTENT)
        if self.same_wire:
            self._read_choice_extras(choice, delta, out)
        elif any(mapping(delta.get("audio")).values()) or delta.get("images"):
            self.ledger.lose(Loss.OUTPUT_DROPPED, "media")
        if "malformed" in string(choice.get("native_finish_reason")).lower():
            raise broken_call("The provider says that the model's tool call was malformed.")
        if reason := string(choice.get("finish_reason")).lower():
            if reason not in _FINISHES and any(word in reason for word in _FAILURES):
                raise bad_reply(f"The provider ended the reply with '{reason[:64]}'.")
            self._reasons.add(index)
            self.advance(Saw.FINISH_REASON)
            out.append(Finish(_FINISHES.get(reason, "stop")))

    def _read_delta(self, delta: Json, out: list[ProviderEvent]) -> None:
        details = objects(delta.get("reasoning_details"))
        thought = (
            string(delta.get("reasoning_content"))
            or string(delta.get("reasoning"))
            or "".join(string(d.get("text")) or string(d.get("summary")) for d in details)
        )
        if thought:
            if self.same_wire and delta.get("reasoning") and "reasoning" not in self._extras:
                self._extras["reasoning"] = True
                out.append(WireSpecific("mirror", {"name": "reasoning"}))
            out.append(ReasoningDelta(thought))
        if thought or details or "extra_content" in delta or "thought_signature" in delta:
            self._state().take(delta, details, thought)
        content = delta.get("content")
        if type(content) is list:
            _read_parts(content, out)
        elif text := string(content):
            out.append(TextDelta(text))
        if refusal := string(delta.get("refusal")):
            out.append(RefusalDelta(refusal))
        calls = delta.get("tool_calls")
        if calls:
            self._read_calls(calls if type(calls) is list else [calls], out)
        elif any((legacy := mapping(delta.get("function_call"))).values()):
            self.ledger.repair_once(Repair.LEGACY_FUNCTION_CALL)
            self._read_calls([{"index": 0, "function": legacy}], out)

    def _state(self) -> MessageState:
        if self._choice not in self._states:
            keeps_text = self.quirks.replays_reasoning is not None
            self._states[self._choice] = MessageState(keeps_text, self.budget)
        return self._states[self._choice]

    def _read_calls(self, calls: list[Any], out: list[ProviderEvent]) -> None:
        # A live call leaves at once, and the state so far must leave with it.
        if self._states and not self._called:
            self._called = True
            self._flush_state(self._choice, out)
        for position, call in enumerate(calls):
            if type(call) is not dict:
                raise bad_reply("The provider sent a tool call that is not an object.")
            index = position if self.single_document else call.get("index")
            if type(index) is not int:
                index = (
                    int(index)
                    if type(index) is str and len(index) < 9 and index.isdecimal()
                    else None
                )
            if self._choice and index is not None:
                index = (self._choice, index)
            out.append(self._fragment(call, index))

    def _fragment(self, call: Json, index: Any) -> Fragment:
        function = mapping(call.get("function"))
        freeform = any(mapping(call.get("custom")).values()) and not any(function.values())
        if freeform:
            function = mapping(call["custom"])
        elif not function:
            function = call  # some servers leave out the nesting
        arguments = function.get("input" if freeform else "arguments")
        if type(arguments) is not str and arguments is not None:
            self.ledger.repair_once(Repair.ARGUMENTS_OBJECT)
            arguments = text_of(arguments)
        call_id, name = string(call.get("id")), string(function.get("name"))
        fragment = Fragment(
            index, call_id, name, arguments or "", whole=self.single_document, freeform=freeform
        )
        if not call.keys() <= _CALL_FIELDS:
            fragment.state = {key: call[key] for key in _CALL_STATE if call.get(key)} or None
            if self.same_wire and function is not call:
                others = call.keys() - _CALL_FIELDS - set(_CALL_STATE)
                fragment.raw = {key: call[key] for key in call if key in others}
        return fragment

    def _read_choice_extras(self, choice: Json, delta: Json, out: list[ProviderEvent]) -> None:
        if delta.keys() <= _DELTA_FIELDS and choice.keys() <= _CHOICE_FIELDS:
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
        for index in list(self._states):
            self._flush_state(index, out)
        if self._usage_from_timings and not self._has_usage:
            out.append(self._usage_from_timings)


def _has_content(delta: Json) -> bool:
    return any(value for name, value in delta.items() if name != "role")


def _read_parts(parts: list[Any], out: list[ProviderEvent]) -> None:
    for part in parts:
        fields = {"text": part} if type(part) is str else mapping(part)
        thinking = fields.get("thinking")
        if thought := string(thinking) or "".join(string(p.get("text")) for p in objects(thinking)):
            out.append(ReasoningDelta(thought))
        elif text := string(fields.get("text")):
            out.append(TextDelta(text))
        elif refusal := string(fields.get("refusal")):
            out.append(RefusalDelta(refusal))
