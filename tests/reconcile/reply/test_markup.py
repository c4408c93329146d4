import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.events import ToolCall
from gateway.reconcile.reply.markup.formats import FORMATS
from gateway.reconcile.reply.markup.splitter import markers
from tests.reconcile.reply.markup_samples import (
    CALL,
    DSML,
    HERMES,
    JSON,
    NAMED,
    PYTHON,
    QWEN,
    SAMPLES,
    both_ways,
    said,
)
from tests.support.offline_pipeline import Run, cut_at
from tests.support.replies import (
    DONE,
    EVERY_WIRE,
    Turn,
    chunk,
    completion,
    fragment,
    frames,
)

cuts = st.lists(st.integers(0, 10**6), max_size=25)
prose = st.text("ab <[|]\n.é", max_size=12)


def test_every_marker_has_a_sample():
    begin_calls = {marker for marker, form in FORMATS.items() if form.closing}
    assert {m for m in begin_calls if not any(m in s for s in SAMPLES.values())} == set()


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=20)
@given(before=prose, between=prose, after=prose, positions=cuts)
def test_any_cutting_gives_the_same_calls_and_loses_no_text(
    name, before, between, after, positions
):
    second = SAMPLES[name].replace("Oslo", "Lima")
    before, between = before + ". ", between + ". "  # no sentence runs on around a call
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
        f"> {HERMES}",
        f"It said:\n  > {SAMPLES['llama']}",
        "> " + SAMPLES["qwen3-coder"].replace("\n", "\n> "),
        f"```\nwrap it in ```\n{HERMES}\n```",
        f"<tool_response>\nMild.\n</tool_response>\n{HERMES}",
        f"[{PYTHON}]",
        "The tag <function=weather> starts it, as does <tool_call>weather.",
        '<tool_call>{"name": "other", "arguments": {"a": "x "y" <function=now></function>"}}</tool_call>',
        f"Here is JSON: {NAMED}",
        f"```\n```xml\n{HERMES}\n```",
        f"```\n    ```\n{HERMES}\n```",
        f"```\n``` xml\n{HERMES}\n```",
        f"```\nwrap it in ``` like this\n{HERMES}\n```",
        f'```py\nprint("``` is a fence")\n{HERMES}\n```',
        f'Like so: ```py\ntext.split("```")\n{HERMES}\n```',
        f"Like so: ```xml\n{HERMES}\n```",
        "Models write <tool_call> or [TOOL_CALLS] or <|channel|>final<|message|> or <|end|>.",
        f"<tool_call>{NAMED} is how it looks",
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


@pytest.mark.parametrize(
    "before",
    [
        "The ` key.",
        "Use ``` for code.",
        "> ```\n> code\n> ```",
        "```sh\nls```",
        "Run this: ```sh\nls``` and then I will look.",
        "Run this: ```sh\nls ```, and `wait`.",
        "Run this: ```\nls\n``` Then wait.",
        "```sh\nls```.",
        "```sh\nls``` lists them, as ```sh\ndir``` does.",
        "```sh\nls\n``` and then I will look.",
        "> Quoted.",
        "Results come in <tool_response> tags.",
        '<tool_call>{"name": "other", 1}</tool_call>',
    ],
)
def test_what_has_ended_does_not_hide_a_later_call(before):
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


@pytest.mark.parametrize("wire", EVERY_WIRE)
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
        run, sought = Run(think_tags=False), markers(calls=True)
        for length, character in enumerate(text, 1):
            held = text[len(run.feed(chunk(content=character)).text) : length]
            assert len(held) < sought.longest
            assert not held or any(
                marker.startswith(held) for marker in [*sought.anywhere, *sought.first]
            )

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


@pytest.mark.parametrize("name", SAMPLES)
def test_a_long_decimal_keeps_every_digit(name):
    digits = "2.00000000000000000000000000017"
    (call,) = [e for e in said(SAMPLES[name].replace("2", digits)).events if type(e) is ToolCall]
    assert digits in call.arguments


@pytest.mark.parametrize(
    "text",
    [
        f"<function_calls>{PYTHON}\nnow()</function_calls>",
        f"<|tool_call_start|>[{PYTHON}, now()]<|tool_call_end|>",
        f"<|tool_call>call:{PYTHON}call:now{{}}<tool_call|>",
        f'<tool_calls>[{NAMED}, {{"name": "now"}}]</tool_calls>',
        f'<tool_calls>{HERMES}<tool_call>{{"name": "now"}}</tool_call></tool_calls>',
        f'<|python_tag|>{NAMED}; {{"name": "now", "parameters": {{}}}}<|eom_id|>',
        f'<｜DSML｜tool_calls>{DSML}<｜DSML｜invoke name="now"/></｜DSML｜tool_calls>',
    ],
)
def test_one_block_holds_several_calls(text):
    run = both_ways(text)
    assert (run.text, run.calls) == ("", [CALL, ("now", {})])


def test_a_cut_spares_the_calls_of_an_array_that_were_whole():
    assert said(f'[TOOL_CALLS][{NAMED}, {{"name": "sa', finish="length").calls == [CALL]


def test_a_value_may_hold_a_whole_example_of_its_own_markup():
    body = f"Write:\n{QWEN}\nThen wait."
    run = both_ways(f"<function=save><parameter=body>{body}</parameter></function>")
    assert (run.text, run.calls) == ("", [("save", {"body": body})])


def test_a_reply_may_begin_at_harmonys_recipient():
    assert both_ways(f" to=functions.weather<|channel|>commentary<|message|>{JSON}").calls == [CALL]
    assert both_ways("to=functions.weather is a header").text == "to=functions.weather is a header"


def test_a_call_after_an_imagined_result_stays_text():
    imagined = "<tool_response> Mild.</tool_response><function=now></function>"
    run = both_ways(HERMES + imagined)
    assert (run.text, run.calls) == (imagined, [CALL])
