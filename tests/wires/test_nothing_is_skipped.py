"""A marked value, put anywhere in a request, arrives, or is refused, or is a loss that is listed."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import GatewayError
from tests.support.offline_pipeline import sent_to
from tests.support.replies import DIALECTS, EVERY_DIALECT, EVERY_WIRE
from tests.support.requests import FULL_REQUESTS, PDF, for_wire

MARK = "zqmarkqz"
CONVERSATIONS = {
    "openai-chat": "messages",
    "openai-responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
    "ollama": "messages",
}
PDF_SOURCE = {"type": "base64", "media_type": "application/pdf", "data": PDF}
TEXT = {"type": "text", "text": "a"}
# Kinds of turn that the full requests lack.
MORE = {
    "openai-chat": [
        {"role": "assistant", "content": [TEXT], "refusal": "No.", "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "Done."},
        {"role": "assistant", "tool_calls": [{"id": "c2", "type": "custom", "custom": {"name": "g", "input": "x"}}]},
        {"role": "tool", "tool_call_id": "c2", "content": [TEXT]},
    ],
    "openai-responses": [
        {"type": "shell_call", "call_id": "c3", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c3", "output": [{"stdout": "a", "outcome": {"type": "timeout"}}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]},
        {"type": "agent_message", "author": "a", "recipient": "b",
         "content": [{"type": "encrypted_content", "encrypted_content": "c"}]},
    ],
    "anthropic": [
        {"role": "assistant", "content": "Hm."},
        {"role": "user", "content": [
            {"type": "document", "context": "a", "source": PDF_SOURCE},
            {"type": "document", "title": "a", "source": {"type": "content", "content": [TEXT]}},
            {"type": "search_result", "source": "a", "title": "b", "content": [TEXT]},
        ]},
        {"role": "system", "content": [TEXT]},
    ],
    "gemini": [],
    "ollama": [{"role": "system", "content": "Hush."}],
}  # fmt: skip
NAMES = ("future", "text", "content", "input", "output", "arguments", "parts", "tool_calls", "data")
VALUES = (
    MARK,
    [MARK],
    {"value": MARK},
    [{"type": MARK, "value": MARK}],
    [{"type": "text", "text": MARK}],
    [{"text": MARK}],
)
# What holds a turn's words. The rest is ids, types, signatures and bytes.
WORDS = {"text", "content", "output", "input", "refusal", "city", "stdout", "context", "author"}


def request_of(dialect):
    body = json.loads(json.dumps(FULL_REQUESTS[dialect]))
    body[CONVERSATIONS[dialect]] += json.loads(json.dumps(MORE[dialect]))
    return body


def objects_in(value):
    """Every object of a conversation but cache marks, which are settings."""
    if isinstance(value, dict):
        yield value
        value = [inner for name, inner in value.items() if name != "cache_control"]
    for inner in value if isinstance(value, list) else ():
        yield from objects_in(inner)


def arrives(body, dialect, wire):
    """A late system turn stays one between equal wires, where the model takes it."""
    quirks = {"late_system": True} if wire == dialect in ("anthropic", "ollama") else {}
    return MARK in json.dumps(sent_to(wire, for_wire(body, wire), dialect, **quirks).body)


def arrives_or_is_refused(body, dialect, wire):
    try:
        return arrives(body, dialect, wire)
    except GatewayError as error:
        return error.status == 400


@pytest.mark.parametrize("wire", EVERY_WIRE)
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
class TestAMarkedValue:
    def test_is_not_in_the_plain_request_which_passes(self, dialect, wire):
        assert not arrives(request_of(dialect), dialect, wire)

    @settings(max_examples=60)
    @given(at=st.integers(0, 999), name=st.sampled_from(NAMES), value=st.sampled_from(VALUES))
    def test_in_any_field(self, dialect, wire, at, name, value):
        body = request_of(dialect)
        holders = list(objects_in(body[CONVERSATIONS[dialect]]))
        holder = holders[at % len(holders)]
        holder[name] = copy.deepcopy(value)
        if holder.get("type") == "reasoning" and name == "content" and wire != dialect:
            assert "state_foreign" in sent_to(wire, for_wire(body, wire), dialect).losses
        else:
            assert arrives_or_is_refused(body, dialect, wire), holder

    def test_in_place_of_any_words(self, dialect, wire):
        body = request_of(dialect)
        for holder in objects_in(body[CONVERSATIONS[dialect]]):
            for name in WORDS & {name for name in holder if isinstance(holder[name], str)}:
                words, holder[name] = holder[name], MARK
                assert arrives(body, dialect, wire), holder
                holder[name] = words

    def test_in_an_unknown_field_of_the_body(self, dialect, wire):
        body = {**request_of(dialect), "future": MARK}
        if wire == dialect:
            assert sent_to(wire, body, dialect).body["future"] == MARK
        else:
            with pytest.raises(GatewayError, match="'future'"):
                sent_to(wire, body, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("value", [0.5, 3, True, {"depth": 2, "inner": {"on": False}}])
def test_an_unknown_number_or_switch_is_a_setting_and_is_dropped_by_name(dialect, value):
    sent = sent_to("bedrock", {**request_of(dialect), "future": value}, dialect)
    assert "future" not in sent.body and "setting_dropped" in sent.losses


@pytest.mark.parametrize("field", [{"thread_id": 7}, {"thread": {"id": 7}}, {"tokens": [1, 2]}])
def test_unknown_numbers_that_may_be_state_or_content_are_refused(field):
    with pytest.raises(GatewayError, match=next(iter(field))):
        sent_to("anthropic", {**request_of("openai-chat"), **field})
