"""Writes events as a Messages reply for a client."""

import secrets
from collections.abc import Callable
from typing import Protocol, assert_never

from msgspec.structs import replace

from gateway.core.errors import GatewayError
from gateway.core.events import (
    Break,
    CallClose,
    CallOpen,
    CallText,
    Choice,
    Citation,
    ClientEvent,
    Extra,
    Finish,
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
from gateway.core.fields import mapping, without
from gateway.core.jsontext import Json, dumps, embedded, is_object, text_of
from gateway.core.prompt import AttemptContext, Prompt, Tool
from gateway.wires.anthropic import search
from gateway.wires.anthropic.cited_spans import cut_at_spans
from gateway.wires.anthropic.documents import CiteMarks
from gateway.wires.anthropic.errors import write_error
from gateway.wires.writer import Writer

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_DELTA = (
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":%b}\n\n'
)
_THOUGHT = _DELTA.replace(b"%b", b'{"type":"thinking_delta","thinking":%b}')


def _frame(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), dumps(event))


class _Blocks(Protocol):
    def open(self, block: Json) -> None: ...
    def add(self, delta: Json) -> None: ...
    def close(self) -> None: ...


class _StreamedBlocks:
    def __init__(self) -> None:
        self.out: list[bytes] = []
        self.index = -1

    def open(self, block: Json) -> None:
        self.index += 1
        self._send("content_block_start", content_block=block)

    def add(self, delta: Json) -> None:
        self.out.append(_DELTA % (self.index, dumps(delta)))

    def close(self) -> None:
        self._send("content_block_stop")

    def _send(self, kind: str, **fields: Json) -> None:
        self.out.append(_frame({"type": kind, "index": self.index, **fields}))


class _FoldedBlocks:
    def __init__(self) -> None:
        self.content: list[Json] = []
        self._pieces: dict[str, list[str]] = {}

    def open(self, block: Json) -> None:
        self.content.append(dict(block))

    def add(self, delta: Json) -> None:
        for name, value in without(delta, "type").items():
            if name == "citation":
                self.content[-1].setdefault("citations", []).append(value)
            elif type(value) is str:
                self._pieces.setdefault(name, []).append(value)
            else:
                self.content[-1][name] = value

    def close(self) -> None:
        texts = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        arguments = texts.pop("partial_json", "")
        self.content[-1].update(texts)
        if is_object(arguments):
            self.content[-1]["input"] = embedded(arguments)
        self._pieces = {}


class MessagesWriter(Writer):
    """Writes one Messages reply, as a stream or as one document."""

    slot = "block"

    def __init__(self, prompt: Prompt, model: str) -> None:
        # Claude Code drops thinking whose model is not the one that it asked for.
        self._model = model
        self._stream = _StreamedBlocks()
        self._blocks: _Blocks = self._stream
        self._open = ""  # the type of the one open block
        self._started = False
        self._usage = Usage()
        self._finish = Finish("stop")
        self._streams = prompt.stream
        self._estimated_input = 0
        self._searches = 0
        self._citations: list[Citation] = []  # they wait for a text to go on
        self._is_cited = False  # the open text has its sources, so more text needs a new block
        self._is_one_text = prompt.output is not None  # the SDKs parse each block as JSON
        self._answer_size = 0  # in characters
        self._citable = prompt.citable
        self._marks: CiteMarks | None = None

    def begin_attempt(
        self, context: AttemptContext, left_out: list[Tool], input_tokens: Callable[[], int]
    ) -> None:
        if self._streams and not self._estimated_input:
            self._estimated_input = input_tokens()
        if self._citable:
            self._marks = None if context.same_wire else CiteMarks(self._citable, context)

    def _write_all(self, events: list[ClientEvent]) -> None:
        if len(events) > 1 and not self._is_one_text:
            events = cut_at_spans(events, self._answer_size)
        for event in events:
            if type(event) is TextDelta:
                self._answer_size += len(event.text)
        for event in self._marks.run(events) if self._marks else events:
            self._write(event)

    def _first_usage(self, start: Start, events: list[ClientEvent]) -> Usage:
        """Clients size their context by it, so an estimate stands in until the provider counts."""
        usage = start.usage or Usage()
        if usage.input:
            return usage
        counted = next((event.input for event in events if type(event) is Usage), 0)
        size = counted or self._estimated_input
        return replace(usage, input=size, raw=usage.raw and {**usage.raw, "input_tokens": size})

    def _message(self, start: Start) -> Json:
        return {
            "id": start.id
            if start.raw is not None and start.id
            else f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            **(start.raw or {}),
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(start.usage or Usage()),
        }

    def write_prose(self, prose: TextDelta | ReasoningDelta) -> bytes:
        if type(prose) is ReasoningDelta and self._open == "thinking" and self._marks is None:
            return _THOUGHT % (self._stream.index, dumps(prose.text))
        return self.write([prose])

    def write(self, events: list[ClientEvent]) -> bytes:
        out = self._stream.out = []
        if events and not self._started:
            self._started = True
            if self._marks is None:  # Claude cites them itself, and no other target can follow now
                self._citable = []
            start = events[0] if type(events[0]) is Start else Start()
            start = replace(start, usage=self._first_usage(start, events))
            out.append(_frame({"type": "message_start", "message": self._message(start)}))
        self._write_all(events)
        return b"".join(out)

    def _write(self, event: ClientEvent) -> None:
        if type(event) is TextDelta or type(event) is RefusalDelta:
            if self._is_cited and event.text.strip():  # a blank block could not be sent back
                self._leave()
            self._enter("text", text="")
            self._blocks.add({"type": "text_delta", "text": event.text})
            if self._citations:
                self._cite()
        elif type(event) is ReasoningDelta:
            self._enter("thinking", thinking="", signature="")
            self._blocks.add({"type": "thinking_delta", "thinking": event.text})
        elif type(event) is ToolCall:
            for step in (CallOpen(event), CallText(event.arguments), CallClose()):
                self._write(step)
        elif type(event) is CallOpen:
            call = event.call
            block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
            self._begin({**block, **(call.raw or {})})
        elif type(event) is CallText:
            self._blocks.add({"type": "input_json_delta", "partial_json": event.text})
        elif type(event) is Signature:
            # With no reasoning open, it signs an empty block: some clients skip redacted ones.
            self._sign(event.envelope)
        elif type(event) is State:
            self._write_state(event.data)
        elif type(event) is WireSpecific:
            self._write_specific(event)
        elif isinstance(event, Extra):
            self._write_extra(event)
        elif type(event) is Usage:
            self._usage = event
        elif type(event) is Finish:
            if self._citations:
                self._cite()
            self._leave()
            self._finish = event
        elif type(event) is Break or type(event) is CallClose:
            self._leave()
        elif not isinstance(event, Start | Choice):
            assert_never(event)

    def _write_extra(self, extra: Extra) -> None:
        """This dialect cannot ask for log probabilities, and media never get this far."""
        if isinstance(extra, Search):
            self._searches += 1
            use, result = search.write_blocks(extra)
            self._begin({**use, "input": {}})
            self._blocks.add({"type": "input_json_delta", "partial_json": text_of(use["input"])})
            self._begin(result)
            self._leave()
        elif isinstance(extra, Citation):
            self._citations.append(extra)
            if self._open == "text":
                self._cite()
                self._is_cited |= extra.end > extra.start and not self._is_one_text

    def _cite(self) -> None:
        self._enter("text", text="")
        for citation in self._citations:
            self._blocks.add(
                {"type": "citations_delta", "citation": search.write_citation(citation)}
            )
        self._citations = []

    def _write_state(self, block: Json) -> None:
        if block["type"] == "thinking":
            self._sign(block["signature"])
        else:
            self._begin(block)
            self._leave()

    def _write_specific(self, specific: WireSpecific) -> None:
        if specific.kind == "event":
            self._stream.out.append(_frame(specific.data))
        elif specific.kind == "block_start":
            self._begin(specific.data)
        elif specific.kind == "text_delta":
            self._enter("text", text="")
            self._blocks.add(specific.data)
        elif self._open:
            self._blocks.add(specific.data)

    def _sign(self, signature: str) -> None:
        self._enter("thinking", thinking="", signature="")
        self._blocks.add({"type": "signature_delta", "signature": signature})
        self._leave()

    def _enter(self, kind: str, **fields: str) -> None:
        if self._open != kind:
            self._begin({"type": kind, **fields})

    def _begin(self, block: Json) -> None:
        self._leave()
        self._open = str(block.get("type"))
        self._blocks.open(block)

    def _leave(self) -> None:
        if self._open:
            self._open, self._is_cited = "", False
            self._blocks.close()

    def _ending(self) -> Json:
        own = self._finish.raw or {}
        stop = {"stop_reason": _STOP_REASONS[self._finish.reason], "stop_sequence": None}
        if self._finish.stop_sequence and self._finish.reason == "stop":
            stop = {"stop_reason": "stop_sequence", "stop_sequence": self._finish.stop_sequence}
        usage = _usage(self._usage)
        if self._searches:
            usage["server_tool_use"] = {
                "web_search_requests": self._searches,
                "web_fetch_requests": 0,
            }
        return {**own, "delta": {**stop, **mapping(own.get("delta"))}, "usage": usage}

    def end(self) -> bytes:
        return _frame({"type": "message_delta", **self._ending()}) + _frame(
            {"type": "message_stop"}
        )

    def fail(self, error: GatewayError) -> list[bytes]:
        return [_frame(write_error(error))]

    def keepalive(self, start: Start | None) -> bytes:
        return _frame({"type": "ping"}) if self._started else b": keep-alive\n\n"

    def fold(self, events: list[ClientEvent]) -> Json:
        folded = self._blocks = _FoldedBlocks()
        self._write_all(events)
        message = self._message(events[0] if type(events[0]) is Start else Start())
        ending = self._ending()
        return {**message, "content": folded.content, **ending.pop("delta"), **ending}


def _usage(usage: Usage) -> Json:
    if usage.raw is not None:
        return {"input_tokens": 0, "output_tokens": 0, **usage.raw}
    written: Json = {
        "input_tokens": max(0, usage.input - usage.cache_read - usage.cache_write),
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    if usage.reasoning:
        written["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    return written
