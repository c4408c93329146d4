"""Names every repair, loss and failed check, and counts them.

docs/repairs.md explains the repairs and the losses, and docs/promises.md the checks.
"""

import tomllib
from collections import Counter
from enum import StrEnum, auto
from functools import cache
from importlib.resources import files
from typing import Literal

from msgspec import Struct


class Repair(StrEnum):
    """Something that was wrong, and was put right with nothing lost."""

    # Calls
    INDEX_MISSING = auto()
    INDEX_REUSED = auto()
    INDEX_RENUMBERED = auto()
    ID_MISSING = auto()
    ID_DUPLICATE = auto()
    ID_UNUSABLE = auto()
    ID_CHANGED = auto()
    HEADER_REPEATED = auto()
    NAME_JOINED = auto()
    NAME_CLEANED = auto()
    ARGUMENTS_EMPTY = auto()
    ARGUMENTS_OBJECT = auto()
    ARGUMENTS_PLACEHOLDER = auto()
    ARGUMENTS_CUMULATIVE = auto()
    ARGUMENTS_RESENT = auto()
    ARGUMENTS_DOUBLE_ENCODED = auto()
    ARGUMENTS_GLUED = auto()
    ARGUMENTS_CONTROL_CHARACTERS = auto()
    ARGUMENTS_SYNTAX = auto()
    ARGUMENTS_MISPLACED = auto()
    ARGUMENTS_LATE = auto()
    INPUT_RECOVERED = auto()
    CALL_CONTINUED = auto()
    CALL_DUPLICATE = auto()
    LEGACY_FUNCTION_CALL = auto()
    MARKUP_RECOVERED = auto()
    BARE_JSON_RECOVERED = auto()
    ARGUMENTS_TYPED = auto()
    REFUSAL_RECOVERED = auto()
    ASKED_AGAIN = auto()
    # The rest of a reply
    THINK_TAGS = auto()
    CHANNEL_TAGS = auto()
    FINISH_CORRECTED = auto()
    FINISH_MISSING = auto()
    CHOICES_MERGED = auto()
    SURROGATES_JOINED = auto()
    USAGE_CORRECTED = auto()
    ANSWER_UNWRAPPED = auto()
    ANSWER_FITTED = auto()
    # Requests
    HISTORY_ID_REWRITTEN = auto()
    TOOL_NAME_REWRITTEN = auto()
    RESULT_MISSING = auto()
    RESULT_ORPHANED = auto()
    RESULT_MOVED = auto()
    RESULT_MEDIA_MOVED = auto()
    BLANK_DROPPED = auto()
    HISTORY_ARGUMENTS_WRAPPED = auto()
    TOOL_HISTORY_AS_TEXT = auto()
    SYSTEM_AS_USER = auto()
    USER_TURN_ADDED = auto()
    SCHEMA_ADAPTED = auto()
    SIGNATURE_PLACEHOLDER = auto()
    SETTING_ADJUSTED = auto()
    TOOL_DUPLICATE = auto()
    BUILT_IN_AS_FUNCTION = auto()
    DIALECT_MIXED = auto()
    MEDIA_TYPE_CORRECTED = auto()
    TOOLS_EMULATED = auto()
    TURNS_MERGED = auto()
    SCHEMA_IN_PROMPT = auto()
    TRACE_AS_TEXT = auto()
    SPEAKERS_NAMED = auto()
    PREFILL_IN_PROMPT = auto()
    CITATIONS_IN_PROMPT = auto()
    ANSWER_MEDIA_MOVED = auto()


REPLY_REPAIRS = frozenset(list(Repair)[: list(Repair).index(Repair.HISTORY_ID_REWRITTEN)])


class Loss(StrEnum):
    """Something that could not be passed on."""

    SETTING_DROPPED = auto()
    HOSTED_TOOL_DROPPED = auto()
    HISTORY_ITEM_DROPPED = auto()
    CACHE_MARK_DROPPED = auto()
    THINKING_DISABLED = auto()
    STATE_FOREIGN = auto()
    STATE_UNREADABLE = auto()
    STATE_REJECTED = auto()
    STATE_DROPPED = auto()
    OUTPUT_DROPPED = auto()
    CALL_TRUNCATED = auto()
    CALL_DROPPED = auto()
    REASONING_CUT = auto()
    MESSAGE_FIELD_DROPPED = auto()
    IMAGE_DROPPED = auto()
    SCHEMA_NOT_ENFORCED = auto()
    CALL_MISSING = auto()
    REPLY_EMPTY = auto()
    RESPONSE_NOT_STORED = auto()


_REPLY_LOSSES = frozenset(
    {Loss.OUTPUT_DROPPED, Loss.CALL_TRUNCATED, Loss.CALL_DROPPED, Loss.REASONING_CUT}
)


class Check(StrEnum):
    """A way in which a reply was not what its request asked for."""

    EXTRA_CALL = auto()
    BROKEN_CALL = auto()
    FORBIDDEN_CALL = auto()
    CALL_SCHEMA = auto()
    QUOTED_CALL = auto()
    REPEATING_CALL = auto()
    MISSING_CALL = auto()
    JSON_ANSWER = auto()
    ANSWER_SCHEMA = auto()
    EMPTY_REPLY = auto()
    STOP_SEQUENCE = auto()


CallOutcome = Literal["clean", "repaired", "recovered", "nonconforming", "invalid", "truncated"]

_MOST_DETAILS = 16


class Ledger(Struct, eq=False):
    """What one attempt repaired and lost, and the checks that its reply failed."""

    repairs: dict[Repair, int] = {}
    losses: dict[Loss, int] = {}
    failed_checks: dict[Check, int] = {}
    repeats: int = 0  # the time that the reply began a loop's cycle, if that is counted
    calls: list[CallOutcome] = []
    details: list[str] = []

    def repair(self, kind: Repair) -> None:
        self.repairs[kind] = self.repairs.get(kind, 0) + 1

    def repair_once(self, kind: Repair) -> None:
        self.repairs.setdefault(kind, 1)

    def lose(self, kind: Loss, what: str = "") -> None:
        """`what` names a field or a type for the log. It is never content."""
        self.losses[kind] = self.losses.get(kind, 0) + 1
        if what and len(self.details) < _MOST_DETAILS and what[:64] not in self.details:
            self.details.append(what[:64])

    def fail(self, check: Check) -> None:
        self.failed_checks[check] = self.failed_checks.get(check, 0) + 1

    @property
    def changed_reply(self) -> bool:
        """Whether the client's reply says anything other than the provider's did."""
        repairs = REPLY_REPAIRS.intersection(self.repairs) - {Repair.USAGE_CORRECTED}
        was_stopped = Check.STOP_SEQUENCE in self.failed_checks
        return bool(repairs or was_stopped or _REPLY_LOSSES.intersection(self.losses))

    @property
    def failed_a_check(self) -> bool:
        """Whether the reply had a fault that was not repaired, even if it was let through."""
        has_bad_call = not {"nonconforming", "invalid", "truncated"}.isdisjoint(self.calls)
        return has_bad_call or bool(self.failed_checks)

    def uncount(self, outcome: CallOutcome) -> None:
        """Takes back the latest call that was counted under this outcome."""
        for at in reversed(range(len(self.calls))):
            if self.calls[at] == outcome:
                del self.calls[at]
                return

    def recount(self, old: CallOutcome, new: CallOutcome) -> CallOutcome:
        """Counts the latest such call under another outcome, and returns that."""
        self.uncount(old)
        self.calls.append(new)
        return new

    def call_outcomes(self) -> dict[str, int]:
        return dict(Counter(self.calls)) if self.calls else {}


@cache
def explanations() -> dict[str, dict[str, str]]:
    """The sentences by name, under `repairs`, `losses`, `checks` and `outcomes`."""
    return tomllib.loads((files("gateway.core") / "explanations.toml").read_text("utf-8"))
