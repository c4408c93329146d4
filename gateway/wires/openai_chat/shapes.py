"""The fields of a Chat request: those that are read, and those that another wire can go without."""

from gateway.wires.openai_chat.field_names import SETTINGS, SIGNED_FIELDS
from gateway.wires.shared.openai_reading import SETTINGS_OF_BOTH, TOOL_SETTINGS
from gateway.wires.shared.shapes import Shape

_SIGNED = " ".join(SIGNED_FIELDS)
_MARKS = "cache_control prompt_cache_breakpoint"

BODY = Shape(
    "",
    f"""model messages stream stream_options n user safety_identifier tools tool_choice
    parallel_tool_calls functions function_call max_tokens max_completion_tokens response_format
    reasoning_effort reasoning verbosity prompt_cache_key cache_control modalities top_k
    {" ".join(SETTINGS.values())}""",
    settings=f"""{SETTINGS_OF_BOTH} logit_bias logprobs prediction include user_id
    web_search_options search_settings search_parameters search_mode search_domain_filter
    search_recency_filter enable_search disable_search return_images return_related_questions
    reasoning_format reasoning_budget reasoning_split reasoningSummary textVerbosity think
    disable_reasoning clear_thinking tool_stream promptCacheKey prompt_mode safe_prompt random_seed
    safety_settings options keep_alive num_ctx n_predict n_keep n_probs timings_per_token
    return_progress samplers repeat_last_n mirostat mirostat_tau mirostat_eta dynatemp_range
    dynatemp_exponent dry_multiplier dry_base dry_allowed_length dry_penalty_last_n xtc_probability
    xtc_threshold tfs_z top_n_sigma min_tokens best_of length_penalty do_sample ignore_eos
    stop_token_ids skip_special_tokens include_stop_str_in_output return_token_ids
    separate_reasoning stream_reasoning""",
)
MESSAGE = Shape("message", "role content cache_control id", annotations="name")
ASSISTANT = Shape(
    "message",
    f"""role content cache_control id tool_calls function_call refusal reasoning reasoning_content
    parsed {_SIGNED}""",
    settings="prefix partial",
    annotations="""name annotations citations executed_tools channel thinking_blocks reasoning_text
    reasoning_opaque provider_specific_fields""",
)
# A result's name repeats its call's, and `parsed_arguments` repeats `arguments`.
RESULT = Shape("message", "role content cache_control id tool_call_id name is_error")
CALL = Shape(
    "tool_call",
    "id index type function extra_content",
    settings="cache_control",
    annotations=f"provider_specific_fields {_SIGNED}",
)
CUSTOM_CALL = Shape("tool_call", "id index type custom extra_content")
FUNCTION_CALL = Shape("function", "name arguments parsed_arguments")
CUSTOM_INPUT = Shape("custom", "name input")
PARTS = {
    kind: Shape(kind, f"type {kind} {_MARKS}", annotations="annotations citations id")
    for kind in ("text", "refusal", "image_url", "file", "input_audio")
}
IMAGE = Shape("image_url", "url detail", settings="format")
FILE = Shape("file", "file_data filename", settings="format")
AUDIO = Shape("input_audio", "data format")
TOOLS = {kind: Shape("tool", f"type {kind} cache_control") for kind in ("function", "custom")}
FUNCTION = Shape("tool", "name description parameters strict", settings=TOOL_SETTINGS)
CUSTOM = Shape("tool", "name description format", settings=TOOL_SETTINGS)
