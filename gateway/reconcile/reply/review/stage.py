"""Lets through the calls that the client may run, and finds the replies to ask for again.

    the reply has                                   asked again      if not, or if that fails
    ----------------------------------------------  ---------------  ------------------------
    a call with no sure reading                     yes              an error
    a call under `tool_choice: none`                yes              an error
    a call that breaks a strict tool's schema       yes              an error
    any other broken schema, an undeclared tool,    under `enforce`  an error under `enforce`;
      several calls where one was allowed                            else it passes, counted
    no call where one was forced                    once             the same
    no call though it said so; nothing at all       once             it passes, counted
    a cut at the token limit; a call that was live  never

A reply that was asked for again continues the first one: the client gets the first's text and
reasoning, and then each call that passed, once.
"""

from msgspec import Struct
from msgspec.structs import replace

from gateway.core.errors import Fault, GatewayError, broken_call
from gateway.core.events import (
    CUT_REASONS,
    BrokenCall,
    CallClose,
    CallOpen,
    CallText,
    ClientEvent,
    Finish,
    ReconciledEvent,
    RefusalDelta,
    State,
    TextDelta,
    ToolCall,
    is_other_output,
)
from gateway.core.fields import without
from gateway.core.ledger import Ledger, Loss, Repair
from gateway.core.prompt import FailedTurn
from gateway.reconcile.reply.calls.arguments import fingerprint
from gateway.reconcile.reply.options import ReviewRules
from gateway.reconcile.reply.review.judge import Judge
from gateway.reconcile.toolbox import Toolbox

_LONGEST_TEXT = 2**14  # of the model's text, kept to be shown to it again
_ONLY_ONE = "Several tools were called, but only one call is allowed."
_NO_CALL = "No tool was called, but a call is needed."


class ReplySoFar(Struct, eq=False):
    """What one reply has come to, across its first attempt and the re-asks that continue it."""

    turns: list[FailedTurn] = []
    sent: list[ToolCall] = []  # the client has them
    held: list[ToolCall] = []  # they passed, and leave when the reply succeeds
    ids: set[str] = set()  # of both, as the provider gave them
    owed: int = 0  # how many calls a re-ask must bring
    broken_tools: set[str] = set()  # their names; "" where the tool is not known
    has_answer: bool = False  # the client has had text, or other output
    has_failed: bool = False  # without a good re-ask, the reply is an error
    excuse: Loss | None = None  # the lesser fault that it has been asked again for


class Review:
    """The stage after the reconciler, for one choice of one attempt."""

    def __init__(
        self, toolbox: Toolbox, rules: ReviewRules, ledger: Ledger, so_far: ReplySoFar
    ) -> None:
        self.so_far = so_far
        self.failure: GatewayError | None = None  # set if the reply is to be asked for again
        self._toolbox = toolbox
        self._rules = rules
        self._ledger = ledger
        self._judge = Judge(toolbox, rules, ledger)
        self._continues = bool(so_far.turns)
        self._mutes_text = so_far.has_answer
        self._turn = FailedTurn()
        self._new: list[ToolCall] = []  # this attempt's calls that passed, and have not left
        self._broken = 0
        self._has_other_output = False  # such as a tool that the provider ran
        self._live: list[str] | None = None
        self._accepted: set[tuple[str, str, str]] = set()  # the calls of earlier attempts
        # A call that has left cannot be taken back when a second one turns up.
        self._holds_calls = self._continues or (self._enforces_one_call and rules.may_ask_again)
        if self._continues:
            self._accepted.update(map(_identity, so_far.sent + so_far.held))
            toolbox.contents.used_ids |= so_far.ids  # some servers number each reply's calls anew
            ledger.repair(Repair.ASKED_AGAIN)

    @property
    def _enforces_one_call(self) -> bool:
        rules = self._rules
        return rules.one_call == "needed" or (bool(rules.one_call) and rules.schemas == "enforce")

    def run(self, events: list[ReconciledEvent], promised_call: bool = False) -> list[ClientEvent]:
        """The events that may go on. With `promised_call`, the finish reason said `tool_calls`."""
        out: list[ClientEvent] = []
        for event in events:
            if type(event) is TextDelta or type(event) is RefusalDelta:
                self.take_text(event, out)
            elif type(event) is ToolCall:
                self._call(event, out)
            elif type(event) is BrokenCall:
                self._turn.calls.append(("" if event.written_as_text else event.name, event.text))
                self._reject(event.problem, self._tool_named(event.name))
            elif type(event) is Finish:
                self._finish(event, promised_call, out)
            else:
                self._other(event, out)
        if self._new and not self._holds_calls:
            if self._turn.problems:  # nothing need leave yet, and then other targets can follow
                return [event for event in out if type(event) is not ToolCall]
            self.so_far.sent += self._new
            self._new = []
        return out

    def take_text(self, event: TextDelta | RefusalDelta, out: list[ClientEvent]) -> None:
        if self._rules.may_ask_again and len(self._turn.text) < _LONGEST_TEXT:
            self._turn.text += event.text[:_LONGEST_TEXT]
        if not self._mutes_text:
            self.so_far.has_answer = self.so_far.has_answer or not event.text.isspace()
            out.append(type(event)(event.text) if self._continues else event)

    def _other(self, event: ClientEvent, out: list[ClientEvent]) -> None:
        is_output = is_other_output(event)
        if type(event) is State and self._rules.may_ask_again:
            self._turn.state.append(event.data)
        elif type(event) is CallOpen:
            self._live = []
            self.so_far.sent.append(event.call)
            self.so_far.ids.add(event.call.own_id or event.call.id)
        elif type(event) is CallText and self._live is not None:
            self._live.append(event.text)
        elif type(event) is CallClose:
            self._close_live(event.complete)
        if not self._continues:
            self.so_far.has_answer = self.so_far.has_answer or is_output
            self._has_other_output = self._has_other_output or is_output
            out.append(event)
        elif is_output:  # signed reasoning stays behind too: it is bound to the re-ask's history
            self._ledger.lose(Loss.OUTPUT_DROPPED, "output of a re-ask")

    def _close_live(self, complete: bool) -> None:
        call = replace(self.so_far.sent[-1], arguments="".join(self._live or ()))
        self.so_far.sent[-1] = call
        if complete and (problem := self._judge.problem_of(call, convert=False)):
            self._ledger.uncount(call.outcome)
            raise broken_call(problem)
        self._turn.calls.append((call.name, call.arguments))
        self._live = None

    def _call(self, call: ToolCall, out: list[ClientEvent]) -> None:
        self._turn.calls.append((call.name, call.arguments))
        if problem := self._judge.problem_of(call):
            self._ledger.uncount(call.outcome)
            self._reject(problem, self._tool_named(call.name))
        elif self._accepted and _identity(call) in self._accepted:
            self._ledger.uncount(call.outcome)
            self._ledger.repair(Repair.CALL_DUPLICATE)
        else:
            if self._rules.one_call and (self._new or self.so_far.sent or self.so_far.held):
                self._note_second_call(call)
            if self._continues and call.raw:  # an item's id is bound to reasoning that stays behind
                call.raw = without(call.raw, "id")
            self.so_far.ids.add(call.own_id or call.id)
            self._new.append(call)
            if not self._holds_calls:
                out.append(call)

    def _note_second_call(self, call: ToolCall) -> None:
        if self._enforces_one_call and not self._rules.may_ask_again:
            raise broken_call(_ONLY_ONE)
        if not self._enforces_one_call and self._rules.schemas != "ignore":
            self._judge.note(call, "nonconforming")

    def _tool_named(self, name: str) -> str:
        tool = self._toolbox.find(name)
        return tool.name if tool else ""

    def _reject(self, problem: str, tool: str) -> None:
        if not self._rules.may_ask_again:
            raise broken_call(problem)
        self._ledger.calls.append("invalid")
        self._turn.problems.append(problem)
        self.so_far.broken_tools.add(tool)
        self._broken += 1

    def _finish(self, finish: Finish, promised_call: bool, out: list[ClientEvent]) -> None:
        so_far, cut = self.so_far, finish.reason in CUT_REASONS
        if cut and self._turn.problems:
            raise broken_call(self._turn.problems[0])
        if self._turn.calls or so_far.sent or self._continues:
            self._check_whole_turn(cut)
        if self._turn.problems:
            so_far.has_failed = True
            self._ask_again(broken_call(self._turn.problems[0]))
            return
        has_calls = bool(so_far.sent or so_far.held or self._new)
        if not cut and not has_calls and self._lacks_something(promised_call):
            return
        if self._holds_calls:
            out += [*so_far.held, *self._new]
            so_far.sent, so_far.held, self._new = [*so_far.sent, *so_far.held, *self._new], [], []
        if self._continues and not cut:
            finish = Finish("tool_calls" if has_calls else "stop")
        out.append(Finish(finish.reason) if self._continues else finish)

    def _check_whole_turn(self, cut: bool) -> None:
        """Finds what is wrong with the calls together, and works out how many are still owed."""
        so_far, new = self.so_far, self._new
        earlier = so_far.sent + so_far.held
        problem = ""
        if self._enforces_one_call and len(earlier) + len(new) + self._broken > 1:
            problem, so_far.held, so_far.owed = _ONLY_ONE, [], 1
        elif self._continues and self._may_repeat(earlier):
            problem = "Other calls came than were asked for, and some may repeat accepted ones."
        if problem:
            new.clear()
        elif not cut:
            so_far.owed = max(
                so_far.owed - len(new), 0 if self._rules.mode == "none" else self._broken
            )
            if so_far.owed and not self._broken:
                problem = "A tool call was wrong, and the model did not make it again."
        if problem and (cut or not self._rules.may_ask_again):
            raise broken_call(problem)
        self._turn.problems += [problem] if problem else []

    def _may_repeat(self, accepted: list[ToolCall]) -> bool:
        """Whether a re-ask's call may be an accepted one in other words, and so would run twice."""
        so_far = self.so_far
        again = {call.name for call in self._new} & {call.name for call in accepted}
        were_owed = "" in so_far.broken_tools or again <= so_far.broken_tools
        return bool(again) and (len(self._new) > so_far.owed or not were_owed)

    def _lacks_something(self, promised_call: bool) -> bool:
        """Handles a reply with no call. True if it is to be asked for again."""
        rules, so_far = self._rules, self.so_far
        forced = rules.mode == "required" and not self._has_other_output
        if forced or (rules.doubts_silence and promised_call and rules.mode != "none"):
            loss, problem = Loss.CALL_MISSING, _NO_CALL
        elif rules.doubts_silence and not so_far.has_answer:
            loss, problem = Loss.REPLY_EMPTY, "The reply was empty."
        else:
            if so_far.excuse is Loss.CALL_MISSING:
                self._ledger.lose(Loss.CALL_MISSING)
            return False
        error = GatewayError(Fault.BROKEN_CALL, 502, problem, code=loss.value)
        is_fatal = forced and rules.schemas == "enforce"
        if rules.may_ask_again and so_far.excuse is None:
            so_far.excuse, so_far.has_failed = loss, so_far.has_failed or is_fatal
            self._turn.problems.append(problem)
            self._ask_again(error, wants_call=loss is Loss.CALL_MISSING)
            return True
        if is_fatal:
            raise error
        self._ledger.lose(loss)
        return False

    def forgo_asking_again(self) -> bool:
        """False if it is too late, as a call has been held back for a re-ask."""
        if not self._turn.problems:
            self._rules = replace(self._rules, may_ask_again=False)
        return not self._turn.problems

    def interrupt(self, error: GatewayError) -> None:
        """Takes a broken call that ended the reply early as a reason to ask again, if it can be."""
        if self._rules.may_ask_again and self._live is None:
            if self._rules.mode != "none":
                self.so_far.owed = max(self.so_far.owed - len(self._new), self._broken + 1)
            self.so_far.broken_tools.add("")
            self.so_far.has_failed = True
            self._turn.problems.append(error.message)
            self._ask_again(error)

    def _ask_again(self, error: GatewayError, wants_call: bool = False) -> None:
        so_far, turn = self.so_far, self._turn
        so_far.held += self._new
        turn.accepted = [(call.name, call.arguments) for call in so_far.sent + so_far.held]
        turn.wants_call = wants_call or so_far.owed > 0
        so_far.turns.append(turn)
        self.failure = error


def _identity(call: ToolCall) -> tuple[str, str, str]:
    return call.namespace, call.name, fingerprint(call.arguments)
