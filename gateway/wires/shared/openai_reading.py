"""Reads the parts of a request that OpenAI's two dialects share."""

from functools import partial

from gateway.core.fields import count, mapping, string
from gateway.core.jsontext import Json
from gateway.core.prompt import (
    WEB_SEARCH,
    OutputFormat,
    Prompt,
    Tool,
    ToolChoice,
)
from gateway.wires.shared import fields
from gateway.wires.shared.search import read_search

# Tools that are built into Responses, and that the client runs.
BUILT_IN_KINDS = ("shell", "local_shell", "apply_patch")
# How the types of provider-run tools begin, at OpenAI and at the servers that copy its APIs. Those
# that point to state, such as `file_search` and `mcp`, are not listed, so other wires refuse them.
_SEARCHES = ("web_search", "google_search", "browser_search", "openrouter:web_search")
_PROVIDER_RUN = (
    *("code_interpreter", "image_generation", "tool_search", "clock", "programmatic_tool_calling"),
    *("x_search", "visit_website", "wolfram_alpha", "openrouter:"),
)
# Body fields of both dialects that `read_shared_settings` reads.
READ_BY_BOTH = "metadata store service_tier top_logprobs thinking enable_thinking thinking_budget"
# Body fields of both dialects that only tune, label or route a request.
SETTINGS_OF_BOTH = """
    moderation prompt_cache_options prompt_cache_retention
    provider models route transforms plugins usage session_id trace include_reasoning debug
    chat_template_kwargs chat_template_args
    min_p top_a typical_p repetition_penalty repeat_penalty cache_prompt cache_salt priority
    request_id timeout extra_headers extra_body
"""
TOOL_SETTINGS = "defer_loading allowed_callers output_schema eager_input_streaming async"
_THINKING_FIELDS = frozenset(
    ("thinking", "enable_thinking", "thinking_budget", "reasoning", "chat_template_kwargs")
)
_THINKING_TYPES = {"enabled": True, "adaptive": True, "disabled": False}


def read_shared_settings(prompt: Prompt) -> None:
    """Reads the fields that both dialects have, once the request's own effort has been read."""
    body = prompt.body
    prompt.user = fields.text(body, "safety_identifier") or fields.text(body, "user")
    prompt.cache_key = fields.text(body, "prompt_cache_key")
    prompt.store = body.get("store") is True
    prompt.warms_cache = mapping(body.get("prompt_cache_options")).get("prewarm") is True
    if (tier := string(body.get("service_tier"))) != "auto":
        prompt.service_tier = tier
    if alternatives := count(body.get("top_logprobs")):
        prompt.logprobs = alternatives
    if labels := mapping(body.get("metadata")):
        if all(type(value) is str for value in labels.values()):
            prompt.metadata = labels
        else:  # some relays take any JSON here
            prompt.untranslated.append("metadata")
    if not _THINKING_FIELDS.isdisjoint(body):
        _read_thinking(prompt)


def _read_thinking(prompt: Prompt) -> None:
    """Reads the ways in which other servers are asked to think. An effort outranks them."""
    body = prompt.body
    thinking, reasoning = mapping(body.get("thinking")), mapping(body.get("reasoning"))
    template = mapping(body.get("chat_template_kwargs"))
    switches = (
        _THINKING_TYPES.get(string(thinking.get("type"))),
        *(body.get("thinking"), body.get("enable_thinking"), reasoning.get("enabled")),
        *(template.get("enable_thinking"), template.get("thinking")),
    )
    is_on = next((switch for switch in switches if type(switch) is bool), None)
    budgets = (
        thinking.get("budget_tokens"),
        body.get("thinking_budget"),
        reasoning.get("max_tokens"),
    )
    if is_on is False:
        prompt.effort = prompt.effort or "none"
    else:
        prompt.wants_reasoning = prompt.wants_reasoning or bool(is_on)
        prompt.thinking_budget = next(filter(None, map(count, budgets)), None)


def read_function(declared: Json) -> Tool:
    return Tool(
        fields.required(declared, "name", str),
        fields.text(declared, "description"),
        fields.optional(declared, "parameters", dict),
        strict=declared.get("strict") is True,
    )


def read_custom_tool(declared: Json) -> Tool:
    description = fields.text(declared, "description")
    form = mapping(declared.get("format"))
    grammar = mapping(form.get("grammar")) or form
    if grammar.get("definition"):
        syntax = grammar.get("syntax", "")
        description += f"\n\nThe input must match this {syntax} grammar:\n{grammar['definition']}"
    return Tool(fields.required(declared, "name", str), description.strip(), kind="custom")


def read_tool_choice(body: Json, essential: list[str]) -> ToolChoice | None:
    """Reads `tool_choice`. One that leaves the model only hosted tools is added to `essential`."""

    given = body.get("tool_choice")
    if type(given) is str:
        mode = fields.one_of(body, "tool_choice", ("auto", "none", "required", "any"))
        return ToolChoice("required" if mode == "any" else mode)
    return fields.inside(body, "tool_choice", partial(_read_chosen, essential)) if given else None


def _read_chosen(essential: list[str], choice: Json) -> ToolChoice | None:
    mode, chosen = "required", [choice]
    if choice.get("type") == "allowed_tools":
        allowed = mapping(choice.get("allowed_tools")) or choice
        mode, chosen = fields.text(allowed, "mode"), fields.each(allowed, "tools", dict)
    names = tuple(filter(None, map(_chosen_name, chosen)))
    if chosen and not names:
        essential.append(f"tool_choice.{fields.text(chosen[0], 'type')[:64]}")
        return None
    return ToolChoice("required" if mode == "required" else "auto", names)


def _chosen_name(choice: Json) -> str:
    """Chat nests a tool's name under its type, and Responses does not. Most hosted tools have none."""
    kind = fields.text(choice, "type") or "function"
    if kind in ("function", "custom", "tool"):
        return fields.text(mapping(choice.get(kind)) or choice, "name")
    if kind.startswith(_SEARCHES):
        return WEB_SEARCH
    return kind if kind in BUILT_IN_KINDS else ""


def read_output_format(form: Json, spec: Json, essential: list[str]) -> OutputFormat | None:
    """Reads a format and its `spec`. One of an unknown type is added to `essential`."""
    kind = fields.text(form, "type")
    if kind == "json_schema":
        return OutputFormat(
            fields.optional(spec, "schema", dict),
            fields.text(spec, "name") or "output",
            fields.text(spec, "description"),
            spec.get("strict") is True,
        )
    if kind == "json_object":
        return OutputFormat(mapping(form.get("schema")) or None)  # llama.cpp takes one here
    if kind not in ("", "text"):
        essential.append(f"format.{kind[:64]}")
    return None


def hosted_tool(kind: str, raw: Json, prompt: Prompt) -> Tool:
    """A tool that the client does not run. Only a provider's own, with no state, may be left out."""
    if kind.startswith(_SEARCHES):
        options = mapping(raw.get("parameters")) or raw  # OpenRouter nests them
        search = read_search(options, mapping(options.get("filters")) or options)
        return Tool(WEB_SEARCH, kind="hosted", search=search)
    container = raw.get("container")
    has_state = type(container) is str or mapping(container).get("file_ids")
    if has_state or not kind.startswith(_PROVIDER_RUN):
        prompt.essential.append(f"tools.{kind[:64]}")
    return Tool(kind, kind="hosted")
