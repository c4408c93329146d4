"""Reads a provider's Responses reply into events."""

from itertools import accumulate
from typing import Any

from gateway.core.errors import Fault, GatewayError, bad_reply, broken_call
from gateway.core.events import (
    COMMENTARY_BEGINS,
    COMMENTARY_ENDS,
    CUT_REASONS,
    Break,
    Finish,
    FinishReason,
    Fragment,
    FragmentsEnd,
    Logprobs,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    RefusalDelta,
    Start,
    State,
    TextDelta,
    WireSpecific,
)
from gateway.core.fields import mapping, objects, string, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.wires.errors.read import provider_error
from gateway.wires.openai_responses import hosted
from gateway.wires.openai_responses.reply_items import (
    CALLS,
    PROSE,
    TRACES,
    Item,
    arguments_of,
    delta_of,
    is_trace,
    text_of_part,
)
from gateway.wires.openai_responses.usage import read_usage
from gateway.wires.reader import Reader, Saw, second_reply
from gateway.wires.shared.finishes import read_finish
from gateway.wires.shared.openai_extras import read_citations, read_tokens
from gateway.wires.shared.reply_values import (
    ARGUMENT_KEYS,
    argument_text,
    arguments_in,
    content_parts,
    every_object,
    filled,
    one_object,
    refuse_unknown_fields,
    token,
    unreadable,
    unwrapped,
)

# The events that stream text, with the type of the item and of the part that they fill.
_TEXTS = {
    "response.output_text": ("message", "output_text"),
    "response.refusal": ("message", "refusal"),
    "response.reasoning_summary_text": ("reasoning", "summary_text"),
    "response.reasoning_text": ("reasoning", "reasoning_text"),
    "response.reasoning": ("reasoning", "reasoning_text"),
}
_ARGUMENTS = {
    "response.function_call_arguments": "function_call",
    "response.custom_tool_call_input": "custom_tool_call",
}
_PARTS = ("response.content_part", "response.reasoning_summary_part")
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class ResponsesReader(Reader):
    """Reads one Responses reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._needs_providers_history = context.needs_providers_history
        self._started = False
        self._items: list[Item] = []
        self._known: dict[Any, Item | None] = {}  # by output index, item id and call id
        self._latest: dict[str, Item] = {}  # by type
        self._thought = False  # the next part of reasoning starts a new paragraph
        self._awaits_signature = False
        self._call_was_cut = False
        self._awaits_client = False
        self._wants_json = context.wants_json
        self._answer_size = 0  # in characters
        self._speaking: Item | None = None  # the latest message, unless its text ended in a space

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if "type" not in document and "output" not in document and not document.get("error"):
            document = unwrapped(document, "output")
        kind = string(document.get("type"))
        family, _, step = kind.rpartition(".")
        if family in _TEXTS:
            self._text_event(document, *_TEXTS[family], step, out)
        elif family in _ARGUMENTS:
            self._arguments_event(document, _ARGUMENTS[family], step, out)
        elif family == "response.output_item":
            self._item_event(document, step, out)
        elif family in _PARTS:
            self._part_event(document, step, out)
        elif kind == "error" or document.get("error"):
            raise provider_error(document)
        elif kind in _ENDS:
            self._end(mapping(document.get("response")), step, out)
        elif kind in ("response.created", "response.in_progress", "response.queued"):
            if step == "created" and self._started and self._items:
                raise second_reply()
            self._start(mapping(document.get("response")), out)
        elif "output" in document and not kind:
            self.single_document = True
            self._end(document, "completed", out)
        elif kind not in ("", "keepalive", "ping") and kind.isprintable():
            self._other_event(document, out)
        elif any(filled(document.get(name)) for name in ("delta", "item", "choices")):
            raise unreadable("an event", kind)
        self.object_arguments.check(source)

    def _start(self, response: Json, out: list[ProviderEvent]) -> None:
        if not self._started:
            self._started = True
            has_ignored = response.get("store") is False and not response.get(
                "previous_response_id"
            )
            if self._needs_providers_history and has_ignored:
                raise _history_not_kept()
            raw = without(response, "output", "usage", "status") if self.same_wire else None
            out.append(Start(string(response.get("id")), string(response.get("model")), raw))

    def _find(self, event: Json, kind: str = "") -> Item | None:
        """Ids change with each event on some servers, and others send no index."""
        item = mapping(event.get("item"))
        keys = (
            event.get("item_id"),
            item.get("id"),
            event.get("output_index"),
            item.get("call_id"),
        )
        by_key = (self._known.get(key) for key in keys if type(key) in (int, str))
        fitting = [found for found in by_key if found and kind in ("", found.kind)]
        return fitting[0] if fitting else None

    def _open(self, event: Json, item: Json, out: list[ProviderEvent]) -> Item:
        kind = string(item.get("type"))
        opened = self._latest[kind] = Item(kind, f"item {len(self._items)}")
        opened.is_commentary = item.get("phase") == "commentary"
        self.budget.hold(128)
        self._items.append(opened)
        if type(event.get("output_index")) is int:
            self._known[event["output_index"]] = opened
        for key in filter(None, (string(item.get("id")), string(item.get("call_id")))):
            # An id that two items share tells nothing about either.
            self._known[key] = opened if self._known.get(key, opened) is opened else None
        if kind in CALLS:
            out.append(self._fragment(opened, item))
        elif self.same_wire and kind not in ("tool_call", "tool_use", "function"):
            if opened.is_commentary and self._wants_json:
                out.append(WireSpecific(COMMENTARY_BEGINS, {}))
            self._awaits_client |= kind not in PROSE and not is_trace(item)
            name = "item" if kind in PROSE else "other_added"
            out.append(WireSpecific(name, item, opened.key, content=kind not in PROSE))
        elif kind not in PROSE:
            if not is_trace(item):
                raise unreadable("an item", kind)
            if kind not in (hosted.SEARCH_ITEM, hosted.IMAGE_ITEM):
                self.ledger.lose(Loss.OUTPUT_DROPPED, kind)
        return opened

    def _fragment(self, call: Item, item: Json) -> Fragment:
        """The first id and name stand: some servers change the id with each event."""
        known = ("type", "call_id", "name", "status", *ARGUMENT_KEYS)
        raw = without(item, *known) if self.same_wire else None
        if raw is None:
            refuse_unknown_fields(item)
        self.object_arguments.seen |= type(arguments_in(item)[1]) is dict
        call_id = "" if call.call_id else string(item.get("call_id"))
        name = string(item.get("name"))
        if call.name and name != call.name and ("{" in name or name not in call.name):
            raise broken_call("A tool call came with two different names.")
        name = "" if call.name else name
        call.call_id, call.name = call.call_id or call_id, call.name or name
        call.arguments = arguments_of(item) or call.arguments
        freeform = call.kind == "custom_tool_call"
        return Fragment(
            call.key, call_id, name, arguments_of(item), whole=True, freeform=freeform, raw=raw
        )

    def _item_event(self, event: Json, step: str, out: list[ProviderEvent]) -> None:
        self.made_progress = True
        item = one_object(event.get("item"), "an item")
        kind = string(item.get("type"))
        if step == "added":
            self._open(event, item, out)
            return
        found = self._find(event, kind)
        if found is None and (latest := self._latest.get(kind)) and not latest.done:
            found = None if kind in CALLS and "output_index" in event else latest
        if found and found.done and kind in CALLS:
            same_call = string(item.get("call_id")) == found.call_id and found.could_be(item)
            found = found if same_call else None
        self._close(found or self._open(event, item, out), item, out)

    def _text_event(
        self, event: Json, kind: str, part: str, step: str, out: list[ProviderEvent]
    ) -> None:
        item = self._find(event, kind) or self._latest.get(kind)
        item = item or self._open(event, {"type": kind}, out)
        if step == "delta":
            self._emit(item, part, token(delta_of(event)), out)
            if self.same_wire and event.get("logprobs"):
                out.append(WireSpecific("logprobs", {"logprobs": event["logprobs"]}))
            elif event.get("logprobs"):
                item.has_logprobs = True
                out.append(Logprobs(read_tokens(event["logprobs"])))
        elif step == "done":
            if not item.part_sent and not item.done:
                self._emit(item, part, token(event.get("text", event.get("refusal"))), out)
            item.part_sent = False

    def _emit(self, item: Item, part: str, text: str, out: list[ProviderEvent]) -> None:
        if not text:
            return
        item.sent += len(text)
        # Other wires have no phases, and commentary would spoil a JSON answer there.
        is_aside = item.is_commentary and self._wants_json and not self.same_wire
        if item.kind == "reasoning" or part == "reasoning_text" or is_aside:
            new_paragraph = self._thought and not item.part_sent and not self.same_wire
            out.append(ReasoningDelta("\n\n" + text if new_paragraph else text))
            self._thought = True
        elif part == "refusal":
            out.append(RefusalDelta(text))
        else:
            out.append(TextDelta(text if self.same_wire else self._in_answer(item, text)))
        item.part_sent = True

    def _in_answer(self, item: Item, text: str) -> str:
        """Other wires have one text, in which each message begins a new paragraph."""
        runs_on = self._speaking not in (None, item) and not text[0].isspace()
        gap = "\n\n" if runs_on and not self._wants_json else ""
        if not item.part_sent:
            item.part_start = self._answer_size + len(gap)
        self._answer_size += len(gap) + len(text)
        self._speaking = None if text[-1].isspace() else item
        return gap + text

    def _part_event(self, event: Json, step: str, out: list[ProviderEvent]) -> None:
        if self.same_wire and (part := mapping(event.get("part"))):
            out.append(WireSpecific("part", part) if step == "added" else Break(part))

    def _arguments_event(self, event: Json, kind: str, step: str, out: list[ProviderEvent]) -> None:
        call = self._find(event, kind)
        if call is None:
            unfinished = [item for item in self._items if item.kind == kind and not item.done]
            if len(unfinished) > 1:
                raise broken_call("A tool call fragment fits more than one call.")
            call = unfinished[0] if unfinished else self._open(event, {"type": kind}, out)
            if type(event.get("item_id")) is str:
                self._known[event["item_id"]] = call
        text = argument_text(delta_of(event)) if step == "delta" else arguments_of(event)
        call.sent += len(text) if step == "delta" else 0
        out.append(Fragment(call.key, arguments=text, whole=step != "delta"))

    def _other_event(self, event: Json, out: list[ProviderEvent]) -> None:
        self.made_progress = True
        item = self._find(event)
        # A provider-run tool streams its input under names of its own, and so does audio.
        family = event["type"].removeprefix("response.")
        is_of_trace = family.startswith((*TRACES, "audio"))
        is_ours = item.kind in (*PROSE, *CALLS) if item else not self.same_wire
        if (
            is_ours
            and not is_of_trace
            and any(filled(event.get(n)) for n in ("delta", "arguments"))
        ):
            raise unreadable("an event", event["type"])
        if not self.same_wire:
            message = item or self._latest.get("message")
            if family == "output_text.annotation.added" and message:
                message.citations += 1
                out += read_citations([event.get("annotation")], message.part_start, self.ledger)
            elif family == "audio.delta":
                out.append(MediaOutput("audio/pcm", string(event.get("delta"))))
        elif family == "output_text.annotation.added":
            out.append(WireSpecific("annotation", mapping(event.get("annotation"))))
        elif item is None or item.kind not in (*PROSE, *CALLS):
            out.append(WireSpecific("other_event", event, item and item.key))

    def _close(self, opened: Item, item: Json, out: list[ProviderEvent]) -> None:
        first, opened.done = not opened.done, True
        if opened.kind in CALLS:
            self._close_call(opened, item, first, out)
        elif opened.kind not in PROSE:
            if self.same_wire and first:
                out.append(WireSpecific("other_done", item, opened.key))
            elif not self.same_wire and not opened.sent:
                self._close_trace(opened, item, out)
        else:
            if first or not opened.sent:
                self._fill_in(opened, item, out)
            if opened.kind == "reasoning":
                self._sign(opened, item, out)
            if first:
                out.append(Break(item if self.same_wire else None))
            if first and opened.is_commentary and self._wants_json and self.same_wire:
                out.append(WireSpecific(COMMENTARY_ENDS, {}))

    def _close_trace(self, opened: Item, item: Json, out: list[ProviderEvent]) -> None:
        if opened.kind == hosted.SEARCH_ITEM:
            opened.sent = 1
            out.append(hosted.read_search_item(item))
        elif opened.kind == hosted.IMAGE_ITEM and (image := hosted.read_image_item(item)):
            opened.sent = 1
            out.append(image)

    def _close_call(self, call: Item, item: Json, first: bool, out: list[ProviderEvent]) -> None:
        fragment = self._fragment(call, item)
        if (
            first
            and not call.sent
            and not self.single_document
            and fragment.arguments not in ("", "{}")
        ):
            self.ledger.repair(Repair.ARGUMENTS_LATE)
        out.append(fragment)
        # Free text cannot show that it was cut, and missing arguments may yet come at the end.
        status = item.get("status")
        self._call_was_cut = status == "incomplete"
        sure = status == "completed" if fragment.freeform else status != "incomplete"
        if sure and (call.sent or call.arguments) and not self._awaits_signature:
            out.append(FragmentsEnd(call.key))

    def _fill_in(self, opened: Item, item: Json, out: list[ProviderEvent]) -> None:
        """Text that was never streamed."""
        summary = content_parts(item.get("summary"), "summary_text")
        usual = "output_text" if opened.kind == "message" else "reasoning_text"
        content = content_parts(item.get("content", item.get("text")), usual)
        if item.get("tool_calls"):
            raise unreadable("a tool call under a field", "tool_calls")
        parts = summary + content if self.same_wire else summary or content
        texts = [text_of_part(part, self.same_wire) for part in parts]
        starts = []  # of the parts, in the answer
        if not opened.sent:
            for part, text in zip(parts, texts, strict=True):
                opened.part_sent = False
                out += [WireSpecific("part", part)] if self.same_wire and text else []
                self._emit(opened, string(part.get("type")), text, out)
                out += [Break(part)] if self.same_wire and text else []
                starts.append(opened.part_start)
        elif opened.kind == "message":
            self._emit(opened, "output_text", "".join(texts)[opened.sent :], out)
            starts = list(accumulate(map(len, texts), initial=self._answer_size - opened.sent))
        if opened.kind == "message" and not self.same_wire:
            self._fill_in_extras(opened, list(zip(parts, starts, strict=False)), out)

    def _fill_in_extras(
        self, message: Item, parts: list[tuple[Json, int]], out: list[ProviderEvent]
    ) -> None:
        """The citations and log probabilities that were never streamed."""
        notes = [
            (note, start) for part, start in parts for note in objects(part.get("annotations"))
        ]
        for note, start in notes[message.citations :]:
            out += read_citations([note], start, self.ledger)
        tokens = [token for part, _ in parts for token in read_tokens(part.get("logprobs"))]
        if tokens and not message.has_logprobs:
            out.append(Logprobs(tokens))
        message.citations, message.has_logprobs = len(notes), True

    def _sign(self, opened: Item, item: Json, out: list[ProviderEvent]) -> None:
        blob = string(item.get("encrypted_content"))
        if opened.signed:
            return
        # The blob may come only with the final response, and a call must not leave without it.
        # Between equal wires the client gets the item itself, and the state serves only a re-ask.
        self._awaits_signature, opened.signed = not blob and not self.same_wire, bool(blob)
        if blob:
            state: Json = {"type": "reasoning", "id": item.get("id"), "summary": []}
            out.append(State({**state, "encrypted_content": blob}))

    def _end(self, response: Json, step: str, out: list[ProviderEvent]) -> None:
        status = string(response.get("status")) or step
        if response.get("error") or "failed" in (status, step):
            raise provider_error(response)
        self._start(response, out)
        if status == "cancelled" or (status in ("queued", "in_progress") and not self._relays()):
            raise bad_reply(f"The provider's response is {status}, and has no answer.")
        self._match_final_output(every_object(response.get("output"), "an item"), out)
        if usage := mapping(response.get("usage")):
            read = read_usage(response, [item.kind for item in self._items], self.ledger)
            read.raw = usage if self.same_wire else None
            out.append(read)
        reason: FinishReason = "tool_calls" if self._latest.keys() & set(CALLS) else "stop"
        cause = mapping(response.get("incomplete_details")).get("reason")
        normal = status in ("queued", "in_progress") or read_finish(status) not in CUT_REASONS
        if cause or step == "incomplete" or self._call_was_cut or not normal:
            reason = "content_filter" if cause == "content_filter" else "length"
        raw = response if self.same_wire else None
        out.append(Finish(reason, raw, is_pause=self._awaits_client))
        self.advance(Saw.END)

    def _relays(self) -> bool:
        """A background response is the whole answer, for a client that can poll it."""
        return self.same_wire and self.single_document and not self.client_streams

    def _match_final_output(self, output: list[Json], out: list[ProviderEvent]) -> None:
        """Matches items by id where it is known, and the rest in order, type by type."""
        matches: dict[int, Item] = {}
        claimed: set[Item] = set()
        for position, item in enumerate(output):
            found = self._find({"item": item}, string(item.get("type")))
            if found and found not in claimed:
                matches[position] = found
                claimed.add(found)
        unclaimed: dict[str, list[Item]] = {}
        for opened in reversed(self._items):
            if opened not in claimed:
                unclaimed.setdefault(opened.kind, []).append(opened)
        for position, item in enumerate(output):
            found, alike = matches.get(position), unclaimed.get(string(item.get("type")))
            if found is None and alike and alike[-1].could_be(item):
                found = alike.pop()
            self._close(found or self._open({}, item, out), item, out)


def _history_not_kept() -> GatewayError:
    message = "The previous response was not found: neither the gateway nor its provider keeps it."
    param, code = "previous_response_id", "previous_response_not_found"
    return GatewayError(Fault.UNSUPPORTED, 400, message, param=param, code=code)
