"""The evaluation's own judgement. These need no download, and run with `make test`."""

import pytest

from tests.eval import report
from tests.eval.cases import Case, as_function, choose
from tests.eval.scoring import Call, breaks_schema, is_right, read_calls, value_matches

BOOK = as_function(
    {
        "name": "hotel.book",
        "description": "Books a room.",
        "parameters": {
            "type": "dict",
            "properties": {
                "city": {"type": "string"},
                "nights": {"type": "integer"},
                "prices": {"type": "tuple", "items": {"type": "float"}},
            },
            "required": ["city"],
        },
    }
)
IN_OSLO = ("hotel_book", {"city": ["Oslo", "Oslo, Norway"], "nights": ["", 1]})
IN_LIMA = ("hotel_book", {"city": ["Lima"], "nights": [3]})


def book(**arguments):
    return Call("hotel_book", arguments)


@pytest.mark.parametrize(
    ("calls", "expected", "right"),
    [
        ([book(city="Oslo")], [IN_OSLO], True),
        ([book(city="oslo norway", nights=1)], [IN_OSLO], True),
        ([book(city="Oslo", nights=2)], [IN_OSLO], False),
        ([book(city="Oslo", prices=[])], [IN_OSLO], False),
        ([book(city="Lima")], [IN_LIMA], False),
        ([book()], [("hotel_book", {"city": ["", "Oslo"]})], False),
        ([Call("hotel_cancel", {"city": "Oslo"})], [IN_OSLO], False),
        ([Call("hotel_book", None)], [IN_OSLO], False),
        ([book(city="Lima", nights=3), book(city="Oslo")], [IN_OSLO, IN_LIMA], True),
        ([book(city="Oslo"), book(city="Oslo")], [IN_OSLO, IN_LIMA], False),
        ([book(city="Oslo"), book(city="Oslo")], [IN_OSLO], False),
        ([], [IN_OSLO], False),
        ([], [], True),
        ([book(city="Oslo")], [], False),
    ],
)
def test_calls_are_right_if_they_pair_off_with_the_expected_ones(calls, expected, right):
    assert is_right(calls, expected, [BOOK]) is right


@pytest.mark.parametrize(
    ("value", "wanted", "matches"),
    [
        (3, 3.0, True),
        (3.0, 3, False),
        ("3", 3, False),
        (True, 1, False),
        (True, 1.0, False),
        (["A b", 2], ["ab", 2], True),
        ([2, 1], [1, 2], False),
        ([1], [1, 2], False),
        ([{"x": 1}], [{"x": [1, 2], "y": ["", 0]}], True),
        ({"x": 1, "z": 1}, {"x": [1]}, False),
    ],
)
def test_values_match_by_type_and_content(value, wanted, matches):
    assert value_matches(value, wanted) is matches


@pytest.mark.parametrize(
    ("name", "arguments", "broken"),
    [
        ("hotel_book", '{"city": "Oslo", "prices": [1, 2.5]}', False),
        ("hotel_book", '{"city": "Oslo", "prices": ["1"]}', True),
        ("hotel_book", '{"nights": 1}', True),
        ("hotel_book", '{"city": "Os', True),
        ("hotel_cancel", "{}", True),
    ],
)
def test_a_call_is_checked_against_its_schema(name, arguments, broken):
    (call,) = read_calls({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})
    assert breaks_schema(call, [BOOK]) is broken


def test_the_samples_are_even_numbered_and_share_no_case():
    case_ids = [f"live_{number}-3-1" for number in range(16)]
    assert choose(case_ids, "tuning", 2) == ["live_0-3-1", "live_8-3-1"]
    assert choose(case_ids, "tuning", 99) == case_ids[0::4]
    assert choose(case_ids, "reporting", 99) == case_ids[2::4]


def test_an_error_is_wrong_even_where_no_call_is_wanted():
    case = Case("irrelevance_2", "irrelevance", [], [BOOK], expected=[])
    results = {
        report.NATIVE_DIRECT: [report.Result(case, 200, [], "")],
        report.NATIVE_ENFORCE: [report.Result(case, 502, [], "")],
    }
    assert report.differences(results, report.NATIVE_ENFORCE) == (["irrelevance_2"], [])
    assert report.table(results).splitlines()[-1].endswith("| 0 | 0 | 0 | 0 | 0 | 0 | 1 | 0 |")
