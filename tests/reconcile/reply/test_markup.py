import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.reconcile.reply.markup.formats import FORMATS
from gateway.reconcile.reply.markup.splitter import LONGEST_MARKER
from gateway.reconcile.reply.markup.values import typed
from tests.support.offline_pipeline import Run, cut_at
from tests.support.replies import DONE, WIRES, Turn, chunk, completion, fragment, frames

JSON = '{"city": "Oslo", "days": 2}'
CALL = ("weather", {"city": "Oslo", "days": 2})
NAMED = f'{{"name": "weather", "arguments": {JSON}}}'
HERMES = f"<tool_call>\n{NAMED}\n</tool_call>"
QWEN = "<function=weather>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>"
DSML = (
    '<｜DSML｜invoke name="weather">\n'
    '<｜DSML｜parameter name="city" string="true">Oslo</｜DSML｜parameter>\n'
    '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>\n</｜DSML｜invoke>'
)
DEEPSEEK = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%s<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
SAMPLES = {
    "hermes": HERMES,
    "qwen3-coder": f"<tool_call>\n{QWEN}\n</tool_call>",
    "qwen3-coder, bare": QWEN,
    "llama": f"<function=weather>{JSON}</function>",
    "llama python tag": f'<|python_tag|>{{"name": "weather", "parameters": {JSON}}}',
    "mistral array": f"[TOOL_CALLS] [{NAMED}]",
    "mistral args": f"[TOOL_CALLS]weather[ARGS]{JSON}",
    "mistral id": f"[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]{JSON}",
    "mistral bare": f"[TOOL_CALLS]weather{JSON}",
    "deepseek v3": DEEPSEEK % f"function<｜tool▁sep｜>weather\n```json\n{JSON}\n```",
    "deepseek v3.1": DEEPSEEK % f"weather<｜tool▁sep｜>{JSON}",
    "dsml": f"<｜DSML｜function_calls>\n{DSML}\n</｜DSML｜function_calls>",
    "dsml, newer": f"<｜DSML｜tool_calls>\n{DSML}\n</｜DSML｜tool_calls>",
    "kimi": (
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0"
        f"<|tool_call_argument_begin|>{JSON}<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "glm": (
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n"
        "<arg_key>days</arg_key><arg_value>2</arg_value>\n</tool_call>"
    ),
    "minimax": (
        '<minimax:tool_call>\n<invoke name="weather">\n<parameter name="city">Oslo</parameter>\n'
        '<parameter name="days">2</parameter>\n</invoke>\n</minimax:tool_call>'
    ),
    "harmony": f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{JSON}<|call|>",
    "harmony, recipient first": (
        f"<|start|>assistant to=functions.weather<|channel|>commentary json<|message|>{JSON}<|call|>"
    ),
    "gemma": '<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>',
    "functiongemma": (
        "<start_function_call>call:weather{city:<escape>Oslo<escape>,days:2}<end_function_call>"
    ),
}
cuts = st.lists(st.integers(0, 10**6), max_size=25)
prose = st.text("ab <[|>]\n.é", max_size=12)


def said(*pieces, finish="stop", field="content", **options):
    return Run(**options).finish(*(chunk(**{field: p}) for p in pieces), chunk(finish), DONE)


def both_ways(text, **options):
    """A text read at once and a character at a time, which must agree."""
    whole, single = said(text, **options), said(*text, **options)
    assert whole.result == single.result
    return whole


def test_every_marker_has_a_sample():
    unused = {marker for marker in FORMATS if not any(marker in s for s in SAMPLES.values())}
    assert unused == {"<|end|>", "<|return|>"}  # they begin no call


@pytest.mark.parametrize("name", SAMPLES)
@given(before=prose, between=prose, after=prose, positions=cuts)
def test_any_cutting_gives_the_same_calls_and_loses_no_text(
    name, before, between, after, positions
):
    second = SAMPLES[name].replace("Oslo", "Lima")
    text = before + SAMPLES[name] + between + second + after
    run = said(*cut_at(text, positions))
    assert run.calls == [CALL, ("weather", {"city": "Lima", "days": 2})]
    assert (run.text, run.reason) == (before + between + after, "tool_calls")
    assert Run(stream=False).finish(completion({"content": text})).result == run.result


@pytest.mark.parametrize("name", SAMPLES)
def test_an_undeclared_tool_stays_text(name):
    text = SAMPLES[name].replace("weather", "other")
    run = both_ways(text)
    assert (run.text, run.calls, run.reason) == (text, [], "stop")


@pytest.mark.parametrize("name", SAMPLES)
def test_markup_cut_inside_its_arguments_stays_text(name):
    sample = SAMPLES[name]
    for end in range(1, sample.rindex("2") + 2):
        run = said(sample[:end], finish="length")
        assert (run.text, run.calls, run.reason) == (sample[:end], [], "length")


@pytest.mark.parametrize("quote", ["```xml\n%s\n```", "~~~\n%s\n~~~", "````\n```\n%s\n````"])
@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"deepseek v3"}))
def test_markup_in_a_fence_stays_text_and_a_call_after_it_does_not(name, quote):
    quoted = "See:\n" + quote % SAMPLES[name] + "\n"
    run = both_ways(quoted + HERMES)
    assert (run.text, run.calls) == (quoted, [CALL])


@pytest.mark.parametrize(
    "text",
    [
        f"Write `{SAMPLES['llama']}` to call.",
        f"Write ``a ` {SAMPLES['qwen3-coder']}`` to call.",
        f"Here is JSON: {NAMED}",
        f"```\n```xml\n{HERMES}\n```",
        f"```\n    ```\n{HERMES}\n```",
        f"Like so: ```xml\n{HERMES}\n```",
        "<function=save><parameter=body>a</function><function=save><parameter=body>b</parameter></function>",
        "Models write <tool_call> or [TOOL_CALLS] or <|channel|>final<|message|> or <|end|>.",
        '<tool_call>{"name": "weather", "city": "Oslo"}</tool_call>',
        '<tool_call>{"name": "weather", "arguments": {"city": Oslo}}</tool_call>',
        f"<tool_call>{NAMED} is how it looks",
        "<function=weather><parameter=city>Oslo\n<parameter=days>2</parameter></function>",
        "<function=weather><parameter=city>a</parameter><parameter=city>b</parameter></function>",
        '<tool_call>{"name": "other", "arguments": {"body": "<function=now></function>"}}</tool_call>',
    ],
)
def test_what_is_not_surely_a_call_stays_text(text):
    run = both_ways(text)
    assert (run.text, run.calls) == (text, [])


@given(
    st.lists(
        st.sampled_from([*FORMATS, *SAMPLES.values(), *'`{}"\n <', "```", "weather"]), max_size=8
    ),
    cuts,
)
def test_no_mixture_depends_on_where_it_is_cut(parts, positions):
    text = "".join(parts)
    assert said(*cut_at(text, positions)).result == said(text).result


@pytest.mark.parametrize("before", ["The ` key.", "Use ``` for code.", "> ```\n> code\n> ```"])
def test_backticks_that_leave_no_code_open_do_not_hide_a_later_call(before):
    assert both_ways(f"{before}\n{HERMES}").calls == [CALL]


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "save", "arguments": {"body": "BODY"}}</tool_call>',
        "<tool_call><function=save><parameter=body>BODY</parameter></function></tool_call>",
        "<tool_call>save<arg_key>body</arg_key><arg_value>BODY</arg_value></tool_call>",
        '<|tool_call>call:save{body:<|"|>BODY<|"|>}<tool_call|>',
    ],
)
def test_a_closing_tag_inside_a_value_does_not_end_the_call(markup):
    body = "a </tool_call> </function> </parameter> b </arg_value> c <tool_call|> ` }"
    run = both_ways(markup.replace("BODY", body) + "Done.")
    assert (run.calls, run.text) == ([("save", {"body": body})], "Done.")


def test_a_closing_tag_that_the_server_removed_is_not_needed():
    assert both_ways(HERMES.removesuffix("</tool_call>")).calls == [CALL]


def test_text_is_untouched_without_tools_or_with_recovery_off():
    assert said(HERMES, tools={}).text == said(HERMES, markup=False).text == HERMES


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("stream", [True, False])
def test_it_works_on_every_wire(wire, stream):
    run = Run(wire).finish(*frames(wire, Turn(f"Now.{HERMES}"), stream))
    assert (run.text, run.calls, run.ledger.calls) == ("Now.", [CALL], ["recovered"])


@pytest.mark.parametrize("native_first", [True, False])
def test_a_call_that_also_came_natively_is_delivered_once(native_first):
    pair = [fragment(0, "a", "weather", '{"days":"2","city":" Oslo"}'), chunk(content=HERMES)]
    run = Run().finish(*(pair if native_first else reversed(pair)), chunk("tool_calls"), DONE)
    assert run.ids == ["a"]


class TestLiveness:
    @given(st.text("a<[|_tol", max_size=60))
    def test_less_than_a_marker_is_ever_held(self, text):
        run = Run(think_tags=False)
        for length, character in enumerate(text, 1):
            held = text[len(run.feed(chunk(content=character)).text) : length]
            assert len(held) < LONGEST_MARKER
            assert not held or any(marker.startswith(held) for marker in FORMATS)

    @pytest.mark.parametrize(
        "text",
        [
            "Use <tool_call> tags like",
            "<function=other>",
            '<tool_call>{"name": "other", "arguments": {"body": "a long',
            "[TOOL_CALLS] comes first",
            "<tool_call>{ then the name",
        ],
    )
    def test_a_mention_is_let_go_without_waiting_for_the_end(self, text):
        assert Run().feed(chunk(content=text)).text == text

    def test_a_capture_is_bounded(self):
        start = chunk(content="<function=save><parameter=body>")
        run = Run(held_bytes=2000).feed(start, *[chunk(content="x" * 500)] * 5)
        assert "limits.held_bytes" in run.error.message


class TestReasoning:
    def test_a_draft_is_not_run_when_an_answer_follows(self):
        run = both_ways(f"<think>Try {HERMES}</think>No need.")
        assert (run.reasoning, run.text, run.calls) == (f"Try {HERMES}", "No need.", [])

    def test_a_draft_is_run_when_the_reply_ends_there(self):
        run = both_ways(f"<think>Try {HERMES}\n</think>\n")
        assert (run.reasoning.strip(), run.calls, run.reason) == ("Try", [CALL], "tool_calls")

    def test_a_draft_is_not_run_when_more_reasoning_follows_or_it_was_cut(self):
        assert said(HERMES, " but no.", field="reasoning").calls == []
        cut = said(HERMES, field="reasoning", finish="length")
        assert (cut.calls, cut.reasoning) == ([], HERMES)

    def test_a_draft_is_known_by_a_think_tag_whose_opening_the_template_wrote(self):
        run = both_ways(f"Maybe {SAMPLES['kimi']} or not.</think>No need.")
        assert (run.calls, run.reasoning) == ([], SAMPLES["kimi"])
        assert both_ways(f"Maybe {HERMES} yes.</think>{HERMES}").calls == [CALL]
        assert both_ways(f"Maybe {HERMES}</think>\n").calls == [CALL]

    def test_a_native_call_is_an_answer(self):
        stream = [chunk(reasoning=HERMES), fragment(0, "a", "now"), chunk("tool_calls"), DONE]
        run = Run().finish(*stream)
        assert (run.calls, run.reasoning) == ([("now", {})], HERMES)

    def test_only_a_leading_think_tag_counts(self):
        assert both_ways("\n<think>a < b</think>c").result[:2] == ("c", "a < b")
        assert both_ways("Use <think>a</think>").text == "Use <think>a</think>"
        assert both_ways("<thin").text == "<thin"
        assert both_ways("<think>never closed </thi").reasoning == "never closed </thi"

    def test_harmony_channels_stream_as_reasoning_and_text(self):
        analysis = "<|channel|>analysis<|message|>Easy `one."
        assert Run().feed(chunk(content=analysis)).reasoning == "Easy `one."
        run = both_ways(
            f"{analysis}<|end|><|start|>assistant<|channel|>final<|message|>4<|return|>"
        )
        assert (run.reasoning, run.text) == ("Easy `one.", "4")

    def test_a_model_that_thinks_without_end_is_stopped_by_the_estimate(self):
        run = Run(max_reasoning_tokens=10).feed(chunk(content="<think>"), chunk(content="x" * 40))
        assert not run.decoder.done
        run.feed(chunk(content="xxxx"))
        assert (run.decoder.done, run.reason) == (True, "length")
        assert run.ledger.losses == {"reasoning_cut": 1}

    def test_the_upstreams_own_count_is_used_where_there_is_one(self):
        def thought(text, count):
            return chunk(reasoning_content=text, top={"timings": {"predicted_n": count}})

        run = Run(max_reasoning_tokens=10).feed(thought("x" * 400, 10))
        assert not run.decoder.done
        assert run.feed(thought("x", 11)).reason == "length"

    def test_a_long_answer_is_not_stopped(self):
        answer = chunk(content="a" * 400, top={"timings": {"predicted_n": 99}})
        assert not Run(max_reasoning_tokens=10).feed(chunk(reasoning="x"), answer).decoder.done


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, "null", "null"),
        ({}, "17", "17"),
        ({"type": "integer"}, " 12 ", 12),
        ({"type": "integer"}, "twelve", "twelve"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "boolean"}, "True", True),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "3", 3),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array"}, "['a', 1]", ["a", 1]),
        ({"type": "object"}, "{1, 2}", "{1, 2}"),
        ({"$ref": "#/$defs/count"}, "4", 4),
        ({"$ref": "#/properties/key"}, "4", "4"),
    ],
)
def test_bare_values_take_their_type_from_the_schema(schema, text, value):
    root = {"properties": {"key": schema}, "$defs": {"count": {"type": "integer"}}}
    assert json.dumps(typed(text, "key", root)) == json.dumps(value)
