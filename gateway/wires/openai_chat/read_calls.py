"""Reads the calls of a provider's Chat reply into fragments."""

from typing import Any

from gateway.core.errors import bad_reply, broken_call
from gateway.core.events import CallIndex, Fragment
from gateway.core.fields import mapping, string
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Repair
from gateway.wires.reader import Reader
from gateway.wires.shared.reply_values import (
    ARGUMENT_KEYS,
    arguments_in,
    filled,
    refuse_unknown_fields,
    token,
)

_CALL_FIELDS = {"index", "id", "type", "function", "custom"}
_FUNCTION_FIELDS = {"name", "arguments"}
_CALL_STATE = ("extra_content", "thought_signature")
_READ = _CALL_FIELDS | ARGUMENT_KEYS | {"name", *_CALL_STATE}


class ChatCalls:
    """Reads the entries of `tool_calls`, and remembers the calls that they began."""

    def __init__(self, reader: Reader) -> None:
        self._ledger = reader.ledger
        self._object_arguments = reader.object_arguments
        self._same_wire = reader.same_wire
        self._begun: dict[int, dict[tuple[CallIndex, str], None]] = {}  # index and id, by choice
        self._indexes: set[CallIndex] = set()

    @property
    def begun(self) -> bool:
        return bool(self._begun)

    def read(self, calls: list[Any], choice: int, whole: bool) -> list[Fragment]:
        fragments = []
        for position, call in enumerate(calls):
            fragment = self._fragment(call, whole)
            index = position if whole else call.get("index")
            if type(index) is not int:
                is_number = type(index) is str and len(index) < 9 and index.isdecimal()
                index = int(index) if is_number else None
            fragment.index = (choice, index) if choice and index is not None else index
            if fragment.name and (fragment.id or fragment.index not in self._indexes):
                self._indexes.add(fragment.index)
                self._begun.setdefault(choice, {})[fragment.index, fragment.id] = None
            fragments.append(fragment)
        return fragments

    def read_again(self, calls: list[Any], choice: int) -> list[Fragment]:
        """Reads a last message's calls as the whole values of those that were streamed."""
        begun = list(self._begun.get(choice, ()))
        by_id = {call_id: (index, call_id) for index, call_id in begun if call_id}
        fragments = [self._fragment(call, whole=True) for call in calls]
        for position, fragment in enumerate(fragments):
            place = begun[position] if position < len(begun) else None
            if place is None or place[1] != fragment.id:
                place = by_id.get(fragment.id, place)
            fragment.index, fragment.id = place or (f"call {choice} {position}", fragment.id)
        return fragments

    def _fragment(self, call: Any, whole: bool) -> Fragment:
        if type(call) is not dict:
            raise bad_reply("The provider sent a tool call that is not an object.")
        function, custom = call.get("function") or {}, call.get("custom")
        if type(function) is not dict:
            raise broken_call("A tool call's function is not an object.")
        freeform = bool(custom) and any(map(filled, mapping(custom).values()))
        if freeform and any(map(filled, function.values())):
            if filled(mapping(custom).get("input")):
                raise broken_call("A tool call has two different sets of arguments.")
            freeform = False
        elif freeform:
            function = mapping(custom)
        fragment = Fragment(None, string(call.get("id")), whole=whole, freeform=freeform)
        if _FUNCTION_FIELDS.issuperset(function) and _CALL_FIELDS.issuperset(call):
            name, arguments = function.get("name"), function.get("arguments")
        else:
            name, arguments = self._read_unusual(call, function, fragment)
        if type(arguments) is not str and arguments is not None:
            self._ledger.repair_once(Repair.ARGUMENTS_OBJECT)
            self._object_arguments.seen |= type(arguments) is dict
            arguments = text_of(arguments)
        fragment.name, fragment.arguments = token(name) if name else "", arguments or ""
        return fragment

    def _read_unusual(self, call: Json, function: Json, fragment: Fragment) -> tuple[Any, Any]:
        """The name and arguments, wherever they are. Other fields go on the fragment, or fail."""
        refuse_unknown_fields(function)
        if self._same_wire and function:
            fragment.raw = {key: value for key, value in call.items() if key not in _READ}
        else:
            refuse_unknown_fields(call, _CALL_FIELDS)
        fragment.state = {key: call[key] for key in _CALL_STATE if call.get(key)} or None
        fragment.id = fragment.id or string(call.get("call_id"))
        key, arguments = arguments_in(function, call)
        if key not in ("", "input" if fragment.freeform else "arguments"):
            self._ledger.repair_once(Repair.ARGUMENTS_MISPLACED)
        return function.get("name") or call.get("name"), arguments
