"""Reads the parts of a request that OpenAI's two dialects share."""

from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import (
    OutputFormat,
    Tool,
    ToolChoice,
)
from gateway.wires.shared import fields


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


def read_tool_choice(body: Json, untranslated: list[str]) -> ToolChoice | None:
    """Chat nests a tool's name under its type, and Responses does not."""

    def name_of(choice: Json) -> str:
        return fields.text(mapping(choice.get(str(choice.get("type")))) or choice, "name")

    def read(choice: Json) -> ToolChoice | None:
        if choice.get("type") == "allowed_tools":
            allowed = mapping(choice.get("allowed_tools")) or choice
            names = tuple(filter(None, fields.each(allowed, "tools", name_of)))
            return ToolChoice("required" if allowed.get("mode") == "required" else "auto", names)
        if name := name_of(choice):
            return ToolChoice("required", (name,))
        untranslated.append("tool_choice")
        return None

    if not isinstance(body.get("tool_choice"), str):
        return fields.inside(body, "tool_choice", read) if body.get("tool_choice") else None
    mode = fields.one_of(body, "tool_choice", ("auto", "none", "required", "any"))
    return ToolChoice("required" if mode == "any" else mode)


def read_output_format(form: Json, spec: Json) -> OutputFormat | None:
    if form.get("type") == "json_schema":
        return OutputFormat(
            fields.optional(spec, "schema", dict),
            fields.text(spec, "name") or "output",
            fields.text(spec, "description"),
            spec.get("strict") is True,
        )
    return OutputFormat() if form.get("type") == "json_object" else None
