"""Reads a provider's Messages reply into events."""

from typing import Any

from gateway.core.errors import broken_call
from gateway.core.events import (
    CUT_REASONS,
    Break,
    Finish,
    Fragment,
    FragmentsEnd,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    Start,
    State,
    TextDelta,
    Usage,
    WireSpecific,
)
from gateway.core.fields import mapping, objects, string, without
from gateway.core.jsontext import Json, dumps, is_object, loads
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.wires.anthropic import search
from gateway.wires.anthropic.plain_delta import Arguments, Text, Thinking, parse_plain_delta
from gateway.wires.anthropic.usage import read_usage
from gateway.wires.errors.read import provider_error
from gateway.wires.reader import (
    CUT_ARGUMENTS,
    Reader,
    Saw,
    second_reply,
)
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

# Blocks that another wire does without, besides the `…_tool_result` of a provider-run tool.
_DROPPED_BLOCKS = (
    *("server_tool_use", "mcp_tool_use", "mcp_tool_listing", "container_upload"),
    *("compaction", "fallback"),
)
_PROSE_FIELDS = ("type", "text", "thinking", "signature", "citations", "cache_control", "index")
_MESSAGE_FIELDS = ("id", "type", "role", "model", "content", "usage")


class _Block:
    def __init__(self, kind: str, key: str) -> None:
        self.kind = kind
        self.key = key
        self.thinking: list[str] = []
        self.signature = ""
        self.has_pieces = False
        self.start = 0  # where its text begins in the answer
        self.citations: list[Json] = []
        self.search: Json = {}  # the block, if it asks for a web search
        self.query: list[str] = []  # the pieces of that one's input


def _piece(delta: Json, name: str) -> Any:
    """The one value of a delta."""
    if (len(delta) != 2 or name not in delta) and (
        others := unknown_keys(delta, ("type", "index", name))
    ):
        raise unreadable("a delta with a field", others[0])
    return delta.get(name)


class MessagesReader(Reader):
    """Reads one Messages reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._blocks: dict[Any, _Block] = {}
        self._opened = 0
        self._usage: Json = {}
        self._started = False
        self._answer_size = 0  # in characters
        self._searches: dict[str, Json] = {}  # the blocks that await their results, by id

    def read_plain(self, source: bytes, out: list[ProviderEvent]) -> bool:
        try:
            event = parse_plain_delta(source)
            block, delta = self._blocks[event.index], event.delta
        except (ValueError, KeyError, RecursionError):  # it skips any value to find the type
            return False
        if type(delta) is Text and block.kind == "text":
            self._say(delta.text, out)
        elif type(delta) is Thinking and delta.thinking:
            self._think(block, delta.thinking, out)
        elif type(delta) is Arguments and block.kind == "tool_use":
            self._arguments(block, delta.partial_json, out)
        else:
            return False
        return True

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if "type" not in document and not document.get("error"):
            document = unwrapped(document, "content")
        kind = document.get("type")
        if kind == "content_block_delta":
            self._delta(document.get("index"), one_object(document.get("delta"), "a delta"), out)
        elif kind == "content_block_start":
            self._open(
                document.get("index"), one_object(document.get("content_block"), "a block"), out
            )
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
        elif any(filled(document.get(name)) for name in ("delta", "content_block", "choices")):
            raise unreadable("an event", kind)
        self.object_arguments.check(source)

    def _message(self, message: Json, out: list[ProviderEvent]) -> None:
        if self._opened:
            raise second_reply()
        self._started = True
        raw = without(message, *_MESSAGE_FIELDS) if self.same_wire else None
        start = Start(string(message.get("id")), string(message.get("model")), raw)
        out.append(start)
        start.usage = self._read_usage(message, out)
        if message.get("tool_calls"):
            raise unreadable("a tool call under a field", "tool_calls")
        blocks = content_parts(message.get("content"))
        cut = read_finish(message.get("stop_reason")) in CUT_REASONS
        if cut and blocks and blocks[-1].get("type") == "tool_use":
            blocks[-1] = {**without(blocks[-1], *ARGUMENT_KEYS), "input": CUT_ARGUMENTS}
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
        prose = kind in ("text", "thinking") and not self.same_wire
        if prose and (others := unknown_keys(block, _PROSE_FIELDS)):
            raise unreadable("a block with a field", others[0])
        if kind == "text":
            opened.start = self._answer_size
            for citation in objects(block.get("citations")):
                self._cite(opened, citation, out)
            self._say(token(block.get("text")), out)
        elif kind == "thinking":
            self._think(opened, token(block.get("thinking", block.get("text"))), out)
            opened.signature = string(block.get("signature"))
        elif kind == "redacted_thinking":
            out.append(State({"type": kind, "data": string(block.get("data"))}))
        elif kind == "tool_use":
            out.append(self._call(opened.key, block))
        elif self.same_wire and kind not in ("tool_call", "function_call", "function"):
            out.append(WireSpecific("block_start", block, content=True))
        else:
            self._open_other(opened, block, out)

    def _open_other(self, opened: _Block, block: Json, out: list[ProviderEvent]) -> None:
        """Reads, for another wire, a block that is neither prose nor a call."""
        kind, source = opened.kind, mapping(block.get("source"))
        if search.is_use(block):
            opened.search = block
        elif kind == search.RESULT:
            self.budget.hold(len(dumps(block)))
            use = self._searches.pop(string(block.get("tool_use_id")), {})
            out.append(search.read_blocks(use, block))
        elif kind == "image" and (source.get("data") or source.get("url")):
            mime = string(source.get("media_type")) or "image/png"
            out.append(MediaOutput(mime, string(source.get("data")), string(source.get("url"))))
        elif kind in _DROPPED_BLOCKS or kind.endswith("_tool_result"):
            self.ledger.lose(Loss.OUTPUT_DROPPED, kind)
        else:
            raise unreadable("a block", kind)

    def _say(self, text: str, out: list[ProviderEvent]) -> None:
        if text:
            self._answer_size += len(text)
            out.append(TextDelta(text))

    def _cite(self, block: _Block, citation: Json, out: list[ProviderEvent]) -> None:
        """A citation covers its whole block, so another wire gets it at the block's end."""
        if self.same_wire:
            delta = {"type": "citations_delta", "citation": citation}
            out.append(WireSpecific("text_delta", delta))
        else:
            self.made_progress = True
            self.budget.hold(len(dumps(citation)))
            block.citations.append(citation)

    def _call(self, key: str, block: Json) -> Fragment:
        call_id, name = string(block.get("id")), string(block.get("name"))
        if not name:
            raise broken_call("The provider sent a tool call with no name.")
        field, arguments = arguments_in(block)
        if field not in ("", "input"):
            self.ledger.repair(Repair.ARGUMENTS_MISPLACED)
        self.object_arguments.seen |= bool(mapping(arguments))
        raw = without(block, "type", "id", "name", *ARGUMENT_KEYS) if self.same_wire else None
        if raw is None:
            refuse_unknown_fields(block)
        return Fragment(key, call_id, name, argument_text(arguments), whole=True, raw=raw)

    def _delta(self, index: Any, delta: Json, out: list[ProviderEvent]) -> None:
        kind, block = delta.get("type"), self._blocks.get(index)
        if kind == "text_delta":
            text = token(_piece(delta, "text"))
            if block and block.kind == "tool_use" and not block.has_pieces and "{" in text:
                raise broken_call("Text that may be a tool call's arguments came inside the call.")
            self._say(text, out)
        elif kind == "input_json_delta" and (
            block is None or block.kind in ("tool_use", "text", "thinking", "redacted_thinking")
        ):
            self._arguments(block, argument_text(_piece(delta, "partial_json")), out)
        elif kind in ("thinking_delta", "signature_delta"):
            block = block or self._blocks.setdefault(index, _Block("thinking", ""))
            if others := unknown_keys(delta, ("type", "thinking", "signature", "estimated_tokens")):
                raise unreadable("a delta with a field", others[0])
            self._think(block, token(delta.get("thinking")), out)
            piece = string(delta.get("signature"))
            self.budget.hold(len(piece))
            block.signature = (
                piece if piece.startswith(block.signature) else block.signature + piece
            )
        elif self.same_wire and block and block.kind != "tool_use":
            out.append(WireSpecific("text_delta" if block.kind == "text" else "block_delta", delta))
        elif block and kind == "citations_delta":
            self._cite(block, mapping(delta.get("citation")), out)
        elif block and block.search:
            block.query.append(string(delta.get("partial_json")))
            self.budget.hold(len(block.query[-1]))
            self.made_progress = True
        elif (
            kind == "citations_delta"
            or not unknown_keys(delta, ("type",))
            or (block and block.kind not in ("tool_use", "text", "thinking"))
        ):
            self.made_progress = True
        else:
            raise unreadable("a delta", kind)

    def _arguments(self, block: _Block | None, text: str, out: list[ProviderEvent]) -> None:
        if block is None or block.kind != "tool_use":
            calls = [other for other in self._blocks.values() if other.kind == "tool_use"]
            if not text:
                return
            if len(calls) != 1:
                raise broken_call("A tool call fragment belongs to no open call.")
            self.ledger.repair_once(Repair.ARGUMENTS_MISPLACED)
            block = calls[0]
        block.has_pieces = block.has_pieces or bool(text)
        out.append(Fragment(block.key, arguments=text))

    def _think(self, block: _Block, text: str, out: list[ProviderEvent]) -> None:
        self.made_progress = True
        if text:
            out.append(ReasoningDelta(text))
            self.budget.hold(len(text))
            block.thinking.append(text)  # the signature is good only together with the text

    def _stop(self, index: Any, out: list[ProviderEvent]) -> None:
        block = self._blocks.pop(index, None)
        if block is None:
            return
        if block.kind == "tool_use":
            out.append(FragmentsEnd(block.key))
            return
        if block.search:
            text = "".join(block.query)
            use = {**block.search, "input": loads(text)} if is_object(text) else block.search
            self._searches[string(use.get("id"))] = use
        for given in block.citations:
            if citation := search.read_citation(given, block.start, self._answer_size):
                out.append(citation)
            else:
                self.ledger.lose(Loss.OUTPUT_DROPPED, "citation")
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
        event = read_usage(usage, self.ledger, same_wire=self.same_wire)
        out.append(event)
        return event

    def _finish(self, delta: Json, rest: Json, out: list[ProviderEvent]) -> None:
        if reason := read_finish(delta.get("stop_reason")):
            self.advance(Saw.FINISH_REASON)
            if delta["stop_reason"] == "pause_turn" and not self.same_wire:
                reason = "length"  # a long search was stopped halfway, which is no answer
            raw = {**rest, "delta": delta} if self.same_wire else None
            is_pause = self.same_wire and delta["stop_reason"] in ("pause_turn", "compaction")
            out.append(Finish(reason, raw, is_pause=is_pause))

    def close(self, out: list[ProviderEvent]) -> None:
        for index in [i for i, block in self._blocks.items() if block.kind != "tool_use"]:
            self._stop(index, out)
