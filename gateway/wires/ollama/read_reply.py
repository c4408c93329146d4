"""Reads a provider's Ollama reply into events."""

from gateway.core import files
from gateway.core.errors import Fault, GatewayError
from gateway.core.events import (
    Finish,
    Fragment,
    FragmentsEnd,
    Logprobs,
    MediaOutput,
    ProviderEvent,
    ReasoningDelta,
    Start,
    TextDelta,
    Usage,
    WireSpecific,
)
from gateway.core.fields import count, string, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Repair
from gateway.core.prompt import AttemptContext, Media
from gateway.wires.errors.read import provider_error
from gateway.wires.ollama.plain_line import parse_plain_line
from gateway.wires.reader import Reader, Saw
from gateway.wires.shared.finishes import read_finish
from gateway.wires.shared.openai_extras import read_tokens
from gateway.wires.shared.reply_values import (
    argument_text,
    arguments_in,
    every_object,
    may_be_call,
    one_object,
    refuse_unknown_fields,
    token,
    unknown_keys,
    unreadable,
    unwrapped,
)

_COUNTS = ("prompt_eval_count", "prompt_eval_cached_count", "eval_count")
_READ_FIELDS = {
    *("model", "created_at", "message", "response", "thinking", "done", "done_reason"),
    *_COUNTS,
}
_PROSE_FIELDS = {"role", "content", "thinking"}
_MESSAGE_FIELDS = {*_PROSE_FIELDS, "tool_calls"}


class OllamaReader(Reader):
    """Reads lines of JSON, of which the last is `done`. A reply that is not streamed is one."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._outgrown_at = context.outgrown_at
        self._started = False
        self._calls = 0

    def read_plain(self, source: bytes, out: list[ProviderEvent]) -> bool:
        try:
            line = parse_plain_line(source)
        except ValueError:
            return False
        if line.done or not self._started:
            return False
        if thinking := line.message.thinking:
            out.append(ReasoningDelta(thinking))
        if text := line.message.content:
            out.append(TextDelta(text))
        return True

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if document.get("error"):
            raise provider_error(document)
        if "done" not in document:
            document = unwrapped(document, "done")
        first, done = not self._started, document.get("done") is True
        if first:
            self._started, self.single_document = True, done
            out.append(Start("", string(document.get("model")), {} if self.same_wire else None))
        if done and (first or not self.client_streams):
            self._refuse_if_outgrown(document)
        if "response" in document or "thinking" in document:  # a completion has no message
            said = {"thinking": document.get("thinking"), "content": document.get("response")}
            self._message(said, source, out)
        self._message(one_object(document.get("message"), "a message"), source, out)
        if not _READ_FIELDS.issuperset(document):
            self._read_extras(document, out)
        if done:
            self._end(document, out)

    def _read_extras(self, document: Json, out: list[ProviderEvent]) -> None:
        for name in unknown_keys(document, _READ_FIELDS):
            if name == "choices" or may_be_call(name, document[name]):
                raise unreadable("a field", name)
        if self.same_wire and (extras := without(document, *_READ_FIELDS)):
            out.append(WireSpecific("reply", extras))
        elif not self.same_wire:
            out += _images(document.get("image"))
            if tokens := read_tokens(document.get("logprobs")):
                out.append(Logprobs(tokens))

    def _refuse_if_outgrown(self, last: Json) -> None:
        """Fails an answer that filled the window, while a larger one can still be tried."""
        used = count(last.get("prompt_eval_count")) + count(last.get("eval_count"))
        if last.get("done_reason") == "length" and 0 < self._outgrown_at <= used:
            message = "The prompt and its answer exceed the context length."
            raise GatewayError(Fault.CONTEXT_OVERFLOW, 400, message)

    def _message(self, message: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if thinking := token(message.get("thinking", "")):
            out.append(ReasoningDelta(thinking))
        if text := token(message.get("content")):
            out.append(TextDelta(text))
        if _PROSE_FIELDS.issuperset(message):
            return
        for name in unknown_keys(message, _MESSAGE_FIELDS):
            if self.same_wire and not may_be_call(name, message[name]):
                out.append(WireSpecific("message", {name: message[name]}, content=True))
            elif name == "images":
                out += _images(message[name])
            else:
                raise unreadable("a message with a field", name)
        calls = every_object(message.get("tool_calls"), "a tool call")
        self.object_arguments.seen = bool(calls)
        self.object_arguments.check(source)
        for call in calls:
            self._call(call, out)

    def _call(self, call: Json, out: list[ProviderEvent]) -> None:
        """Each comes whole. Its own index is no guide, as some versions leave that at 0."""
        function = one_object(call.get("function"), "a tool call")
        refuse_unknown_fields(call, ("function",))
        refuse_unknown_fields(function)
        field, arguments = arguments_in(function, call)
        if field not in ("", "arguments"):
            self.ledger.repair(Repair.ARGUMENTS_MISPLACED)
        self._calls += 1
        key, name = f"call {self._calls}", string(function.get("name") or call.get("name"))
        text = argument_text(arguments)
        out += [Fragment(key, string(call.get("id")), name, text, whole=True), FragmentsEnd(key)]

    def _end(self, last: Json, out: list[ProviderEvent]) -> None:
        finish = read_finish(last.get("done_reason")) or "stop"
        out.append(Finish("tool_calls" if self._calls and finish == "stop" else finish))
        if any(name in last for name in _COUNTS):
            prompt, cached, output = (count(last.get(name)) for name in _COUNTS)
            out.append(Usage(prompt, output, min(cached, prompt)))
        self.advance(Saw.END)


def _images(given: object) -> list[MediaOutput]:
    """They come as bare base64, so only their first bytes show their type."""
    listed = filter(None, map(string, given if type(given) is list else [given]))
    return [MediaOutput(files.true_type(Media("image/png", data)), data) for data in listed]
