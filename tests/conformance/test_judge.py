"""Shows that the checks can fail: each is given something right, and then something wrong."""

import json
from dataclasses import replace

import msgspec
import pytest

from tests.conformance.cases import ReplyCase, RequestCase, Response, load
from tests.conformance.clients import client_for
from tests.conformance.clients.base import Reply
from tests.conformance.faults import Corrupt, Failed, Lossy, Malformed, Rejected
from tests.conformance.judge import judge_delivery, judge_next_turn, judge_reply, judge_request
from tests.conformance.rules import violations
from tests.support.conversations import CLIENT_KEY
from tests.support.gateways import PROVIDER_KEY
from tests.support.provider import Received
from tests.support.replies import DIALECTS, Turn, frames

OSLO = {"city": "Oslo"}
TURN = Turn("Looking.", "Hm.", calls=[("c1", "weather", OSLO)])
EXPECT = {
    "text": "Looking.",
    "reasoning": "Hm.",
    "tool_calls": [{"id": "c1", "name": "weather", "arguments": OSLO}],
    "signatures": ["c2ln"],
    "finish": "tool_calls",
    "usage": {"input": 100, "output": 30},
}

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
ASKED = {"role": "user", "content": "Too hot?"}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": OSLO}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": "Sunny."}
CALL = {"name": "weather", "args": OSLO}
FUNCTION = {"name": "weather", "arguments": json.dumps(OSLO)}
# One valid conversation on each wire.
REQUESTS = {
    "openai-chat": {
        "messages": [
            ASKED,
            {"role": "assistant", "tool_calls": [{"id": "c1", "function": FUNCTION}]},
            {"role": "tool", "tool_call_id": "c1", "content": "Sunny."},
        ],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
        "tool_choice": "auto",
    },
    "openai-responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Too hot?"}]},
            {"type": "reasoning", "summary": [], "encrypted_content": "c2ln"},
            {"type": "function_call", "call_id": "c1", **FUNCTION},
            {"type": "function_call_output", "call_id": "c1", "output": "Sunny."},
        ],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
        "max_output_tokens": 2000,
        "store": False,
    },
    "anthropic": {
        "messages": [
            ASKED,
            {"role": "assistant", "content": [THINKING, USE]},
            {"role": "user", "content": [RESULT]},
        ],
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "tool_choice": {"type": "auto"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "max_tokens": 2000,
    },
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Too hot?"}]},
            {"role": "model", "parts": [{"functionCall": CALL, "thoughtSignature": "c2ln"}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"output": "Sunny."}}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "weather", "parameters": SCHEMA}]}],
    },
    "bedrock": {
        "messages": [
            {"role": "user", "content": [{"text": "Too hot?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": OSLO}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Sunny."}]}}]},
        ],
        "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
    },
}  # fmt: skip


def edited(body, old, new):
    """A copy with a piece of its JSON replaced, in which ' stands for a double quote."""
    text, old, new = json.dumps(body), old.replace("'", '"'), new.replace("'", '"')
    assert old in text
    return json.loads(text.replace(old, new))


def reply_fields(expect, status=200):
    response = {"status": status, "content_type": "application/json"}
    return {"about": "", "wire": "anthropic", "response": response, "expect": expect}


def reply_case(expect, status=200):
    return msgspec.convert(reply_fields(expect, status), ReplyCase)


def whole(dialect, turn):
    return Reply(200, "application/json", b"".join(frames(dialect, turn, False)))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("change", "fault", "words"),
    [
        ({"tool_calls": []}, Corrupt, "calls"),
        ({"tool_calls": [{"name": "weather", "arguments": {"city": "Bern"}}]}, Corrupt, "calls"),
        ({"finish": "length"}, Corrupt, "finish"),
        ({"finish": None, "error": True}, Corrupt, "a failure reached"),
        ({"finish": "stop"}, Lossy, "finish"),
        ({"text": "Looking"}, Lossy, "text"),
        ({"reasoning": ""}, Lossy, "reasoning"),
        ({"usage": {"input": 40, "output": 30}}, Lossy, "usage"),
    ],
)
def test_a_reply_that_differs_from_its_label_is_a_fault(dialect, change, fault, words):
    client, reply = client_for(dialect), whole(dialect, TURN)
    judge_reply(reply_case(EXPECT), client, reply, False)
    with pytest.raises(fault, match=f"^{words}"):
        judge_reply(reply_case(EXPECT | change), client, reply, False)


def test_two_calls_with_one_id_are_corrupt():
    case = reply_case(EXPECT | {"tool_calls": EXPECT["tool_calls"] * 2})
    reply = whole("openai-chat", replace(TURN, calls=TURN.calls * 2))
    with pytest.raises(Corrupt, match="call ids"):
        judge_reply(case, client_for("openai-chat"), reply, False)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_error_must_be_expected_and_keep_its_message_and_status(dialect):
    def judge(expect, status=200):
        reply = Reply(502, "application/json", b'{"error": {"message": "No worker is free."}}')
        judge_reply(reply_case(expect, status), client_for(dialect), reply, False)

    judge({"error": True, "message": "No worker"})
    judge(EXPECT | {"or_error": True})
    with pytest.raises(Failed, match="502"):
        judge(EXPECT)
    with pytest.raises(Lossy, match="message is gone"):
        judge({"error": True, "message": "Overloaded"})
    with pytest.raises(Lossy, match="status"):
        judge({"error": True}, status=429)


@pytest.mark.parametrize(
    ("dialect", "old", "new", "words"),
    [
        ("openai-chat", b"data: [DONE]", b"", "last event"),
        ("openai-chat", b'"finish_reason":null', b'"finish_reason":"stop"', "finish reasons"),
        ("openai-chat", b'"role":"assistant"', b'"role":"user"', "role"),
        ("anthropic", b"message_stop", b"ping", "last events"),
        ("anthropic", b"content_block_stop", b"ping", "starts and stops"),
        ("anthropic", b"event: message_stop", b"event: ping", "event name"),
        ("anthropic", b'"c1"', b'"c:1"', "call id"),
        ("gemini", b"}\n\n", b"\n\n", "the SDK crashed"),
    ],
)
def test_a_stream_that_breaks_its_grammar_is_malformed(dialect, old, new, words):
    client, data = client_for(dialect), b"".join(frames(dialect, TURN))
    judge_reply(reply_case(EXPECT), client, Reply(200, "text/event-stream", data), True)
    with pytest.raises(Malformed, match=words):
        client.read(Reply(200, "text/event-stream", data.replace(old, new)), True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"sequence_number":2', b'"sequence_number":1', "sequence numbers"),
        (b"response.completed", b"response.in_progress", "ends with"),
        (b"response.output_item.done", b"response.unknown", "final output"),
        (b'"delta":"{}"', b'"delta":"{"', "events, joined"),
    ],
)
def test_a_responses_stream_that_breaks_its_grammar_is_malformed(old, new, words):
    events = frames("openai-responses", Turn(calls=[("c1", "now", {})]))
    data = b"".join(
        event.replace(b"data: {", b'data: {"sequence_number":%d,' % number)
        for number, event in enumerate(events)
    )
    client = client_for("openai-responses")
    assert client.read(Reply(200, "text/event-stream", data), True).calls == [("c1", "now", {})]
    with pytest.raises(Malformed, match=words):
        client.read(Reply(200, "text/event-stream", data.replace(old, new)), True)


@pytest.mark.parametrize(
    ("old", "new", "fault", "words"),
    [
        ("Oslo", "Bern", Corrupt, "calls"),
        ("Sunny.", "Rain.", Corrupt, "results"),
        ("'tool_use_id': 'c1'", "'tool_use_id': 'c2'", Rejected, "pair up"),
        ("c1", "c2", Lossy, "own ids"),
        ("c2ln", "b3RoZXI=", Lossy, "signature"),
    ],
)
def test_a_next_turn_that_changes_the_first_is_a_fault(old, new, fault, words):
    case, sent = reply_case(EXPECT), REQUESTS["anthropic"]
    judge_next_turn(case, ["Sunny."], sent)
    with pytest.raises(fault, match=words):
        judge_next_turn(case, ["Sunny."], edited(sent, old, new))


@pytest.mark.parametrize(
    ("wire", "old", "new", "fault", "words"),
    [
        ("anthropic", "Hm.", "Ah.", Lossy, "request"),
        ("openai-chat", "'auto'", "'none'", Lossy, "tool choice"),
        ("openai-chat", "'Too hot?'", "[{'type': 'text', 'text': 'Too hot?'}, {'type': 'file'}]", Lossy, "images"),
        ("openai-responses", "hot", "wet", Lossy, "did not arrive"),
        ("openai-responses", "c2ln", "b3RoZXI=", Lossy, "did not arrive"),
        ("gemini", "Oslo", "Bern", Corrupt, "calls"),
        ("gemini", "'city': {", "'town': {", Lossy, "tools"),
        ("bedrock", "Sunny.", "Rain.", Lossy, "did not arrive"),
        ("bedrock", "'c1'", "'c 1'", Rejected, "call id"),
    ],
)  # fmt: skip
def test_a_request_that_loses_something_is_a_fault(wire, old, new, fault, words):
    must_reach = ["c2ln"] if wire == "openai-responses" else []
    case = RequestCase(
        about="", wire="anthropic", request=REQUESTS["anthropic"], must_reach=must_reach
    )
    judge_request(case, wire, REQUESTS[wire])
    with pytest.raises(fault, match=words):
        judge_request(case, wire, edited(REQUESTS[wire], old, new))


@pytest.mark.parametrize(
    ("wire", "old", "new", "words"),
    [
        ("openai-chat", "c1", "c" * 41, "call id"),
        ("openai-chat", "weather", "the.weather", "tool name"),
        ("openai-chat", "'object'", "'OBJECT'", "upper-case type"),
        ("openai-chat", "'tools'", "'functions'", "tool_choice without tools"),
        ("openai-chat", "'tool_choice'", "'stream_options'", "without stream"),
        ("openai-chat", "'Sunny.'", "[{'type': 'image_url'}]", "media in a tool message"),
        ("openai-chat", "'role': 'tool'", "'role': 'user'", "follow their calls"),
        ("openai-chat", "'messages'", "'input'", "not a request"),
        ("openai-responses", "max_output_tokens", "max_tokens", "unknown field"),
        ("openai-responses", "2000", "15", "below 16"),
        ("openai-responses", "'summary': [], ", "", "without a summary"),
        ("openai-responses", "c2ln", "", "nothing to replay"),
        ("openai-responses", "input_text", "output_text", "wrong type"),
        ("anthropic", "Too hot?", " ", "blank text"),
        ("anthropic", "'Too hot?'", "[]", "empty message"),
        ("anthropic", "'object'", "'array'", "plain object"),
        ("anthropic", "1024", "2000", "thinking budget"),
        ("anthropic", "'auto'", "'any'", "forced tool"),
        ("anthropic", json.dumps(THINKING) + ", ", "", "start with thinking"),
        ("anthropic", json.dumps(THINKING), json.dumps(USE), "used twice"),
        ("anthropic", "[{'type': 'tool_result'", "[{'type': 'image'}, {'type': 'tool_result'", "open their turn"),
        ("anthropic", "c2ln", "", "without a signature"),
        ("anthropic", "'max_tokens'", "'top_k'", "no max_tokens"),
        ("anthropic", "'max_tokens'", "'temperature': 2, 'max_tokens'", "temperature"),
        ("anthropic", "'type'", "'cache_control': {}, 'type'", "cache marks"),
        ("gemini", "'properties'", "'$defs'", "unknown field"),
        ("gemini", "'model'", "'system'", "a role other than"),
        ("gemini", "[{'text': 'Too hot?'}]", "[]", "no parts"),
        ("gemini", "{'output': 'Sunny.'}", "'Sunny.'", "not an object"),
        ("gemini", "functionResponse", "inlineData", "turn after their calls"),
        ("gemini", "c2ln", "", "no thoughtSignature"),
        ("bedrock", "'assistant'", "'user'", "alternate"),
        ("bedrock", "toolConfig", "other", "without a toolConfig"),
    ],
)  # fmt: skip
def test_a_broken_rule_is_named(wire, old, new, words):
    assert violations(wire, REQUESTS[wire]) == []
    assert words in "; ".join(violations(wire, edited(REQUESTS[wire], old, new)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"path": "/messages"}, "path"),
        ({"headers": {}}, "provider's key"),
        ({"headers": {"x-api-key": PROVIDER_KEY, "authorization": CLIENT_KEY}}, "client's key"),
    ],
)
def test_a_wrong_path_or_key_is_rejected(change, words):
    received = Received("POST", "/v1/messages", {"x-api-key": PROVIDER_KEY}, b"{}")
    judge_delivery("anthropic", received)
    with pytest.raises(Rejected, match=words):
        judge_delivery("anthropic", replace(received, **change))


@pytest.mark.parametrize(
    ("expect", "words"),
    [({"finish": "stop", "txet": "Hi."}, "unknown field `txet`"), ({}, "either finish or error")],
)
def test_a_mistake_in_a_case_names_the_file(tmp_path, expect, words):
    (tmp_path / "wrong.json").write_text(json.dumps(reply_fields(expect)))
    with pytest.raises(ValueError, match=f"wrong.json: .*{words}"):
        load(tmp_path, ReplyCase)


def test_a_body_may_be_binary():
    assert Response(status=200, content_type="", body_base64="AP8=").data == b"\x00\xff"
