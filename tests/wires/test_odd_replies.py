"""Replies in shapes that no specification has: each is read, or is an error."""

import json

import pytest

from tests.support.offline_pipeline import Run
from tests.support.replies import (
    CHAT_HEAD,
    DONE,
    EVERY_WIRE,
    WIRES,
    Turn,
    candidate,
    chunk,
    completion,
    event,
    fragment,
    frames,
    message_events,
    response_of,
    typed,
)

OSLO = {"city": "Oslo"}
ONE = [("weather", OSLO)]
TURN = Turn("Hi there.", calls=[("a", "weather", OSLO)])


def last_chunk(**fields):
    return event({**CHAT_HEAD, "choices": [{"index": 0, "delta": {}, **fields}]})


def gemini_calls(*calls, finish="STOP"):
    parts = [event(candidate({"functionCall": call})) for call in calls]
    return Run("gemini").finish(*parts, event(candidate(finish=finish)))


def test_a_token_that_is_a_number_is_text():
    tokens = [chunk(content=token) for token in ("runs/", 4, 0, " ", True)]
    assert Run().finish(*tokens, chunk("stop"), DONE).text == "runs/40 true"


def test_a_call_may_be_a_content_part():
    part = {"type": "tool_use", "id": "a", "name": "weather", "input": OSLO}
    assert Run().finish(completion({"content": [part]})).calls == ONE


def test_a_call_under_an_unknown_field_is_an_error():
    assert Run().finish(completion({"content": "Hi", "toolCalls": [{"name": "now"}]})).error


def test_an_unknown_field_is_a_loss_beside_an_answer_and_an_error_in_its_place():
    beside = Run(dialect="anthropic").finish(completion({"content": "Hi", "novel": "x"}))
    assert (beside.text, beside.ledger.details) == ("Hi", ["novel"])
    assert "'novel'" in Run(dialect="anthropic").finish(completion({"novel": "x"})).error.message


@pytest.mark.parametrize("call_id", ["a", "other", None])
@pytest.mark.parametrize("streamed", ["", json.dumps(OSLO)])
def test_a_last_message_completes_the_streamed_call(call_id, streamed):
    call = {"id": call_id, "function": {"name": "weather", "arguments": json.dumps(OSLO)}}
    last = last_chunk(message={"tool_calls": [call]}, finish_reason="tool_calls")
    assert Run().finish(fragment(0, "a", "weather", streamed), last, DONE).calls == ONE


@pytest.mark.parametrize("wire", EVERY_WIRE)
def test_a_reply_inside_a_relays_wrapper_is_read(wire):
    reply = json.loads(frames(wire, TURN, stream=False)[0])
    assert Run(wire).finish({"success": True, "data": reply}).calls == ONE


@pytest.mark.parametrize("wire", WIRES)
def test_a_second_reply_spliced_in_is_an_error(wire):
    first = frames(wire, TURN)
    second = [frame.replace(b"chatcmpl-1", b"chatcmpl-2") for frame in first]
    if wire == "gemini":
        first, second = (
            [frame.replace(b"{", b'{"responseId":"%d",' % n, 1) for frame in first] for n in (1, 2)
        )
    assert "second reply" in Run(wire).finish(*first[:3], *second).error.message


def test_a_new_id_on_every_chunk_is_one_reply():
    chunks = [chunk(role="assistant", content=text, top={"id": text}) for text in "abc"]
    assert Run().finish(*chunks, chunk("stop"), DONE).text == "abc"


@pytest.mark.parametrize("word", ["repetition", "novel"])
@pytest.mark.parametrize(
    ("wire", "usual"),
    [("openai-chat", "stop"), ("openai-responses", "completed"), ("anthropic", "end_turn"),
     ("gemini", "STOP"), ("bedrock", "end_turn")],
)  # fmt: skip
def test_an_unknown_finish_is_a_cut(wire, usual, word):
    (reply,) = frames(wire, Turn("Hi."), stream=False)
    assert Run(wire).finish(reply.replace(usual.encode(), word.encode())).reason == "length"


def test_a_native_finish_that_says_cut_stands():
    last = last_chunk(finish_reason="tool_calls", native_finish_reason="MAX_TOKENS")
    run = Run().finish(fragment(0, "a", "save", ""), last, DONE)
    assert (run.calls, run.reason) == ([], "length")


@pytest.mark.parametrize("wire", ["anthropic", "gemini", "bedrock"])
def test_an_object_of_arguments_with_two_values_for_a_key_is_an_error(wire):
    (reply,) = frames(wire, TURN, stream=False)
    run = Run(wire).finish(reply.replace(b'"city"', b'"city": "Lima", "city"'))
    assert "two values" in run.error.message
    assert run.calls == []


def test_arguments_under_a_text_blocks_index_go_to_the_one_open_call():
    start, *_ = message_events([])
    call = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(OSLO)}
    run = Run("anthropic").finish(
        start,
        typed("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        typed("content_block_start", index=1, content_block=call),
        typed("content_block_delta", index=0, delta=delta),
        *message_events([], "tool_use")[1:],
    )
    assert run.calls == ONE


def test_an_unknown_delta_inside_a_call_is_an_error():
    call = {"type": "tool_use", "id": "a", "name": "save", "input": {}}
    stream = message_events([(call, [{"type": "novel_delta", "novel": "{}"}])], "tool_use")
    assert "'novel_delta'" in Run("anthropic").finish(*stream).error.message


def test_an_item_that_the_client_would_have_to_run_is_not_dropped():
    reply = response_of([{"type": "computer_call", "call_id": "a"}])
    assert "'computer_call'" in Run("openai-responses").finish(reply).error.message


def test_streamed_arguments_that_disagree_with_the_final_ones_are_an_error():
    stream = frames("openai-responses", Turn(calls=TURN.calls, piece=99))
    stream[2] = stream[2].replace(b"Oslo", b"Lima")
    run = Run("openai-responses").finish(*stream)
    assert "two different sets" in run.error.message
    assert run.calls == []


def test_a_gemini_header_before_the_whole_call_is_that_call():
    assert gemini_calls({"name": "weather"}, {"name": "weather", "args": OSLO}).calls == ONE


def test_gemini_snapshots_under_one_id_are_one_call_unless_cut():
    snapshots = [{"id": "a", "name": "weather", "args": {"city": c}} for c in ("Os", "Oslo")]
    assert gemini_calls(*snapshots).calls == ONE
    assert gemini_calls(*snapshots, finish="MAX_TOKENS").calls == []


def test_a_cut_document_before_the_end_marker_is_not_skipped():
    first = json.dumps({"choices": [{"delta": {"content": "a"}}]}).encode()
    assert Run().finish(first, b'\n{"choices": [{"delta": {"content": "b\n[DONE]').error


@pytest.mark.parametrize(
    ("more", "counts"),
    [
        ({"cached_tokens": 4}, (10, 4, 0)),
        ({"prompt_tokens_details": {"cache_creation_input_tokens": 6}}, (10, 0, 6)),
        ({"prompt_tokens_details": {"cached_tokens": 50}, "total_tokens": 60}, (60, 50, 0)),
        ({"prompt_tokens_details": {"cached_tokens": 50}, "total_tokens": 10}, (10, 10, 0)),
    ],
)
def test_cached_tokens_are_found_and_lie_inside_the_input(more, counts):
    reply = completion({"content": "a"}, usage={"prompt_tokens": 10, **more})
    usage = Run().finish(reply).usage
    assert (usage.input, usage.cache_read, usage.cache_write) == counts


def test_a_compaction_is_counted_while_the_client_gets_the_providers_figures():
    reply = json.loads(frames("anthropic", Turn("Hi."), stream=False)[0])
    reply["usage"]["iterations"] = [
        {"type": "compaction", "input_tokens": 1000, "output_tokens": 5},
        {"type": "message", "input_tokens": 40, "output_tokens": 30},
    ]
    run = Run("anthropic", "anthropic", stream=False).finish(reply)
    assert (run.usage.input, run.usage.output) == (1100, 35)
    assert run.documents[0]["usage"] == reply["usage"]
