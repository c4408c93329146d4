"""Writes events as a Gemini reply for a client."""

import secrets
from collections import defaultdict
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
from gateway.core.fields import present
from gateway.core.jsontext import Json, dumps, embedded
from gateway.core.prompt import Prompt
from gateway.wires.gemini import extras
from gateway.wires.gemini.errors import write_error
from gateway.wires.writer import Writer

_FINISH_REASONS = {
    "stop": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
}


class _Candidate:
    def __init__(self) -> None:
        self.parts: list[Json] = []
        self.fields: Json = {}
        self._texts: list[str] = []
        self._thought = False

    def add_text(self, text: str, thought: bool) -> None:
        if thought != self._thought:
            self.flush()
        self._texts.append(text)
        self._thought = thought

    def add(self, part: Json) -> None:
        self.flush()
        self.parts.append(part)

    def sign(self, signature: Json) -> None:
        """A signature goes on the text that it followed, or on an empty text."""
        self._texts.append("")
        self.flush()
        self.parts[-1].update(signature)

    def flush(self) -> None:
        if self._texts:
            self.parts.append(
                present(thought=self._thought or None) | {"text": "".join(self._texts)}
            )
        self._texts, self._thought = [], False

    def written(self, index: int) -> Json:
        self.flush()
        content = {"role": "model", "parts": self.parts or [{"text": ""}]}
        return {"content": content, **self.fields, "index": index}


class GeminiWriter(Writer):
    """Writes one Gemini reply, as a stream or as one document."""

    slot = "signature"

    def __init__(self, prompt: Prompt, model: str) -> None:
        self._head = {"modelVersion": model, "responseId": secrets.token_hex(11)}
        self._choice = 0
        self._groundings: dict[int, extras.Grounding] = defaultdict(extras.Grounding)
        self._as_array = prompt.stream_as_array
        self._separator = b"["
        if self._as_array:
            self.content_type = "application/json"

    def fold(self, events: list[ClientEvent]) -> Json:
        reply: Json = {}
        candidates: dict[int, _Candidate] = {}
        for event in events:
            if type(event) is Start:
                self._head.update(present(modelVersion=event.model, responseId=event.id))
                self._choice = 0
            elif type(event) is Choice:
                self._choice = event.index
            elif type(event) is Usage:
                reply["usageMetadata"] = _usage(event)
            elif type(event) is WireSpecific and event.kind == "reply":
                reply.update(event.data)
            elif isinstance(event, Search | Citation):
                self._groundings[self._choice].add(event)
            elif type(event) is not Break:
                candidate = candidates.setdefault(self._choice, _Candidate())
                _add(event, candidate, self._groundings[self._choice])
        written = [candidates[index].written(index) for index in sorted(candidates)]
        return {"candidates": written, **reply, **self._head} if written or reply else {}

    def write(self, events: list[ClientEvent]) -> bytes:
        chunk = self.fold(events)
        return self._frame(chunk) if chunk else b""

    def _frame(self, document: Json) -> bytes:
        if not self._as_array:
            return b"data: %b\r\n\r\n" % dumps(document)
        separator, self._separator = self._separator, b",\r\n"
        return separator + dumps(document)

    def end(self) -> bytes:
        return b"]" if self._as_array else b""

    def fail(self, error: GatewayError) -> list[bytes]:
        body = write_error(error)
        if self._as_array:
            return [self._frame(body) + self.end()]
        # The AI SDK sees only the event, and Gemini CLI only bare JSON in a chunk of its own.
        return [self._frame(body), dumps(body)]

    def keepalive(self, start: Start | None) -> bytes:
        return b"\r\n\r\n"  # a comment would crash Google's SDKs


def _add(event: ClientEvent, candidate: _Candidate, grounding: extras.Grounding) -> None:
    if isinstance(event, TextDelta | RefusalDelta | ReasoningDelta):
        candidate.add_text(event.text, type(event) is ReasoningDelta)
        if type(event) is TextDelta:
            grounding.answer.add(event.text)
    elif type(event) is MediaOutput:
        by_url = {"fileData": {"mimeType": event.mime, "fileUri": event.url}}
        inline = {"inlineData": {"mimeType": event.mime, "data": event.data}}
        candidate.add(by_url if event.url else inline)
    elif type(event) is Logprobs:
        extras.add_logprobs(candidate.fields, event)
    elif type(event) is ToolCall:
        call = {"id": event.id, "name": event.name, "args": embedded(event.arguments)}
        signed = event.state or present(thoughtSignature=event.signature)
        candidate.add({"functionCall": call, **(event.raw or {}), **signed})
    elif type(event) is State:
        candidate.sign(event.data)
    elif type(event) is Signature:
        candidate.add({"text": "", "thoughtSignature": event.envelope})
    elif type(event) is WireSpecific:
        (candidate.add if event.kind == "part" else candidate.fields.update)(event.data)
    elif type(event) is Finish:
        candidate.fields.update(event.raw or {"finishReason": _FINISH_REASONS[event.reason]})
        candidate.fields.update(grounding.fields())
    elif isinstance(
        event, Start | Choice | Usage | Search | Citation | Break | CallOpen | CallText | CallClose
    ):
        raise AssertionError(f"a candidate has no place for {type(event).__name__}")
    else:
        assert_never(event)


def _usage(usage: Usage) -> Json:
    thoughts = min(usage.reasoning, usage.output)
    return usage.raw or present(
        promptTokenCount=usage.input,
        candidatesTokenCount=usage.output - thoughts,
        totalTokenCount=usage.input + usage.output,
        thoughtsTokenCount=thoughts or None,
        cachedContentTokenCount=usage.cache_read or None,
    )
