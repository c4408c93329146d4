"""Writes events as a Chat reply for a client."""

import secrets
import time
from typing import Any, assert_never

from gateway.core.errors import GatewayError, broken_call
from gateway.core.events import (
    PROGRESS,
    Break,
    CallClose,
    CallOpen,
    CallText,
    Choice,
    Citation,
    ClientEvent,
    Finish,
    Logprobs,
    MediaOutput,
    ReasoningDelta,
    RefusalDelta,
    Search,
    Signature,
    Start,
    State,
    TextDelta,
    ToolCall,
    Usage,
    WireSpecific,
)
from gateway.core.fields import mapping
from gateway.core.jsontext import Json, dumps
from gateway.core.prompt import Prompt
from gateway.wires.openai_chat.fold import FoldedChoice
from gateway.wires.shared import openai, openai_usage
from gateway.wires.shared.openai_extras import write_citation, write_tokens
from gateway.wires.writer import Writer

# Chat marks no block's end, shows a search only by its citations, and keeps state in the call id.
_UNWRITTEN = (Start, Break, CallClose, State, Signature, Search)
_CHUNK = b'%b[{"index":%d,"delta":%b,"finish_reason":null}]}\n\n'
_TEXT_CHUNK = b'%b[{"index":%d,"delta":{"content":%b},"finish_reason":null}]}\n\n'


class ChatWriter(Writer):
    """Writes one Chat reply, as a stream or as one document."""

    slot = "id"

    def __init__(self, prompt: Prompt, model: str) -> None:
        body = prompt.body
        self._model = model
        self._wants_usage = bool(mapping(body.get("stream_options")).get("include_usage"))
        self._legacy = bool(body.get("functions")) and not body.get("tools")
        self.takes_one_call = self._legacy
        self._head: Json = {}
        self._prefix = b""  # a chunk, up to its choices
        self._copies = True  # upstream frames have this reply's id
        self._out: list[bytes] = []
        self._choice = 0
        self._calls: list[int] = []  # how many each choice has had; one entry a role sent
        self._list_lengths: dict[tuple[int, str], int] = {}
        self._extras: Json = {}  # for the next chunk
        self._reasoning_names = ["reasoning_content"]
        self._usage: Usage | None = None
        self._has_audio = False

    def _start(self, start: Start, kind: str) -> None:
        self._head = {
            "id": start.id or f"chatcmpl-{secrets.token_hex(12)}",
            "object": kind,
            "created": int(time.time()),
            "model": start.model or self._model,
            **(start.raw or {}),
        }

    def write_prose(self, prose: TextDelta | ReasoningDelta) -> bytes:
        if self._extras or len(self._calls) <= self._choice:
            return self.write([prose])
        if type(prose) is TextDelta:
            return self._text(prose)
        if prose.written:
            return prose.written
        delta = dict.fromkeys(self._reasoning_names, prose.text)
        return _CHUNK % (self._prefix, self._choice, dumps(delta))

    def write(self, events: list[ClientEvent]) -> bytes:
        out = self._out = []
        for event in events:
            if not self._prefix:
                self._start(event if type(event) is Start else Start(), "chat.completion.chunk")
                self._prefix = b'data: %b,"choices":' % dumps(self._head)[:-1]
            elif type(event) is Start:
                self._copies, self._choice = False, 0
            while len(self._calls) <= self._choice:
                self._chunk({"role": "assistant", "content": ""}, index=len(self._calls))
                self._calls.append(0)
            self._write(event)
        self._out = []
        return b"".join(out)

    def _write(self, event: ClientEvent) -> None:
        if type(event) is TextDelta:
            if self._extras:
                self._chunk({"content": event.text})
            else:
                self._out.append(self._text(event))
        elif type(event) is ReasoningDelta:
            self._chunk(dict.fromkeys(self._reasoning_names, event.text))
        elif type(event) is WireSpecific:
            self._write_specific(event)
        elif type(event) is RefusalDelta:
            self._chunk({"refusal": event.text})
        elif type(event) is ToolCall:
            self._open_call(event)
        elif type(event) is CallOpen:
            self._open_call(event.call)
        elif type(event) is CallText:
            self._call_delta({"function": {"arguments": event.text}})
        elif type(event) is Finish:
            self._chunk({}, {"finish_reason": self._finish_reason(event)})
        elif type(event) is Choice:
            self._choice = event.index
        elif type(event) is Usage:
            self._usage = event
        elif isinstance(event, MediaOutput | Citation | Logprobs):
            self._write_specific(self._as_fields(event))
        elif not isinstance(event, _UNWRITTEN):
            assert_never(event)

    def _text(self, text: TextDelta) -> bytes:
        if text.source and self._copies:
            return text.source
        return _TEXT_CHUNK % (self._prefix, self._choice, dumps(text.text))

    def _chunk(self, delta: Json, more: Json | None = None, index: int | None = None) -> None:
        index = self._choice if index is None else index
        if more or self._extras:
            self._send([{"index": index, "delta": delta, "finish_reason": None, **(more or {})}])
        else:
            self._out.append(_CHUNK % (self._prefix, index, dumps(delta)))

    def _send(self, choices: list[Json]) -> None:
        rest = b"," + dumps(self._extras)[1:] if self._extras else b"}"
        self._extras = {}
        self._out.append(b"%b%b%b\n\n" % (self._prefix, dumps(choices), rest))

    def _open_call(self, call: ToolCall) -> None:
        self._calls[self._choice] += 1
        self._check_legacy(self._calls[self._choice])
        self._call_delta(_call(call))

    def _check_legacy(self, calls: int) -> None:
        if self._legacy and calls > 1:
            raise broken_call("The model made several calls, and `functions` carries only one.")

    def _call_delta(self, fields: Json) -> None:
        if self._legacy:
            self._chunk({"function_call": fields["function"]})
        else:
            self._chunk({"tool_calls": [{"index": self._calls[self._choice] - 1, **fields}]})

    def _finish_reason(self, finish: Finish) -> str:
        return "function_call" if self._legacy and finish.reason == "tool_calls" else finish.reason

    def _as_fields(self, extra: MediaOutput | Citation | Logprobs) -> WireSpecific:
        """The fields in which a provider of this wire would have sent it."""
        if isinstance(extra, Logprobs):
            logprobs = {"content": write_tokens(extra.tokens), "refusal": None}
            return WireSpecific("choice", {"logprobs": logprobs})
        if isinstance(extra, Citation):
            annotation = {"type": "url_citation", "url_citation": write_citation(extra)}
            return WireSpecific("delta", {"annotations": [annotation]})
        if extra.mime.startswith("audio/"):
            audio: Json = {"data": extra.data}
            if not self._has_audio:  # the SDKs would join these, if they came with each piece
                audio |= {"id": f"audio_{secrets.token_hex(12)}", "transcript": "", "expires_at": 0}
                audio["mime_type"], self._has_audio = extra.mime, True
            return WireSpecific("delta", {"audio": audio})
        url = extra.url or f"data:{extra.mime};base64,{extra.data}"
        return WireSpecific("delta", {"images": [{"type": "image_url", "image_url": {"url": url}}]})

    def _write_specific(self, specific: WireSpecific) -> None:
        if specific.kind == "delta":
            self._chunk({name: self._indexed(name, value) for name, value in specific.data.items()})
        elif specific.kind == "choice":
            self._chunk({}, specific.data)
        elif specific.kind == "mirror":
            self._reasoning_names = ["reasoning_content", specific.data["name"]]
        else:
            self._extras.update(specific.data)
            if specific.kind == PROGRESS:
                self._chunk({})

    def _indexed(self, name: str, value: Any) -> Any:
        """The SDK's accumulator crashes on a list entry that has no index."""
        if type(value) is not list:
            return value
        entries = []
        for entry in value:
            if type(entry) is dict and type(entry.get("index")) is not int:
                key = (self._choice, name)
                self._list_lengths[key] = self._list_lengths.get(key, 0) + 1
                entry = {**entry, "index": self._list_lengths[key] - 1}
            entries.append(entry)
        return entries

    def end(self) -> bytes:
        self._out = []
        if self._wants_usage and self._usage:
            self._extras["usage"] = _usage(self._usage)
            self._send([])
        return b"".join([*self._out, b"data: [DONE]\n\n"])

    def fail(self, error: GatewayError) -> list[bytes]:
        return [b"data: %b\n\n" % dumps(openai.write_error(error))]

    def keepalive(self, start: Start | None) -> bytes:
        return b": keep-alive\n\n"

    def fold(self, events: list[ClientEvent]) -> Json:
        first = events[0]
        self._start(first if type(first) is Start else Start(), "chat.completion")
        choices = {0: FoldedChoice()}
        choice = choices[0]
        for event in events:
            if type(event) is TextDelta:
                choice.add_text("content", event.text)
            elif type(event) is Finish:
                choice.fields["finish_reason"] = self._finish_reason(event)
            elif type(event) is Usage:
                self._usage = event
            elif isinstance(event, _UNWRITTEN):
                pass
            elif type(event) is ReasoningDelta:
                for name in self._reasoning_names:
                    choice.add_text(name, event.text)
            elif type(event) is RefusalDelta:
                choice.add_text("refusal", event.text)
            elif type(event) is ToolCall:
                choice.calls.append(_call(event))
                self._check_legacy(len(choice.calls))
            elif type(event) is Choice:
                choice = choices.setdefault(event.index, FoldedChoice())
            elif type(event) is WireSpecific:
                if event.kind in ("delta", "choice"):
                    choice.add_extras(event)
                elif event.kind != PROGRESS:
                    self._write_specific(event)
            elif isinstance(event, MediaOutput | Citation | Logprobs):
                choice.add_extras(self._as_fields(event))
            elif type(event) is CallOpen or type(event) is CallText:
                raise AssertionError("only a stream has live calls")
            else:
                assert_never(event)
        reply = self._head
        reply["choices"] = [choices[i].written(i, self._legacy) for i in sorted(choices)]
        if self._usage:
            reply["usage"] = _usage(self._usage)
        reply.update(self._extras)
        return reply


def holds_media(media: MediaOutput) -> bool:
    return media.mime.startswith("image/") or (media.mime.startswith("audio/") and not media.url)


def _usage(usage: Usage) -> Json:
    return openai_usage.write_usage(usage, "prompt_tokens", "completion_tokens")


def _call(call: ToolCall) -> Json:
    kind, field = ("custom", "input") if call.kind == "custom" else ("function", "arguments")
    written = {"id": call.id, "type": kind, kind: {"name": call.name, field: call.arguments}}
    return {**written, **(call.raw or {}), **(call.state or {})}
