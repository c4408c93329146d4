"""Makes a conversation valid for its target, for every dialect and wire alike.

Each rule looks only backwards, or one turn ahead, so adding a turn leaves the earlier ones as
they were: prompt caches hit, and signed reasoning stays valid.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import unsupported
from gateway.core.fields import without
from gateway.core.jsontext import is_object, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import (
    SYSTEM_ROLES,
    AttemptContext,
    Call,
    HistoryRules,
    Media,
    Message,
    Opaque,
    Part,
    Prompt,
    RestoredState,
    Result,
    Text,
    Thought,
)
from gateway.reconcile.identifiers import ToolNames
from gateway.reconcile.request.adapt.images import noted
from gateway.reconcile.request.attachments import fit_media
from gateway.reconcile.request.hosted import with_runnable_tools
from gateway.reconcile.request.needs import account_for_needs
from gateway.reconcile.request.needs_repair import call_ids_if_valid
from gateway.reconcile.request.pairing import Pairing, result_as_text
from gateway.reconcile.request.restore import StateRestorer
from gateway.reconcile.request.tools import fit_tool_choice, fit_tools
from gateway.reconcile.toolbox import DeclaredTools, Toolbox

_COMPACT = (
    "Summarise this conversation so that the work can go on from the summary alone: the goal, "
    "decisions, results so far, the names of files and other details, and what remains."
)


class Repaired(Struct):
    """A prompt that its target will take, and the tools under the names that it knows."""

    prompt: Prompt
    toolbox: Toolbox
    replays_state: bool


def repair_history(prompt: Prompt, context: AttemptContext, rules: HistoryRules) -> Repaired:
    _account_for_reading(prompt, context)
    if not context.same_wire:
        account_for_needs(prompt, context, rules)
        prompt = with_runnable_tools(prompt, context, rules)
    names = ToolNames(prompt.tools, rules.tool_name, flatten=not context.same_wire)
    history, known = _History(prompt, context, rules, names), DeclaredTools()
    choice = fit_tool_choice(prompt, context, names)
    tools = fit_tools(prompt, context, names, known.tools) if prompt.tools else []
    known.callable = bool(known.tools) and (choice is None or choice.mode != "none")

    pattern = context.quirks.call_id_pattern
    call_id = re.compile(pattern) if pattern else rules.call_id
    same_names = {name for name, tool in known.tools.items() if name == tool.name}
    as_text = rules.calls_need_tools and not known.callable
    parses = history.checks_arguments
    messages, replayed = prompt.messages, False
    ids = None if context.stored_state else call_ids_if_valid(messages, call_id, same_names, parses)
    if ids is None:
        restorer = StateRestorer(context, rules)
        messages = [history.fit(message) for message in restorer.restore(messages)]
        pairing = Pairing(context, call_id, by_name=prompt.results_by_name, as_text=as_text)
        messages = pairing.repair([m for m in messages if m.parts or not m.edited], prompt.partial)
        if not (rules.media_in_results and context.quirks.media_in_results):
            messages = history.media_after_results(messages)
        if not rules.media_from_assistant:
            messages = history.media_after_answers(messages)
        ids, replayed = restorer.client_ids, restorer.replayed
    known.used_ids = ids
    if as_text:
        messages, tools = history.without_tool_blocks(messages), []
    fitted = replace(prompt, messages=history.framed(messages), tools=tools, tool_choice=choice)
    return Repaired(fitted, Toolbox(known), replayed)


def _account_for_reading(prompt: Prompt, context: AttemptContext) -> None:
    """Counts what the reader mended. For another wire, refuses or counts what it left unread."""
    for repair in prompt.repairs:
        context.ledger.repair(repair)
    if context.same_wire:
        return
    if prompt.unserved:
        field, message = prompt.unserved
        raise unsupported(f"'{field}'. {message}", field)
    if prompt.essential:
        raise unsupported(f"'{prompt.essential[0]}'", prompt.essential[0])
    for name in dict.fromkeys(prompt.untranslated):
        context.ledger.lose(Loss.SETTING_DROPPED, name)
    for name in dict.fromkeys(prompt.untranslated_fields):
        context.ledger.lose(Loss.MESSAGE_FIELD_DROPPED, name)


class _History:
    def __init__(
        self, prompt: Prompt, context: AttemptContext, rules: HistoryRules, names: ToolNames
    ) -> None:
        self._quirks = context.quirks
        self._same_wire = context.same_wire
        self._ledger = context.ledger
        self._rules = rules
        self._names = names
        # Servers parse earlier arguments even where the wire sends them as a string.
        self.checks_arguments = not (context.same_wire and rules.object_arguments)
        self._drops_blanks = rules.refuses_blanks or not context.same_wire
        self._compacting = prompt.is_summed_up_here(context.same_wire)

    def fit(self, message: Message) -> Message:
        if not self._same_wire:
            _refuse_misplaced(message)
        parts = self._fit_parts(message.parts)
        if parts is not message.parts and _loses_reasoning(message.parts, parts):
            self._ledger.lose(Loss.HISTORY_ITEM_DROPPED, "reasoning")
        # An empty system entry may hold settings that its own wire understands.
        stays = parts or not self._drops_blanks or (self._same_wire and message.role == "system")
        if parts is message.parts and stays:
            return message
        return Message(message.role, parts, message.raw, edited=True)

    def _fit_parts(self, parts: list[Part]) -> list[Part]:
        """The same list, if every part may stay as it is."""
        fitted: list[Part] | None = None
        for position, part in enumerate(parts):
            new = self._fit_part(part)
            if new is not part and fitted is None:
                fitted = parts[:position]
            if fitted is not None and new is not None:
                if type(part) is Media and part.caption and not self._same_wire:
                    fitted.append(Text(part.caption))
                fitted.append(new)
        return parts if fitted is None else fitted

    def _fit_part(self, part: Part) -> Part | None:
        if type(part) is Text:
            if self._drops_blanks and (not part.text or part.text.isspace()):
                if self._same_wire:
                    self._ledger.repair(Repair.BLANK_DROPPED)
                return None
        elif type(part) is Call:
            return self._fit_call(part)
        elif type(part) is Media:
            return fit_media(part, self._same_wire, self._ledger)
        elif type(part) is Result:
            inner = self._fit_parts(part.parts)
            name = part.name and self._names.upstream(part.name)
            if inner is not part.parts:
                part = part.with_parts(inner)
            if name != part.name:
                return replace(part, name=name)
        elif type(part) is Thought:
            if not part.signature and not self._keeps_unsigned(part):
                return None
        elif type(part) is Opaque and (part.is_minted or not self._same_wire):
            return self._stand_in(part)
        return part

    def _stand_in(self, part: Opaque) -> Part | None:
        if part.essential:
            raise unsupported(part.kind)
        if part.stand_in is None:
            self._ledger.lose(Loss.HISTORY_ITEM_DROPPED, part.kind)
        elif type(part.stand_in) is Text:
            self._ledger.repair(Repair.TRACE_AS_TEXT)
        elif not self._quirks.images:
            return noted([part.stand_in], self._ledger)[0]
        return part.stand_in

    def _keeps_unsigned(self, thought: Thought) -> bool:
        takes_text = self._same_wire or "reasoning_text" in self._rules.carries
        is_replayed = takes_text and self._quirks.replays_reasoning is not None
        if (is_replayed or self._rules.wants_reasoning_back) and self._rules.unsigned_reasoning:
            return bool(thought.text)
        return self._same_wire and thought.raw is not None and self._rules.unsigned_reasoning

    def _fit_call(self, call: Call) -> Call:
        name = self._names.upstream(call.name, call.namespace)
        arguments = call.arguments
        raw = call.raw
        if call.freeform:
            arguments = arguments if self._same_wire else text_of({"input": arguments})
        elif not arguments.strip():
            arguments = arguments if self._same_wire else "{}"
        elif self.checks_arguments and not is_object(arguments):
            self._ledger.repair(Repair.HISTORY_ARGUMENTS_WRAPPED)
            arguments = text_of({"invalid_arguments": arguments})
            if raw and type(raw.get("arguments")) is str:
                raw = {**raw, "arguments": arguments}
        if name == call.name and arguments is call.arguments:
            return call
        return replace(call, name=name, arguments=arguments, raw=raw)

    def without_tool_blocks(self, messages: list[Message]) -> list[Message]:
        def as_text(part: Part) -> list[Part]:
            if type(part) is Call:
                self._ledger.repair(Repair.TOOL_HISTORY_AS_TEXT)
                return [Text(f"[Called the tool {part.name} with {part.arguments}]")]
            return result_as_text(part) if type(part) is Result else [part]

        return [Message(m.role, [new for p in m.parts for new in as_text(p)]) for m in messages]

    def framed(self, messages: list[Message]) -> list[Message]:
        """Puts system messages, and the first and last turn where they may be."""
        rules, quirks = self._rules, self._quirks
        lead = 0
        while lead < len(messages) and messages[lead].role in SYSTEM_ROLES:
            lead += 1
        system, turns = messages[:lead], messages[lead:]
        if not rules.late_system and not self._same_wire and _has_media(system):
            raise unsupported("an image or document in a system message")
        late_system = rules.late_system if quirks.late_system is None else quirks.late_system
        # A wire that allows them only in some places gets them only from its own clients.
        if not late_system or not (rules.late_system or self._same_wire):
            turns = [new for message in turns for new in self._without_system_role(message)]
            if len(system) > 1:
                system = [Message("system", [part for m in system for part in m.parts])]
        if self._compacting:
            turns.append(Message("user", [Text(_COMPACT)]))
        if not self._same_wire and rules.user_first and (not turns or turns[0].role != "user"):
            self._ledger.repair(Repair.USER_TURN_ADDED)
            turns.insert(0, Message("user", [Text("Begin.")]))
        if not self._same_wire and not quirks.prefill and turns and turns[-1].role == "assistant":
            self._ledger.repair(Repair.USER_TURN_ADDED)
            turns.append(Message("user", [Text("Continue.")]))
        return system + turns

    def _without_system_role(self, message: Message) -> list[Message]:
        """A system message becomes the user's, or nothing if it held only settings."""
        if message.role not in SYSTEM_ROLES:
            return [message]
        self._ledger.repair(Repair.SYSTEM_AS_USER)
        if self._same_wire:  # for another wire, the reader has named these
            for name in without(message.raw or {}, "type", "role", "content"):
                self._ledger.lose(Loss.MESSAGE_FIELD_DROPPED, f"message.{name}")
        parts: list[Part] = [
            Text(f"<system>\n{p.text}\n</system>", cache=p.cache) if type(p) is Text else p
            for p in message.parts
        ]
        return [Message("user", parts)] if parts else []

    def media_after_results(self, messages: list[Message]) -> list[Message]:
        out: list[Message] = []
        moved: list[Part] = []
        for message in messages:
            if moved and not (message.parts and type(message.parts[0]) is Result):
                out.append(Message("user", moved))
                moved = []
            for position, part in enumerate(message.parts):
                if type(part) is Result and any(type(inner) is Media for inner in part.parts):
                    self._ledger.repair(Repair.RESULT_MEDIA_MOVED)
                    moved.append(Text(f"[Attached to the result of call {part.id}]"))
                    moved += [inner for inner in part.parts if type(inner) is Media]
                    rest = [inner for inner in part.parts if type(inner) is not Media]
                    rest = rest or [Text("[The result is attached below.]")]
                    parts = list(message.parts)
                    parts[position] = part.with_parts(rest)
                    message = Message(message.role, parts, message.raw, edited=True)
            out.append(message)
        return [*out, Message("user", moved)] if moved else out

    def media_after_answers(self, messages: list[Message]) -> list[Message]:
        """Moves the assistant's media to the user's next turn, after any results."""
        out: list[Message] = []
        moved: list[Part] = []
        for message in messages:
            has_results = bool(message.parts) and type(message.parts[0]) is Result
            if moved and not has_results and not (message.role == out[-1].role == "assistant"):
                out.append(Message("user", moved))
                moved = []
            if message.role == "assistant" and any(map(self._is_foreign_media, message.parts)):
                self._ledger.repair(Repair.ANSWER_MEDIA_MOVED)
                moved.append(Text("[Attached to the assistant's answer]"))
                moved += [part for part in message.parts if type(part) is Media]
                rest = [part for part in message.parts if type(part) is not Media]
                message = Message("assistant", rest or [Text("[The answer is attached below.]")])
            out.append(message)
        return [*out, Message("user", moved)] if moved else out

    def _is_foreign_media(self, part: Part) -> bool:
        return type(part) is Media and not (self._same_wire and part.raw)


def _has_media(messages: list[Message]) -> bool:
    return any(type(part) is Media for message in messages for part in message.parts)


def _refuse_misplaced(message: Message) -> None:
    """Refuses a call or a result where other wires have no place for one."""
    for part in message.parts:
        if type(part) is Call and message.role != "assistant":
            raise unsupported(f"a tool call in a {message.role} message")
        if type(part) is Result:
            if message.role != "user":
                raise unsupported("a tool result outside a user message")
            if any(isinstance(inner, Call | Result | Thought) for inner in part.parts):
                raise unsupported("a call, a result or reasoning inside a tool result")


def _loses_reasoning(given: list[Part], kept: list[Part]) -> bool:
    had_some = any(type(part) is Thought and part.text for part in given)
    return had_some and not any(isinstance(part, Thought | RestoredState) for part in kept)
