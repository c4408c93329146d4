"""Follows Markdown code fences, inline code and block quotes, where markup is only quoted."""

import re

_TOKENS = re.compile(r"`+|~+|\n|[ \t\r>]+|[^`~\n \t\r>][^`~\n]*")
_MARGIN = " \t\r>"
_LONGEST_RUN = 64
_FENCE = 3
# What follows a closing fence when a sentence goes on: punctuation, or more than a language's name.
_PROSE = re.compile(r"[.,;:!?)]+(?:\s|$)| +\S+(?: +\S|[.:!?]\s*$)")
_LONGEST_PROSE = 64


class CodeTracker:
    """Reads prose as it passes, and knows whether it now stands inside code."""

    def __init__(self, *, after_markup: bool = False) -> None:
        self._line_start = "<" if after_markup else ""  # the line's first visible character
        self._last = " "  # the last character that was read
        self._before_run = " "
        # A fence that shares its line with other text may close the code. This is what stands
        # before it, and what has come after it.
        self._before_fence = ""
        self._after_fence = ""
        self._open = ""  # the run of backticks or tildes that began the code
        self._open_margin = 0
        self._same_line = False  # still on the line where the code began
        self._in_sentence = False  # the code began after other text on its line
        self._has_words = False  # and more than a language's name follows it there
        self._quotes_markup = False
        self._closing = False  # a fence closes here, if nothing else follows on the line
        self._run = ""  # a run that the next piece may continue
        self._run_margin: int | None = None
        self._margin: int | None = 0  # the line's indentation, or None once it has text

    @property
    def in_block_quote(self) -> bool:
        return self._line_start == ">"

    def quoted(self) -> bool:
        """Whether a marker that comes next is inside code."""
        self._end_run()
        if self._closing or self._closes_in_line():
            self._open, self._closing = "", False
        self._before_fence = ""
        self._quotes_markup = bool(self._open)
        return self._quotes_markup

    def read(self, text: str) -> None:
        if "\n" in text or not self._line_start:
            self._line_start = text[text.rfind("\n") + 1 :].lstrip()[:1]
        if not (self._open or self._run or "`" in text or "~" in text):
            kept = text.rstrip(_MARGIN)
            if kept:
                self._margin = len(text) - len(kept) if kept[-1] == "\n" else None
            elif self._margin is not None:
                self._margin += len(text)
            return
        for token in _TOKENS.findall(text):
            if self._run[:1] == token[0]:
                self._run = (self._run + token)[:_LONGEST_RUN]
                continue
            self._end_run()
            before, self._last = self._last, token[-1]
            if token == "\n":
                self._end_line()
                continue
            if token[0] == "`" and self._after_fence.strip() and self._closes_in_line():
                self._open = self._before_fence = ""  # the sentence has code of its own
            if self._before_fence:
                self._after_fence = (self._after_fence + token)[:_LONGEST_PROSE]
            self._has_words = self._has_words or " " in token
            if token[0] in _MARGIN:
                self._margin = None if self._margin is None else self._margin + len(token)
                continue
            if token[0] in "`~":
                self._run, self._run_margin = token[:_LONGEST_RUN], self._margin
                self._before_run = before
            self._margin, self._closing = None, False

    def _closes_in_line(self) -> bool:
        """Whether the line's last fence ends the code, though Markdown wants it on its own line."""
        before, after = self._before_fence, self._after_fence
        if not before or (after.strip() and not _PROSE.match(after)):
            return False
        if self._in_sentence:  # the code began in a sentence, so it may end in one
            return True
        # After a space the fence is talked about, and after a quotation mark it begins a string.
        return before not in " \t" and not (after.strip() and before in "\"'")

    def _end_line(self) -> None:
        prose = self._same_line and self._in_sentence and self._has_words
        if prose:  # the backticks were talked about, and began no fence
            self._open = self._open[:1]
        # A stray backtick must not hide a later call, but quoted markup may span lines.
        inline_ends = self._margin is not None or not self._quotes_markup
        if self._closing or self._closes_in_line() or (len(self._open) < _FENCE and inline_ends):
            self._open = ""
        self._margin, self._same_line, self._closing = 0, False, False
        self._before_fence = ""

    def _end_run(self) -> None:
        run, margin, self._run = self._run, self._run_margin, ""
        if not run:
            return
        if not self._open:
            if run[0] == "`" or (len(run) >= _FENCE and margin is not None):
                self._open, self._open_margin = run, margin or 0
                self._same_line, self._in_sentence = True, margin is None
                self._has_words = self._quotes_markup = False
        elif len(self._open) < _FENCE or self._same_line:
            self._open = "" if run == self._open else self._open
        elif run.startswith(self._open) and margin is not None:
            self._closing = margin <= self._open_margin + _FENCE
            self._before_fence, self._after_fence = "\n" if self._closing else "", ""
        elif run == self._open and run[0] == "`":
            self._before_fence, self._after_fence = self._before_run, ""
