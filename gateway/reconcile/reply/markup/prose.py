"""Tells from the prose around markup whether a model makes a call, or only shows one.

    before the markup                                it is quoted if after it
    -----------------------------------------------  ---------------------------------------
    a sentence that has not ended                    that sentence goes on
      and has quoted other markup                    always
    an open quotation mark, on the same line         always
      on an earlier line                             anything follows
    a blank line, and the indentation of code        a further paragraph or line of it follows
      with a colon, or more of the block, before it  always

`code.py` does the same for fences, inline code and block quotes.
"""

import re

from msgspec import Struct

from gateway.reconcile.reply.think import THINK_END

_MARKUP = "\ufffc"  # stands in the prose for markup that was read
_LONGEST_TAIL = 256
_CODE_INDENT = 4
_QUOTATION_MARKS = {'"': '"', "“": "”", "„": "“", "«": "»", "「": "」", "『": "』"}
_QUOTATION_MARK = re.compile('["“”„«»「」『』]')
_BEFORE_OPENING = ' \t\n([:*_"：'  # after anything else, `"` is a closing mark or means inches

_SENTENCE_END = re.compile(r"""(?<!e\.g)(?<!i\.e)[.!?…]["'”’)*_]*(?=\s|\Z)|[。！？>▷]|\n\s*\n""")
_SINGLE_QUOTE = re.compile(r"(?:^|[\s(:])['‘]\Z")
_LIST_ITEM = re.compile(r" *(?:[-*+]|\d{1,3}[.)]) ")
_FENCE_OPENS = re.compile(r"```\w*\s*\Z")

_SEPARATORS = re.compile(r"[\s,;]{0,64}")
_FIRST_WORD = re.compile(_SEPARATORS.pattern + r"+\S{0,16}+.", re.DOTALL)
_PUNCTUATION = re.compile(
    r"""[,;]\s*\w | [.!?:)"'*_]+(?!\w)(?![<\[]) | [ ]?[。，、！？…”’»」—–] | [ ](?:\(|-+\s)""",
    re.VERBOSE,
)
_WORD = re.compile(r"(\s*)([^\W\d_][\w'’]*)(,? )?")
_NEXT_BLOCK = re.compile(r"[ \t\r]*\n(?:[ \t\r]*\n\s*| {4,}|\t+)[^\s<]")


class Lead(Struct, frozen=True, kw_only=True):
    """What the prose before a marker has begun, and has not ended."""

    is_quote: bool = False  # whatever follows
    sentence: bool = False
    colon: bool = False  # the sentence has paused at one
    quotation: bool = False
    indented: bool = False
    fence: bool = False

    @property
    def may_quote(self) -> bool:
        return self.sentence or self.quotation or self.indented or self.fence

    def quotes(self, after: str) -> bool:
        """Whether the markup is a quote, given the text that follows it."""
        if self.fence:
            return any(map(str.isalpha, after))
        after = first_word(after) or after
        return (
            self.is_quote
            or (self.quotation and not only_separates(after))
            or (self.indented and bool(_NEXT_BLOCK.match(after)))
            or (self.sentence and self._sentence_goes_on(after))
        )

    def _sentence_goes_on(self, after: str) -> bool:
        if _PUNCTUATION.match(after):
            return True
        if not (found := _WORD.match(after)):
            return False
        space, word, more = found.groups()
        if "\n" in space:
            return word[0].islower() and bool(more)
        if word[0].isupper():
            return bool(space) and word == "I" and not self.colon
        return bool(space) or not word[0].islower()  # a script with no case has no spaces either


NO_LEAD = Lead()


def first_word(text: str) -> str:
    """The start of a text, through one word and the character after it. Empty if it is shorter."""
    found = _FIRST_WORD.match(text)
    return found[0] if found else ""


def only_separates(text: str) -> bool:
    """Whether the text could stand between two calls that belong together."""
    return bool(_SEPARATORS.fullmatch(text))


class ProseTracker:
    """Reads prose as it passes, and says what a marker that comes next would stand in."""

    __slots__ = ("_closing_mark", "_mark_is_on_line", "_tail")

    def __init__(self) -> None:
        self._tail = "\n\n"  # the last of the prose; a reply begins as a paragraph does
        self._closing_mark = ""  # of the quotation that is open
        self._mark_is_on_line = False

    def read(self, text: str) -> None:
        line_from = self._follow_quotations(text) if _QUOTATION_MARK.search(text) else 0
        if self._mark_is_on_line and text.find("\n", line_from) >= 0:
            self._mark_is_on_line = False
        self._tail = (self._tail + text)[-_LONGEST_TAIL:]

    def skip_markup(self) -> None:
        """Notes that markup stood here. Its own quotation marks and lines are not the prose's."""
        self.read(_MARKUP)

    @property
    def at_line_start(self) -> bool:
        return self._tail.rstrip(" \t").endswith("\n")

    @property
    def at_fence_start(self) -> bool:
        """Whether a code fence, and at most a language's name, is the last that was read."""
        return bool(_FENCE_OPENS.search(self._tail))

    def lead(self, *, after_quote: bool) -> Lead:
        """With `after_quote`, the markup before this was a quote."""
        tail = self._tail
        _, *answers = THINK_END.split(tail) if self._closing_mark else [tail]
        if answers and not _QUOTATION_MARK.search(answers[-1]):  # the reasoning left it open
            self._closing_mark, self._mark_is_on_line = "", False
        said = tail.rstrip()
        if said.endswith(_MARKUP) and not after_quote:
            return NO_LEAD
        sentence = _SENTENCE_END.split(said)[-1].strip()
        colon = sentence.rstrip("*_").endswith((":", "："))
        # A line that ends in a symbol, such as a fence or an emoji, is no unfinished sentence.
        ends_in_word = sentence[-1:].isalnum() or sentence.endswith(",")
        is_open = bool(sentence) and (colon or ends_in_word or not self.at_line_start)
        introduction = _before_indented_block(tail)
        is_quote = (
            self._mark_is_on_line
            or bool(_SINGLE_QUOTE.search(tail[-2:]))
            or (after_quote and _MARKUP in sentence and not (colon or self.at_line_start))
            or (introduction is not None and (introduction != said or colon))
        )
        return Lead(
            is_quote=is_quote,
            sentence=is_open,
            colon=colon,
            quotation=bool(self._closing_mark),
            indented=introduction is not None,
        )

    def _follow_quotations(self, text: str) -> int:
        """Returns the offset at which the text last opens a quotation, or 0."""
        opened_at = 0
        for found in _QUOTATION_MARK.finditer(text):
            mark, at = found[0], found.start()
            before = text[at - 1] if at else self._tail[-1]
            if mark == self._closing_mark:
                self._closing_mark, self._mark_is_on_line = "", False
            elif not self._closing_mark and (mark != '"' or before in _BEFORE_OPENING):
                self._closing_mark = _QUOTATION_MARKS.get(mark, "")
                self._mark_is_on_line, opened_at = bool(self._closing_mark), at
        return opened_at


def _before_indented_block(text: str) -> str | None:
    """The text before the indented code block that it ends in. None if it ends in no such block."""
    lines = text.split("\n")
    start = len(lines) - 1
    margin = _margin(lines[start])
    if margin < _CODE_INDENT:
        return None
    while start and (not lines[start - 1].strip() or _margin(lines[start - 1]) >= _CODE_INDENT):
        start -= 1
    if start == len(lines) - 1:  # such a block cannot interrupt a paragraph
        return None
    if lines[start].strip():
        began_before_text = start <= 1 and len(text) == _LONGEST_TAIL
        return "" if began_before_text else None
    item = _LIST_ITEM.match(lines[start - 1]) if start else None
    if item and margin < item.end() + _CODE_INDENT:  # the indentation is the list's
        return None
    return "\n".join(lines[:start]).rstrip()


def _margin(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(_CODE_INDENT))
