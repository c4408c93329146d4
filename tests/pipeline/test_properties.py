"""What holds for every wire and dialect."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import GatewayError
from gateway.core.jsontext import dumps
from gateway.pipeline.request import read_prompt, translate
from gateway.wires import DIALECTS as READERS
from tests.support.offline_pipeline import Run, context_for, cut_at
from tests.support.replies import EVERY_DIALECT, EVERY_WIRE, Turn, frames
from tests.support.requests import FULL_REQUESTS, for_wire

texts = st.text('ab \n"\\é🌿\u2028<', max_size=20)
arguments = st.dictionaries(st.sampled_from(["city", "days"]), texts | st.integers() | st.none())
turns = st.builds(
    Turn,
    text=texts,
    reasoning=texts,
    signature=st.sampled_from(["", "c2ln"]),
    calls=st.lists(arguments, max_size=3).map(
        lambda all: [(f"id{n}", "weather", one) for n, one in enumerate(all)]
    ),
    piece=st.integers(1, 9),
)
cuts = st.lists(st.integers(0, 10**6), max_size=12)
every_pair = pytest.mark.parametrize(
    ("wire", "dialect"), [(wire, dialect) for wire in EVERY_WIRE for dialect in EVERY_DIALECT]
)


def read_back(run, dialect):
    """What the client was sent, read as if a provider had sent it."""
    return Run(dialect, "openai-chat", markup=False, think_tags=False).finish(run.sent)


def text_of(run, got, dialect):
    """Reading a response back puts a paragraph between its messages, so those are joined here."""
    if dialect != "openai-responses":
        return got.text
    last = run.documents[-1]
    messages = [item for item in last.get("response", last)["output"] if item["type"] == "message"]
    return "".join(part["text"] for message in messages for part in message["content"])


@every_pair
@given(turn=turns, positions=cuts, upstream_streams=st.booleans())
def test_the_result_depends_on_no_cut_and_on_neither_side_streaming(
    wire, dialect, turn, positions, upstream_streams
):
    data = b"".join(frames(wire, turn, upstream_streams))
    calls = [call[1:] for call in turn.calls]
    for stream in (True, False):
        run = Run(wire, dialect, stream=stream).finish(*cut_at(data, positions))
        got = read_back(run, dialect)
        assert (got.error, text_of(run, got, dialect), got.reasoning, got.calls) == (
            None,
            turn.text,
            turn.reasoning,
            calls,
        )
        assert got.reason == ("tool_calls" if calls else "stop")
        assert (got.usage.input, got.usage.output) == (100, 30)


@pytest.mark.parametrize("wire", EVERY_WIRE)
@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_cut_at_any_byte_is_whole_or_an_error(wire, stream):
    turn = Turn("Hi.", "Hm.", "c2ln", [("a", "weather", {"city": "Oslo"})], piece=9)
    data = b"".join(frames(wire, turn, stream))
    for end in range(len(data)):
        run = Run(wire).finish(data[:end])
        assert run.error or (run.text, run.calls) == ("Hi.", [("weather", {"city": "Oslo"})])
        assert not run.error or run.reason is None
    whole = Run(wire).finish(data)
    assert (whole.error, whole.text, whole.calls) == (None, "Hi.", [("weather", {"city": "Oslo"})])


@pytest.mark.parametrize("wire", EVERY_WIRE)
@given(data=st.binary(max_size=200), start=st.sampled_from([b"", b"data: ", b"{", b"[", b"\0"]))
def test_arbitrary_bytes_give_a_typed_error(wire, data, start):
    assert isinstance(Run(wire).finish(start + data).error, GatewayError)


ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "x", "\ud800", [], [None], [{}], {}, {"type": "x"}]


def with_odd_values(value, random, chance):
    if random.random() < chance:
        return random.choice(ODD_VALUES)
    if isinstance(value, dict):
        kept = (key for key in value if random.random() > chance)
        return {key: with_odd_values(value[key], random, chance) for key in kept}
    if isinstance(value, list):
        return [with_odd_values(item, random, chance) for item in value]
    return value


@pytest.mark.parametrize(
    ("wire", "dialect"), [(w, d) for w in EVERY_DIALECT for d in EVERY_DIALECT]
)
@given(random=st.randoms(use_true_random=True), streams=st.tuples(*[st.booleans()] * 3))
def test_a_reply_of_any_shape_ends_in_a_finish_or_a_typed_error(wire, dialect, random, streams):
    turn = Turn("Hi.", "Hm.", "c2ln", [("a", "weather", {"city": "Oslo"})] * 2, piece=9)

    def played(chance):
        run = Run(wire, dialect, stream=streams[0], live_calls=streams[1])
        for frame in frames(wire, turn, streams[2]):
            source = frame.rpartition(b"data: ")[2].strip()
            if source != b"[DONE]":
                source = json.dumps(with_odd_values(json.loads(source), random, chance)).encode()
            run.feed(b"data: %b\n\n" % source)
        return run.finish()

    untouched, odd = played(0), played(0.04)
    assert (untouched.error, untouched.text, untouched.reason) == (None, "Hi.", "tool_calls")
    assert odd.error or odd.reason


@every_pair
@given(random=st.randoms(use_true_random=True))
def test_a_request_of_any_shape_is_translated_or_refused_with_a_400(wire, dialect, random):
    def translated(body):
        prompt = read_prompt(READERS[dialect], body if isinstance(body, dict) else {})
        return dumps(translate(prompt, context_for(wire, dialect)).body)

    full = for_wire(FULL_REQUESTS[dialect], wire)
    assert translated(full)
    try:
        assert translated(with_odd_values(full, random, 0.02))
    except GatewayError as error:
        assert error.status == 400
