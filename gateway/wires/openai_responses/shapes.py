"""The fields and items of a Responses request: what is read, and what another wire can go without."""

from gateway.wires.shared.openai_reading import READ_BY_BOTH, SETTINGS_OF_BOTH, TOOL_SETTINGS
from gateway.wires.shared.shapes import Shape

BODY = Shape(
    "",
    f"""model input instructions stream stream_options store include tools tool_choice
    parallel_tool_calls max_output_tokens reasoning text user safety_identifier prompt_cache_key
    client_metadata temperature top_p top_k seed frequency_penalty presence_penalty max_tokens stop
    {READ_BY_BOTH}""",
    settings=f"""{SETTINGS_OF_BOTH} access_programs background_options context_management image
    max_tool_calls storage_routing truncation logit_bias cache_control""",
)

# What provider-run tools leave in a history. Other wires get it as text.
TRACES = frozenset(
    {
        *("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"),
        *("x_search_call", "program", "program_output", "clock_call", "clock_call_output"),
    }
)
# Items that only hold settings, or tell of tools that other wires do not get.
DROPPED_ITEMS = frozenset(
    {
        *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "tool_search_call"),
        *("reasoning_deadline", "configuration_update", "image_generation_call"),
    }
)


def _item(kind: str, read: str, settings: str = "") -> tuple[str, Shape]:
    return kind, Shape(
        kind,
        f"type id status created_by caller {read}",
        settings=f"cache_control {settings}",
        annotations="""phase end_turn name metadata internal_chat_message_metadata_passthrough
        provider_data extra_content format signature""",
    )


# A result's name repeats its call's, and `parsed_arguments` repeats `arguments`.
ITEMS = dict(
    [
        _item("message", "role content name"),
        _item("agent_message", "author recipient content"),
        _item("current_time_reminder", "current_time"),
        _item("reasoning", "summary content encrypted_content"),
        _item("function_call", "call_id name namespace arguments parsed_arguments", "async"),
        _item("custom_tool_call", "call_id name namespace input", "async"),
        _item("function_call_output", "call_id name namespace output"),
        _item("custom_tool_call_output", "call_id name namespace output"),
        _item("shell_call", "call_id action", "environment"),
        _item("shell_call_output", "call_id output max_output_length"),
        _item("local_shell_call", "call_id action"),
        _item("local_shell_call_output", "call_id output"),
        _item("apply_patch_call", "call_id operation"),
        _item("apply_patch_call_output", "call_id output"),
        _item("tool_search_call", "call_id execution arguments"),
        _item("tool_search_output", "call_id execution tools"),
        _item("additional_tools", "role tools"),
        _item("configuration_update", "reasoning"),
        _item("compaction_trigger", ""),
        _item("compaction", "encrypted_content"),
    ]
)

_PART = "type prompt_cache_breakpoint"
TEXT = Shape(
    "text", f"{_PART} text parsed", settings="cache_control", annotations="annotations logprobs"
)
REFUSAL = Shape("refusal", f"{_PART} refusal")
IMAGE = Shape("input_image", f"{_PART} image_url detail", settings="cache_control")
FILE = Shape("input_file", f"{_PART} file_data filename", settings="cache_control detail")
FILE_BY_URL = Shape("input_file", f"{_PART} file_url filename", settings="cache_control detail")
SEALED_TEXT = Shape("encrypted_content", "type encrypted_content")

_TOOL_SETTINGS = f"{TOOL_SETTINGS} cache_control"
FUNCTION = Shape(
    "tool", "type name description parameters strict execution", settings=_TOOL_SETTINGS
)
CUSTOM = Shape("tool", "type name description format", settings=_TOOL_SETTINGS)
NAMESPACE = Shape("tool", "type name description tools", settings=_TOOL_SETTINGS)
BUILT_IN = Shape("tool", "type environment", settings=_TOOL_SETTINGS)
