"""Follows Markdown code fences and inline code, where markup is only quoted."""

import re

_SIGNIFICANT = re.compile(r"`+|~+|\n|[^`~\n]+")


class CodeTracker:
    def __init__(self) -> None:
        self._open = ""  # the run of backticks or tildes that began the code
        self._run = ""  # a run that the next piece may continue
        self._run_starts_line = False
        self._line_is_blank = True
        self._same_line = False  # still on the line where the code began
        self._quotes_markup = False

    def quoted(self) -> bool:
        """Whether a marker that comes next is inside code."""
        self._end_run()
        self._quotes_markup = bool(self._open)
        return self._quotes_markup

    def read(self, text: str) -> None:
        if not (self._open or self._run or "`" in text or "~" in text):
            if last := text.rstrip(" \t")[-1:]:
                self._line_is_blank = last == "\n"
            return
        for token in _SIGNIFICANT.findall(text):
            if self._run[:1] == token[0]:
                self._run = (self._run + token)[:64]
                continue
            self._end_run()
            if token[0] in "`~":
                self._run, self._run_starts_line = token[:64], self._line_is_blank
                self._line_is_blank = False
            elif token == "\n":
                self._end_line()
            elif token.strip(" \t"):
                self._line_is_blank = False

    def _end_line(self) -> None:
        # A stray backtick must not hide a later call, but quoted markup may span lines.
        if len(self._open) < 3 and (self._line_is_blank or not self._quotes_markup):
            self._open = ""
        self._line_is_blank, self._same_line = True, False

    def _end_run(self) -> None:
        run, self._run = self._run, ""
        if not run:
            return
        if not self._open:
            if run[0] == "`" or (len(run) >= 3 and self._run_starts_line):
                self._open, self._same_line, self._quotes_markup = run, True, False
        elif len(self._open) < 3:
            if run == self._open:
                self._open = ""
        elif run.startswith(self._open) and (self._run_starts_line or self._same_line):
            self._open = ""
