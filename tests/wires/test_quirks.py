"""How each wire's writer obeys a target's quirks."""

import pytest

from gateway.config import catalog
from gateway.wires.anthropic.write_request import count_request as claude_count
from gateway.wires.openai_responses.write_request import count_request as responses_count
from tests.support.gateways import QUESTION
from tests.support.offline_pipeline import sent_to
from tests.support.requests import FUNCTION, MARK, PDF

TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Sunny."}
CLAUDE_ON_BEDROCK = catalog.model_quirks("claude-sonnet-4-5", "bedrock")


def preset(name):
    return catalog.presets()[name].quirks


def history(wire, *messages, **quirks):
    return sent_to(wire, {"messages": [*QUESTION, *messages], "tools": TOOLS}, **quirks)


def file_of(mime):
    return {"type": "file", "file": {"file_data": f"data:{mime};base64,{PDF}"}}


@pytest.mark.parametrize("host", ["groq", "mistral", "cerebras"])
def test_a_strict_provider_gets_only_the_message_fields_that_it_defines(host):
    reply = {
        "role": "assistant",
        "content": "Hi.",
        "refusal": None,
        "annotations": [],
        "audio": None,
    }
    sent = history("openai-chat", reply, *QUESTION, **preset(host))
    assert sent.body["messages"][1] == {"role": "assistant", "content": "Hi."}
    assert sent.losses == set()


def test_a_refused_message_field_is_dropped_and_counted():
    named = {"role": "user", "content": "Hi.", "name": "ann"}
    sent = history("openai-chat", named, refused_message_fields=["name"])
    assert sent.body["messages"][1] == {"role": "user", "content": "Hi."}
    assert sent.losses == {"message_field_dropped"}


def test_the_words_of_a_refusal_outlive_its_field():
    refusal = {"role": "assistant", "content": None, "refusal": "No."}
    sent = history("openai-chat", refusal, *QUESTION, **preset("groq"))
    assert sent.body["messages"][1] == {"role": "assistant", "content": "No."}


def test_a_strict_provider_gets_no_cache_marks():
    marked = {"role": "user", "content": [{"type": "text", "text": "Hi.", "cache_control": MARK}]}
    sent = history("openai-chat", marked, **preset("mistral"))
    assert sent.body["messages"][1]["content"] == [{"type": "text", "text": "Hi."}]


@pytest.mark.parametrize(
    ("wire", "field"),
    [
        ("openai-chat", "reasoning_effort"),
        ("openai-chat", "parallel_tool_calls"),
        ("openai-chat", "user"),
        ("openai-responses", "reasoning"),
        ("openai-responses", "parallel_tool_calls"),
        ("anthropic", "thinking"),
        ("anthropic", "cache_control"),
        ("gemini", "generationConfig"),
        ("bedrock", "additionalModelRequestFields"),
    ],
)
def test_any_top_level_field_can_be_refused(wire, field):
    body = {"messages": QUESTION, "tools": TOOLS, "reasoning_effort": "low", "user": "u"}
    body["parallel_tool_calls"] = False
    model = "m" if wire == "openai-chat" else None
    assert field in sent_to(wire, body, model=model, auto_cache=True).body
    assert (
        field not in sent_to(wire, body, model=model, auto_cache=True, refused_fields=[field]).body
    )


LOOPS = {
    "openai-chat": {"messages": [
        *QUESTION, {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [CALL]}, RESULT]},
    "openai-responses": {"input": [
        *QUESTION,
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Sunny."}]},
    "anthropic": {"max_tokens": 9, "messages": [
        *QUESTION,
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": ""},
            {"type": "tool_use", "id": "c1", "name": "weather", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Sunny."}]}]},
    "gemini": {"contents": [
        {"role": "user", "parts": [{"text": "Hi."}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "weather"}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {}}}]}]},
}  # fmt: skip


@pytest.mark.parametrize("dialect", LOOPS)
@pytest.mark.parametrize(
    ("host", "field"), [("ollama", "reasoning"), ("llamacpp", "reasoning_content")]
)
def test_a_chat_template_gets_the_reasoning_of_a_tool_loop_back(dialect, host, field):
    message = sent_to("openai-chat", LOOPS[dialect], dialect, **preset(host)).body["messages"][1]
    assert {name: text for name, text in message.items() if "reasoning" in name} == {field: "Hm."}


def test_only_a_last_assistant_message_is_marked_as_a_prefill():
    begun = {"role": "assistant", "content": "It is"}
    sent = history("openai-chat", begun, *QUESTION, begun, marks_prefill=True)
    assert [message.get("prefix") for message in sent.body["messages"]] == [None, None, None, True]


def test_a_document_can_go_by_url():
    shown = {"role": "user", "content": [file_of("application/pdf")]}
    sent = history("openai-chat", shown, document_part="document_url")
    url = f"data:application/pdf;base64,{PDF}"
    assert sent.body["messages"][1]["content"] == [{"type": "document_url", "document_url": url}]


@pytest.mark.parametrize(("model", "phase"), [("gpt-5.5", "commentary"), ("gpt-5.2", None)])
def test_text_before_a_call_is_commentary_and_an_answer_is_not(model, phase):
    asking = {"role": "assistant", "content": "Asking.", "tool_calls": [CALL]}
    answer = {"role": "assistant", "content": "Sunny."}
    sent = history("openai-responses", answer, *QUESTION, asking, RESULT, answer, model=model)
    said = [item for item in sent.body["input"] if item.get("role") == "assistant"]
    assert [item.get("phase") for item in said] == [None, phase, None]


@pytest.mark.parametrize(
    ("model", "asked", "thinking", "effort"),
    [
        ("claude-sonnet-5-5", "max", {"type": "between_tools"}, "high"),
        ("claude-opus-4-8", "max", {"type": "disabled"}, "max"),
        ("claude-haiku-4-5", "high", {"type": "disabled"}, None),
        ("claude-opus-5-5", None, None, "low"),
    ],
)
def test_claudes_effort_is_fitted_while_thinking_is_off(model, asked, thinking, effort):
    body = {"messages": QUESTION, "max_tokens": 99, "thinking": {"type": "disabled"}}
    body |= {"output_config": {"effort": asked}} if asked else {}
    sent = sent_to("anthropic", body, "anthropic", model).body
    assert sent.get("thinking") == thinking
    assert sent.get("output_config", {}).get("effort") == effort


@pytest.mark.parametrize(
    ("model", "kept"), [("claude-sonnet-5-5", True), ("claude-sonnet-5-6", False)]
)
def test_thinking_between_tools_goes_only_to_a_model_that_takes_it(model, kept):
    body = {"messages": QUESTION, "max_tokens": 99, "thinking": {"type": "between_tools"}}
    assert ("thinking" in sent_to("anthropic", body, "anthropic", model).body) is kept


@pytest.mark.parametrize(
    ("model", "asked", "fitted"),
    [("gemini-2.5-flash", 32768, 24576), ("gemini-2.5-pro", 0, 128), ("gemini-2.5-pro", -1, -1)],
)
def test_a_gemini_clients_own_budget_is_fitted(model, asked, fitted):
    body = {"contents": [{"parts": [{"text": "Hi."}]}]}
    body["generationConfig"] = {"thinkingConfig": {"thinkingBudget": asked}}
    sent = sent_to("gemini", body, "gemini", model).body
    assert sent["generationConfig"]["thinkingConfig"] == {"thinkingBudget": fitted}


def output_of(wire, inner):
    schema = {"type": "object", "properties": {"p": inner}}
    form = {"type": "json_schema", "json_schema": {"name": "o", "schema": schema}}
    return sent_to(wire, {"messages": QUESTION, "response_format": form})


@pytest.mark.parametrize(
    ("given", "adapted"),
    [
        ({"type": "string", "format": "uuid", "pattern": "^a+$"},
         {"type": "string", "format": "uuid", "pattern": "^a+$"}),
        ({"type": "string", "format": "path"}, {"type": "string", "description": '{"format":"path"}'}),
        ({"type": "string", "pattern": "(?!a)"}, {"type": "string", "description": '{"pattern":"(?!a)"}'}),
        ({"type": "string", "not": {"const": ""}}, {"type": "string", "description": '{"not":{"const":""}}'}),
        ({"type": "string", "oneOf": [{"const": "a"}], "discriminator": {}},
         {"anyOf": [{"type": "string", "const": "a"}]}),
    ],
)  # fmt: skip
def test_claudes_output_schema_keeps_only_the_keywords_that_it_takes(given, adapted):
    schema = output_of("anthropic", given).body["output_config"]["format"]["schema"]
    assert schema["properties"]["p"] == adapted


@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
@pytest.mark.parametrize(
    "inner",
    [
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": ["object", "null"]},
        {"properties": {"a": {"type": "string"}}, "anyOf": [{"required": ["a"]}]},
    ],
)
def test_a_schema_that_closing_would_change_is_asked_for_in_words(wire, inner):
    sent = output_of(wire, inner)
    assert sent.body.keys().isdisjoint(["output_config", "outputConfig"])
    assert '"properties":{"p":' in sent.body["system"][-1]["text"]
    assert sent.losses == {"schema_not_enforced"}


def kinds(turn):
    return [kind for block in turn["content"] for kind in block]


@pytest.mark.parametrize(
    ("part", "turns"),
    [
        (file_of("application/pdf"), [["toolResult"], ["text"], ["document", "text"]]),
        ({"type": "text", "text": "Go on."}, [["toolResult", "text"]]),
    ],
)
def test_a_result_gets_its_own_turn_if_what_follows_may_not_share_it(part, turns):
    asking, more = {"role": "assistant", "tool_calls": [CALL]}, {"role": "user", "content": [part]}
    sent = history("bedrock", asking, RESULT, more, **CLAUDE_ON_BEDROCK)
    assert [kinds(turn) for turn in sent.body["messages"][2:]] == turns


@pytest.mark.parametrize(
    ("mime", "order"),
    [
        ("application/pdf", ["text", "document", "cachePoint"]),
        ("text/csv", ["text", "cachePoint", "document"]),
        ("application/msword", ["text", "cachePoint", "document"]),
    ],
)
def test_a_cache_point_follows_no_document_but_a_pdf(mime, order):
    sent = history("bedrock", {"role": "user", "content": [file_of(mime)]}, auto_cache=True)
    assert kinds(sent.body["messages"][0]) == order


def test_top_k_reaches_claude_on_converse():
    body = {"messages": QUESTION, "max_tokens": 9, "top_k": 5}
    sent = sent_to("bedrock", body, "anthropic", **CLAUDE_ON_BEDROCK)
    assert sent.body["additionalModelRequestFields"] == {"top_k": 5}


@pytest.mark.parametrize(
    ("counted", "field"), [(claude_count, "context_management"), (responses_count, "conversation")]
)
def test_a_count_keeps_what_changes_it(counted, field):
    assert counted({field: "x", "stream": True}) == {field: "x"}
