"""Writes events as a Responses reply for a client."""

import time
from collections.abc import Callable
from itertools import dropwhile
from typing import assert_never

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
    MediaOutput,
    ReasoningDelta,
    RefusalDelta,
    Search,
    Signature,
    Start,
    State,
    TextDelta,
    Token,
    ToolCall,
    Usage,
    WireSpecific,
)
from gateway.core.fields import mapping, objects, string, without
from gateway.core.jsontext import Json
from gateway.core.prompt import AttemptContext, Prompt, Tool
from gateway.wires.openai_responses import echo, hosted
from gateway.wires.openai_responses.event_stream import EventStream
from gateway.wires.openai_responses.ids import mint
from gateway.wires.openai_responses.output import PARTS, Output
from gateway.wires.shared import openai, openai_usage
from gateway.wires.shared.openai_extras import write_citation, write_tokens
from gateway.wires.writer import Writer

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesWriter(Writer):
    """Writes one Responses reply, as a stream or as one document."""

    keeps_reply = True

    def __init__(self, prompt: Prompt, model: str) -> None:
        body = prompt.body
        keeps_blobs = "reasoning.encrypted_content" in (body.get("include") or ())
        self.slot = "block" if keeps_blobs else "id"
        self.claim_id: Callable[[str], bool] | None = None
        self.is_kept_by_provider = False
        self.is_interrupted = False
        self._streams = prompt.stream
        self.response: Json = {
            "id": mint("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "model": model,
            "error": None,
            "incomplete_details": None,
            **echo.settings_of(body),
        }
        self._prompt = echo.PromptEcho(body)
        self._started = False
        self._events = EventStream(is_on=prompt.stream)
        self._output = Output(self._events)
        self._usage: Usage | None = None
        self._reasoning_part = "summary_text"
        self._citations: list[Citation] = []  # they wait for a text to go on
        self._tokens: list[Token] = []  # likewise, as a stage may be holding theirs back

    def begin_attempt(
        self, context: AttemptContext, left_out: list[Tool], input_tokens: Callable[[], int]
    ) -> None:
        self._prompt.left_out = {string(mapping(tool.raw).get("type")) for tool in left_out}

    def _start(self, start: Start | None) -> None:
        if self._started:
            return
        self._started = True
        if start and start.raw:
            self._adopt(start.raw)
            if start.id and self._may_keep(start.id):
                self.response["id"] = start.id
        self._events.send("created", {"response": self._snapshot("in_progress", [])})
        if self._streams:
            # A provider of this wire repeats the prompt here, and will again at the end.
            self.response = without(self.response, *echo.PROMPT_FIELDS)
            self._prompt.put_away()
        self._events.send("in_progress", {"response": self._snapshot("in_progress", [])})

    def _may_keep(self, own_id: str) -> bool:
        """A provider that keeps nothing may ignore its id when it comes back, and lose the history."""
        if self.claim_id is None or self.response["background"]:
            return True
        return self.is_kept_by_provider and self.claim_id(own_id)

    def _adopt(self, own: Json) -> None:
        """Takes what a provider of this wire says of its response, in place of the request's words."""
        if "store" in own:
            self.is_kept_by_provider = own["store"] is True
        self.response = dict.fromkeys(without(own, *echo.PROMPT_FIELDS)) | self.response
        # The gateway stores the response itself, under the ids that its client knows.
        named = ("previous_response_id",) if self.response["previous_response_id"] else ()
        self.response.update(echo.completed(without(own, "id", "store", *named)))

    @property
    def response_id(self) -> str:
        return string(self.response["id"])

    def document(self) -> Json:
        """The response as it stands."""
        return self._prompt.fields() | self.response

    def finished(self) -> tuple[Json, list[Json]]:
        response = self.document()
        return without(response, "output"), objects(response.get("output"))

    def rename(self) -> None:
        self.response["id"] = mint("resp")

    def mark_not_stored(self) -> None:
        self.response["store"] = False

    def _snapshot(self, status: str, output: list[Json]) -> Json:
        return {"usage": None, **self.document(), "status": status, "output": output}

    def write_prose(self, prose: TextDelta | ReasoningDelta) -> bytes:
        kind = self._reasoning_part if type(prose) is ReasoningDelta else "output_text"
        if self._tokens or self._citations or self._output.part_kind != kind:
            return self.write([prose])
        return self._output.continue_part(prose.text)

    def write(self, events: list[ClientEvent]) -> bytes:
        if events and not self._started:
            self._start(events[0] if type(events[0]) is Start else None)
        for event in events:
            self._write(event)
        return self._events.flush()

    def _write(self, event: ClientEvent) -> None:
        output = self._output
        if type(event) is TextDelta:
            output.add_text("output_text", event.text, self._tokens_of(event.text))
            if self._citations:
                self._cite()
        elif type(event) is ReasoningDelta:
            output.add_text(self._reasoning_part, event.text)
            self._tokens = []
        elif type(event) is RefusalDelta:
            output.add_text("refusal", event.text)
        elif type(event) is ToolCall:
            output.open_call(event)
            output.add_arguments(event.arguments)
            output.close_item()
        elif type(event) is CallOpen:
            output.open_call(event.call)
        elif type(event) is CallText:
            output.add_arguments(event.text)
        elif type(event) is CallClose:
            output.close_item(status="completed" if event.complete else "incomplete")
        elif type(event) is Break:
            ends_part = event.raw and string(event.raw.get("type")) in PARTS
            (output.close_part if ends_part else output.close_item)(event.raw)
        elif type(event) is Signature:
            self._sign(event)
        elif type(event) is WireSpecific:
            self._write_specific(event)
        elif isinstance(event, Extra):
            self._write_extra(event)
        elif type(event) is Usage:
            self._usage = event
        elif type(event) is Finish:
            self._finish(event)
        elif not isinstance(event, Start | Choice | State):  # its own state is in a Break's item
            assert_never(event)

    def _write_extra(self, extra: Extra) -> None:
        output = self._output
        if isinstance(extra, MediaOutput):
            output.add_finished(hosted.write_image_item(extra))
        elif isinstance(extra, Search):
            output.add_finished(hosted.write_search_item(extra))
        elif isinstance(extra, Citation):
            self._citations.append(extra)
            if output.has_open_text:
                self._cite()
        elif output.has_open_text:
            output.add_text("output_text", "", write_tokens(extra.tokens))
        else:
            self._tokens += extra.tokens

    def _tokens_of(self, text: str) -> list[Json] | None:
        """Those that came ahead of this text. Any before its first were reasoning's or a call's."""
        if not self._tokens:
            return None
        waiting, self._tokens = self._tokens, []
        return write_tokens(list(dropwhile(lambda token: not text.startswith(token.text), waiting)))

    def _cite(self) -> None:
        for citation in self._citations:
            cited = write_citation(citation, self._output.part_start)
            self._output.annotate({"type": "url_citation", **cited})
        self._citations = []

    def _sign(self, signature: Signature) -> None:
        sealed = {"encrypted_content": signature.envelope}
        if signature.compaction:
            self._output.add_whole({"id": mint("cmp"), "type": "compaction", **sealed})
            return
        if self._output.kind != "reasoning":
            self._output.open_item("reasoning")
        self._output.close_item({"type": "reasoning", **sealed})

    def _write_specific(self, specific: WireSpecific) -> None:
        output, data = self._output, specific.data
        if specific.kind == "item":
            output.open_item(data["type"], {k: v for k, v in data.items() if v is not None})
        elif specific.kind == "part" and (kind := string(data.get("type"))) in PARTS:
            output.open_part(kind)
            if PARTS[kind][0] == "reasoning":
                self._reasoning_part = kind
        elif specific.kind == "annotation":
            output.annotate(data)
        elif specific.kind == "logprobs":
            output.add_text("output_text", "", objects(data["logprobs"]))
        elif specific.kind == "other_added":
            output.open_other(specific.key, data)
        elif specific.kind == "other_done":
            output.close_other(specific.key, data)
        elif specific.kind == "other_event":
            index = output.index_of_other(specific.key)
            if index is not None or "output_index" not in data:
                self._events.add(dict(data) if index is None else {**data, "output_index": index})

    def _finish(self, finish: Finish) -> None:
        own, cause = finish.raw or {}, _INCOMPLETE.get(finish.reason)
        status = "incomplete" if cause else "completed"
        if self._citations:
            self._output.open_part("output_text")
            self._cite()
        self._output.close_all(status, own)
        self._adopt(own)
        response = self.response
        response["output"] = self._output.items
        if own.get("status") not in ("queued", "in_progress"):
            response["status"] = status
            if status == "completed" and not response["completed_at"]:
                response["completed_at"] = int(time.time())
        if cause and not mapping(own.get("incomplete_details")).get("reason"):
            response["incomplete_details"] = {
                "reason": "interrupted" if self.is_interrupted else cause
            }
        usage = self._usage
        response["usage"] = usage and openai_usage.write_usage(
            usage, "input_tokens", "output_tokens"
        )

    def end(self) -> bytes:
        self._events.send(self.response["status"], {"response": self.document()})
        return self._events.flush()

    def fail(self, error: GatewayError) -> list[bytes]:
        # The Python SDK raises only on a nested `error`, and Codex reads only response.failed.
        self._start(None)
        self.mark_not_stored()
        written = openai.write_error(error)["error"]
        cause = {"code": written["code"] or "server_error", "message": written["message"]}
        self._events.add({"type": "error", **cause, "param": written["param"], "error": written})
        if error.code == "repeating_call":
            # Under any other code, Codex would send the request five times more.
            cause = {**cause, "code": "invalid_prompt"}
        done = [item for item in self._output.items if item is not self._output.item]
        self._events.send(
            "failed", {"response": {**self._snapshot("failed", done), "error": cause}}
        )
        return [self._events.flush()]

    def keepalive(self, start: Start | None) -> bytes:
        # A comment would not reset Codex's idle timer.
        if self._started:
            self._events.send("in_progress", {"response": self._snapshot("in_progress", [])})
        self._start(start)
        return self._events.flush()

    def fold(self, events: list[ClientEvent]) -> Json:
        self.write(events)
        self.response = self.document()  # the same object, which storing may still change
        return self.response
