"""Reads a provider's Gemini reply into events."""

from collections import defaultdict

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import (
    CUT_REASONS,
    Bill,
    Choice,
    Finish,
    FinishReason,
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
from gateway.core.fields import count, mapping, string, without
from gateway.core.jsontext import Json, dumps, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import AttemptContext
from gateway.core.snapshots import extends
from gateway.wires.errors.read import provider_error
from gateway.wires.gemini import extras
from gateway.wires.gemini.field_names import camel
from gateway.wires.gemini.partial_args import PartialArguments
from gateway.wires.reader import (
    CUT_ARGUMENTS,
    Reader,
    Saw,
    second_reply,
)
from gateway.wires.shared.bills import read_bill
from gateway.wires.shared.finishes import read_finish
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

# Gemini's own words for a filter. The last three give no reason, but are no normal end.
_FILTERED = ("LANGUAGE", "ESCALATION", "PUP_LIMITED_DISABLED", "OTHER", "IMAGE_OTHER", "NO_IMAGE")
_BROKEN = (
    *("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"),
    *("TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE"),
)
_REPLY_FIELDS = ("candidates", "usageMetadata", "responseId", "modelVersion")
_READ_FIELDS = {"text", "thought", "thoughtSignature", "functionCall"}
_SNAKE_CASE = {
    "function_call": "functionCall",
    "thought_signature": "thoughtSignature",
    "inline_data": "inlineData",
}
_MEDIA = ("inlineData", "fileData")
# What another wire does without: the traces of provider-run tools, and a recording's transcript.
_DROPPED_PARTS = {
    *("toolCall", "toolResponse", "executableCode", "codeExecutionResult"),
    "audioTranscription",
}
_PART_METADATA = ("Metadata", "mediaResolution", "mediaProcessing")  # how their names end


class _OpenCall:
    """A candidate's latest call, which nameless parts may go on with."""

    def __init__(self, key: str, name: str, call_id: str) -> None:
        self.id = call_id
        self.key = key
        self.name = name
        self.arguments = PartialArguments()
        self.will_continue = False
        self.has_grown = False  # it came as snapshots, so its arguments cannot show a cut
        self.reported = False  # the reconciler has its arguments as they now stand

    def grows_into(self, arguments: object) -> bool:
        """Whether these arguments are a later snapshot of the call's own."""
        known = self.arguments.value()
        return not self.arguments.inside_string and known != arguments and extends(known, arguments)


class GeminiReader(Reader):
    """Reads one Gemini reply, whether it is streamed or one document."""

    def __init__(self, context: AttemptContext, client_streams: bool) -> None:
        super().__init__(context, client_streams)
        self._started = False
        self._choice = 0
        self._calls: dict[int, _OpenCall] = {}
        self._count = 0
        self._answers: dict[int, extras.AnswerText] = defaultdict(extras.AnswerText)
        self._groundings: dict[int, Json] = {}  # the latest of each candidate, until its end
        self._searches: dict[int, int] = {}  # by candidate
        self._latest_usage: tuple[Usage, Json] | None = None
        self._bill: Bill | None = None
        self._ids: list[str] = []  # of the first document, and of the latest after it

    def read(self, document: Json, source: bytes, out: list[ProviderEvent]) -> None:
        if document.get("error"):
            raise provider_error(document)
        if "candidates" not in document:
            document = unwrapped(document, "candidates")
        self._refuse_second_reply(document)
        first = not self._started
        if first:
            self._started = True
            names = string(document.get("responseId")), string(document.get("modelVersion"))
            counted = self._usage(mapping(document.get("usageMetadata")))
            so_far = Usage(counted.input, cache_read=counted.cache_read)
            out.append(Start(*names, {} if self.same_wire else None, so_far))
        if self.same_wire and (others := without(document, *_REPLY_FIELDS)):
            out.append(WireSpecific("reply", others))
        for position, candidate in enumerate(
            every_object(document.get("candidates"), "a candidate")
        ):
            self._candidate(candidate, position, out)
        self.object_arguments.check(source)
        if mapping(document.get("promptFeedback")).get("blockReason"):
            self.advance(Saw.FINISH_REASON)
            out.append(Finish("content_filter"))
        usage = mapping(document.get("usageMetadata"))
        if "promptTokenCount" in usage or "totalTokenCount" in usage:
            out.append(latest := self._usage(usage))
            self._latest_usage = latest, usage
        if self._latest_usage:  # a search may be told of after it
            latest, usage = self._latest_usage
            if first or self.has_finish_reason:
                self._bill = read_bill(usage, web_searches=sum(self._searches.values()))
            latest.bill = self._bill
        self.single_document = first and self.has_finish_reason

    def _refuse_second_reply(self, document: Json) -> None:
        """Some relays give each chunk a new id, so a change counts only from a steady one."""
        reply_id, ids = string(document.get("responseId")), self._ids
        if not reply_id or not document.get("candidates"):
            return
        steady = len(ids) == 2 and ids[0] == ids[1]
        first_called = len(ids) == 1 and self._count and "functionCall" in text_of(document)
        if (steady or first_called) and reply_id != ids[0]:
            raise second_reply()
        ids[1:] = [reply_id]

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
        content = one_object(candidate.get("content"), "content")
        if others := unknown_keys(content, ("role", "parts")):
            raise unreadable("content with a field", others[0])
        grounding = mapping(candidate.get("groundingMetadata"))
        if type(queries := grounding.get("webSearchQueries")) is list:
            self._searches[index] = max(self._searches.get(index, 0), sum(map(bool, queries)))
        grounding = {} if self.same_wire else grounding
        # A search goes before the answer that it led to, unless that has been streamed already.
        is_whole = bool(candidate.get("finishReason")) and not self._answers[index]
        if grounding and is_whole and (search := extras.read_search(grounding)):
            out.append(search)
        for part in every_object(content.get("parts"), "a part"):
            if part.get("text"):
                self.advance(Saw.MORE_CONTENT)
            self._part(part, out)
        if self.same_wire and (rest := without(candidate, "index", "content", "finishReason")):
            out.append(WireSpecific("candidate", rest))
        if not self.same_wire:
            self._read_extras(candidate, grounding, out, has_searched=bool(grounding) and is_whole)
        reason = string(candidate.get("finishReason"))
        if reason in _BROKEN:
            raise broken_call(f"{reason}: {string(candidate.get('finishMessage'))[:500]}")
        finish: FinishReason | None = (
            "content_filter" if reason in _FILTERED else read_finish(reason)
        )
        if finish:
            self.advance(Saw.FINISH_REASON)
            if index in self._calls:
                call = self._calls[index]
                call.will_continue |= call.has_grown and finish in CUT_REASONS
                self._end_call(call, out, last=True)
                finish = "tool_calls" if finish == "stop" else finish
            raw = {"finishReason": reason} if self.same_wire else None
            out.append(Finish(finish, raw))

    def _read_extras(
        self, candidate: Json, grounding: Json, out: list[ProviderEvent], *, has_searched: bool
    ) -> None:
        index, answer = self._choice, self._answers[self._choice]
        if result := mapping(candidate.get("logprobsResult")):
            out.append(extras.read_logprobs(result))
        if recited := mapping(candidate.get("citationMetadata")):
            out += extras.read_recitations(recited, answer)
        if grounding:
            self._groundings[index] = self._groundings.get(index, {}) | grounding
        if candidate.get("finishReason"):
            self._end_grounding(index, out, has_searched=has_searched)

    def _end_grounding(self, index: int, out: list[ProviderEvent], *, has_searched: bool) -> None:
        grounding = self._groundings.pop(index, {})
        out += extras.read_citations(grounding, self._answers[index])
        if not has_searched and (search := extras.read_search(grounding)):
            out.append(search)

    def _read_media(self, part: Json, out: list[ProviderEvent]) -> None:
        given = camel(mapping(part.get("inlineData") or part.get("fileData")))
        if part.get("thought"):  # a sketch, on the way to the answer
            self.ledger.lose(Loss.OUTPUT_DROPPED, "image in reasoning")
        else:
            mime, data, url = (string(given.get(name)) for name in ("mimeType", "data", "fileUri"))
            out.append(MediaOutput(mime or "application/octet-stream", data, url))

    def _part(self, part: Json, out: list[ProviderEvent]) -> None:
        if not part.keys() <= _READ_FIELDS:
            part = {_SNAKE_CASE.get(name, name): value for name, value in part.items()}
        signature = string(part.get("thoughtSignature"))
        if text := token(part.get("text")):
            out.append(ReasoningDelta(text) if part.get("thought") else TextDelta(text))
            if not (self.same_wire or part.get("thought")):
                self._answers[self._choice].add(text)
        others = [n for n in unknown_keys(part, _READ_FIELDS) if not n.endswith(_PART_METADATA)]
        is_call = part.get("functionCall") is not None
        for name in others:
            passes = self.same_wire and not may_be_call(name, part[name])
            if not passes and name not in _DROPPED_PARTS and name not in _MEDIA:
                raise unreadable("a part", name)
        if is_call:
            self._call(one_object(part["functionCall"], "a tool call"), signature, part, out)
        elif others and self.same_wire:
            out.append(WireSpecific("part", without(part, "text"), content=True))
        elif signature and ("toolCall" in others or "toolResponse" in others):
            out.append(State(without(part, "text")))
        else:
            self.made_progress = self.made_progress or bool(others)
            for name in others:
                if name in _MEDIA:
                    self._read_media(part, out)
                else:
                    self.ledger.lose(Loss.OUTPUT_DROPPED, name)
            if signature:
                out.append(State({"thoughtSignature": signature}))

    def _call(self, call: Json, signature: str, part: Json, out: list[ProviderEvent]) -> None:
        refuse_unknown_fields(call, ("partialArgs", "willContinue"))
        name, call_id = string(call.get("name")), string(call.get("id"))
        field, arguments = arguments_in(call)
        if field not in ("", "args"):
            self.ledger.repair(Repair.ARGUMENTS_MISPLACED)
        open_call = self._calls.get(self._choice)
        if open_call and name == open_call.name:
            if open_call.will_continue and call.get("partialArgs"):
                name = ""  # the header again, and not another call
            elif call_id == open_call.id != "" and open_call.grows_into(arguments):
                self.ledger.repair_once(Repair.ARGUMENTS_CUMULATIVE)
                name, open_call.arguments, open_call.has_grown = "", PartialArguments(), True
        elif open_call and not name and arguments:
            self.ledger.repair(Repair.CALL_CONTINUED)
        if name or open_call is None:
            if not name and not any(call.values()):
                return
            if open_call:
                self._end_call(open_call, out)
            self._count += 1
            open_call = self._calls[self._choice] = _OpenCall(f"call {self._count}", name, call_id)
        fragment = Fragment(open_call.key, call_id, name)
        if signature:
            fragment.state = {"thoughtSignature": signature}
        if self.same_wire:
            fragment.raw = without(part, "functionCall", "thoughtSignature", "text")
        out.append(fragment)
        self.budget.hold(len(dumps(call)))
        if type(arguments) is dict:
            self.object_arguments.seen = True
            open_call.arguments.merge(arguments)
        else:
            fragment.arguments = argument_text(arguments)
        for piece in every_object(call.get("partialArgs"), "a piece of a tool call"):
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
        for index in list(self._groundings):  # they came after the finish reason
            out.append(Choice(index))
            self._end_grounding(index, out, has_searched=False)
        for index, call in self._calls.items():
            out.append(Choice(index))
            self._end_call(call, out, last=True)
