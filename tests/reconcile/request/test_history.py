import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.offline_pipeline import sent_to
from tests.support.replies import DIALECTS, EVERY_WIRE, WIRES
from tests.support.requests import FULL_REQUESTS, PNG

TOOLS = [{"type": "function", "function": {"name": "read"}}]


def user(text="Go."):
    return {"role": "user", "content": text}


def calls(*ids, name="read", arguments="{}", **more):
    function = {"name": name, "arguments": arguments}
    listed = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": listed, **more}


def result(id, text="Done."):
    return {"role": "tool", "tool_call_id": id, "content": text}


def history(*messages, wire="openai-chat", tools=TOOLS, **quirks):
    return sent_to(wire, {"messages": list(messages), "tools": tools}, **quirks)


def ids_of(sent):
    messages = sent.body["messages"]
    asked = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return asked


def test_ids_are_rewritten_alike_on_every_turn_and_stay_unique():
    first = [user(), calls("x" * 70, "a.b"), result("x" * 70), result("a.b")]
    later = [*first, calls("a.b"), result("a.b")]
    pattern = "[A-Za-z0-9]{9}"
    before, after = (ids_of(history(*turns, call_id_pattern=pattern)) for turns in (first, later))
    assert after[:2] == before and len(set(after)) == 3
    assert all(re.fullmatch(pattern, id) for id in after)


def test_calls_that_share_an_id_keep_their_own_results():
    sent = history(user(), calls("a", "a"), result("a", "1"), result("a", "2"))
    assert len(set(ids_of(sent))) == 2
    assert [message["content"] for message in sent.body["messages"][2:]] == ["1", "2"]


def test_a_call_with_no_result_gets_one_that_says_so():
    sent = history(user(), calls("a", "b"), result("b"), user("Stop."))
    assert ids_of(sent) == ["a", "b"] and sent.repairs == {"result_missing"}
    assert "No result" in sent.body["messages"][2]["content"]


def test_a_result_with_no_call_becomes_text():
    sent = history(result("gone", "apples"), user())
    assert sent.body["messages"][0] == user("[Result of a tool call]\napples")
    assert sent.repairs == {"result_orphaned"}


def test_a_result_is_moved_to_follow_its_call():
    sent = history(user(), calls("a"), user("Wait."), result("a"))
    assert [m["role"] for m in sent.body["messages"]] == ["user", "assistant", "tool", "user"]
    assert sent.repairs == {"result_moved"}


def test_an_edited_message_keeps_its_unknown_fields_on_an_equal_wire():
    sent = history(user(), calls("x" * 50, future=1), {**result("x" * 50), "future": 2})
    assert [message.get("future") for message in sent.body["messages"]] == [None, 1, 2]


@pytest.mark.parametrize("wire", EVERY_WIRE)
def test_a_refused_tool_name_is_rewritten_everywhere_alike(wire):
    name = "1 read/file" + "x" * 130
    tools = [{"type": "function", "function": {"name": name}}]
    body = {"messages": [user(), calls("a", name=name), result("a")], "tools": tools}
    sent = sent_to(wire, {**body, "tool_choice": tools[0]})
    found = re.findall(r'"(_1_read_file\w+)"', json.dumps(sent.body))
    assert len(found) >= 3 and len(set(found)) == 1 and len(found[0]) <= 64
    assert name not in json.dumps(sent.body)


def test_blank_blocks_are_dropped_for_claude_even_from_its_own_clients():
    blank, text = ({"type": "text", "text": value} for value in (" ", "Hi."))
    messages = [{"role": "user", "content": [blank, text]}, {"role": "assistant", "content": ""}]
    sent = sent_to("anthropic", {"messages": messages}, "anthropic")
    assert (sent.body["messages"], sent.repairs) == (
        [{"role": "user", "content": [text]}],
        {"blank_dropped"},
    )


def test_invalid_arguments_in_the_history_are_kept_as_text():
    sent = history(user(), calls("a", arguments="{oops"), result("a"), wire="anthropic")
    assert sent.body["messages"][1]["content"][0]["input"] == {"invalid_arguments": "{oops"}


def test_a_late_system_message_stays_in_its_place():
    messages = [
        user(),
        {"role": "assistant", "content": "Ok."},
        {"role": "system", "content": "Hush."},
    ]
    assert history(*messages).body["messages"] == messages
    assert history(*messages, late_system=False).body["messages"][2] == user(
        "<system>\nHush.\n</system>"
    )
    assert "system" not in history(*messages, wire="anthropic").body


def test_a_model_that_takes_no_prefill_is_asked_to_continue():
    sent = history(
        user(), {"role": "assistant", "content": "Once "}, wire="anthropic", model="claude-opus-5"
    )
    assert sent.body["messages"][-1] == {
        "role": "user",
        "content": [{"type": "text", "text": "Continue."}],
    }


def test_converse_gets_tool_history_as_text_when_no_tools_are_declared():
    sent = history(user(), calls("a", arguments='{"p":1}'), result("a"), wire="bedrock", tools=[])
    assert (
        "toolUse" not in str(sent.body)
        and '{"p":1}' in sent.body["messages"][1]["content"][0]["text"]
    )


@pytest.mark.parametrize(
    ("wire", "where"),
    [
        ("openai-chat", lambda b: b["messages"][-1]["content"][1]["image_url"]["url"]),
        ("openai-responses", lambda b: b["input"][-1]["output"][0]["image_url"]),
        ("gemini", lambda b: b["contents"][-1]["parts"][0]["functionResponse"]["parts"][0]["inlineData"]["data"]),
        ("bedrock", lambda b: b["messages"][-1]["content"][0]["toolResult"]["content"][0]["image"]["source"]["bytes"]),
    ],
)  # fmt: skip
def test_an_image_in_a_result_stays_an_image(wire, where):
    assert where(sent_to(wire, FULL_REQUESTS["anthropic"], "anthropic").body).endswith(PNG)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("dialect", DIALECTS[1:])
def test_state_outside_an_envelope_goes_only_to_its_own_wire(dialect, wire):
    sent = json.dumps(sent_to(wire, FULL_REQUESTS[dialect], dialect).body)
    assert ('"c2ln"' in sent or '"blob"' in sent) == (wire == dialect)


def test_a_model_that_wants_its_reasoning_back_gets_it_or_a_stand_in():
    messages = [user(), calls("a", reasoning="Hm."), result("a"), calls("b"), result("b")]
    sent = history(*messages, replays_reasoning="").body["messages"]
    assert [sent[1]["reasoning_content"], sent[3]["reasoning_content"]] == ["Hm.", ""]


def test_results_pair_with_gemini_calls_by_name_and_order():
    def parts(role, kind, field, pairs):
        return {
            "role": role,
            "parts": [{kind: {"name": n, field: {"output": v}}} for n, v in pairs],
        }

    contents = [
        {"parts": [{"text": "Go."}]},
        parts("model", "functionCall", "args", [("f", "1"), ("g", "2"), ("f", "3")]),
        parts("user", "functionResponse", "response", [("g", "2"), ("f", "1"), ("f", "3")]),
    ]
    sent = sent_to("openai-chat", {"contents": contents}, "gemini")
    assert len(set(ids_of(sent))) == 3
    assert [message["content"] for message in sent.body["messages"][2:]] == ["1", "2", "3"]


texts = st.sampled_from(["a", "a", "a", " ", ""])
call_ids = st.sampled_from(["a", "b", "c", "d", "e", "f.g", "h_gwCarry1", "call_gw1"])
whole_steps = st.builds(
    lambda ids, text, arguments: [
        calls(*ids, arguments=arguments),
        *(result(id, text) for id in ids),
    ],
    st.lists(call_ids, min_size=1, max_size=2),
    texts,
    st.sampled_from(["{}", "{}", "{}", "", "{", "{}}"]),
)
strays = (st.builds(user, texts) | st.builds(result, call_ids) | st.builds(calls, call_ids)).map(
    lambda m: [m]
)


@pytest.mark.parametrize("wire", EVERY_WIRE)
@settings(max_examples=300)
@given(steps=st.lists(whole_steps | whole_steps | strays, max_size=3))
def test_the_fast_path_agrees_with_the_full_repair(wire, steps):
    messages = [user(), *(message for step in steps for message in step)]
    fast = history(*messages, wire=wire)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gateway.reconcile.request.history.call_ids_if_valid", lambda *_: None)
        assert history(*messages, wire=wire) == fast


def test_earlier_arguments_with_trailing_bytes_are_wrapped_between_equal_wires():
    broken = '{"a":1}}'
    wrapped = json.dumps({"invalid_arguments": broken}, separators=(",", ":"))
    sent = history(user(), calls("a", arguments=broken), result("a"))
    assert sent.body["messages"][1]["tool_calls"][0]["function"]["arguments"] == wrapped
    call = {"type": "function_call", "call_id": "a", "name": "read", "arguments": broken}
    sent = sent_to("openai-responses", {"input": [call]}, "openai-responses")
    assert sent.body["input"][0] == {**call, "arguments": wrapped}
