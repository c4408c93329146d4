import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import Fault
from gateway.reconcile.toolbox import Declared
from tests.support.offline_pipeline import Run
from tests.support.replies import DONE, Turn, chunk, completion, event, fragment, frames

OSLO, LIMA = '{"city": "Oslo"}', '{"city": "Lima"}'
ONE = [("weather", {"city": "Oslo"})]
TWO = [*ONE, ("weather", {"city": "Lima"})]
LAST_MESSAGE = {
    "content": "Hi",
    "tool_calls": [{"id": "a", "function": {"name": "weather", "arguments": OSLO}}],
}
END = (chunk("tool_calls"), DONE)


def opening(index=0, id="a", name="weather", arguments=""):
    return fragment(index, id, name, arguments)


def piece(text, index=0, **more):
    return fragment(index, arguments=text, **more)


READINGS = {
    "clean": ([opening(), piece(OSLO[:5]), piece(OSLO[5:])], ONE, None),
    "no index": (
        [opening(None), piece(OSLO, None), opening(None, "b"), piece(LIMA, None)], TWO, "index_missing"),
    "no index or id": (
        [opening(None, None, arguments=OSLO), opening(None, None, arguments=LIMA)], TWO, "id_missing"),
    "no index, interleaved by id": (
        [opening(None), opening(None, "b"), piece(OSLO, None, id="a"), piece(LIMA, None, id="b")],
        TWO, "index_missing"),
    "one index for all": ([opening(arguments=OSLO), opening(id="b", arguments=LIMA)], TWO, "index_reused"),
    "one index, in pieces": (
        [opening(), piece(OSLO), opening(id="b"), piece(LIMA[:4]), piece(LIMA[4:])], TWO, "index_reused"),
    "one index, interleaved by id": (
        [opening(), opening(id="b"), piece(OSLO[:4], id="a"), piece(LIMA, id="b"), piece(OSLO[4:], id="a")],
        TWO, "index_reused"),
    "offset": ([opening(2, arguments=OSLO), opening(7, "b", arguments=LIMA)], TWO, "index_renumbered"),
    "negative": ([opening(-1), piece(OSLO, -1), opening(0, "b", arguments=LIMA)], TWO, "index_renumbered"),
    "index grows with each piece": ([opening(), piece(OSLO[:4], 1), piece(OSLO[4:], 2)], ONE, "index_renumbered"),
    "one id for all": ([opening(arguments=OSLO), opening(1, arguments=LIMA)], TWO, "id_duplicate"),
    "blank id and name": ([opening(), opening(id="", name="", arguments=OSLO)], ONE, None),
    "header on every piece": ([opening(arguments=OSLO[:4]), opening(arguments=OSLO[4:])], ONE, "header_repeated"),
    "new id on every piece": ([opening(), piece(OSLO[:4], id="b"), piece(OSLO[4:], id="c")], ONE, "id_changed"),
    "new id and the name on every piece": (
        [opening(), opening(id="b", arguments=OSLO[:4]), opening(id="c", arguments=OSLO[4:])], ONE, "id_changed"),
    "name in pieces": ([opening(name="wea"), fragment(name="ther"), piece(OSLO)], ONE, "name_joined"),
    "name grows": ([opening(name="wea"), fragment(name="weather"), piece(OSLO)], ONE, "name_joined"),
    "name comes last": ([piece(OSLO), fragment(id="a", name="weather")], ONE, None),
    "name with a token": ([opening(name="weather<|channel|>x", arguments=OSLO)], ONE, "name_cleaned"),
    "name with a prefix": ([opening(name="functions.weather", arguments=OSLO)], ONE, "name_cleaned"),
    "undeclared name": ([opening(name="other", arguments="{}")], [("other", {})], None),
    "no arguments": ([opening(name="now")], [("now", {})], "arguments_empty"),
    "object": ([opening(arguments={"city": "Oslo"})], ONE, "arguments_object"),
    "placeholder first": ([opening(arguments="{}"), piece(OSLO)], ONE, "arguments_placeholder"),
    "placeholder last": ([opening(arguments=OSLO), piece("{}")], ONE, "arguments_placeholder"),
    "cumulative": ([opening(), *(piece(OSLO[:n]) for n in (3, 8, 16))], ONE, "arguments_cumulative"),
    "sent again": ([opening(), piece(OSLO[:4]), piece(OSLO[4:]), piece('{"city":"Oslo"}')], ONE, "arguments_resent"),
    "sent again as a new call": ([opening(arguments=OSLO), opening(1, arguments=OSLO)], ONE, "call_duplicate"),
    "the same call twice": ([opening(arguments=OSLO), opening(1, "b", arguments=OSLO)], ONE * 2, None),
    "encoded twice": ([opening(arguments=json.dumps(OSLO))], ONE, "arguments_double_encoded"),
    "glued": ([opening(arguments=OSLO + LIMA)], TWO, "arguments_glued"),
    "raw line break": (
        [opening(name="save", arguments='{"body": "a\nb"}')],
        [("save", {"body": "a\nb"})], "arguments_control_characters"),
    "split character": (
        [opening(), piece('{"city": "\ud83c'), piece('\udf3f"}')], [("weather", {"city": "🌿"})], "surrogates_joined"),
    "header again under a new index": ([opening(), opening(1, arguments=OSLO), opening(2)], ONE, "call_duplicate"),
    "new ids, a placeholder and a re-send": (
        [opening(arguments="{}"), *(opening(id=t[:3], arguments=t) for t in (OSLO[:4], OSLO[4:], OSLO))],
        ONE, "id_changed"),
    "equal calls with no ids": ([opening(id=None), piece(OSLO[:4]), piece(OSLO[4:])] * 2, ONE * 2, "index_reused"),
    "placeholder, then encoded twice": (
        [opening(arguments="{}"), piece(json.dumps(OSLO))], ONE, "arguments_double_encoded"),
    "cumulative, then a placeholder": (
        [opening(), *(piece(t) for t in (OSLO[:3], OSLO[:8], OSLO, "{}"))], ONE, "arguments_cumulative"),
    "snapshots": (
        [opening(arguments=OSLO), opening(arguments='{"city": "Oslo", "days": 1}')],
        [("weather", {"city": "Oslo", "days": 1})], "arguments_cumulative"),
    "both sent again": (
        [opening(arguments=OSLO), opening(1, "b", arguments=LIMA), piece("\n"), piece(OSLO), piece(LIMA, 1)],
        TWO, "arguments_resent"),
    "raw line break in a later piece": (
        [opening(name="save", arguments='{\n"body": "a'), piece("\nb"), piece('"}')],
        [("save", {"body": "a\nb"})], "arguments_control_characters"),
    "only in a last message": (
        [chunk(content="Hi"), event({"choices": [{"delta": {}, "message": LAST_MESSAGE}]})], ONE, "index_missing"),
    "schema violation": ([opening(arguments='{"days": "x"}')], [("weather", {"days": "x"})], None),
    "trailing commas": (
        [opening(name="save"), *map(piece, ('{"body": "a,}",', ' "tags": [1,', "],", "}"))],
        [("save", {"body": "a,}", "tags": [1]})], "arguments_syntax"),
    "Python's literals": (
        [opening(name="save"), *map(piece, ("{", "'body': 'a\\'\"}',", " 'tags': [True, None]}"))],
        [("save", {"body": "a'\"}", "tags": [True, None]})], "arguments_syntax"),
    "a spare brace": ([opening(arguments=OSLO), piece("}")], ONE, "arguments_syntax"),
    "a key said twice": ([opening(arguments='{"city": "Oslo", "city": "Oslo"}')], ONE, None),
    "snapshots of a growing string": (
        [opening(arguments='{"city": "Os"}'), opening(arguments=OSLO)], ONE, "arguments_cumulative"),
    "snapshots with the id only once": (
        [opening(arguments='{"city": "Os"}'), opening(id=None, arguments=OSLO)], ONE, "arguments_cumulative"),
    "arguments in the name": ([opening(name="weather<|sep|>" + OSLO)], ONE, "arguments_misplaced"),
    "name with a tag": ([opening(name="weather</arg_value>", arguments=OSLO)], ONE, "name_cleaned"),
    "name in another case": ([opening(name="Weather", arguments=OSLO)], ONE, "name_cleaned"),
    "an empty call shares an id": (
        [opening(name="save", arguments="{}"), opening(1, name="save", arguments='{"body": "x"}')],
        [("save", {}), ("save", {"body": "x"})], "id_duplicate"),
    "an empty call, then one in pieces under its index": (
        [opening(name="save", arguments="{}"), opening(0, "b", "save", '{"bo'), piece('dy": "x"}')],
        [("save", {}), ("save", {"body": "x"})], "index_reused"),
    "an empty call, then one in pieces, with no index": (
        [opening(None, name="save"), opening(None, "b", "save", "{"), piece('"body": "x"}', None)],
        [("save", {}), ("save", {"body": "x"})], "index_missing"),
    "a placeholder and new ids, for a tool that needs nothing": (
        [opening(0, id, "save", text) for id, text in zip("abc", ("{}", '{"bo', 'dy": "x"}'), strict=True)],
        [("save", {"body": "x"})], "id_changed"),
    "a name, then its call under the next index": (
        [opening(id=None), opening(1, arguments=OSLO[:4]), piece(OSLO[4:], 1)], ONE, "call_duplicate"),
    "a name and a placeholder, then the call": (
        [opening(id=None, arguments="{}"), opening(1, arguments=OSLO)], ONE, "call_duplicate"),
    "a name, then its call, with no ids": (
        [opening(id=None), opening(1, None, arguments=OSLO)], ONE, "call_duplicate"),
    "a header, then its call with no id": ([opening(), opening(1, None, arguments=OSLO)], ONE, "call_duplicate"),
    "a name, then a call that needs nothing": (
        [opening(id=None, name="now"), opening(1, name="now", arguments="{}")], [("now", {})], "call_duplicate"),
    "an empty call with an id of its own": (
        [opening(), opening(1, "b", arguments=OSLO)], [("weather", {}), *ONE], "arguments_empty"),
    "old field": ([chunk(function_call={"name": "weather", "arguments": OSLO})], ONE, "legacy_function_call"),
}  # fmt: skip


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("case", READINGS)
def test_what_has_one_reading_is_repaired_and_named(case, live):
    pieces, calls, repair = READINGS[case]
    run = Run(live_calls=live).finish(*pieces, *END)
    assert (run.error, run.calls, run.reason) == (None, calls, "tool_calls")
    assert len(set(run.ids)) == len(calls) and all(run.ids)
    assert repair in run.ledger.repairs if repair else not run.ledger.repairs


BROKEN = {
    "no name": [fragment(id="a", arguments=OSLO)],
    "only an id": [fragment(id="a")],
    "cut": [opening(arguments=OSLO[:9])],
    "not an object": [opening(arguments="[1]")],
    "NaN": [opening(arguments='{"days": NaN}')],
    "NaN in an object": [opening(arguments={"days": float("nan")})],
    "text after the object": [opening(arguments=OSLO + " and more")],
    "halves of one object": [opening(arguments=OSLO + '{"days": 2}')],
    "a null custom field": [fragment(id="a", name="", custom=None), fragment(name="weather", arguments="{")],
    "arguments under the wrong index": [opening(name="save", arguments='{"body": "x"}'), opening(1, "b"), piece(OSLO)],
    "a key with two values": [opening(arguments='{"city": "Oslo", "city": "Lima"}')],
    "an inner key with two values": [opening(name="save", arguments="{'tags': [{'a': 1, 'a': True}]}")],
    "keys after a spare brace": [opening(arguments=OSLO + '}, "days": 2}')],
    "halves with no required key": [opening(name="save", arguments='{"body": "x"}{"tags": []}')],
    "halves with the name twice": [
        opening(id=None, name="save", arguments=text) for text in ('{"body": "x"}', '{"tags": []}')],
    "a half under the next index": [opening(arguments=OSLO), piece('{"days": 2}', 1)],
    "snapshots or two calls": [opening(arguments='{"city": "Os"}'), piece(OSLO)],
    "a number that may have grown": [opening(name="now", arguments=f'{{"a": {n}}}') for n in (4, 40)],
    "markup in the name": [opening(name="save<|sep|>body=x")],
    "arguments in the name and beside it": [opening(name="weather" + OSLO, arguments=LIMA)],
    "fits two calls": [
        opening(arguments='{"city": "'), opening(1, "b", arguments='{"city": "'), piece('Oslo"}', None)],
    "fits two empty calls": [opening(None), opening(None, "b"), piece(OSLO, None), piece(LIMA, None)],
    "another call's arguments": [
        opening(None, name="save"), opening(None, "b", "now"), piece('{"a":1}', None), piece('{"b":2}', None)],
}  # fmt: skip


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("case", BROKEN)
def test_what_has_no_sure_reading_is_an_error(case, live):
    run = Run(live_calls=live).finish(*BROKEN[case], *END)
    assert run.error.fault is Fault.BROKEN_CALL
    assert b"[DONE]" not in run.sent and "error" in run.documents[-1]
    assert run.ledger.calls[-1] == "invalid"


@pytest.mark.parametrize("tail", [OSLO[:9], "", "{}"])
@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses", "anthropic", "bedrock"])
def test_a_call_cut_by_the_token_limit_is_withheld(wire, tail):
    turn = Turn(calls=[("a", "weather", OSLO), ("b", "save", tail)], cut=True)
    run = Run(wire).finish(*frames(wire, turn))
    assert (run.calls, run.reason) == (ONE, "length")
    assert run.ledger.calls == ["clean", "truncated"]


@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
def test_a_cut_call_that_a_plain_reply_closed_into_an_object_is_withheld(wire):
    turn = Turn(calls=[("a", *ONE[0]), ("b", "save", {"tags": []})], cut=True)
    run = Run(wire).finish(*frames(wire, turn, stream=False))
    assert (run.calls, run.reason) == (ONE, "length")


@pytest.mark.parametrize("ending", [DONE, chunk("tool_calls")])
def test_a_stream_that_stops_after_a_calls_header_is_not_a_call(ending):
    assert Run().finish(opening(), ending).error


def test_a_long_cumulative_argument_is_held_once():
    text = json.dumps({"body": "x" * 4000})
    snapshots = [piece(text[:end]) for end in (*range(4, len(text), 4), len(text))]
    run = Run(held_bytes=30_000).finish(opening(name="save"), *snapshots, *END)
    assert run.calls == [("save", {"body": "x" * 4000})]


def test_the_last_snapshot_before_a_cut_is_withheld():
    snapshots = [opening(arguments=f'{{"city": "{city}"}}') for city in ("O", "Os")]
    run = Run().finish(*snapshots, chunk("length"), DONE)
    assert (run.calls, run.reason) == ([], "length")


@pytest.mark.parametrize("case", ["a key with two values", "a half under the next index"])
def test_arguments_that_parse_but_are_in_doubt_never_pass_as_invalid(case):
    run = Run(pass_invalid=True).finish(*BROKEN[case], *END)
    assert run.error.fault is Fault.BROKEN_CALL
    assert run.calls == []


def test_length_outranks_a_later_finish_reason():
    run = Run().finish(opening(arguments=OSLO[:5]), chunk("length"), chunk("stop"), DONE)
    assert (run.calls, run.reason) == ([], "length")


def test_stop_with_calls_becomes_tool_calls_and_the_reverse():
    assert Run().finish(opening(arguments=OSLO), chunk("stop"), DONE).reason == "tool_calls"
    assert Run().finish(chunk(content="Hi"), *END).reason == "stop"


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses", "bedrock"])
def test_a_call_leaves_when_its_wire_says_that_it_has_ended(wire):
    events = frames(wire, Turn(calls=[("a", "weather", OSLO)]))
    ending = 1 if wire == "openai-responses" else 2
    run = Run(wire).feed(*events[: -ending - 1])
    assert run.calls == []
    assert run.feed(events[-ending - 1]).calls == ONE


def test_an_id_that_the_history_already_has_is_replaced():
    run = Run(used_ids="abcde").feed(chunk(content="Hi"))
    assert run.finish(opening(arguments=OSLO), *END).calls == ONE and run.ids != ["a"]


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "gemini", "openai-responses"])
@pytest.mark.parametrize("stream", [True, False])
def test_every_digit_of_a_large_integer_arrives(dialect, stream):
    turn = Turn(calls=[("a", "weather", {"days": 10**30 + 1})])
    run = Run("anthropic", dialect, stream=stream).finish(*frames("anthropic", turn, stream=False))
    assert str(10**30 + 1).encode() in run.sent


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a{}"\\ \n:é🌿', max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)
arguments = st.dictionaries(st.sampled_from("ab"), json_values)


@given(st.lists(arguments, min_size=1, max_size=3), st.randoms(), st.booleans())
def test_honest_fragments_are_never_taken_for_a_quirk(values, random, live):
    queues = []
    for index, value in enumerate(values):
        text, pieces = json.dumps(value), []
        while text:
            size = random.randint(1, 7)
            pieces.append(piece(text[:size], index))
            text = text[size:]
        queues.append(pieces)
    stream = [opening(index, f"id{index}", "now") for index in range(len(values))]
    while any(queues):
        stream.append(random.choice([queue for queue in queues if queue]).pop(0))
    run = Run(live_calls=live).finish(*stream, *END)
    assert run.calls == [("now", value) for value in values]
    assert not run.ledger.repairs


class TestLive:
    def test_fragments_leave_as_they_arrive_with_repaired_id_and_index(self):
        run = Run(live_calls=True).feed(opening(5, None), piece(OSLO[:9], 5))
        first, second = (d["choices"][0]["delta"]["tool_calls"][0] for d in run.documents[1:])
        assert (first["index"], second["index"]) == (0, 0) and first["id"].startswith("call_")
        assert second["function"]["arguments"] == OSLO[:9]

    def test_arguments_never_parse_before_they_are_accepted(self):
        run = Run(live_calls=True).finish(opening(), piece(OSLO[:-1]), piece("}"), piece("x"), *END)
        calls = [d["choices"][0]["delta"].get("tool_calls") for d in run.documents[:-1]]
        assert "".join(c[0]["function"]["arguments"] for c in calls if c) == OSLO[:-1]
        assert run.error

    def test_text_waits_for_an_open_block_to_close(self):
        stream = [opening(), piece(OSLO[:4]), chunk(content="Hi"), piece(OSLO[4:]), *END]
        run = Run(dialect="anthropic", live_calls=True).finish(*stream)
        starts = [d["content_block"]["type"] for d in run.documents if "content_block" in d]
        assert (starts, run.calls, run.text) == (["tool_use", "text"], ONE, "Hi")

    def test_a_cut_call_is_marked_incomplete(self):
        run = Run(dialect="openai-responses", live_calls=True)
        final = run.finish(opening(arguments=OSLO[:9]), chunk("length"), DONE).documents[-1]
        assert final["type"] == "response.incomplete"
        assert final["response"]["output"][0]["status"] == "incomplete"


@pytest.mark.parametrize(
    ("dialect", "passes"),
    [("openai-chat", True), ("openai-responses", True), ("anthropic", False), ("gemini", False)],
)
def test_invalid_arguments_pass_only_where_the_dialect_can_carry_them(dialect, passes):
    run = Run(dialect=dialect, pass_invalid=True).finish(opening(arguments="{city: Oslo"), *END)
    assert (run.error is None, b"{city: Oslo" in run.sent) == (passes, passes)
    assert run.ledger.calls == ["invalid"]


FREE_TEXTS = [
    ('{"input": "a b"}', "a b"), ('{"patch": "a"}', "a"), ("*** Begin {", "*** Begin {"), ('"a b"', "a b"),
    ('{"command": ["patch", "a"]}', "a"), ('{"command": ["rm", "a"]}', None), ('{"a": 1}', None),
    ('{"path": "a.txt"}', None), ('{"input": "a", "folder": "b"}', None), ('{"input": "a', None), ("", None),
]  # fmt: skip


@pytest.mark.parametrize(("given", "text"), FREE_TEXTS)
def test_a_free_text_tool_gets_its_one_text(given, text):
    run = Run(dialect="openai-responses", tools={"patch": Declared("patch", kind="custom")})
    run.finish(opening(name="patch", arguments=given), *END)
    output = run.documents[-1]["response"]["output"]
    assert [item["input"] for item in output] == ([text] if text else [])
    assert (run.error is None) == bool(text)


@pytest.mark.parametrize("wire", ["openai-chat", "anthropic"])
def test_bare_free_text_that_was_cut_is_withheld(wire):
    run = Run(wire, "openai-responses", tools={"patch": Declared("patch", kind="custom")})
    run.finish(*frames(wire, Turn(calls=[("a", "patch", "*** Begin")], cut=True)))
    assert (run.ids, run.reason) == ([], "length")


@pytest.mark.parametrize("name", ["find", "wiki.find", "wiki__find"])
@pytest.mark.parametrize(
    ("wire", "key"), [("openai-chat", "wiki__find"), ("openai-responses", "find")]
)
def test_a_namespace_is_restored(wire, key, name):
    run = Run(wire, "openai-responses", tools={key: Declared("find", "wiki", sole=True)})
    run.finish(*frames(wire, Turn(calls=[("a", name, {})])))
    (item,) = run.documents[-1]["response"]["output"]
    assert (item["name"], item["namespace"]) == ("find", "wiki")


@pytest.mark.parametrize("name", ["find", "READ"])
def test_a_name_that_fits_two_tools_is_left_alone(name):
    tools = {f"{space}__find": Declared("find", space) for space in "ab"} | {"read": {}, "Read": {}}
    run = Run(tools=tools).finish(opening(name=name, arguments="{}"), *END)
    assert run.calls == [(name, {})]
    assert not run.ledger.repairs


def test_each_choice_has_its_own_calls():
    def call(choice, arguments):
        function = {"name": "weather", "arguments": arguments}
        return chunk(choice=choice, tool_calls=[{"index": 0, "id": "a", "function": function}])

    stream = [call(0, OSLO[:4]), call(1, LIMA), call(0, OSLO[4:]), chunk("stop", 1), *END]
    choices = Run(choices=2, stream=False).finish(*stream).documents[0]["choices"]
    assert [c["message"]["tool_calls"][0]["function"]["arguments"] for c in choices] == [OSLO, LIMA]
    assert [choice["finish_reason"] for choice in choices] == ["tool_calls"] * 2


def test_a_plain_reply_with_a_broken_call_sends_nothing_so_it_can_be_retried():
    call = {"id": "a", "function": {"name": "weather", "arguments": "{"}}
    run = Run().feed(completion({"content": "Looking.", "tool_calls": [call]}, "tool_calls"))
    assert run.error and not run.translator.has_content and run.sent == b""


def test_a_held_call_is_bounded():
    run = Run(held_bytes=1000).feed(opening(arguments='{"city": "'), *[piece("x" * 100)] * 10)
    assert "limits.held_bytes" in run.error.message
