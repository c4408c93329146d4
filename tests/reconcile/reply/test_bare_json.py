import pytest

from tests.reconcile.reply.markup_samples import (
    CALL,
    NAMED,
    SAMPLES,
    both_ways,
    events_of,
    said,
)
from tests.support.offline_pipeline import Run
from tests.support.replies import DONE, chunk

NOW = '{"name": "now", "parameters": {}}'


@pytest.mark.parametrize("markup", [True, False])
@pytest.mark.parametrize("frame", ["%s", "\n%s\n", "```json\n%s\n```", "```\n%s\n```\n"])
@pytest.mark.parametrize("calls", [f"[{NAMED}, {NOW}]", f"{NAMED}\n{NOW}", f"{NAMED}; {NOW}"])
def test_a_reply_that_is_only_calls_counts(markup, frame, calls):
    run = both_ways(frame % calls, bare_json_calls=True, markup=markup)
    assert (run.text.strip(), run.calls) == ("", [CALL, ("now", {})])
    assert run.ledger.repairs["bare_json_recovered"] == 2


def test_it_counts_after_reasoning():
    assert both_ways(f"<think>Hm.</think>\n\n{NAMED}", bare_json_calls=True).calls == [CALL]


def test_it_is_text_unless_asked_for():
    assert both_ways(NAMED).text == NAMED


@pytest.mark.parametrize(
    "text",
    [
        f"Like so: {NAMED}",
        f"{NAMED} is how it looks",
        f"```json\n{NAMED}\n```\nShall I?",
        f"```python\n{NAMED}",
        f'[{NAMED}, {{"name": "other", "arguments": {{}}',
        '{"name": "weather", "description": "Tells',
        '{"name": "Ada",',
        '{"type": "object"',
        '{"city":',
        "[1] See",
    ],
)
def test_anything_else_is_let_go_as_soon_as_that_is_known(text):
    run = Run(bare_json_calls=True).feed(chunk(content=text))
    assert run.text == text
    assert (run.finish(chunk("stop"), DONE).error, run.calls) == (None, [])


@pytest.mark.parametrize("text", [NAMED[:-1], f'{NAMED}, "days": 3}}', NAMED.replace("2", "two")])
def test_a_call_that_breaks_is_a_broken_call_but_not_at_a_cut(text):
    (broken,) = events_of(*text, bare_json=True)
    assert (broken.name, broken.text) == ("weather", text)
    assert said(text, finish="length", bare_json_calls=True).text == text


def test_markup_is_still_read():
    assert both_ways(SAMPLES["mistral array"], bare_json_calls=True).calls == [CALL]


@pytest.mark.parametrize("frame", ["%s", "[%s]", "```json\n%s\n```"])
@pytest.mark.parametrize(
    "value",
    [
        '{"parameters": {"name": "weather"}}',
        '{"arguments": {}, "steps": [{"tool": "weather"}]}',
        """{"arguments": "as in {'name': 'weather'}"}""",
    ],
)
def test_a_tool_that_is_named_inside_a_value_makes_no_broken_call(frame, value):
    run = both_ways(frame % value, bare_json_calls=True)
    assert (run.error, run.text, run.calls) == (None, frame % value, [])


@pytest.mark.parametrize(
    "text",
    ['{"arguments": "Oslo", "name": "weather"}', '{"arguments": {"city"}, "name": "weather"}'],
)
def test_a_call_that_names_its_tool_after_its_fault_is_broken(text):
    (broken,) = events_of(*text, bare_json=True)
    assert (broken.name, broken.text) == ("weather", text)
