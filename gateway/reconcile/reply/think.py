"""Turns a leading <think>…</think>, in any model's tags, into reasoning."""

import re

from gateway.core.events import Break, Finish, ProviderEvent, ReasoningDelta, TextDelta
from gateway.core.ledger import Ledger, Repair
from gateway.core.prompt import Prompt, Text
from gateway.reconcile.reply.searches import searches_for

THINK_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<mm:think>": "</mm:think>",
    "<seed:think>": "</seed:think>",
    "<longcat_think>": "</longcat_think>",
    "<think:opensource>": "</think:opensource>",
    "◁think▷": "◁/think▷",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
}
THINK_END = re.compile("|".join(map(re.escape, THINK_TAGS.values())))

_TAGS = (*THINK_TAGS, *THINK_TAGS.values())
_PREFIXES = {tag[:size] for tag in _TAGS for size in range(len(tag))}
_TAG = re.compile("|".join(map(re.escape, _TAGS)))
_OPENING_OF = {tag: opening for opening, end in THINK_TAGS.items() for tag in (opening, end)}
_SEARCHES = searches_for(_TAGS)
_MOST_LEADING_SPACE = 16

LONGEST_TAG = max(map(len, _TAGS))


def think_tags_named_in(prompt: Prompt) -> tuple[str, ...]:
    """The opening tag of each pair that the instructions, the user or a prefill names."""
    parts = (part for m in prompt.messages if m.role != "assistant" for part in m.parts)
    texts = [part.text for part in parts if type(part) is Text]
    if prompt.wants_continuation:
        texts.append(prompt.prefill)
    named = {tag for text in texts for search in _SEARCHES for tag in search.findall(text)}
    return tuple(sorted({_OPENING_OF[tag] for tag in named}))


class ThinkTags:
    """The stage that reads think tags before the answer. Once `done`, it only passes events on.

    The pairs whose opening tags are in `kept` stay text.
    """

    def __init__(self, ledger: Ledger, kept: tuple[str, ...]) -> None:
        self._ledger = ledger
        self._kept = kept
        self._held = ""
        self._closing = ""  # the tag that will end the reasoning, while inside it
        self._kept_closing = ""  # the same, for reasoning that stays text
        self._tail = ""  # the end of that text
        self.removed = 0  # characters that came before the answer, or may have
        self.done = False

    @property
    def is_in_kept_tag(self) -> bool:
        return bool(self._kept_closing)

    def feed(self, event: ProviderEvent, out: list[ProviderEvent]) -> None:
        if self.done:
            out.append(event)
        elif type(event) is TextDelta and self._kept_closing:
            self._pass_kept(event, out)
        elif type(event) is TextDelta:
            self._read(event, out)
        else:
            if type(event) in (Finish, Break) and self._held:
                out.append(ReasoningDelta(self._held) if self._closing else TextDelta(self._held))
                self.removed -= 0 if self._closing else len(self._held)
                self._held = ""
            out.append(event)

    def _read(self, event: TextDelta, out: list[ProviderEvent]) -> None:
        text, at, self._held = self._held + event.text, 0, ""
        self.removed += len(event.text)
        while at < len(text):
            if self._closing:
                at = self._think(text, at, out)
                continue
            ahead = text[at : at + _MOST_LEADING_SPACE + LONGEST_TAG]
            start = ahead.lstrip()
            near = len(ahead) - len(start) <= _MOST_LEADING_SPACE
            tag = _TAG.match(start) if near else None
            if tag and _OPENING_OF[tag[0]] not in self._kept:
                self._ledger.repair_once(Repair.THINK_TAGS)
                self._closing = THINK_TAGS.get(tag[0], "")  # a closing tag ends empty reasoning
                at += len(ahead) - len(start) + tag.end()
            elif near and start in _PREFIXES:
                self._held = ahead
                return
            else:
                self.removed -= len(text) - at
                self._kept_closing = THINK_TAGS.get(tag[0], "") if tag else ""
                self._pass_kept(event if text[at:] == event.text else TextDelta(text[at:]), out)
                return

    def _pass_kept(self, event: TextDelta, out: list[ProviderEvent]) -> None:
        """Passes text on. The stage is done unless a kept tag is still open after it."""
        out.append(event)
        seen = self._tail + event.text
        self._tail = seen[-LONGEST_TAG:]
        if not self._kept_closing or self._kept_closing in seen:
            self._kept_closing, self.done = "", True

    def _think(self, text: str, at: int, out: list[ProviderEvent]) -> int:
        """Passes reasoning on, and returns the offset after it and its closing tag."""
        closing, after = self._closing, len(text)
        end = text.find(closing, at)
        if end >= 0:
            self._closing, after = "", end + len(closing)
        elif closing[0] in (tail := text[max(at, after - len(closing)) :]):
            starts = range(after - len(tail), after)
            end = next((start for start in starts if closing.startswith(text[start:])), after)
            self._held = text[end:]
        else:
            end = after
        if end > at:
            out.append(ReasoningDelta(text[at:end]))
        return after
