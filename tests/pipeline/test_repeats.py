"""A read that is the last one again, with other words, has the effect that reading it would have."""

import json
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import Fault
from gateway.pipeline.decode import ReplyDecoder
from gateway.pipeline.repeats import Repeats
from gateway.reconcile.carrier.envelope import EnvelopeReader, split_id
from tests.bench import shapes
from tests.support.offline_pipeline import Run
from tests.support.replies import DONE, EVERY_DIALECT, Turn, chunk, fragment, frames

CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
ENDING = [fragment(0, "a", "now", "{}"), chunk("tool_calls"), DONE]
# What is new in each reply: ids that the gateway mints, and times.
MINTED = re.compile(rb'"(?:resp|rs|msg|fc|call|toolu)_\w{20,}|"(?:created|completed)_at":[^,]+')


def thought(text, **detail):
    """As OpenRouter sends it."""
    details = [{"type": "reasoning.text", "text": text, "index": 0, **detail}]
    return chunk(role="assistant", reasoning=text, reasoning_details=details)


def in_parts(data):
    """The frames of a stream, but for how each spells its JSON."""
    frames = re.findall(rb"^(?:data: )?(\{.*\})\r?$", data, re.MULTILINE)
    return [
        MINTED.sub(b"", json.dumps(json.loads(f), separators=(",", ":")).encode()) for f in frames
    ]


def outcome(reads, wire="openai-chat", dialect="openai-chat"):
    run = Run(wire, dialect).finish(*reads)
    return run.result, in_parts(run.sent), run.ending.tally.estimate


def general_outcome(*arguments):
    with mock.patch.object(Repeats, "learn", return_value=False):
        return outcome(*arguments)


words = st.sampled_from(
    [*"abcd", "é", '"', "\n", " ", "", "<", CALL, "\ud83c", "assistant", "reasoning", "x" * 1500]
)
makers = st.sampled_from(
    [
        thought,
        lambda text: chunk(reasoning=text),
        lambda text: chunk(reasoning_content=text),
        lambda text: chunk(content=text),
        lambda text: chunk(reasoning=text) + chunk(reasoning="b"),
        lambda text: chunk(reasoning=text, reasoning_details=[{"text": text}]),
        lambda text: thought("", signature=text),
        lambda text: chunk(reasoning=text, top={"provider": text}),
    ]
)


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
@settings(max_examples=150)
@given(st.lists(st.tuples(makers, st.lists(words, max_size=8)), max_size=4))
def test_a_client_gets_the_same_frames_either_way(dialect, runs):
    said = [make(word) for make, run in runs for word in run]
    reads = [chunk(role="assistant"), *said, *ENDING]
    assert outcome(reads, "openai-chat", dialect) == general_outcome(reads, "openai-chat", dialect)


@pytest.mark.parametrize("dialect", EVERY_DIALECT)
def test_signed_thinking_is_the_same_either_way(dialect):
    turn = Turn("Hi.", "Think of a number. " * 200, "c2ln", [("a", "now", {})])
    reads = frames("anthropic", turn)
    assert outcome(reads, "anthropic", dialect) == general_outcome(reads, "anthropic", dialect)


def test_a_signature_keeps_all_of_the_reasoning_that_it_signs():
    said = [f"word {number} " for number in range(600)]
    run = Run().finish(*map(thought, said), thought("", signature="c2ln"), *ENDING)
    (state,) = EnvelopeReader().open(split_id(run.ids[0])[1]).before
    (detail,) = state["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("".join(said), "c2ln")


@pytest.mark.parametrize(
    "odd",
    [b'"a","content":"b"', b'"a"\n\n', b'"\xff"', b'"a', b"1234", b'["a"]', b'""', b"null"],
)
def test_what_is_not_one_string_in_the_place_of_the_words_is_read_as_ever(odd):
    *alike, last = (chunk(reasoning=word) for word in "abcdez")
    reads = [*alike, last.replace(b'"z"', odd), *ENDING]
    assert outcome(reads) == general_outcome(reads)


def test_the_end_of_a_frame_is_not_taken_for_a_frame():
    halves = [chunk(reasoning=word).partition(b'"reasoning"') for word in "abcd"]
    reads = [read for start, name, rest in halves for read in (start, name + rest)]
    reads += [reads[-1].replace(b'"d"', b'"e"'), *ENDING]
    assert outcome(reads) == general_outcome(reads)


@pytest.mark.parametrize(
    "details",
    [
        lambda text: [{"text": text, "index": 0, "signature": "c2ln"}],
        lambda text: [{"data": text, "index": 0}],
        lambda text: [{"text": text, "index": 0}, {"data": "c2ln", "index": 1}],
    ],
)
def test_details_that_are_entries_of_their_own_are_not_joined(details):
    said = [chunk(reasoning=word, reasoning_details=details(word)) for word in "abcdefg"]
    run = Run().finish(*said, *ENDING)
    (state,) = EnvelopeReader().open(split_id(run.ids[0])[1]).before
    assert state["reasoning_details"] == [entry for word in "abcdefg" for entry in details(word)]


def test_a_frame_past_the_limit_on_one_event_is_refused():
    said = [chunk(reasoning=word) for word in (*"abcd", "x" * 2000)]
    assert Run(event_bytes=1000).finish(*said, *ENDING).error.fault is Fault.LIMIT


def test_words_that_are_a_fields_name_teach_no_form():
    names = ("reasoning", "reasoning_content", "content")
    said = [chunk(reasoning="a"), chunk(reasoning="b"), *(chunk(**{n: n}) for n in names)]
    assert Run().finish(*said, *ENDING).text == "content"


def test_words_that_are_another_fields_value_teach_no_form():
    said = [chunk(role="assistant", reasoning=word) for word in ("<", "a", *["assistant"] * 3)]
    reads = [*said, chunk(role="user", reasoning="user"), *ENDING]
    with mock.patch.object(Repeats, "take", autospec=True, side_effect=Repeats.take) as take:
        Run().finish(*reads)
    take.assert_not_called()


def test_reasoning_that_is_kept_still_counts_against_the_limit():
    run = Run(held_bytes=5000).finish(*(thought(f"{n:>100}") for n in range(100)), *ENDING)
    assert run.error.fault is Fault.LIMIT and not run.calls


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "openai-responses"])
@pytest.mark.parametrize("shape", [shapes.openrouter, shapes.vllm])
def test_few_frames_of_a_usual_streams_reasoning_reach_the_decoder(shape, dialect):
    turn = Turn(reasoning="Think of a number. " * 50)
    feed = ReplyDecoder.feed
    with mock.patch.object(ReplyDecoder, "feed", autospec=True, side_effect=feed) as fed:
        assert Run(dialect=dialect).finish(*shape(turn)).reasoning == turn.reasoning
    assert fed.call_count < 10
