"""Finds the end of reasoning whose opening tag the chat template wrote.

Only a reply that came whole can be split there. In a stream the text has already left.
"""

import re

from gateway.core.events import ProviderEvent, ReasoningDelta, TextDelta
from gateway.core.held_bytes import HeldBytes
from gateway.core.jsontext import is_json
from gateway.core.ledger import Ledger, Repair
from gateway.reconcile.reply.markup.code import CodeTracker
from gateway.reconcile.reply.markup.cursor import Found
from gateway.reconcile.reply.markup.splitter import Splitter, markers
from gateway.reconcile.reply.think import THINK_END, THINK_TAGS
from gateway.reconcile.toolbox import Toolbox

_JSON_ANSWER = re.compile(r'\s*(?:\{|\[\s*["{\[])')
_TALKED_ABOUT = re.compile(r"""["'(].*| [ .,;:)]""", re.DOTALL)  # its two neighbours


class LoneThinkEnd:
    """The stage that splits a whole reply's first text at a closing think tag."""

    def __init__(
        self, toolbox: Toolbox, ledger: Ledger, budget: HeldBytes, kept: tuple[str, ...]
    ) -> None:
        self._toolbox = toolbox
        self._ledger = ledger
        self._budget = budget
        self._kept = kept  # the opening tags of pairs that stay text
        self._begun = False
        self.removed = 0  # characters that came before the answer

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if not self._begun and type(event) is TextDelta and (tag := self._find(event.text)):
            self._ledger.repair_once(Repair.THINK_TAGS)
            self.removed = tag.end()
            thought, answer = event.text[: tag.start()], event.text[tag.end() :]
            out += [ReasoningDelta(thought)] if thought else []
            out += [TextDelta(answer)] if answer else []
        else:
            out.append(event)
        self._begun = self._begun or type(event) in (TextDelta, ReasoningDelta)

    def _find(self, text: str) -> re.Match[str] | None:
        """The first closing tag in prose, if none opens before it and it is not talked about."""
        if not THINK_END.search(text) or _JSON_ANSWER.match(text) or is_json(text):
            return None
        prose = self._without_calls(text)
        code, read = CodeTracker(), 0
        for tag in THINK_END.finditer(prose):
            before = prose[read : tag.start()]
            if any(opening in before for opening in THINK_TAGS):
                return None
            code.read(before)
            read = tag.start()
            neighbours = before[-1:] + prose[tag.end() : tag.end() + 1]
            is_kept = any(THINK_TAGS.get(opening) == tag[0] for opening in self._kept)
            if not (is_kept or code.quoted() or _TALKED_ABOUT.fullmatch(neighbours)):
                return tag
        return None

    def _without_calls(self, text: str) -> str:
        """The text, with each call blanked out, as a tag in an argument ends nothing."""
        parts = []
        splitter = Splitter(self._toolbox, markers(calls=True), self._budget)
        for piece in splitter.feed(text, last=True):
            if isinstance(piece, str):
                parts.append(piece)
                continue
            parts.append("x" * len(piece.source))
            if not isinstance(piece, Found):
                # The reasoning can end only after the broken call's closing tag.
                inside, closing, after = piece.rest.partition(piece.closing or "\0")
                parts.append("x" * len(inside + closing) + after)
        return "".join(parts)
