"""Keeps the calls found in a reply's text until its end, as later text can disown them."""

import re

from gateway.core.held_bytes import HeldBytes
from gateway.reconcile.reply.markup.cursor import Found, Pair
from gateway.reconcile.reply.markup.splitter import Broken
from gateway.reconcile.reply.think import THINK_TAGS

_THINK_TAG = re.compile("(" + "|".join(map(re.escape, [*THINK_TAGS, *THINK_TAGS.values()])) + ")")
_SENTENCE_GOES_ON = re.compile(r"[,.]? +\w")


class HeldCalls:
    """Accepted markup, each stretch with the prose that came after it."""

    def __init__(self, budget: HeldBytes) -> None:
        self._budget = budget
        self.entries: list[tuple[Found, list[str]]] = []

    def add(self, found: Found) -> None:
        self._budget.hold(len(found.source))
        self.entries.append((found, []))

    def note_prose(self, text: str) -> None:
        if self.entries:
            self._budget.hold(len(text))
            self.entries[-1][1].append(text)

    def take_drafts(self, *, last_may_run: bool, unclosed: bool = False) -> list[Found]:
        """Removes the markup that a later closing think tag shows to have been reasoning.

        Some chat templates write the opening tag themselves, so it may never be seen. With
        `last_may_run`, markup stays if nothing but that tag and white space comes after it.
        With `unclosed`, all of the text is known to be reasoning.
        """
        drafts = set(range(len(self.entries) if unclosed else 0))
        thought_from = 0  # the first entry that the next closing tag would make a draft
        last_said = -1  # the last entry that words followed
        for at, (found, prose) in enumerate(self.entries):
            if found.calls and drafts and at == thought_from and not unclosed:
                last_said = at - 1  # a call after the reasoning is an answer too
            for part in _THINK_TAG.split("".join(prose)):
                if part in THINK_TAGS.values():
                    drafts.update(range(thought_from, at + 1))
                elif part.strip():
                    last_said = at
                if _THINK_TAG.fullmatch(part):
                    thought_from = at + 1
        if last_may_run:
            drafts = {at for at in drafts if at <= last_said}
        return self._take(drafts)

    def take_talked_about(self) -> list[Found]:
        """Removes markup that a sentence runs on from. In a reply that was cut, it may be a draft
        in reasoning whose closing tag never came.
        """
        drafts: set[int] = set()
        run_from = 0
        for at, (_, pieces) in enumerate(self.entries):
            if (prose := "".join(pieces)).strip():
                if _SENTENCE_GOES_ON.match(prose):
                    drafts.update(range(run_from, at + 1))
                run_from = at + 1
        return self._take(drafts)

    def _take(self, drafts: set[int]) -> list[Found]:
        taken = [self.entries[at][0] for at in sorted(drafts)]
        self.entries = [entry for at, entry in enumerate(self.entries) if at not in drafts]
        return taken

    def take_unsure(self) -> tuple[Broken, list[Found]] | None:
        """Removes a call that a stray closing tag may belong to, and all markup after it."""
        checked: set[Pair] = set()
        for at, (found, _) in enumerate(self.entries):
            for pair in found.pairs:
                if pair not in checked and self._has_stray(pair, at):
                    unsure, self.entries = self.entries[at:], self.entries[:at]
                    source = "".join(markup.source + "".join(prose) for markup, prose in unsure)
                    fault = f"a further `{pair.closing}` leaves it unclear where the call ends"
                    broken = Broken(found.calls[0].name, fault, pair.closing, source)
                    return broken, [markup for markup, _ in unsure]
                checked.add(pair)
        return None

    def _has_stray(self, pair: Pair, start: int) -> bool:
        prose = "".join(text for _, texts in self.entries[start:] for text in texts)
        depth = 0
        for before in prose.split(pair.closing)[:-1]:
            depth += len(re.findall(pair.opening, before)) - 1
            if depth < 0:
                return True
        return False
