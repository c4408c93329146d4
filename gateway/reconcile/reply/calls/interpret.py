"""Decides what a finished draft means. It has a reading only if that accounts for all its text."""

import re
from itertools import pairwise

from gateway.core.jsontext import Json, has_conflicting_keys, loads
from gateway.core.ledger import Repair
from gateway.core.schema.walk import properties_of
from gateway.core.snapshots import could_be_one_call, extends
from gateway.reconcile.reply.calls.arguments import read_arguments
from gateway.reconcile.reply.calls.draft import Draft
from gateway.reconcile.reply.calls.matching import Matcher
from gateway.reconcile.toolbox import Toolbox

_NOT_IN_A_NAME = re.compile(r'[{(<="]')
# A model is told `input`. The rest are its own words for the same; `path`, say, is not one.
_INPUT_KEYS = ("input", "patch", "diff", "text", "content", "code", "source", "script")
_PATCH_START = "*** Begin Patch"


class Interpreter:
    """Reads the drafts of one reply."""

    def __init__(self, drafts: Matcher, toolbox: Toolbox) -> None:
        self._drafts = drafts
        self._toolbox = toolbox

    def of(self, draft: Draft) -> list[str] | None:
        """The arguments of each call that the draft holds; None if there is no sure reading."""
        if self.doubt(draft):
            return None
        if draft.freeform:
            return [draft.whole if draft.whole_is_later else draft.whole + "".join(draft.pieces)]
        tool = self._toolbox.find(draft.name)
        if tool and tool.kind == "custom":
            return self._inputs(draft, tool.name)
        return self._objects(draft)

    def doubt(self, draft: Draft) -> str:
        """Why the draft must not run even if its text parses, or nothing."""
        name = draft.name[:128]
        if _NOT_IN_A_NAME.search(draft.name) and not self._toolbox.find(draft.name):
            return f"The name of tool call '{name}' holds more than a name."
        stray = any(not (d.name or d.id or d.empty) for d in self._following(draft))
        if draft.shares_a_fragment or stray:
            return "A tool call fragment fits more than one call."
        if draft.contradicts_itself:
            return f"Tool call '{name}' came with two different sets of arguments."
        return ""

    def problem(self, draft: Draft) -> str:
        """Why a draft has no reading, in one sentence."""
        name = draft.name[:128]
        if doubt := self.doubt(draft):
            return doubt
        if self.takes_free_text(draft):
            return f"Tool call '{name}' does not hold the one text it takes."
        if has_conflicting_keys(draft.text):
            return f"The arguments of tool call '{name}' give one key two values."
        if read_arguments(draft.best_pieces()):
            return f"The arguments of tool call '{name}' are several objects, and not one."
        return f"The arguments of tool call '{name}' are not a JSON object."

    def takes_free_text(self, draft: Draft) -> bool:
        tool = self._toolbox.find(draft.name)
        return tool is not None and tool.kind == "custom"

    def is_bare_text(self, draft: Draft) -> bool:
        """It is free text where JSON was due, so nothing in it can show that it was cut."""
        return not draft.freeform and self.takes_free_text(draft) and _is_bare(draft.text)

    def _following(self, draft: Draft) -> list[Draft]:
        return self._drafts.all[draft.position + 1 : draft.position + 2]

    def _inputs(self, draft: Draft, tool: str) -> list[str] | None:
        text = draft.text
        bare = text if _is_bare(text) else _quoted_input(text)
        if bare is not None:
            draft.repairs.add(Repair.INPUT_RECOVERED)
            return [bare]
        inputs = []
        for fields in map(loads, self._objects(draft) or ()):
            if (found := _input_in(fields, tool)) is None:
                return None
            if "input" not in fields:
                draft.repairs.add(Repair.INPUT_RECOVERED)
            inputs.append(found)
        return inputs or None

    def _objects(self, draft: Draft) -> list[str] | None:
        reading = read_arguments(draft.best_pieces())
        if reading is None:
            return None
        texts, repair = reading
        if len(texts) > 1:
            objects = [loads(text) for text in texts]
            named_each_time = draft.id and Repair.HEADER_REPEATED in draft.repairs
            if named_each_time and all(extends(*pair) for pair in pairwise(objects)):
                texts, repair = texts[-1:], Repair.ARGUMENTS_CUMULATIVE
                draft.closed_early = True
            elif not self._are_separate_calls(draft, objects):
                return None
        if repair:
            draft.repairs.add(repair)
        return texts

    def _are_separate_calls(self, draft: Draft, objects: list[Json]) -> bool:
        """Snapshots, halves of one object, or another call's arguments must not run as calls."""
        if draft.guessed or any(could_be_one_call(*pair) for pair in pairwise(objects)):
            return False
        for other in self._following(draft):
            if other.empty and properties_of(self._toolbox.schema(other.name)):
                return False
        required = self._toolbox.required(draft.name)
        return all(key in fields for fields in objects for key in required)


def _is_bare(arguments: str) -> bool:
    """Whether the text is the input itself, and no attempt at JSON."""
    return arguments.lstrip()[:1] not in ("", "{", "[", '"') and arguments.strip() != "null"


def _quoted_input(arguments: str) -> str | None:
    """The input, where the arguments are one JSON string that holds no JSON."""
    try:
        value = loads(arguments)
    except ValueError:
        return None
    return value if type(value) is str and _is_bare(value) else None


def _input_in(fields: Json, tool: str) -> str | None:
    """The input, if the object holds that and nothing else."""
    if len(fields) != 1:
        return None
    ((key, value),) = fields.items()
    if key in ("command", "cmd") and type(value) is list and value[:-1] == [tool]:
        key, value = "input", value[-1]
    if type(value) is str and (key in (*_INPUT_KEYS, tool) or value.startswith(_PATCH_START)):
        return value
    return None
