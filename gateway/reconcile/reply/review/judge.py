"""Decides whether one whole call may go to the client as it is."""

from gateway.core.events import ToolCall
from gateway.core.ledger import CallOutcome, Ledger, Loss, Repair
from gateway.reconcile.reply.options import ReviewRules
from gateway.reconcile.reply.review.schemas import SchemaCheck
from gateway.reconcile.toolbox import Declared, Toolbox

_LONGEST_NAME = 128
_MOST_NAMES_LISTED = 30


class Judge:
    """Fits a call's arguments to its schema, and names what the call does wrong."""

    def __init__(self, toolbox: Toolbox, rules: ReviewRules, ledger: Ledger) -> None:
        self._toolbox = toolbox
        self._rules = rules
        self._ledger = ledger
        self._tools: dict[tuple[str, str], Declared] | None = None
        self._schemas: SchemaCheck | None = None

    def problem_of(self, call: ToolCall, *, convert: bool = True) -> str:
        """Why the call must not be delivered; empty if it may. A lesser fault is only counted."""
        rules, name = self._rules, call.name[:_LONGEST_NAME]
        if rules.mode == "none":
            return f"The tool '{name}' was called, but no tool may be called now."
        if rules.schemas == "ignore" or call.outcome == "invalid":
            return ""
        fault = self._wrong_tool(call) or self._wrong_arguments(call, convert)
        if fault and (rules.schemas == "enforce" or call.name in rules.strict_tools):
            return fault
        if fault:
            self.note(call, "nonconforming")
        return ""

    def note(self, call: ToolCall, outcome: CallOutcome) -> None:
        self._ledger.uncount(call.outcome)
        self._ledger.calls.append(outcome)
        call.outcome = outcome

    def _declared(self, call: ToolCall) -> Declared | None:
        if self._tools is None:
            self._tools = {(t.name, t.namespace): t for t in self._toolbox.tools.values()}
        return self._tools.get((call.name, call.namespace))

    def _wrong_tool(self, call: ToolCall) -> str:
        allowed = self._rules.allowed_tools
        if self._declared(call) and (not allowed or call.name in allowed):
            return ""
        listed = ", ".join((allowed or tuple(self._toolbox.tools))[:_MOST_NAMES_LISTED]) or "none"
        return f"'{call.name[:_LONGEST_NAME]}' is not a tool that may be called. The tools are: {listed}."

    def _wrong_arguments(self, call: ToolCall, convert: bool) -> str:
        tool = self._declared(call)
        if tool is None or not tool.schema or call.kind == "custom":
            return ""
        self._schemas = self._schemas or SchemaCheck()
        checked = self._schemas.check(call.arguments, tool.schema, convert=convert)
        if checked is None:
            self._ledger.lose(Loss.SCHEMA_NOT_ENFORCED, "tool schema")
            return ""
        if checked.arguments is not call.arguments:
            call.arguments = checked.arguments
            self._ledger.repair(Repair.ARGUMENTS_TYPED)
            if call.outcome == "clean":
                self.note(call, "repaired")
        if not checked.faults:
            return ""
        faults = "; ".join(checked.faults)
        return (
            f"The arguments of tool call '{call.name[:_LONGEST_NAME]}' break its schema: {faults}."
        )
