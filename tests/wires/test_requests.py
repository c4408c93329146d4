"""Settings, content and tools, as each provider is sent them."""

import pytest

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps
from gateway.pipeline.request import read_prompt, translate
from gateway.wires import DIALECTS
from tests.support.gateways import QUESTION
from tests.support.offline_pipeline import context_for, sent_to
from tests.support.replies import EVERY_DIALECT, EVERY_WIRE
from tests.support.requests import CHAT, FULL_REQUESTS, FUNCTION, MARK, PDF, PNG, SCHEMA

TOOLS = [{"type": "function", "function": FUNCTION}]


def chat(wire, model=None, quirks=None, **fields):
    return sent_to(wire, {"messages": QUESTION, **fields}, model=model, **(quirks or {}))


def test_a_full_chat_request_for_anthropic():
    sent = sent_to("anthropic", CHAT)
    closed = {
        **SCHEMA,
        "properties": {"city": {"type": "string", "description": '{"maxLength":9}'}},
    }
    assert sent.body == {
        "model": "claude-sonnet-4-5",
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": [
                {"type": "text", "text": "Look.", "cache_control": MARK},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
                {"type": "document", "title": "a.pdf",
                 "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
            ]},
            {"role": "assistant", "content": [
                {"type": "text", "text": "Asking."},
                {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Sunny."}]},
        ],
        "tools": [{"name": "weather", "description": "Tells it.", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "weather"},
        "output_config": {"format": {"type": "json_schema", "schema": closed}},
        "max_tokens": 5000,
        "temperature": 0.5,
        "stop_sequences": ["END"],
    }  # fmt: skip
    assert sent.losses == {"thinking_disabled", "history_item_dropped"}  # unsigned reasoning


def test_a_full_chat_request_for_gemini():
    sent = sent_to("gemini", CHAT)
    assert sent.body == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [
                {"text": "Look."},
                {"inlineData": {"mimeType": "image/png", "data": PNG}},
                {"inlineData": {"mimeType": "application/pdf", "data": PDF}},
            ]},
            {"role": "model", "parts": [
                {"text": "Asking."},
                {"functionCall": {"id": "c1", "name": "weather", "args": {"city": "Oslo"}},
                 "thoughtSignature": "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="},
            ]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "c1", "name": "weather", "response": {"output": "Sunny."}}},
            ]},
        ],
        "tools": [{"functionDeclarations": [
            {"name": "weather", "description": "Tells it.", "parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}},
        "generationConfig": {
            "maxOutputTokens": 5000,
            "responseMimeType": "application/json",
            "responseJsonSchema": SCHEMA,
            "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"},
            "temperature": 0.5,
            "stopSequences": ["END"],
        },
    }  # fmt: skip
    assert sent.losses == {"cache_mark_dropped", "history_item_dropped"}
    assert sent.repairs == {"signature_placeholder"}


def test_a_full_chat_request_for_responses():
    sent = sent_to("openai-responses", CHAT)
    assert sent.body == {
        "model": "gpt-5.5",
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "input": [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
            {"type": "message", "role": "user", "content": [
                {"type": "input_text", "text": "Look."},
                {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "auto"},
                {"type": "input_file", "filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
            ]},
            {"type": "message", "role": "assistant", "phase": "commentary",
             "content": [{"type": "output_text", "text": "Asking."}]},
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": '{"city":"Oslo"}'},
            {"type": "function_call_output", "call_id": "c1", "output": "Sunny."},
        ],
        "tools": [{"type": "function", "strict": False, **FUNCTION}],
        "tool_choice": {"type": "function", "name": "weather"},
        "text": {"format": {"type": "json_schema", "name": "out", "schema": SCHEMA, "strict": False}},
        "reasoning": {"effort": "low", "summary": "auto"},
        "max_output_tokens": 5000,
    }  # fmt: skip
    assert sent.losses == {"setting_dropped", "cache_mark_dropped", "history_item_dropped"}


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
def test_converse_requests_fit_botocores_model(dialect):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    shape = (
        get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    )
    body = sent_to("bedrock", FULL_REQUESTS[dialect], dialect, auto_cache=True).body
    validate_parameters({"modelId": "m", **body}, shape)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    assert "cachePoint" in str(body) and body["inferenceConfig"]["maxTokens"] == 5000


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
def test_an_equal_wire_is_sent_the_request_as_it_came(dialect):
    def with_unknown(value, key=""):
        if isinstance(value, list):
            return [with_unknown(item, key) for item in value]
        if isinstance(value, dict) and key in (
            "",
            "messages",
            "input",
            "contents",
            "content",
            "parts",
            "tool_calls",
        ):
            return {**{k: with_unknown(v, k) for k, v in value.items()}, "future": 1}
        return value

    body = with_unknown({k: v for k, v in FULL_REQUESTS[dialect].items() if k != "stream_options"})
    model = {} if dialect == "gemini" else {"model": "unknown-model"}
    model |= {"stream": False, "truncate": False, "shift": False} if dialect == "ollama" else {}
    sent = sent_to(dialect, body, dialect, "unknown-model")
    assert (sent.body, sent.repairs, sent.losses) == ({**body, **model}, set(), set())


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "level"),
    [
        ("claude-sonnet-4-5", "medium", {"type": "enabled", "budget_tokens": 8192}, None),
        ("claude-sonnet-4-5", "none", None, None),
        ("claude-3-5-haiku-20241022", "high", None, None),
        ("claude-opus-4-6", "xhigh", {"type": "adaptive", "display": "summarized"}, "max"),
        ("claude-opus-4-7", "minimal", {"type": "adaptive", "display": "summarized"}, "low"),
        ("claude-opus-5", "none", {"type": "disabled"}, None),
        ("claude-sonnet-5-5", "none", {"type": "between_tools"}, None),
        ("claude-opus-9", "none", None, "low"),
    ],
)
def test_effort_for_claude(model, effort, thinking, level):
    body = chat("anthropic", model, reasoning_effort=effort).body
    assert (body.get("thinking"), body.get("output_config", {}).get("effort")) == (thinking, level)


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
        ("gemini-2.5-flash", "max", {"includeThoughts": True, "thinkingBudget": 24576}),
        ("gemini-3-flash-preview", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.8-flash", "minimal", {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ("gemini-4-neon", "max", {"includeThoughts": True, "thinkingLevel": "XHIGH"}),
        ("gemini-2.0-flash", "high", None),
    ],
)
def test_effort_for_gemini(model, effort, expected):
    config = chat("gemini", model, reasoning_effort=effort).body.get("generationConfig", {})
    assert config.get("thinkingConfig") == expected


def test_a_thinking_budget_becomes_an_effort():
    body = {"messages": QUESTION, "thinking": {"type": "enabled", "budget_tokens": 20000}}
    assert sent_to("openai-chat", body, "anthropic").body["reasoning_effort"] == "high"
    assert "reasoning_effort" not in sent_to("openai-chat", body, "anthropic", "gpt-4o").body


def test_claude_codes_adaptive_thinking_fits_an_older_claude():
    body = {"messages": QUESTION, "max_tokens": 128000, "thinking": {"type": "adaptive"}}
    sent = sent_to("anthropic", {**body, "output_config": {"effort": "high"}}, "anthropic").body
    assert sent["thinking"] == {"type": "enabled", "budget_tokens": 16384}
    assert sent["max_tokens"] == 64000 and "output_config" not in sent


@pytest.mark.parametrize(
    ("wire", "model", "fields", "kept"),
    [
        ("anthropic", "claude-3-7-sonnet", {}, {"temperature": 1, "top_p": 0.9}),
        ("anthropic", "claude-sonnet-4-5", {}, {"temperature": 1}),
        ("anthropic", "claude-sonnet-4-5", {"reasoning_effort": "low"}, {}),
        ("anthropic", "claude-opus-4-7", {}, {}),
        (
            "openai-responses",
            "gpt-5.5",
            {"reasoning_effort": "none"},
            {"temperature": 1.5, "top_p": 0.9},
        ),
        ("openai-chat", "gpt-6.3-astra", {}, {}),
        ("openai-chat", "anthropic/claude-opus-4.7", {}, {}),
    ],
)
def test_sampling_settings_go_only_where_they_are_taken(wire, model, fields, kept):
    sent = chat(wire, model, temperature=1.5, top_p=0.9, **fields)
    assert {k: v for k, v in sent.body.items() if k in ("temperature", "top_p")} == kept
    assert ("setting_dropped" in sent.losses) == (len(kept) < 2)


def test_caps_take_the_name_and_range_of_their_target():
    assert chat("openai-chat", "o3", max_tokens=9).body["max_completion_tokens"] == 9
    assert chat("openai-responses", max_tokens=1).body["max_output_tokens"] == 16
    assert chat("anthropic").body["max_tokens"] == 32000


def test_a_model_that_refuses_a_forced_tool_gets_auto():
    sent = chat("anthropic", "claude-opus-5-5", tools=TOOLS, tool_choice="required")
    assert (sent.body["tool_choice"], sent.losses) == ({"type": "auto"}, {"setting_dropped"})


def test_on_chat_alone_a_model_that_needs_responses_for_tools_has_reasoning_off():
    sent = chat("openai-chat", "gpt-5.6", tools=TOOLS, reasoning_effort="high")
    assert (sent.body["reasoning_effort"], sent.losses) == ("none", {"thinking_disabled"})


def test_serial_calls():
    fields = {"tools": TOOLS, "parallel_tool_calls": False}
    assert chat("anthropic", **fields).body["tool_choice"]["disable_parallel_tool_use"] is True
    assert chat("openai-responses", **fields).body["parallel_tool_calls"] is False
    assert chat("gemini", **fields).losses == {"setting_dropped"}


def test_a_setting_that_only_chat_has_is_dropped_and_counted():
    sent = chat("anthropic", logit_bias={"1": 2})
    assert "logit_bias" not in sent.body and sent.losses == {"setting_dropped"}


def test_at_most_four_cache_marks_reach_claude():
    parts = [{"type": "text", "text": str(n), "cache_control": MARK} for n in range(6)]
    sent = sent_to("anthropic", {"messages": [{"role": "user", "content": parts}]})
    marked = [b["text"] for b in sent.body["messages"][0]["content"] if "cache_control" in b]
    assert (marked, sent.losses) == (["0", "3", "4", "5"], {"cache_mark_dropped"})


def test_an_automatic_cache_mark_is_added_only_where_the_client_set_none():
    assert (
        sent_to("anthropic", {"messages": QUESTION}, auto_cache=True).body["cache_control"] == MARK
    )
    assert "cache_control" not in sent_to("anthropic", CHAT, auto_cache=True).body


@pytest.mark.parametrize(
    ("wire", "part", "named"),
    [
        ("anthropic", {"type": "file", "file": {"file_id": "file-1"}}, "a file id"),
        (
            "anthropic",
            {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}},
            "audio/wav",
        ),
        (
            "bedrock",
            {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            "by URL",
        ),
        ("gemini", {"type": "hologram"}, "hologram"),
    ],
)
def test_content_that_the_target_cannot_take_is_a_400_that_names_it(wire, part, named):
    with pytest.raises(GatewayError, match=named) as refusal:
        sent_to(wire, {"messages": [{"role": "user", "content": [part]}]})
    assert refusal.value.status == 400


def test_several_choices_work_where_the_wire_has_them():
    assert chat("gemini", n=2).body["generationConfig"]["candidateCount"] == 2
    for wire in ("anthropic", "openai-responses", "bedrock"):
        with pytest.raises(GatewayError, match="'n' above 1"):
            chat(wire, n=2)


def test_alternatives_at_a_schemas_root_are_merged():
    one = {"properties": {"kind": {"const": "a"}, "x": {}}, "required": ["kind", "x"]}
    other = {"properties": {"kind": {"const": "b"}}, "required": ["kind"]}
    schema = {"oneOf": [{"$ref": "#/$defs/one"}, other], "$defs": {"one": one}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    assert chat("anthropic", tools=tools).body["tools"][0]["input_schema"] == {
        "type": "object",
        "$defs": {"one": one},
        "properties": {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": {}},
        "required": ["kind"],
    }


def test_geminis_schemas_become_json_schema_without_touching_property_names():
    inner = {"type": "ARRAY", "min_items": "1", "nullable": True, "items": {"type": "STRING"}}
    declared = {"name": "f", "parameters": {"type": "OBJECT", "properties": {"any_of": inner}}}
    body = {
        "contents": {"parts": {"text": "Hi."}},
        "tools": [{"function_declarations": [declared]}],
    }
    sent = sent_to("openai-chat", body, "gemini").body["tools"][0]["function"]["parameters"]
    converted = {"type": ["array", "null"], "minItems": 1, "items": {"type": "string"}}
    assert sent == {"type": "object", "properties": {"any_of": converted}}


@pytest.mark.parametrize("wire", [wire for wire in EVERY_WIRE if wire != "anthropic"])
def test_claude_codes_billing_line_goes_to_no_other_vendor(wire):
    system = [{"type": "text", "text": t} for t in ("x-anthropic-billing-header: 1", "Be brief.")]
    sent = str(sent_to(wire, {"messages": QUESTION, "system": system}, "anthropic").body)
    assert "billing" not in sent and "Be brief." in sent


def test_responses_tools_become_plain_functions_and_hosted_ones_are_counted():
    sent = sent_to("openai-chat", FULL_REQUESTS["openai-responses"], "openai-responses")
    functions = [tool["function"] for tool in sent.body["tools"]]
    assert [function["name"] for function in functions] == ["weather", "fs__patch"]
    assert functions[1]["parameters"]["required"] == ["input"]
    call = sent.body["messages"][2]["tool_calls"][1]["function"]
    assert call == {"name": "fs__patch", "arguments": '{"input":"x"}'}
    assert "hosted_tool_dropped" in sent.losses


def test_reasoning_is_not_sent_back_to_a_provider_that_refuses_it():
    messages = [*QUESTION, {"role": "assistant", "content": "Hi.", "reasoning_content": "Hm."}]
    sent = chat("openai-chat", quirks={"takes_reasoning": False}, messages=messages)
    assert sent.body["messages"][1] == {"role": "assistant", "content": "Hi."}
    assert sent.losses == {"history_item_dropped"}


def test_a_mark_inside_a_result_moves_onto_the_result():
    result = {
        "role": "tool",
        "tool_call_id": "c1",
        "content": [{"type": "text", "text": "a", "cache_control": MARK}],
    }
    sent = chat("anthropic", messages=[*CHAT["messages"][:3], result]).body["messages"][2][
        "content"
    ]
    assert sent == [
        {"type": "tool_result", "tool_use_id": "c1", "content": "a", "cache_control": MARK}
    ]


def test_a_moving_cache_mark_does_not_change_the_text_for_claude_over_chat():
    def texts(**mark):
        parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b", **mark}]
        sent = sent_to(
            "openai-chat",
            {"messages": [{"role": "user", "content": parts}]},
            "anthropic",
            "claude-opus-5",
        )
        return [part["text"] for part in sent.body["messages"][0]["content"]]

    assert texts() == texts(cache_control=MARK) == ["a", "b"]


def test_claude_gets_no_blank_stop_sequence():
    assert chat("anthropic", stop=["\n", "END"]).body["stop_sequences"] == ["END"]


def test_json_mode_from_another_vendors_client_says_the_word():
    body = {
        "contents": [{"parts": [{"text": "Hi."}]}],
        "generationConfig": {"responseMimeType": "application/json"},
    }
    sent = sent_to("openai-chat", body, "gemini").body
    assert (
        sent["response_format"] == {"type": "json_object"}
        and "JSON" in sent["messages"][0]["content"]
    )


def test_an_item_loses_its_id_with_the_reasoning_that_cannot_be_replayed():
    answer = {"type": "message", "role": "assistant", "content": "Hi."}
    items = [
        *QUESTION,
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {**answer, "id": "msg_1"},
    ]
    sent = sent_to("openai-responses", {"input": items, "store": False}, "openai-responses")
    assert sent.body["input"] == [*QUESTION, answer]


def test_dropping_cache_marks_leaves_arguments_as_they_were_written():
    arguments = f'{{"a": {"9" * 5000}, "b": 0.12345678901234567890123}}'
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "x", "cache_control": MARK}] * 6},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "x"},
    ]
    prompt = read_prompt(DIALECTS["openai-chat"], {"messages": messages})
    sent = dumps(translate(prompt, context_for("anthropic", "openai-chat")).body).decode()
    assert arguments in sent
    assert sent.count("cache_control") == 4


def test_a_gemini_result_says_that_its_image_was_left_out():
    image = {"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo="}}
    result = {"name": "look", "response": {"output": "Taken."}, "parts": [image]}
    contents = [
        {"role": "user", "parts": [{"text": "Look."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": result}]},
    ]
    sent = str(sent_to("gemini", {"contents": contents}, "gemini", images=False).body)
    assert "Taken." in sent
    assert "cannot see images" in sent
    assert "inlineData" not in sent


def test_a_late_system_entry_with_only_settings_does_not_become_an_empty_turn():
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "system", "content": [], "output_config": {"effort": "low"}},
    ]
    sent = sent_to("anthropic", {"messages": messages}, "anthropic", late_system=False)
    assert sent.body["messages"] == messages[:1]
    assert "message_field_dropped" in sent.losses
