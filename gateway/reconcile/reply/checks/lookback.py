"""Answers the checks' questions about the conversation, and reads it only when one is asked."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from gateway.core.errors import Fault, GatewayError
from gateway.core.events import ToolCall
from gateway.core.prompt import Message
from gateway.reconcile.reply.checks import loops, quotes
from gateway.reconcile.reply.checks.quotes import Quotes
from gateway.reconcile.reply.options import ReplyOptions
from gateway.reconcile.toolbox import Toolbox


class Findings(Struct, omit_defaults=True):
    """What was found about one reply's own calls. A capture keeps it, in place of the prompt."""

    quoted: set[str] = set()  # the keys of markup that the conversation holds too
    in_newest_results: set[str] = set()  # the same, for native calls
    has_too_much_markup: bool = False
    repeats: int = 0  # the time that the reply began a cycle
    held_calls: bool = False  # none left live, as the conversation spoke against that


class Lookback:
    """Answers from earlier findings alone, as a replay does. With none, it finds nothing."""

    def __init__(self, findings: Findings | None = None) -> None:
        self.findings = findings or Findings()

    def is_quoted(self, keys: list[str]) -> bool:
        """Whether any of this markup stands in a result, a document or a user's turn."""
        if not self.findings.quoted.isdisjoint(keys):
            return True
        if self.findings.has_too_much_markup:
            message = (
                "The model wrote a call as text, and the conversation holds too much markup to "
                "tell whether it only quoted one. The call was withheld. Shorten the conversation."
            )
            raise GatewayError(Fault.BAD_REQUEST, 400, message, code="quoted_call")
        return False

    def newest_results_have_markup(self) -> bool:
        return bool(self.findings.in_newest_results)

    def is_in_newest_results(self, key: str) -> bool:
        return key in self.findings.in_newest_results

    def repeats(self, calls: list[ToolCall]) -> int:
        """The time that these calls would begin a loop's cycle. 0 if that is not worth counting."""
        return self.findings.repeats

    def must_hold_calls(self) -> bool:
        """Whether a check may yet object to a call for what the conversation holds."""
        return self.findings.held_calls


class _End(NamedTuple):
    newest_results: Quotes
    cycles: dict[loops.CallSet, int]


class ConversationLookback(Lookback):
    """Looks in the conversation itself: once at its end, and once through all of it for quotes.

    Getting the conversation may mean unpacking it, so no call's checks get it twice.
    """

    def __init__(
        self, conversation: Callable[[], list[Message]], toolbox: Toolbox, options: ReplyOptions
    ) -> None:
        super().__init__()
        self._conversation = conversation
        self._toolbox = toolbox
        self._bare_json = options.bare_json_calls
        self._rules = rules = options.review
        # Each is None until it has been read, and empty from the start if it is not needed.
        nothing = Quotes((), toolbox)
        self._quotes = None if options.markup or options.bare_json_calls else nothing
        self._end = None if rules.server_reads_markup or rules.max_repeats else _End(nothing, {})

    @property
    def needs_conversation(self) -> bool:
        return self._quotes is None or self._end is None

    def read_end(self, messages: list[Message]) -> None:
        """Reads the last rounds, which is less work than to unpack them later. Markup can wait."""
        if not any(map(quotes.may_hold_markup, self._newest_texts(messages))):
            self._read_end(lambda: messages)

    def read_all(self) -> None:
        """Reads all that a call could need, as there is no room to keep the conversation."""
        self._read_quotes()
        self._read_end(self._conversation)
        self._toolbox.shrink()  # markup may have unpacked it

    def is_quoted(self, keys: list[str]) -> bool:
        known = self._read_quotes()
        self.findings.quoted |= known.keys.intersection(keys)
        self.findings.has_too_much_markup = not known.is_complete
        return super().is_quoted(keys)

    def newest_results_have_markup(self) -> bool:
        newest = self._read_end(self._conversation).newest_results
        return bool(newest.keys) or not newest.is_complete

    def is_in_newest_results(self, key: str) -> bool:
        newest = self._read_end(self._conversation).newest_results
        if key in newest.keys or not newest.is_complete:
            self.findings.in_newest_results.add(key)
        return super().is_in_newest_results(key)

    def repeats(self, calls: list[ToolCall]) -> int:
        if cycles := self._read_end(self._conversation).cycles:
            self.findings.repeats = cycles.get(loops.call_set(calls), 0)
        return super().repeats(calls)

    def must_hold_calls(self) -> bool:
        times = self._read_end(self._conversation).cycles.values()
        is_at_limit = any(time >= self._rules.max_repeats for time in times)
        self.findings.held_calls = is_at_limit or self.newest_results_have_markup()
        return super().must_hold_calls()

    def _read_quotes(self) -> Quotes:
        if self._quotes is None:
            messages = self._conversation()
            texts = quotes.texts_from_outside(reversed(messages))
            self._quotes = Quotes(texts, self._toolbox, bare_json=self._bare_json)
            self._read_end(lambda: messages)
        return self._quotes

    def _read_end(self, conversation: Callable[[], list[Message]]) -> _End:
        if self._end is None:
            messages, most = conversation(), self._rules.max_repeats
            cycles = loops.continuations(messages, most) if most else {}
            self._end = _End(Quotes(self._newest_texts(messages), self._toolbox), cycles)
        return self._end

    def _newest_texts(self, messages: list[Message]) -> Iterable[str]:
        return quotes.newest_results(messages) if self._rules.server_reads_markup else ()
