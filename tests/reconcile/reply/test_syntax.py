import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.reconcile.reply.calls.arguments import read_arguments

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text("a/'\"\\,}]\n\0é\U000e0001True", max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a'"), inner, max_size=3),
    max_leaves=8,
)
objects = st.dictionaries(st.just("a"), values, min_size=1)


@given(objects)
def test_pythons_way_of_writing_an_object_reads_as_that_object(value):
    (text,), _ = read_arguments([repr(value)])
    assert json.loads(text) == value


@given(objects)
def test_a_cut_object_is_never_closed(value):
    text = repr(value)
    assert not any(read_arguments([text[:end]]) for end in range(1, len(text)))


@given(objects)
def test_json_keeps_its_bytes(value):
    text = json.dumps(value, indent=1)
    assert read_arguments([text]) == ([text], None)


def test_digits_stay_as_written():
    texts, _ = read_arguments(["{'a': 1.100000000000000000001, 'b': 1.0,}"])
    assert texts == ['{"a": 1.100000000000000000001, "b": 1.0}']


@pytest.mark.parametrize(
    "text",
    ["{,}", '{"a": [,]}', '{"a": [1,,]}', "{'a': 'it's'}", "{'a': 'C:\\dir'}", "{'a': 'x\\/y'}",
     "{'a': 1 + 1}", "{'a': open('x')}", "{'a': nan}", '{"a": "it\\\'s",}', "x {'a': 1}", "{a: 1}"],
)  # fmt: skip
def test_what_would_be_a_guess_is_not_mended(text):
    assert read_arguments([text]) is None
