"""What the readers translate, refuse and count."""

import pytest

from gateway.core.errors import GatewayError
from gateway.pipeline.request import read_prompt
from gateway.wires import DIALECTS
from tests.support.offline_pipeline import sent_to
from tests.support.requests import IMAGE, PNG, SCHEMA

ASKED = {"role": "user", "content": "Go."}
CONTENTS = [{"parts": [{"text": "Go."}]}]
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "Sunny."}
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
ENCRYPTED = {"type": "encrypted_content", "encrypted_content": "gAAAAAB"}
REASONED = {"role": "assistant", "content": "a", "reasoning": "Hm."}
CONTINUED = {
    "thread": {"type": "continue", "previous_message_id": "msg_1"},
    "messages": [{"role": "user", "content": [RESULT]}],
}


def said(*blocks, role="user"):
    return {"messages": [ASKED, {"role": role, "content": list(blocks)}]}


ESSENTIAL = [
    ("anthropic", said({"type": "future"}), "future"),
    ("anthropic", said({"type": "tool_removal"}, role="system"), "tool_removal"),
    ("anthropic", said({"type": "compaction", "encrypted_content": "x"}), "compacted"),
    ("anthropic", said(USE), "tool call in a user message"),
    ("anthropic", {"messages": [ASKED], "container": "c_1"}, "container"),
    ("anthropic", {"messages": [ASKED], "tools": [{"type": "browser_toolset_20260801"}]}, "browser_toolset"),
    ("openai-chat", {"messages": [ASKED], "documents": [{"text": "a"}]}, "documents"),
    ("openai-chat", {"messages": [ASKED], "response_format": {"type": "grammar"}}, "grammar"),
    ("openai-chat", {"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "audio"),
    ("openai-responses", {"input": [ASKED, {"type": "computer_call"}]}, "computer_call"),
    ("openai-responses", {"input": [ASKED, {"type": "configuration_update", "tools": {"add": []}}]}, "tools"),
    ("openai-responses", {"input": [ASKED], "tools": [{"type": "computer"}]}, "computer"),
    ("openai-responses", {"input": [{"type": "agent_message", "content": [ENCRYPTED]}]}, "encrypted"),
    ("gemini", {"contents": [{"parts": [{"future": {"a": 1}}]}]}, "future"),
    ("gemini", {"contents": CONTENTS, "tools": [{"computerUse": {}}]}, "computerUse"),
]  # fmt: skip


@pytest.mark.parametrize(("dialect", "body", "named"), ESSENTIAL)
def test_what_has_no_translation_is_refused_by_name(dialect, body, named):
    with pytest.raises(GatewayError, match=named) as raised:
        sent_to("bedrock", body, dialect)
    assert raised.value.status == 400


@pytest.mark.parametrize(("dialect", "body", "named"), ESSENTIAL)
def test_what_has_no_translation_goes_to_its_own_wire(dialect, body, named):
    sent = sent_to(dialect, body, dialect, late_system=True).body
    assert {name: sent[name] for name in body} == body


@pytest.mark.parametrize(
    ("dialect", "body", "loss"),
    [
        ("openai-chat", {"messages": [{**ASKED, "name": "Ann"}]}, "message_field_dropped"),
        ("openai-chat", {"messages": [ASKED, REASONED]}, "history_item_dropped"),
        ("anthropic", {"messages": [ASKED, {"role": "system", "output_config": {"effort": "low"}}]}, "setting_dropped"),
        ("anthropic", {"messages": [ASKED], "thread": {"type": "create"}}, "setting_dropped"),
        ("anthropic", said({"type": "fallback"}, role="assistant"), "history_item_dropped"),
        ("openai-responses", {"input": [ASKED, {"type": "mcp_list_tools"}]}, "history_item_dropped"),
        ("gemini", {"contents": [*CONTENTS, {"parts": [{}]}]}, "history_item_dropped"),
    ],
)  # fmt: skip
def test_what_is_listed_is_dropped_and_counted(dialect, body, loss):
    assert sent_to("bedrock", body, dialect).losses == {loss}


def test_an_empty_unknown_field_asks_for_nothing():
    sent = sent_to("bedrock", {"messages": [{**ASKED, "audio": None}], "documents": []})
    assert sent.losses == set()


def test_a_continued_thread_goes_to_its_own_wire_as_it_is():
    sent = sent_to("anthropic", CONTINUED, "anthropic")
    assert sent.body["messages"] == CONTINUED["messages"]
    assert sent.repairs == set()


def test_a_continued_thread_is_refused_with_the_code_that_the_sdk_knows():
    with pytest.raises(GatewayError) as raised:
        sent_to("openai-chat", CONTINUED, "anthropic")
    error = DIALECTS["anthropic"].write_error(raised.value)["error"]
    assert error["details"] == {"error_code": "thread_unsupported_request"}


def test_thinking_between_tools_is_read_as_off():
    body = {"messages": [ASKED], "thinking": {"type": "between_tools"}}
    assert read_prompt(DIALECTS["anthropic"], body).effort == "none"


def test_an_agents_message_is_user_text():
    content = [{"type": "encrypted_content", "encrypted_content": "Count them."}]
    item = {"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": content}
    sent = sent_to("openai-chat", {"input": [item]}, "openai-responses")
    text = "[Message from agent /root to /root/a]\n\nCount them."
    assert sent.body["messages"] == [{"role": "user", "content": text}]


@pytest.mark.parametrize(
    ("output", "text"), [({"a": 1}, '{"a":1}'), ([{"a": 1}], '[{"a":1}]'), (0, "0")]
)
def test_a_value_as_a_calls_output_is_its_json_text(output, text):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    body = {"input": [call, {"type": "function_call_output", "call_id": "c", "output": output}]}
    assert sent_to("openai-chat", body, "openai-responses").body["messages"][1]["content"] == text
    assert sent_to("openai-responses", body, "openai-responses").body["input"][1]["output"] == text


def test_a_namespaces_description_and_a_tools_examples_reach_other_wires():
    space = {"type": "namespace", "name": "n", "description": "Never on Sundays."}
    body = {"input": "Go.", "tools": [{**space, "tools": [{"type": "function", "name": "f"}]}]}
    assert "Never on Sundays." in str(sent_to("openai-chat", body, "openai-responses").body)
    body = {"messages": [ASKED], "tools": [{"name": "f", "input_examples": [{"city": "Oslo"}]}]}
    assert "Oslo" in str(sent_to("openai-chat", body, "anthropic").body)


def test_blocks_of_messages_in_a_chat_request_become_chats_own():
    messages = [
        {"role": "assistant", "content": [USE]},
        {"role": "user", "content": [{**RESULT, "is_error": True}, IMAGE]},
    ]
    sent = sent_to("openai-chat", {"messages": messages, "system": "Be brief."})
    function = {"name": "weather", "arguments": '{"city":"Oslo"}'}
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    assert sent.body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "c1", "content": "Error: Sunny."},
        {"role": "user", "content": [image]},
    ]  # fmt: skip
    assert sent.repairs == {"dialect_mixed"}


@pytest.mark.parametrize(
    "tool",
    [
        {"name": "f", "input_schema": SCHEMA},
        {"type": "function", "name": "f", "parameters": SCHEMA},
    ],
)
def test_a_flat_tool_in_a_chat_request_is_nested(tool):
    body = {"messages": [ASKED], "tools": [tool], "tool_choice": {"type": "any"}}
    sent = sent_to("openai-chat", body).body
    assert sent["tools"] == [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
    assert sent["tool_choice"] == "required"


def test_a_responses_body_on_the_chat_route_is_told_where_to_go():
    with pytest.raises(GatewayError, match="/v1/responses"):
        sent_to("openai-chat", {"input": [ASKED]})
