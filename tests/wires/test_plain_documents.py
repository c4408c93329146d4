"""Whole Chat replies, and the chunks that are parsed straight into their shape."""

from unittest import mock

import pytest

from gateway.core.jsontext import dumps
from gateway.wires.openai_chat.read_reply import ChatReader
from tests.support.offline_pipeline import Run
from tests.support.replies import (
    CHAT_USAGE,
    Turn,
    completion,
    frames,
)


def call(arguments, **more):
    return {"id": "a", "type": "function", "function": {"name": "save", **arguments}, **more}


CALLS = [call({"arguments": '{"body": "b"}'})]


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
    first = completion({"content": "Hi.", "tool_calls": CALLS}, "tool_calls", usage=CHAT_USAGE)
    run = Run().finish(joint % (dumps(first), dumps(later)))
    assert (run.error, run.text, run.calls) == (None, "Hi.", [("save", {"body": "b"})])


def test_two_values_for_one_argument_are_still_refused():
    reply = b"""{"id": "r", "object": "chat.completion", "model": "m",
        "usage": {"prompt_tokens": 1}, "choices": [{"index": 0,
        "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [
            {"id": "a", "name": "save", "arguments": {"body": "one", "body": "two"}}]}}]}"""
    assert "two values" in Run().finish(reply).error.message


def test_streamed_text_does_not_need_the_general_reader():
    turn = Turn("word " * 50)
    with mock.patch.object(ChatReader, "read", autospec=True, side_effect=ChatReader.read) as read:
        assert Run().finish(*frames("openai-chat", turn)).text == turn.text
    assert read.call_count < 8
