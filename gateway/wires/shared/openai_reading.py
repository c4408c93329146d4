"""Reads the parts of a request that OpenAI's two dialects share."""

from functools import partial

from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import (
    OutputFormat,
    Prompt,
    Tool,
    ToolChoice,
)
from gateway.wires.shared import fields

# Tools that are built into Responses, and that the client runs.
BUILT_IN_KINDS = ("shell", "local_shell", "apply_patch")
# How the types of provider-run tools begin, at OpenAI and at the servers that copy its APIs.
_PROVIDER_RUN = (
    *("web_search", "file_search", "code_interpreter", "image_generation", "mcp", "tool_search"),
    *("clock", "programmatic_tool_calling", "x_search", "browser_search", "visit_website"),
    *("wolfram_alpha", "document_library", "retrieval", "google_search", "openrouter:"),
)
# Body fields of both dialects that only tune, label or route a request.
SETTINGS_OF_BOTH = """
    metadata store service_tier moderation top_logprobs prompt_cache_options prompt_cache_retention
    provider models route transforms plugins usage session_id trace include_reasoning debug
    thinking enable_thinking thinking_budget chat_template_kwargs chat_template_args
    min_p top_a typical_p repetition_penalty repeat_penalty cache_prompt cache_salt priority
    request_id timeout extra_headers extra_body
"""
TOOL_SETTINGS = "defer_loading allowed_callers output_schema eager_input_streaming async"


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
    """Chat nests a tool's name under its type, and Responses does not. A hosted tool has none."""
    kind = fields.text(choice, "type") or "function"
    if kind in ("function", "custom", "tool"):
        return fields.text(mapping(choice.get(kind)) or choice, "name")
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


def hosted_tool(kind: str, prompt: Prompt) -> Tool:
    """A tool of a type that the gateway does not translate. Only a provider's own may be left out."""
    if not kind.startswith(_PROVIDER_RUN):
        prompt.essential.append(f"tools.{kind[:64]}")
    return Tool(kind, kind="hosted")
