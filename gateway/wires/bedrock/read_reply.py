"""Reads a provider's Converse reply into events."""

from typing import Any

from gateway.core.errors import broken_call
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
)
from gateway.core.fields import count, mapping, objects, string
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Loss
from gateway.core.prompt import AttemptContext
from gateway.wires.shared.errors import provider_error
from gateway.wires.shared.reader import CUT_ARGUMENTS, Reader, Saw

_FINISHES: dict[str, FinishReason] = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_PROVIDER_RUN = ""  # in place of a call's key


class ConverseReader(Reader):
    """Reads one Converse reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._calls: dict[Any, str] = {}  # open calls, by block index
        self._count = 0
        self._thinking: list[str] = []
        self._signature = ""

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if "output" in document:
            self._read_whole(document, out)
            return
        if "error" in document or "message" in document:
            raise provider_error(document)
        for kind, payload in document.items():
            event = mapping(payload)
            index = event.get("contentBlockIndex")
            if kind == "contentBlockDelta":
                self._delta(index, mapping(event.get("delta")), out)
            elif kind == "contentBlockStart":
                self._open(index, mapping(event.get("start")), out)
            elif kind == "contentBlockStop":
                self._stop(index, out)
            elif kind == "messageStart":
                out.append(Start())
            elif kind == "messageStop":
                self._finish(event, out)
            elif kind == "metadata":
                self._usage(event, out)
                if self.has_finish_reason:
                    self.advance(Saw.END)
            elif kind.endswith("Exception"):
                raise provider_error({"error": event, "__type": kind})

    def _read_whole(self, reply: Json, out: list[ProviderEvent]) -> None:
        self.single_document = True
        self.advance(Saw.END)
        out.append(Start())
        message = mapping(mapping(reply["output"]).get("message"))
        blocks = objects(message.get("content"))
        cut = _FINISHES.get(string(reply.get("stopReason"))) in CUT_REASONS
        for index, block in enumerate(blocks):
            self._open(index, block, out)
            if call := mapping(block.get("toolUse")):
                partial = cut and block is blocks[-1]
                block = {
                    "toolUse": {"input": CUT_ARGUMENTS if partial else text_of(call.get("input"))}
                }
            elif thought := mapping(mapping(block.get("reasoningContent")).get("reasoningText")):
                block = {"reasoningContent": thought}
            elif cited := objects(mapping(block.get("citationsContent")).get("content")):
                block = {"text": "".join(string(piece.get("text")) for piece in cited)}
            self._delta(index, block, out)
            self._stop(index, out)
        self._usage(reply, out)
        self._finish(reply, out)

    def _open(self, index: Any, start: Json, out: list[ProviderEvent]) -> None:
        call = mapping(start.get("toolUse"))
        if call.get("type") == "server_tool_use":
            self._calls[index] = _PROVIDER_RUN
            self.ledger.lose(Loss.OUTPUT_DROPPED, "server_tool_use")
        elif call:
            if not string(call.get("name")):
                raise broken_call("The provider sent a tool call with no name.")
            self._count += 1
            key = self._calls[index] = f"call {self._count}"
            out.append(Fragment(key, string(call.get("toolUseId")), call["name"]))
        elif "image" in start:
            self.ledger.lose(Loss.OUTPUT_DROPPED, "image")

    def _delta(self, index: Any, delta: Json, out: list[ProviderEvent]) -> None:
        self.made_progress = True
        if text := string(delta.get("text")):
            out.append(TextDelta(text))
        elif "toolUse" in delta:
            if index not in self._calls:
                raise broken_call("A tool call fragment belongs to no open call.")
            if key := self._calls[index]:
                out.append(Fragment(key, arguments=string(mapping(delta["toolUse"]).get("input"))))
        elif thought := mapping(delta.get("reasoningContent")):
            text, signature = string(thought.get("text")), string(thought.get("signature"))
            self.budget.hold(len(text) + len(signature))
            self._signature += signature
            if text:
                self._thinking.append(text)
                out.append(ReasoningDelta(text))
            if redacted := string(thought.get("redactedContent")):
                out.append(State({"reasoningContent": {"redactedContent": redacted}}))

    def _stop(self, index: Any, out: list[ProviderEvent]) -> None:
        if key := self._calls.pop(index, None):
            out.append(FragmentsEnd(key))
        if self._signature:
            signed = {"text": "".join(self._thinking), "signature": self._signature}
            out += [State({"reasoningContent": {"reasoningText": signed}}), Break()]
        self._thinking, self._signature = [], ""

    def _finish(self, event: Json, out: list[ProviderEvent]) -> None:
        reason = string(event.get("stopReason"))
        if reason.startswith("malformed_"):
            raise broken_call(f"The provider ended the reply with '{reason[:64]}'.")
        self.advance(Saw.FINISH_REASON)
        if reason:
            out.append(Finish(_FINISHES.get(reason, "stop")))

    def _usage(self, holder: Json, out: list[ProviderEvent]) -> None:
        if usage := mapping(holder.get("usage")):
            read, write = (count(usage.get(f"cache{way}InputTokens")) for way in ("Read", "Write"))
            total_input = count(usage.get("inputTokens")) + read + write
            out.append(Usage(total_input, count(usage.get("outputTokens")), read, write))
