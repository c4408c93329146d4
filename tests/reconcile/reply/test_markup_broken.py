import pytest

from gateway.core.events import BrokenCall, TextDelta
from tests.reconcile.reply.markup_samples import (
    HERMES,
    both_ways,
    events_of,
    minimax_m3,
    said,
)
from tests.support.offline_pipeline import Run
from tests.support.replies import DONE, chunk, fragment

BAD = '<tool_call>{"name": "save", "arguments": {"body": "a "b" c}}</tool_call>'
BROKEN = {
    "a bad quote": BAD,
    "a bare word": '<tool_call>{"name": "save", "arguments": {"body": Oslo}}</tool_call>',
    "the name after the fault": '<tool_call>{"arguments": {"body": a b}, "name": "save"}</tool_call>',
    "a key beside the name": '<tool_call>{"name": "save", "body": "a"}</tool_call>',
    "an id for arguments": '<tool_call>{"name": "save", "id": "T-1"}</tool_call>',
    "two names": '<tool_call>{"name": "save", "arguments": {}, "name": "now"}</tool_call>',
    "arguments twice": '<tool_call>{"name": "save", "arguments": {}, "parameters": {}}</tool_call>',
    "arguments in a second object": '<tool_call>{"name": "save"}{"body": "a"}</tool_call>',
    "closed early": '[TOOL_CALLS]save[ARGS]{"body": "a"}, "tags": []}',
    "closed early, in an array": '[TOOL_CALLS][{"name": "save", "arguments": {}}, "tags": []}]',
    "closed early, after a python tag": '<|python_tag|>{"name": "save", "parameters": {}}, "a": 1}',
    "never closed": "<function=save><parameter=body>a",
    "no parameters": "<tool_call>\n<function=save>\nbody: a\n</function>\n</tool_call>",
    "a key twice": "<function=save><parameter=body>a</parameter><parameter=body>b</parameter></function>",
    "a swallowed key": "<function=save><parameter=body>a\n<parameter=why>b</parameter></function>",
    "a nested key": "<function=save><parameter=body>a<parameter=tags>[]</parameter></parameter></function>",
    "a misspelt opener": "<function=save><parameter=body>a</parameter><param=tags>b</parameter></function>",
    "a swallowed pair": (
        "<tool_call>save<arg_key>body</arg_key><arg_value>a<arg_key>k</arg_key>b</arg_value></tool_call>"
    ),
    "a swallowed call": (
        "<function=save><parameter=body>a</function><function=save><parameter=body>b</parameter></function>"
    ),
    "a key after the end": "<function=save></function><parameter=body>a</parameter>",
    "an attribute": '<invoke name="save" body="a"/>',
    "a quoted call": (
        '<tool_call>{"name": "save", "arguments": {"body": "a "b" <function=now></function>"}}</tool_call>'
    ),
    "an expression": "<function_calls>save(body='a' + 'b')</function_calls>",
    "a nested call": "<function_calls>save(body=now())</function_calls>",
    "no keyword": "<function_calls>save('a')</function_calls>",
    "a keyword twice": "<function_calls>save(body='a', body='b')</function_calls>",
    "crossed elements": minimax_m3('<invoke name="save"><body>a</tags></invoke>'),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_it_is_one_broken_call_and_no_text(fault):
    text = BROKEN[fault]
    (broken,) = events_of(text)
    assert (broken.name, broken.text, broken.written_as_text) == ("save", text, True)
    assert "`save`" in broken.problem
    assert events_of(*text) == [broken]


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("options", [{"finish": "length"}, {"pass_invalid": True}])
def test_it_stays_text_at_a_cut_or_when_invalid_calls_pass(fault, options):
    text = f"Now. {BROKEN[fault]}"
    run = both_ways(text, **options)
    assert (run.error, run.text, run.calls) == (None, text, [])


def test_the_client_gets_the_prose_before_it_live_and_never_the_markup():
    run = Run().feed(chunk(content=f"Now.{BAD}"))
    assert run.text == "Now."
    assert "`save`" in run.finish(chunk("stop"), DONE).error.message
    assert run.text == "Now."


def test_the_prose_after_it_is_not_part_of_it():
    said_after, broken = events_of(f"{BAD} Saved.")
    assert (said_after.text, broken.text) == (" Saved.", BAD)


def test_a_call_before_it_is_kept_and_one_after_it_is_not_looked_for():
    call, broken = events_of(HERMES + BAD + HERMES)
    assert (call.name, broken.text) == ("weather", BAD + HERMES)


@pytest.mark.parametrize(
    "text",
    [
        "<function=save><parameter=body>End with </parameter></function> always.</parameter></function>",
        '<tool_call><function=save></function> with "body": "a"</tool_call>',
    ],
)
def test_a_stray_closing_tag_later_on_keeps_the_call_from_running(text):
    events = events_of(text)
    assert [type(event) for event in events] == [TextDelta, BrokenCall]
    assert events[-1].text == text


def test_markup_that_a_server_left_beside_its_own_call_stays_text():
    left = "<tool_call>\n<function=now>\n"
    run = Run().finish(chunk(content=left), fragment(0, "a", "now"), chunk("tool_calls"), DONE)
    assert (run.text, run.calls) == (left, [("now", {})])


def test_an_id_is_the_calls_own_only_if_it_cannot_be_an_argument():
    tools = {"close": {"properties": {"id": {"type": "string"}}}}
    text = '<tool_call>{"name": "close", "id": "%s", "arguments": {}}</tool_call>'
    assert said(text % "call_1", tools=tools).calls == [("close", {})]
    assert "`id`" in said(text % "T-1", tools=tools).error.message


SCHEMA = '"parameters": {"type": "object", "properties": {"body": {"type": "string"}}}'


@pytest.mark.parametrize("frame", ["<tool_call>%s</tool_call>", "%s"])
@pytest.mark.parametrize(
    "echo",
    [
        f'{{"name": "save", "function": {{"name": "save", "description": "Saves.", {SCHEMA}}}}}',
        '{"name": "save", "function": {"name": "save"}}',
        f'{{"type": "function", "function": {{"name": "save", {SCHEMA}}}}}',
    ],
)
def test_an_echoed_definition_is_called_one(frame, echo):
    (broken,) = events_of(*frame % echo, bare_json=True)
    assert "repeats the tool's definition" in broken.problem


def test_a_name_may_be_said_twice_but_not_changed():
    text = '<tool_call>{"name": "%s", "function": {"name": "now", "arguments": {}}}</tool_call>'
    assert both_ways(text % "now").calls == [("now", {})]
    assert "two different values" in both_ways(text % "save").error.message
