import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.jsontext import MAX_DEPTH, Scanner, dumps, embedded, is_object, loads, too_deep
from tests.support.offline_pipeline import cut_at


@pytest.mark.parametrize("text", ['{"a":123456789012345678901234567890}', '{"a":["\\ud83c",1]}'])
def test_large_integers_and_lone_surrogates_survive(text):
    assert dumps(loads(text)).decode() == text


@pytest.mark.parametrize("text", ['{"a": NaN}', "[]", '{"a": 1} x', '{"a": 1,}', "{" * 5000])
def test_only_one_strict_object_is_an_object(text):
    assert not is_object(text)


def test_the_depth_limit_is_exact():
    def nested(levels):
        return loads('{"a":' * (levels - 1) + "[1]" + "}" * (levels - 1))

    assert not too_deep(nested(MAX_DEPTH)) and too_deep(nested(MAX_DEPTH + 1))
    with pytest.raises(ValueError, match="nested"):
        loads("[" * 100_000)


@given(st.dictionaries(st.text('\\"{]'), st.lists(st.text('\\"}['))), st.lists(st.integers(0, 999)))
def test_the_scanner_finds_the_end_at_any_cut(value, positions):
    text, scanner, before = json.dumps(value), Scanner(), 0
    for piece in cut_at(text + '"}', positions):
        if (end := scanner.scan(piece)) >= 0:
            break
        before += len(piece)
    assert before + end == len(text)


def test_the_deepest_document_that_is_accepted_can_be_written():
    text = "[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH
    assert dumps(loads(text)).decode() == text


def test_the_fallback_keeps_embedded_text_odd_keys_and_other_characters():
    value = {"\ud83c": [2**70, embedded('{"a": 1.10}'), "é", None]}
    assert dumps(value).decode() == '{"\\ud83c":[1180591620717411303424,{"a": 1.10},"é",null]}'
