"""The fast paths of readers and writers say what the general ones say, and fit what providers send."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.pipeline.repeats import Repeats
from gateway.reconcile.reply.text_stages import TextStages
from gateway.wires.anthropic.read_reply import MessagesReader
from gateway.wires.ollama.read_reply import OllamaReader
from gateway.wires.openai_chat.read_reply import ChatReader
from gateway.wires.transcripts import transcribe
from tests.bench import shapes
from tests.support.offline_pipeline import Run
from tests.support.replies import (
    CHAT_HEAD,
    DONE,
    Turn,
    chunk,
    event,
    fragment,
    frames,
    message_events,
    ollama_line,
    typed,
)

texts = st.sampled_from([None, "", "a", "b", "<", '"\n'])
details = st.fixed_dictionaries(
    {"type": st.just("reasoning.text")},
    optional={"text": texts, "signature": texts, "summary": texts, "index": st.integers(0, 1)},
)
deltas = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(("content", "reasoning", "reasoning_content"), texts),
        "role": st.sampled_from([None, "assistant"]),
        "reasoning_details": st.lists(details, max_size=2),
        "tool_calls": st.sampled_from([None, []]),
    },
)
tops = st.sampled_from([{}] * 4 + [{"x": 1}, {"usage": None}, {"id": "another"}])
chunks = st.builds(lambda delta, top: chunk(top=top, **delta), deltas, tops) | st.builds(
    fragment, name=st.sampled_from([None, "now"]), arguments=st.sampled_from("{} ")
)
WHOLE = {"content": "a", "reasoning": "b", "reasoning_content": "b"}
ENDS = [
    chunk("stop"),
    event({**CHAT_HEAD, "choices": [{"index": 0, "message": WHOLE, "finish_reason": "stop"}]}),
]


@mock.patch.object(Repeats, "learn", lambda *_: False)  # it joins events; see test_repeats.py
def events_of(stream, dialect, wire="openai-chat"):
    run = Run(wire, dialect).finish(*stream)
    calls_have_random_ids = [event for event in run.events if not hasattr(event, "arguments")]
    return [getattr(event, "text", event) for event in calls_have_random_ids], run.result


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic"])
@given(st.lists(chunks, max_size=8), st.sampled_from(ENDS))
def test_the_fast_path_agrees_with_the_general_one(dialect, middle, end):
    stream = [chunk(role="assistant"), *middle, end, DONE]
    with mock.patch.object(ChatReader, "read_plain", return_value=False):
        general = events_of(stream, dialect)
    assert events_of(stream, dialect) == general


pieces = st.sampled_from(["", "a", "<", "{", "}"])
blocks = st.sampled_from(
    [
        {"type": "text", "text": ""},
        {"type": "thinking", "thinking": ""},
        {"type": "tool_use", "id": "a", "name": "now", "input": {}},
        {"type": "server_tool_use", "id": "b", "name": "web_search", "input": {}},
    ]
)
block_deltas = st.one_of(
    st.fixed_dictionaries({"type": st.just(f"{kind}_delta"), field: pieces})
    for kind, field in (
        ("text", "text"),
        ("thinking", "thinking"),
        ("input_json", "partial_json"),
        ("signature", "signature"),
    )
)


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic"])
@given(st.lists(st.tuples(blocks, st.lists(block_deltas, max_size=4)), max_size=3), block_deltas)
def test_the_fast_path_of_messages_agrees_with_the_general_one(dialect, content, stray):
    stream = message_events(content)
    stream.insert(-2, typed("content_block_delta", index=0, delta=stray))  # its block has closed
    with mock.patch.object(MessagesReader, "read_plain", return_value=False):
        general = events_of(stream, dialect, "anthropic")
    assert events_of(stream, dialect, "anthropic") == general


def test_a_delta_of_messages_that_is_too_deep_to_parse_fails_the_reply():
    stream = message_events([({"type": "text", "text": ""}, [])])
    delta = b'{"x":%b,"type":"text_delta"}' % (b"[" * 100_000 + b"]" * 100_000)
    stream.insert(2, b'data: {"type":"content_block_delta","index":0,"delta":%b}\n\n' % delta)
    assert Run("anthropic").finish(*stream).error.message == "The provider sent invalid JSON."


lines = st.builds(
    ollama_line,
    done=st.sampled_from([False] * 5 + [True]),
    top=st.sampled_from([None] * 4 + [{"error": "No."}, {"logprobs": []}]),
    content=texts,
    thinking=texts,
)


@pytest.mark.parametrize("dialect", ["openai-chat", "ollama"])
@given(st.lists(lines, max_size=8))
def test_the_fast_path_of_ollama_agrees_with_the_general_one(dialect, middle):
    stream = [*middle, ollama_line(done=True)]
    with mock.patch.object(OllamaReader, "read_plain", return_value=False):
        general = events_of(stream, dialect, "ollama")
    assert events_of(stream, dialect, "ollama") == general


@pytest.mark.parametrize("wire, reader", [("anthropic", MessagesReader), ("ollama", OllamaReader)])
def test_a_longer_stream_of_another_wire_takes_the_general_path_no_more_often(wire, reader):
    def general_reads(length):
        turn = Turn("Text. " * length, "Thought. " * length)
        with mock.patch.object(reader, "read", autospec=True, side_effect=reader.read) as read:
            run = Run(wire).finish(*frames(wire, turn))
        assert (run.text, run.reasoning) == (turn.text, turn.reasoning)
        return read.call_count

    assert general_reads(20) == general_reads(2)


@pytest.mark.parametrize("shape", [shapes.openai, shapes.openrouter, shapes.vllm, shapes.ollama_v1])
def test_only_the_ends_of_a_usual_stream_take_the_general_path(shape):
    turn = Turn("Text. " * 10, "Thought. " * 10, calls=[("a", "save", {"body": "x" * 50})])
    with mock.patch.object(ChatReader, "read", autospec=True, side_effect=ChatReader.read) as read:
        run = Run().finish(*shape(turn))
    assert (run.text, run.reasoning, len(run.calls)) == (turn.text, turn.reasoning, 1)
    assert read.call_count <= 3
    assert run.sent.count(b'"role"') == 1  # the SDK would join them


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "openai-responses"])
@given(st.lists(deltas, max_size=8))
def test_a_writer_says_the_same_of_one_chunk_at_a_time_as_of_all_at_once(dialect, middle):
    def shown(*reads):
        parts = transcribe(dialect, 200, Run(dialect=dialect).finish(*reads).sent)["parts"]
        return [(part["kind"], part["text"]) for part in parts]

    stream = [chunk(role="assistant"), *(chunk(**delta) for delta in middle), chunk("stop"), DONE]
    assert shown(*stream) == shown(b"".join(stream))


CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
words = st.sampled_from(
    ["a", " ", "`", "\n", '"', "<", "<think>", "</think>", CALL, "\ud83c", "\udf89"]
)


@given(st.lists(st.tuples(st.sampled_from(["content", "reasoning"]), st.lists(words, max_size=5))))
def test_prose_that_skips_stages_arrives_as_it_would_through_them(runs):
    said = [chunk(**{field: word}) for field, run in runs for word in run]
    stream = [chunk(role="assistant"), *said, chunk("stop"), DONE]
    with mock.patch.object(TextStages, "check_for", return_value=None):
        general = events_of(stream, "openai-chat")
    assert events_of(stream, "openai-chat") == general
