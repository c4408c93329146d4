"""Reads a provider's Gemini reply into events."""

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import (
    Choice,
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
from gateway.core.jsontext import Json, dumps, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.wires.gemini.partial_args import PartialArguments
from gateway.wires.shared.errors import provider_error
from gateway.wires.shared.reader import CUT_ARGUMENTS, Reader, Saw

_FILTERED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("MODEL_ARMOR", "ESCALATION", "PUP_LIMITED_DISABLED"),
    *("OTHER", "IMAGE_OTHER", "NO_IMAGE"),  # no reason is given, but it is no normal end
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_FINISHES: dict[str, FinishReason] = {
    **dict.fromkeys(_FILTERED, "content_filter"),
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
}
_BROKEN = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"),
    *("TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE"),
)
_REPLY_FIELDS = ("candidates", "usageMetadata", "responseId", "modelVersion")


class _OpenCall:
    """A candidate's latest call, which nameless parts may go on with."""

    def __init__(self, key: str, name: str) -> None:
        self.key = key
        self.name = name
        self.arguments = PartialArguments()
        self.will_continue = False
        self.reported = False  # the reconciler has its arguments as they now stand


class GeminiReader(Reader):
    """Reads one Gemini reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._started = False
        self._choice = 0
        self._calls: dict[int, _OpenCall] = {}
        self._count = 0

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if document.get("error"):
            raise provider_error(document)
        first = not self._started
        if first:
            self._started = True
            names = string(document.get("responseId")), string(document.get("modelVersion"))
            out.append(Start(*names, {} if self.same_wire else None))
        if self.same_wire and (extras := without(document, *_REPLY_FIELDS)):
            out.append(WireSpecific("reply", extras))
        for position, candidate in enumerate(objects(document.get("candidates"))):
            self._candidate(candidate, position, out)
        if mapping(document.get("promptFeedback")).get("blockReason"):
            self.advance(Saw.FINISH_REASON)
            out.append(Finish("content_filter"))
        usage = mapping(document.get("usageMetadata"))
        if "promptTokenCount" in usage or "totalTokenCount" in usage:
            out.append(self._usage(usage))
        self.single_document = first and self.has_finish_reason

    def _usage(self, usage: Json) -> Usage:
        thoughts = count(usage.get("thoughtsTokenCount"))
        return Usage(
            count(usage.get("promptTokenCount")) + count(usage.get("toolUsePromptTokenCount")),
            count(usage.get("candidatesTokenCount")) + thoughts,
            count(usage.get("cachedContentTokenCount")),
            reasoning=thoughts,
            raw=usage if self.same_wire else None,
        )

    def _candidate(self, candidate: Json, position: int, out: list[ProviderEvent]) -> None:
        index = candidate["index"] if type(candidate.get("index")) is int else position
        if index != self._choice:
            self._choice = index
            out.append(Choice(index))
        for part in objects(mapping(candidate.get("content")).get("parts")):
            if part.get("text"):
                self.advance(Saw.MORE_CONTENT)
            self._part(part, out)
        if self.same_wire and (extras := without(candidate, "index", "content", "finishReason")):
            out.append(WireSpecific("candidate", extras))
        reason = string(candidate.get("finishReason"))
        if reason in _BROKEN:
            raise broken_call(f"{reason}: {string(candidate.get('finishMessage'))[:500]}")
        if reason and reason != "FINISH_REASON_UNSPECIFIED":
            self.advance(Saw.FINISH_REASON)
            if index in self._calls:
                self._end_call(self._calls[index], out, last=True)
            usual: FinishReason = "tool_calls" if index in self._calls else "stop"
            raw = {"finishReason": reason} if self.same_wire else None
            out.append(Finish(_FINISHES.get(reason, usual), raw))

    def _part(self, part: Json, out: list[ProviderEvent]) -> None:
        signature = string(part.get("thoughtSignature"))
        if "functionCall" in part:
            self._call(mapping(part["functionCall"]), signature, part, out)
        elif "text" in part or part.keys() <= {"thought", "thoughtSignature"}:
            if text := string(part.get("text")):
                out.append(ReasoningDelta(text) if part.get("thought") else TextDelta(text))
            if signature:
                out.append(State({"thoughtSignature": signature}))
        elif self.same_wire:
            out.append(WireSpecific("part", part, content=True))
        elif signature and ("toolCall" in part or "toolResponse" in part):
            out.append(State(part))
        else:
            self.made_progress = True
            self.ledger.lose(Loss.OUTPUT_DROPPED, next(iter(part)))
            if signature:
                out.append(State({"thoughtSignature": signature}))

    def _call(self, call: Json, signature: str, part: Json, out: list[ProviderEvent]) -> None:
        name, open_call = string(call.get("name")), self._calls.get(self._choice)
        if (
            open_call
            and open_call.will_continue
            and call.get("partialArgs")
            and name == open_call.name
        ):
            name = ""  # the header again, and not another call
        if name or open_call is None:
            if not name and not any(call.values()):
                return
            if open_call:
                self._end_call(open_call, out)
            self._count += 1
            open_call = self._calls[self._choice] = _OpenCall(f"call {self._count}", name)
        elif call.get("args"):
            self.ledger.repair(Repair.CALL_CONTINUED)
        fragment = Fragment(open_call.key, string(call.get("id")), name)
        if signature:
            fragment.state = {"thoughtSignature": signature}
        if self.same_wire:
            fragment.raw = without(part, "functionCall", "thoughtSignature")
        out.append(fragment)
        self.budget.hold(len(dumps(call)))
        arguments = call.get("args")
        if arguments is not None and type(arguments) is not dict:
            fragment.arguments = arguments if type(arguments) is str else text_of(arguments)
        else:
            open_call.arguments.merge(arguments or {})
        for piece in objects(call.get("partialArgs")):
            open_call.arguments.add(piece)
        open_call.will_continue = call.get("willContinue") is True
        open_call.reported = False

    def _end_call(self, call: _OpenCall, out: list[ProviderEvent], last: bool = False) -> None:
        if not call.reported:
            cut = call.arguments.inside_string or call.will_continue
            text = CUT_ARGUMENTS if cut else text_of(call.arguments.value())
            out.append(Fragment(call.key, arguments=text, whole=True))
            call.reported = True
        if not last:
            out.append(FragmentsEnd(call.key))

    def close(self, out: list[ProviderEvent]) -> None:
        if not self._started:
            raise bad_reply("The provider's reply has no candidates.")
        for index, call in self._calls.items():
            out.append(Choice(index))
            self._end_call(call, out, last=True)
