"""The tools that are built into Responses and that the client runs, as functions and back.

A function's arguments are the `action` or `operation` of the tool's own item.
"""

from typing import Literal

import msgspec

from gateway.core.errors import broken_call
from gateway.core.events import ToolCall, ToolKind
from gateway.core.fields import mapping, objects, string, without
from gateway.core.jsontext import Json, as_json, embedded, is_object, loads, text_of
from gateway.core.prompt import BUILT_IN_NAMESPACE, Call, Result, Text, Tool
from gateway.wires.openai_responses.ids import mint
from gateway.wires.shared import fields
from gateway.wires.shared.built_in import arguments, array_of, described, one_of


class _Shell(msgspec.Struct, forbid_unknown_fields=True):
    commands: list[str]
    timeout_ms: int | None = None
    max_output_length: int | None = None


class _LocalShell(msgspec.Struct, forbid_unknown_fields=True):
    command: list[str]
    type: Literal["exec"] = "exec"
    env: dict[str, str] = {}
    timeout_ms: int | None = None
    user: str | None = None
    working_directory: str | None = None


class _Patch(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: str | None = None

    def __post_init__(self) -> None:
        if self.diff is None and self.type != "delete_file":
            raise ValueError(f"{self.type} needs a `diff`")


class _BuiltIn(msgspec.Struct, frozen=True, kw_only=True):
    kind: ToolKind
    id_prefix: str
    field: str  # of its call's item, which holds the arguments
    form: type[msgspec.Struct]  # what a client can read there
    description: str
    schema: Json


_TIMEOUT = described("integer", "The time limit, in milliseconds.")
_SHELL = _BuiltIn(
    kind="shell",
    id_prefix="sh",
    field="action",
    form=_Shell,
    description="Runs shell commands in order, and returns the output and exit code of each.",
    schema=arguments(
        ["commands"],
        commands=array_of("string", "Each is a whole command line."),
        timeout_ms=_TIMEOUT,
        max_output_length=described("integer", "The most characters of output to return."),
    ),
)
_LOCAL_SHELL = _BuiltIn(
    kind="local_shell",
    id_prefix="lsh",
    field="action",
    form=_LocalShell,
    description="Runs one program on the user's machine, and returns its output.",
    schema=arguments(
        ["command"],
        command=array_of("string", 'The program and its arguments, as in ["ls", "-l"].'),
        env={"type": "object", "additionalProperties": {"type": "string"}},
        working_directory=described("string", "Where to run it."),
        timeout_ms=_TIMEOUT,
        user=described("string", "The user to run it as."),
    ),
)
_APPLY_PATCH = _BuiltIn(
    kind="apply_patch",
    id_prefix="apc",
    field="operation",
    form=_Patch,
    description="Creates, updates or deletes one file.",
    schema=arguments(
        ["type", "path"],
        type=one_of("create_file", "update_file", "delete_file"),
        path=described("string", "The file's path."),
        diff=described(
            "string",
            "Needed except to delete. To create: every line of the file, with + before it. To "
            "update: hunks that each open with a line of @@, followed by lines that begin with a "
            "space (context), - (remove) or + (add). Write no file headers or line numbers.",
        ),
    ),
)
_TOOLS: dict[str, _BuiltIn] = {tool.kind: tool for tool in (_SHELL, _LOCAL_SHELL, _APPLY_PATCH)}
CALLS = {f"{kind}_call": tool for kind, tool in _TOOLS.items()}
OUTPUTS = {f"{kind}_call_output" for kind in _TOOLS}


def read_tool(raw: Json) -> Tool:
    """The tool as a function. A shell in one of the provider's containers is hosted."""
    known, environment = _TOOLS[raw["type"]], mapping(raw.get("environment"))
    if environment.get("type") not in (None, "local"):
        return Tool(known.kind, kind="hosted")
    description = known.description
    if skills := objects(environment.get("skills")):
        description += f"\n\nEach of these skills has a SKILL.md at its path: {text_of(skills)}"
    schema = {**known.schema, "additionalProperties": False}
    return Tool(
        known.kind,
        description,
        schema,
        kind=known.kind,
        namespace=BUILT_IN_NAMESPACE,
        built_in=True,
        strict=True,  # its item can hold nothing else
    )


def read_call(raw: Json) -> Call:
    known = CALLS[raw["type"]]
    given = fields.required(raw, known.field, dict)
    if known is _LOCAL_SHELL and given.get("type") == "exec":
        given = without(given, "type")
    text = text_of({name: value for name, value in given.items() if value is not None})
    call_id = fields.text(raw, "call_id") or fields.required(raw, "id", str)
    return Call(call_id, known.kind, text, raw, namespace=BUILT_IN_NAMESPACE)


def read_output(raw: Json, call_id: str) -> Result:
    """A shell's output is a list of what each command gave, which the model gets as JSON."""
    status = string(raw.get("status"))
    text = fields.json_text(raw, "output")
    if not text and raw["type"] == "apply_patch_call_output":
        text = status
    return Result(call_id, [Text(text)], raw, failed=status == "failed")


def write_call(call: ToolCall) -> Json:
    """The item for a whole call. One that the client could not run as it was meant is an error."""
    item = {"call_id": call.id, "status": "in_progress"}
    if not is_object(call.arguments):
        raise broken_call(f"The arguments of tool call '{call.name}' are not a JSON object.")
    if call.kind == "search":
        search = {"execution": "client", "arguments": embedded(call.arguments)}
        return {"id": mint("tsc"), "type": "tool_search_call", **item, **search}
    known = _TOOLS[call.kind]
    try:
        action = msgspec.convert(loads(call.arguments), known.form)
    except ValueError as error:  # half a character in the wrong place is no ValidationError
        raise broken_call(f"Tool call '{call.name}' does not fit that tool: {error}.") from None
    item[known.field] = as_json(action)
    return {"id": mint(known.id_prefix), "type": f"{call.kind}_call", **item}
