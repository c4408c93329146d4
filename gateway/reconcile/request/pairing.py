"""Gives every call an id that the target takes, and its result straight after it."""

import re
from collections import deque

from msgspec.structs import replace

from gateway.core.ledger import Repair
from gateway.core.prompt import AttemptContext, Call, Media, Message, Opaque, Part, Result, Text
from gateway.reconcile.identifiers import stable_id

_NO_RESULT = "No result was recorded for this call."


class _Pair:
    __slots__ = ("call", "result", "source", "step")

    def __init__(self, call: Call, step: object) -> None:
        self.call = call
        self.step = id(step)
        self.result: Result | None = None
        self.source = -1  # the message that the result came in


class Pairing:
    """Matches one conversation's results to its calls, and mends what does not match."""

    def __init__(
        self, context: AttemptContext, call_id: re.Pattern[str], *, by_name: bool, as_text: bool
    ) -> None:
        """With `by_name`, the client's dialect has optional ids, and results name their tool.

        With `as_text`, the target will get calls and results as plain text.
        """
        self._ledger = context.ledger
        self._allowed = call_id
        self._by_name = by_name
        self._keeps_blank_ids = by_name and context.same_wire
        # Where results lose their ids, only their order shows which call each answers.
        quirks = context.quirks
        keeps_ids = quirks.tools == "native" and quirks.sends_call_ids and not as_text
        self._keeps_order = context.same_wire and keeps_ids
        self._used: set[str] = set()
        self._answered: set[int] = set()  # results that have a call, by identity
        self._open: dict[str, deque[_Pair]] = {}  # unanswered calls, by id and by name

    def repair(self, messages: list[Message], partial: bool) -> list[Message]:
        """With `partial`, a result may answer a call that only the provider has."""
        messages = list(messages)
        steps: dict[int, list[_Pair]] = {}  # by the last message of each assistant turn
        step: list[_Pair] = []
        for at, message in enumerate(messages):
            if message.role == "assistant":
                messages[at] = self._calls(message, step)
                if step and (at + 1 == len(messages) or messages[at + 1].role != "assistant"):
                    steps[at], step = step, []
            elif message.role == "user":
                messages[at] = self._results(message, at, partial)
        return messages if partial or not steps else self._arrange(messages, steps)

    def _calls(self, message: Message, step: list[_Pair]) -> Message:
        for position, part in enumerate(message.parts):
            if type(part) is not Call:
                continue
            pair = _Pair(part, step)
            for key in (part.id, f" {part.name}") if self._by_name else (part.id,):
                queue = self._open.get(key)
                if not queue or queue[-1].step != id(step):  # a later turn's call shadows others
                    queue = self._open[key] = deque()
                queue.append(pair)
            step.append(pair)
            call_id = self._fit(part.id)
            if call_id != part.id:
                pair.call = replace(part, id=call_id)
                message = _with_part(message, position, pair.call)
        return message

    def _fit(self, given: str) -> str:
        if not given and self._keeps_blank_ids:
            return given
        call_id = given
        if not self._allowed.fullmatch(given):
            call_id = stable_id(given, self._allowed)
        while call_id in self._used:
            # The count of earlier calls is the same on every later turn.
            call_id = stable_id(f"{call_id} {len(self._used)}", self._allowed)
        if given and call_id != given:
            self._ledger.repair(Repair.HISTORY_ID_REWRITTEN)
        self._used.add(call_id)
        return call_id

    def _results(self, message: Message, at: int, partial: bool) -> Message:
        orphans = False
        for position, part in enumerate(message.parts):
            if type(part) is not Result:
                continue
            pair = self._take(part.id) if part.id or not self._by_name else None
            if pair is None and self._by_name:
                pair = self._take(f" {part.name}")
            if pair is None:
                orphans = not partial
                continue
            if part.id != pair.call.id and (part.id or not self._keeps_blank_ids):
                part = replace(part, id=pair.call.id)
                message = _with_part(message, position, part)
            pair.result, pair.source = part, at
            self._answered.add(id(part))
        return self._without_orphans(message) if orphans else message

    def _take(self, key: str) -> _Pair | None:
        queue = self._open.get(key)
        while queue:
            pair = queue.popleft()
            if pair.result is None:
                return pair
        return None

    def _without_orphans(self, message: Message) -> Message:
        parts: list[Part] = []
        for part in message.parts:
            if type(part) is Result and id(part) not in self._answered:
                self._ledger.repair(Repair.RESULT_ORPHANED)
                parts += result_as_text(part)
            else:
                parts.append(part)
        return Message("user", parts)

    def _arrange(self, messages: list[Message], steps: dict[int, list[_Pair]]) -> list[Message]:
        out: list[Message] = []
        moved_from: dict[int, set[int]] = {}
        for at, message in enumerate(messages):
            if taken := moved_from.get(at):
                rest = [part for part in message.parts if id(part) not in taken]
                if rest:
                    out.append(Message("user", rest))
                continue
            out.append(message)
            step = steps.get(at)
            if step is None:
                continue
            in_place = _in_place(step, messages, at)
            if in_place and self._keeps_order:
                continue
            if not in_place and all(pair.result for pair in step):
                self._ledger.repair(Repair.RESULT_MOVED)
            out.append(Message("user", [self._result_of(pair) for pair in step]))
            for pair in step:
                if pair.result:
                    moved_from.setdefault(pair.source, set()).add(id(pair.result))
        return out

    def _result_of(self, pair: _Pair) -> Result:
        call, result = pair.call, pair.result
        if result is None:
            self._ledger.repair(Repair.RESULT_MISSING)
            return Result(call.id, [Text(_NO_RESULT)], name=call.name, failed=True)
        return result


def _with_part(message: Message, position: int, part: Part) -> Message:
    # The client's own messages serve every attempt, and are never changed in place.
    if not message.edited:
        message = Message(message.role, list(message.parts), message.raw, edited=True)
    message.parts[position] = part
    return message


def _in_place(step: list[_Pair], messages: list[Message], at: int) -> bool:
    """Whether the step's results, and nothing else, open the turn after it."""
    waiting = {id(pair.result) for pair in step}
    for position in range(at + 1, len(messages)):
        for part in messages[position].parts:
            if id(part) in waiting:
                waiting.remove(id(part))
                if not waiting:
                    return True
            elif type(part) is not Opaque:
                return False
    return False


def result_as_text(result: Result) -> list[Part]:
    texts = "\n".join(part.text for part in result.parts if type(part) is Text)
    media = [replace(part, raw=None) for part in result.parts if type(part) is Media]
    others = [part for part in result.parts if type(part) is Opaque]
    return [Text(f"[Result of a tool call]\n{texts}"), *media, *others]
