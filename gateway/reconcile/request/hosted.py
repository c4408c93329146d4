"""Decides which of a request's provider-run tools another wire gets. Only web search crosses."""

from msgspec.structs import replace

from gateway.core.errors import GatewayError, unsupported
from gateway.core.ledger import Loss
from gateway.core.prompt import WEB_SEARCH, AttemptContext, HistoryRules, Prompt, Tool, ToolChoice


def with_runnable_tools(prompt: Prompt, context: AttemptContext, rules: HistoryRules) -> Prompt:
    """Leaves out the hosted tools that the target cannot run.

    A request that leaves the model no other tool is refused, as the model's guess would pass for
    the tool's work.
    """
    tools, choice = prompt.tools, prompt.tool_choice
    if prompt.search:
        tools = [*tools, Tool(WEB_SEARCH, kind="hosted", search=prompt.search)]
    kept = [tool for tool in tools if tool.kind != "hosted"]
    if len(kept) == len(tools):
        return prompt
    may_call = not prompt.compacting and (choice is None or choice.mode != "none")
    search = next((tool for tool in tools if tool.search), None)
    lack = _lack(search, kept, context, rules) if search else ""
    # Under `tool_choice: none`, some wires would search all the same.
    if search and not lack and (may_call or (kept and "search_choice" in rules.carries)):
        kept.append(search)
    else:
        search = None
    left_out = [tool for tool in tools if tool.kind == "hosted" and tool is not search]
    if may_call and not kept:
        raise _cannot_run(left_out[0], lack, "is the request's only kind of tool")
    if may_call and choice and choice.names:
        choice = _narrowed(choice, kept, left_out, lack)
    for tool in left_out:
        context.ledger.lose(Loss.HOSTED_TOOL_DROPPED, tool.name)
    return replace(prompt, tools=kept, tool_choice=choice)


def _lack(tool: Tool, others: list[Tool], context: AttemptContext, rules: HistoryRules) -> str:
    """Words for what keeps the target from running a search. Empty if nothing does."""
    search, quirks = tool.search, context.quirks
    assert search is not None
    if "web_search" not in rules.carries or quirks.web_search == "never":
        return "the hosted tool"
    if quirks.tools == "emulated" or (others and quirks.web_search == "alone"):
        return "other tools beside the hosted tool"
    if any(other.name in (tool.name, WEB_SEARCH) and not other.namespace for other in others):
        return "a function with the name of the hosted tool"
    for name in ("allowed_domains", "blocked_domains"):
        if getattr(search, name) and name not in rules.carries:
            return f"'{name}' on the hosted tool"
    return ""


def _narrowed(choice: ToolChoice, kept: list[Tool], left_out: list[Tool], lack: str) -> ToolChoice:
    """The choice among the tools that are left."""
    present = {tool.name for tool in kept}
    gone = {tool.name: tool for tool in left_out if tool.name not in present}
    names = tuple(name for name in choice.names if name not in gone)
    if not names:
        raise _cannot_run(gone[choice.names[0]], lack, "'tool_choice' asks for")
    return ToolChoice(choice.mode, names)


def _cannot_run(tool: Tool, lack: str, why: str) -> GatewayError:
    what = lack if tool.search and lack else "the hosted tool"
    return unsupported(f"{what} '{tool.name[:64]}', which {why}", "tools")
