"""Decides which call each fragment belongs to.

A draft is a call that is still arriving. A fragment may have an index, an id, a name and some
argument text. Each is only evidence: providers omit, repeat and reuse all of them. So a fragment
is placed in two steps, each of which takes the first row that fits.

1. Which draft does it point at? (`Matcher._find`)

   index     id           name   decision
   --------  -----------  -----  ------------------------------------------------------------
   it was recovered from text    open a new draft
   known     none, same   any    the index's draft, if step 2 agrees
   none/its  known        any    the id's draft, if step 2 agrees
   other     known        none   the id's draft, renumbered
   other     known        same   the same if the text goes on with its JSON; else a new draft
   other     known        other  a new draft: two calls share an id
   known     new          any    the index's draft, if step 2 agrees
   none/new  none         none   the last draft. If an earlier one is inside its JSON, or still
                                 lacks arguments that it needs, none of them runs. With a new index
                                 and a "{", when all drafts are complete, a new draft whose name
                                 may follow; if none does, the draft before it does not run either
   none      any          any    the last draft, if step 2 agrees
   new       any          any    a new draft

2. Does it go on with that draft, or open another? (`Matcher._belongs`)

   name       id    it goes on if
   ---------  ----  -------------------------------------------------------------------------
   none       same  always ("same" includes none, and any id once one has changed in mid-call)
   none       new   the draft is inside its JSON or has no arguments, or the text opens no "{"
   the first  any   the id is the same, or the draft is empty
   other      any   the two names join into one, and the id is the same or the draft is empty
   same       new   the text goes on with the draft's JSON; or the draft has no arguments, and
                    the text opens no "{" or its tool needs some
   same       same  it has an id, is a whole value, or the draft is empty or inside its JSON
   same       none  the draft has only a placeholder, unless the text is one more of them; or
                    the text opens no "{"; or it repeats, whole, what came in pieces; or the
                    draft has an index or an id, and the text may be a snapshot or half of it

A name that goes on with a "{" is first split into a name and arguments. Arguments that come for
a draft which has been released fail the reply, unless they repeat it. What the pieces of a draft
mean is for `interpret.py`, and when it may leave is for `release.py`.
"""

from typing import Any

from msgspec.structs import replace

from gateway.core.errors import broken_call
from gateway.core.events import Fragment
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import Json, is_object
from gateway.core.ledger import Ledger, Loss, Repair
from gateway.reconcile.reply.calls.arguments import is_placeholder
from gateway.reconcile.reply.calls.draft import Draft
from gateway.reconcile.toolbox import Toolbox

_DRAFT_BYTES = 256  # about what an empty draft costs in memory


class Matcher:
    """A reply's calls so far. It gives each fragment to one of them, or opens another."""

    def __init__(self, toolbox: Toolbox, ledger: Ledger, budget: HeldBytes) -> None:
        self._toolbox = toolbox
        self._ledger = ledger
        self._budget = budget
        self.all: list[Draft] = []
        self.by_index: dict[Any, Draft] = {}
        self._by_id: dict[str, Draft] = {}
        self._unfinished: dict[Draft, None] = {}
        self._last: Draft | None = None

    def add(self, fragment: Fragment) -> None:
        misplaced = "{" in fragment.name and self._split_name(fragment)
        fragment = misplaced or fragment
        draft = self.by_index.get(fragment.index)
        if draft is None or fragment.id or fragment.name:
            draft = self._place(fragment, draft)
            if draft is None:
                return
        if misplaced:
            draft.repairs.add(Repair.ARGUMENTS_MISPLACED)
            draft.guessed = True
        text = fragment.arguments
        if draft.released:
            if not is_placeholder(text) and not draft.repeats(text):
                raise broken_call("Arguments arrived for a tool call that had already ended.")
        elif text and fragment.whole:
            draft.set_whole(text)
            self._budget.hold(len(text))
        elif text:
            self._budget.hold(draft.append(text))
        if fragment.state:
            if draft.announced and fragment.state != draft.state:
                self._ledger.lose(Loss.STATE_DROPPED)
            draft.state = _merged(draft.state, fragment.state)
        if fragment.raw is not None:
            draft.raw = {**(draft.raw or {}), **fragment.raw}

    def _split_name(self, fragment: Fragment) -> Fragment | None:
        """The fragment with the arguments taken out of its name, if a tool's name is left."""
        name, brace, rest = fragment.name.partition("{")
        if fragment.name in self._toolbox.tools or (name and not self._toolbox.find(name)):
            return None
        return replace(fragment, name=name, arguments=brace + rest + fragment.arguments)

    def _place(self, fragment: Fragment, indexed: Draft | None) -> Draft | None:
        if not (fragment.id or fragment.name or fragment.arguments or fragment.state):
            return None
        draft = self._find(fragment, indexed)
        if draft is None:
            draft = self._open(fragment)
            if indexed is not None:
                draft.repairs.add(Repair.INDEX_REUSED)
        if fragment.index is None:
            draft.repairs.add(Repair.INDEX_MISSING)
        else:
            self.by_index[fragment.index] = draft
        self._name(draft, fragment)
        return draft

    def _find(self, fragment: Fragment, indexed: Draft | None) -> Draft | None:
        if fragment.recovered:
            return None
        if indexed is not None and fragment.id in ("", indexed.id):
            return indexed if self._belongs(fragment, indexed) else None
        known = self._by_id.get(fragment.id)
        if known is not None:
            if fragment.index in (None, known.index):
                return known if self._belongs(fragment, known) else None
            # Under a new index, a known id is more often a second call that shares it.
            same_name = fragment.name == known.name and known.continues_with(fragment.arguments)
            if same_name or not fragment.name:
                known.repairs.add(Repair.INDEX_RENUMBERED)
                return known
            return None
        if indexed is not None:
            return indexed if self._belongs(fragment, indexed) else None
        if not fragment.id and not fragment.name:
            return self._sole_unfinished(fragment)
        last = self._last
        if fragment.index is None and last is not None and self._belongs(fragment, last):
            return last
        return None

    def _belongs(self, fragment: Fragment, draft: Draft) -> bool:
        """Whether a fragment that points at a draft continues it, or opens another call."""
        text, name = fragment.arguments, fragment.name
        # Once an id has changed in the middle of a call, ids tell nothing.
        trusted = Repair.ID_CHANGED not in draft.repairs
        new_id = trusted and bool(fragment.id and draft.id and fragment.id != draft.id)
        if not name:
            return (
                not new_id
                or draft.inside_json
                or draft.has_no_arguments
                or not text.lstrip().startswith("{")
            )
        if not draft.name:
            return not new_id or draft.empty
        if name != draft.name:
            return self._longer_name(draft, name) is not None and (draft.empty or not new_id)
        if new_id:
            if draft.has_no_arguments and text.strip():
                return not text.lstrip().startswith("{") or bool(self._toolbox.required(name))
            return draft.continues_with(text)
        if fragment.id or fragment.whole or draft.inside_json or draft.empty:
            return True
        if draft.has_no_arguments:
            return not (is_placeholder(text) and text and len(draft.pieces) == 1)
        # With no id, a name after a complete call opens another, even an equal one. The exception
        # is a call that came in pieces, and is now sent again whole.
        if text and not text.lstrip().startswith("{"):
            return True
        if (draft.id or draft.index is not None) and draft.may_be_part(text):
            return True
        return len(draft.pieces) > 1 and is_object(text) and draft.repeats(text)

    def original_of(self, draft: Draft) -> Draft | None:
        """The neighbour whose id and name this draft only says once more, if there is one."""
        if not draft.has_no_arguments:
            return None
        needs_arguments = bool(self._toolbox.required(draft.name))
        for other in self.all[max(0, draft.position - 1) : draft.position + 2]:
            if draft.announces(other):
                return other
            if other.name != draft.name or other.has_no_arguments:
                continue
            same_slot = draft.index == other.index
            if same_slot and Repair.ID_CHANGED in other.repairs:
                echoes = True  # this provider gives each piece an id of its own
            elif draft.id and draft.id == other.id:
                # Under an index of its own, "{}" is a whole call to a tool that needs nothing.
                echoes = same_slot or needs_arguments or draft.empty
            elif needs_arguments:
                # It is a faulty call of its own only if it is as fully formed as its neighbour.
                is_numbered = not isinstance(draft.index, str)
                is_its_own = (
                    bool(other.id) if draft.id else is_numbered and not (other.id or draft.empty)
                )
                echoes = same_slot or other.recovered or not is_its_own
            else:
                echoes = same_slot and not draft.id
            if echoes:
                return other
        return None

    def _longer_name(self, draft: Draft, piece: str) -> str | None:
        tools = self._toolbox
        if tools.starts_a_name(draft.name + piece) and piece not in tools.tools:
            return draft.name + piece
        if draft.name in tools.tools:
            return draft.name + piece if piece.startswith("<|") else None
        if piece.startswith(draft.name) and tools.starts_a_name(piece):
            return piece
        if draft.empty and not tools.starts_a_name(piece):
            return draft.name + piece
        return None

    def _sole_unfinished(self, fragment: Fragment) -> Draft | None:
        last = self._last
        if last is None or not fragment.arguments:
            return last
        for draft in [d for d in self._unfinished if d.released or not (d.empty or d.inside_json)]:
            del self._unfinished[draft]
        opens_object = fragment.arguments.lstrip().startswith("{")
        if fragment.index is not None and opens_object and not self._unfinished:
            return None  # its name may follow
        others = [draft for draft in self._unfinished if draft is not last]
        if any(draft.inside_json or self._toolbox.required(draft.name) for draft in others):
            for draft in (*others, last):
                draft.shares_a_fragment = True
        last.guessed = last.guessed or bool(others)
        for draft in others:
            del self._unfinished[draft]
        if fragment.index is not None:
            last.repairs.add(Repair.INDEX_RENUMBERED)
        return last

    def _open(self, fragment: Fragment) -> Draft:
        self._budget.hold(_DRAFT_BYTES)
        draft = Draft(fragment, len(self.all))
        self.all.append(draft)
        if not fragment.recovered:
            if type(fragment.index) is int and fragment.index not in (0, len(self.by_index)):
                draft.repairs.add(Repair.INDEX_RENUMBERED)
            self._unfinished[draft] = None
            self._last = draft
        return draft

    def _name(self, draft: Draft, fragment: Fragment) -> None:
        name, joined = fragment.name, False
        self._budget.hold(0 if name == draft.name else len(name))
        if name and not draft.name:
            draft.name = name
        elif name and name != draft.name:
            draft.name, joined = self._longer_name(draft, name) or draft.name, True
            draft.repairs.add(Repair.NAME_JOINED)
        elif name and not fragment.whole:
            draft.repairs.add(Repair.HEADER_REPEATED)
        if not fragment.id or fragment.id == draft.id:
            return
        if not draft.id or (joined and fragment.id.startswith(draft.id)):
            draft.id = fragment.id
        elif draft.empty and not fragment.arguments and (joined or not name):
            draft.id += fragment.id
        else:
            draft.repairs.add(Repair.ID_CHANGED)
            return
        self._budget.hold(len(fragment.id))
        self._by_id[draft.id] = draft


def _merged(earlier: Json | None, later: Json) -> Json:
    """Joins state that came in pieces. A value that repeats or extends the last replaces it."""
    merged = dict(earlier or {})
    for key, value in later.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = _merged(old, value)
        elif isinstance(old, str) and isinstance(value, str) and not value.startswith(old):
            value = old + value
        merged[key] = value
    return merged
