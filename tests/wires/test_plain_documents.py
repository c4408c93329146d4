"""A document that is parsed straight into its shape gives what the general reader gives."""

from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

from gateway.core.jsontext import dumps
from gateway.wires.anthropic.read_reply import MessagesReader
from gateway.wires.openai_chat.read_reply import ChatReader
from tests.support.offline_pipeline import Run
from tests.support.replies import (
    CHAT_USAGE,
    DIALECTS,
    Turn,
    completion,
    frames,
    message_events,
)


def call(arguments, **more):
    return {"id": "a", "type": "function", "function": {"name": "save", **arguments}, **more}


def some_of(**fields):
    """Objects with any of these fields, each with any of its values."""
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in fields.items()})


CALLS = [
    [call({"arguments": '{"body": "b"}'})],
    [call({"arguments": '{"body": "cut'})],
    [call({"arguments": {"body": "b"}})],
    [{**call({}), "arguments": {"body": "b"}}],
    [call({"arguments": "{}"}, index=3, vendor="x"), call({"arguments": None})],
    [{}],
    [],
    None,
]
messages = some_of(
    content=["Hello.", "<think>Hm.</think>Hi.", "\ud83c", 40, "", None],
    tool_calls=CALLS,
    refusal=[None, "", "No."],
    reasoning_content=[None, "", "Hm."],
    annotations=[[], None, [{"type": "url_citation"}]],
)
tops = some_of(
    service_tier=["default", "flex", None],
    system_fingerprint=["fp_1", None],
    provider=["Someone"],
    usage=[{}, {"prompt_tokens": 2**70, "cost": 2}, {"completion_tokens": 2.0}, None],
)
finishes = st.sampled_from(["stop", "tool_calls", "length", "content_filter"])


def outcome(wire, pieces, **options):
    """Everything that a reply leads to. Ids and times that the gateway makes up are fixed."""
    with (
        mock.patch("secrets.token_hex", return_value="0" * 16),
        mock.patch("time.time", return_value=5),
    ):
        run = Run(wire, **options).finish(*pieces)
    ledger, error = run.ledger, run.error and run.error.message
    return run.sent, run.events, error, ledger.repairs, ledger.losses, ledger.calls


@pytest.mark.parametrize("dialect", DIALECTS)
@example(message={"content": "Hi."}, finish="stop", top={"usage": {}}, stream=False)
@given(message=messages, finish=finishes, top=tops, stream=st.booleans())
def test_a_whole_chat_reply(dialect, message, finish, top, stream):
    reply = [completion(message, finish, **{"usage": CHAT_USAGE, **top})]
    with mock.patch.object(ChatReader, "read_plain", return_value=False):
        general = outcome("openai-chat", reply, dialect=dialect, stream=stream)
    assert outcome("openai-chat", reply, dialect=dialect, stream=stream) == general


@pytest.mark.parametrize("joint", [b"%b\n%b\n", b"[%b,%b]"])
@pytest.mark.parametrize(
    "later",
    [
        completion({"tool_calls": [call({"arguments": "{}"}, id="b")]}, usage=CHAT_USAGE),
        {"choices": [{"index": 0, "delta": {"tool_calls": [call({"arguments": "{}"}, index=1)]}}]},
        {"choices": [{"index": 0, "delta": {"content": "More."}}]},
        {"error": {"message": "Too late."}},
    ],
)
def test_nothing_is_read_after_a_whole_reply(joint, later):
    first = completion({"content": "Hi.", "tool_calls": CALLS[0]}, "tool_calls", usage=CHAT_USAGE)
    run = Run().finish(joint % (dumps(first), dumps(later)))
    assert (run.error, run.text, run.calls) == (None, "Hi.", [("save", {"body": "b"})])


def test_two_values_for_one_argument_are_still_refused():
    reply = b"""{"id": "r", "object": "chat.completion", "model": "m",
        "usage": {"prompt_tokens": 1}, "choices": [{"index": 0,
        "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [
            {"id": "a", "name": "save", "arguments": {"body": "one", "body": "two"}}]}}]}"""
    with mock.patch.object(ChatReader, "read", side_effect=AssertionError):
        assert "two values" in Run().finish(reply).error.message


@pytest.mark.parametrize("dialect", DIALECTS)
@given(
    block=st.sampled_from(
        [{"type": "text", "text": ""}, {"type": "tool_use", "id": "a", "name": "now", "input": {}}]
    ),
    deltas=st.lists(
        some_of(
            text=["word ", "{", "text_delta", "\ud83c", "\udf3f", "", 40, None], more=["", "x"]
        ),
        max_size=4,
    ),
)
def test_the_text_of_a_messages_stream(dialect, block, deltas):
    deltas = [{"type": "text_delta", **delta} for delta in deltas]
    stream = message_events([(block, deltas)])
    with mock.patch.object(MessagesReader, "read_plain", return_value=False):
        general = outcome("anthropic", stream, dialect=dialect)
    assert outcome("anthropic", stream, dialect=dialect) == general


@pytest.mark.parametrize(
    ("wire", "reader"), [("openai-chat", ChatReader), ("anthropic", MessagesReader)]
)
def test_streamed_text_does_not_need_the_general_reader(wire, reader):
    turn = Turn("word " * 50)
    with mock.patch.object(reader, "read", autospec=True, side_effect=reader.read) as read:
        assert Run(wire).finish(*frames(wire, turn)).text == turn.text
    assert read.call_count < 8


def test_a_reply_with_the_fields_that_openai_sends_does_not_either():
    message = {"content": "Hi.", "refusal": None, "annotations": []}
    reply = completion(message, usage=CHAT_USAGE, service_tier="default", system_fingerprint=None)
    reply["choices"][0]["logprobs"] = None
    ChatCompletion.model_validate(reply)
    with mock.patch.object(ChatReader, "read", side_effect=AssertionError):
        assert Run(stream=False).finish(reply).text == "Hi."
