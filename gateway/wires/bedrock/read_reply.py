"""Reads a provider's Converse reply into events."""

import base64
from typing import Any

from gateway.core.errors import broken_call
from gateway.core.events import (
    CUT_REASONS,
    Break,
    Citation,
    Finish,
    Fragment,
    FragmentsEnd,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    Source,
    Start,
    State,
    TextDelta,
    Usage,
)
from gateway.core.fields import count, mapping, objects, string, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss
from gateway.core.prompt import AttemptContext
from gateway.wires.errors.read import provider_error
from gateway.wires.reader import (
    CUT_ARGUMENTS,
    Reader,
    Saw,
    second_reply,
)
from gateway.wires.shared.bills import read_bill
from gateway.wires.shared.finishes import read_finish
from gateway.wires.shared.reply_values import (
    ARGUMENT_KEYS,
    argument_text,
    arguments_in,
    content_parts,
    filled,
    one_object,
    refuse_unknown_fields,
    token,
    unknown_keys,
    unreadable,
    unwrapped,
)

_READ = ("text", "toolUse", "reasoningContent", "citationsContent", "citation")
_MEDIA = ("image", "audio", "video")
_DROPPED = ("toolResult", "guardContent", "cachePoint")
_REASONING_FIELDS = ("text", "signature", "redactedContent", "reasoningText")
_PROVIDER_RUN = ""  # in place of a call's key


def _arguments(call: Json) -> str:
    refuse_unknown_fields(call, ("toolUseId",))
    return argument_text(arguments_in(call)[1])


class ConverseReader(Reader):
    """Reads one Converse reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._calls: dict[Any, str] = {}  # open calls, by block index
        self._count = 0
        self._has_content = False
        self._thinking: list[str] = []
        self._signature = ""
        self._answer_size = self._block_start = 0  # in characters
        self._sources: list[Source] = []  # of the open block
        self._media_type = ""  # likewise
        self._media = bytearray()

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if "success" in document or "data" in document:
            document = unwrapped(document, "output")
        if "output" in document:
            self._read_whole(document, out)
            self.object_arguments.seen = self._count > 0
            self.object_arguments.check(source)
            return
        if "error" in document or "message" in document:
            raise provider_error(document)
        for kind, payload in document.items():
            event = mapping(payload)
            index = event.get("contentBlockIndex")
            if kind == "contentBlockDelta":
                self._delta(index, one_object(event.get("delta"), "a delta"), out)
            elif kind == "contentBlockStart":
                self._open(index, one_object(event.get("start"), "a block"), out)
            elif kind == "contentBlockStop":
                self._stop(index, out)
            elif kind == "messageStart":
                if self._has_content:
                    raise second_reply()
                out.append(Start())
            elif kind == "messageStop":
                self._finish(event, out)
            elif kind == "metadata":
                self._usage(event, out)
                if self.has_finish_reason:
                    self.advance(Saw.END)
            elif kind.endswith("Exception"):
                raise provider_error({"error": event, "__type": kind})
            elif any(filled(event.get(name)) for name in ("delta", "start", *_READ)):
                raise unreadable("an event", kind)

    def _read_whole(self, reply: Json, out: list[ProviderEvent]) -> None:
        self.single_document = True
        self.advance(Saw.END)
        out.append(Start())
        message = one_object(mapping(reply["output"]).get("message"), "a message")
        blocks = content_parts(message.get("content"))
        cut = read_finish(reply.get("stopReason")) in CUT_REASONS
        for index, block in enumerate(blocks):
            if cut and block is blocks[-1] and (call := mapping(block.get("toolUse"))):
                block = {
                    **block,
                    "toolUse": {**without(call, *ARGUMENT_KEYS), "input": CUT_ARGUMENTS},
                }
            self._open(index, block, out)
            self._stop(index, out)
        self._usage(reply, out)
        self._finish(reply, out)

    def _open(self, index: Any, start: Json, out: list[ProviderEvent]) -> None:
        """Reads the start of a streamed block, or a whole one."""
        self._read_prose(start, out)
        call = one_object(start.get("toolUse"), "a tool call")
        if call.get("type") == "server_tool_use":
            self._calls[index] = _PROVIDER_RUN
            self.ledger.lose(Loss.OUTPUT_DROPPED, "server_tool_use")
        elif call:
            if not string(call.get("name")):
                raise broken_call("The provider sent a tool call with no name.")
            self._count += 1
            key = self._calls[index] = f"call {self._count}"
            call_id = string(call.get("toolUseId"))
            out.append(Fragment(key, call_id, call["name"], _arguments(call), whole=True))

    def _delta(self, index: Any, delta: Json, out: list[ProviderEvent]) -> None:
        self._read_prose(delta, out)
        if delta.get("toolUse") is not None:
            if index not in self._calls:
                raise broken_call("A tool call fragment belongs to no open call.")
            if key := self._calls[index]:
                arguments = _arguments(one_object(delta["toolUse"], "a tool call"))
                out.append(Fragment(key, arguments=arguments))

    def _read_prose(self, block: Json, out: list[ProviderEvent]) -> None:
        self.made_progress = self._has_content = True
        for name in block:
            if (
                name not in _READ
                and name not in _MEDIA
                and name not in _DROPPED
                and name != "type"
                and filled(block[name])
            ):
                raise unreadable("a block", name)
        cited = mapping(block.get("citationsContent"))
        if text := token(block.get("text")) + token(cited.get("content")):
            self._answer_size += len(text)
            out.append(TextDelta(text))
        if len(block) > 1 or "text" not in block:
            self._read_extras(block, objects(cited.get("citations") or [block.get("citation")]))
        if thought := one_object(block.get("reasoningContent"), "reasoning"):
            thought = {**thought, **one_object(thought.get("reasoningText"), "reasoning")}
            if others := unknown_keys(thought, _REASONING_FIELDS):
                raise unreadable("reasoning with a field", others[0])
            text, signature = token(thought.get("text")), string(thought.get("signature"))
            self.budget.hold(len(text) + len(signature))
            self._signature += signature
            if text:
                self._thinking.append(text)
                out.append(ReasoningDelta(text))
            if redacted := string(thought.get("redactedContent")):
                out.append(State({"reasoningContent": {"redactedContent": redacted}}))

    def _read_extras(self, block: Json, citations: list[Json]) -> None:
        """Gathers a block's sources and media, which leave at its end."""
        for citation in citations:
            if url := string(mapping(mapping(citation.get("location")).get("web")).get("url")):
                self._sources.append(Source(url, string(citation.get("title"))))
                self.budget.hold(len(url) + len(self._sources[-1].title))
            else:
                self.ledger.lose(Loss.OUTPUT_DROPPED, "citation")
        for kind in _MEDIA:
            if media := mapping(block.get(kind)):
                self._media_type = (
                    self._media_type or f"{kind}/{string(media.get('format')) or 'png'}"
                )
                piece = string(mapping(media.get("source")).get("bytes"))
                self.budget.hold(len(piece))
                try:
                    self._media += base64.b64decode(piece)
                except ValueError:
                    raise unreadable("media", kind) from None

    def _stop(self, index: Any, out: list[ProviderEvent]) -> None:
        if key := self._calls.pop(index, None):
            out.append(FragmentsEnd(key))
        if self._signature:
            signed = {"text": "".join(self._thinking), "signature": self._signature}
            out += [State({"reasoningContent": {"reasoningText": signed}}), Break()]
        self._thinking, self._signature = [], ""
        out += [Citation(source, self._block_start, self._answer_size) for source in self._sources]
        self._sources, self._block_start = [], self._answer_size
        if self._media_type:
            if not self._media:
                raise unreadable("media with no bytes", self._media_type)
            out.append(MediaOutput(self._media_type, base64.b64encode(self._media).decode()))
            self._media_type, self._media = "", bytearray()

    def _finish(self, event: Json, out: list[ProviderEvent]) -> None:
        reason = read_finish(event.get("stopReason"))
        self.advance(Saw.FINISH_REASON)
        if reason:
            met_sequence = event.get("stopReason") == "stop_sequence"
            named = string(mapping(event.get("additionalModelResponseFields")).get("stop_sequence"))
            out.append(Finish(reason, stop_sequence=named if met_sequence else None))

    def _usage(self, holder: Json, out: list[ProviderEvent]) -> None:
        if usage := mapping(holder.get("usage")):
            read, write = (count(usage.get(f"cache{way}InputTokens")) for way in ("Read", "Write"))
            total_input = count(usage.get("inputTokens")) + read + write
            bill = read_bill(usage, mapping(holder.get("serviceTier")).get("type"))
            out.append(Usage(total_input, count(usage.get("outputTokens")), read, write, bill=bill))
