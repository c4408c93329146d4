"""Reads a provider's Messages reply into events."""

from typing import Any

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import (
    CUT_REASONS,
    Break,
    Finish,
    FinishReason,
    Fragment,
    FragmentsEnd,
    ProviderEvent,
    ReasoningDelta,
    Start,
    State,
    TextDelta,
    Usage,
    WireSpecific,
)
from gateway.core.fields import count, mapping, objects, string, without
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Loss
from gateway.core.prompt import AttemptContext
from gateway.wires.shared.errors import provider_error
from gateway.wires.shared.reader import CUT_ARGUMENTS, Reader, Saw

_FINISHES: dict[str, FinishReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_MESSAGE_FIELDS = ("id", "type", "role", "model", "content", "usage")


class _Block:
    def __init__(self, kind: str, key: str) -> None:
        self.kind = kind
        self.key = key
        self.thinking: list[str] = []
        self.signature = ""


class MessagesReader(Reader):
    """Reads one Messages reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._blocks: dict[Any, _Block] = {}
        self._opened = 0
        self._usage: Json = {}
        self._started = False

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        kind = document.get("type")
        if kind == "content_block_delta":
            self._delta(document.get("index"), mapping(document.get("delta")), out)
        elif kind == "content_block_start":
            self._open(document.get("index"), mapping(document.get("content_block")), out)
        elif kind == "content_block_stop":
            self._stop(document.get("index"), out)
        elif kind == "message_start":
            self._message(mapping(document.get("message")), out)
        elif kind == "message_delta":
            self._read_usage(document, out)
            rest = without(document, "type", "delta", "usage")
            self._finish(mapping(document.get("delta")), rest, out)
        elif kind == "message_stop":
            unclosed = any(block.kind == "tool_use" for block in self._blocks.values())
            if self._started and (self.has_finish_reason or not unclosed):
                self.advance(Saw.END)
        elif kind == "error" or document.get("error"):
            raise provider_error(document)
        elif kind == "message" or "content" in document:
            self.single_document = True
            self.advance(Saw.END)
            self._message(document, out)
        elif kind != "ping" and self.same_wire and type(kind) is str and kind.isidentifier():
            out.append(WireSpecific("event", document))

    def _message(self, message: Json, out: list[ProviderEvent]) -> None:
        if self._opened:
            raise bad_reply("The provider began a second message in the middle of the first.")
        self._started = True
        raw = without(message, *_MESSAGE_FIELDS) if self.same_wire else None
        start = Start(string(message.get("id")), string(message.get("model")), raw)
        out.append(start)
        start.usage = self._read_usage(message, out)
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if string(content) else objects(content)
        cut = _FINISHES.get(string(message.get("stop_reason"))) in CUT_REASONS
        if cut and blocks and blocks[-1].get("type") == "tool_use":
            blocks[-1] = {**blocks[-1], "input": CUT_ARGUMENTS}
        for block in blocks:
            self._open(None, block, out)
            self._stop(None, out)
        stop = {name: value for name, value in message.items() if name.startswith("stop_")}
        self._finish(stop, {}, out)

    def _open(self, index: Any, block: Json, out: list[ProviderEvent]) -> None:
        self._stop(index, out)
        self._opened += 1
        self.budget.hold(64)
        kind = string(block.get("type"))
        opened = self._blocks[index] = _Block(kind, f"block {self._opened}")
        if kind == "text":
            for citation in objects(block.get("citations")) if self.same_wire else ():
                out.append(
                    WireSpecific("text_delta", {"type": "citations_delta", "citation": citation})
                )
            if text := string(block.get("text")):
                out.append(TextDelta(text))
        elif kind == "thinking":
            self._think(opened, string(block.get("thinking")), out)
            opened.signature = string(block.get("signature"))
        elif kind == "redacted_thinking":
            out.append(State({"type": kind, "data": string(block.get("data"))}))
        elif kind == "tool_use":
            given = block.get("input")
            arguments = given if type(given) is str else "" if given is None else text_of(given)
            raw = without(block, "type", "id", "name", "input") if self.same_wire else None
            call_id, name = string(block.get("id")), string(block.get("name"))
            if not name:
                raise broken_call("The provider sent a tool call with no name.")
            out.append(Fragment(opened.key, call_id, name, arguments, whole=True, raw=raw))
        elif self.same_wire:
            out.append(WireSpecific("block_start", block, content=True))
        else:
            self.ledger.lose(Loss.OUTPUT_DROPPED, kind)

    def _delta(self, index: Any, delta: Json, out: list[ProviderEvent]) -> None:
        kind, block = delta.get("type"), self._blocks.get(index)
        if kind == "text_delta":
            if text := string(delta.get("text")):
                out.append(TextDelta(text))
        elif kind == "input_json_delta" and (block is None or block.kind == "tool_use"):
            if block is None:
                raise broken_call("A tool call fragment belongs to no open call.")
            out.append(Fragment(block.key, arguments=string(delta.get("partial_json"))))
        elif kind in ("thinking_delta", "signature_delta"):
            block = block or self._blocks.setdefault(index, _Block("thinking", ""))
            self._think(block, string(delta.get("thinking")), out)
            piece = string(delta.get("signature"))
            self.budget.hold(len(piece))
            block.signature = (
                piece if piece.startswith(block.signature) else block.signature + piece
            )
        elif self.same_wire and block and block.kind != "tool_use":
            out.append(WireSpecific("text_delta" if block.kind == "text" else "block_delta", delta))
        else:
            self.made_progress = True

    def _think(self, block: _Block, text: str, out: list[ProviderEvent]) -> None:
        self.made_progress = True
        if text:
            out.append(ReasoningDelta(text))
            if not self.same_wire:  # the signature is good only together with the text
                self.budget.hold(len(text))
                block.thinking.append(text)

    def _stop(self, index: Any, out: list[ProviderEvent]) -> None:
        block = self._blocks.pop(index, None)
        if block is None:
            return
        if block.kind == "tool_use":
            out.append(FragmentsEnd(block.key))
            return
        if block.signature:
            thinking = "".join(block.thinking)
            out.append(
                State({"type": "thinking", "thinking": thinking, "signature": block.signature})
            )
        if self.same_wire or block.kind == "thinking":
            out.append(Break())

    def _read_usage(self, holder: Json, out: list[ProviderEvent]) -> Usage | None:
        given = mapping(holder.get("usage"))
        if not given:
            return None
        # Later counts replace earlier ones, but some servers send a zero for "unchanged".
        usage = self._usage = {
            **self._usage,
            **{name: value for name, value in given.items() if value or name not in self._usage},
        }
        read, write = (
            count(usage.get(f"cache_{way}_input_tokens")) for way in ("read", "creation")
        )
        thinking = count(mapping(usage.get("output_tokens_details")).get("thinking_tokens"))
        total_input, output = (
            count(usage.get("input_tokens")) + read + write,
            usage.get("output_tokens"),
        )
        event = Usage(
            total_input, count(output), read, write, thinking, usage if self.same_wire else None
        )
        out.append(event)
        return event

    def _finish(self, delta: Json, rest: Json, out: list[ProviderEvent]) -> None:
        reason = string(delta.get("stop_reason"))
        if reason == "schema_enforcement_failed":
            raise broken_call("The provider could not make the output match its schema.")
        if reason == "server_timeout":
            raise bad_reply("The provider ended the reply with 'server_timeout'.")
        if reason:
            self.advance(Saw.FINISH_REASON)
            raw = {**rest, "delta": delta} if self.same_wire else None
            out.append(Finish(_FINISHES.get(reason, "stop"), raw))

    def close(self, out: list[ProviderEvent]) -> None:
        for index in [i for i, block in self._blocks.items() if block.kind != "tool_use"]:
            self._stop(index, out)
