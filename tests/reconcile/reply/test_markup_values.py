import json

import pytest

from gateway.reconcile.reply.markup.values import typed
from tests.reconcile.reply.markup_samples import (
    CALL,
    JSON,
    QWEN,
    SAMPLES,
    both_ways,
    minimax_m3,
)
from tests.support.offline_pipeline import TOOLS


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
        ({"enum": ["low"]}, '"low"', "low"),
        ({"enum": ["low", '"low"']}, '"low"', '"low"'),
        ({"type": "string"}, '"low"', '"low"'),
        ({"enum": ["low"]}, "\n  low\n", "low"),
        ({"enum": ["low"]}, ' "low" ', "low"),
        ({"anyOf": [{"const": "low"}, {"type": "null"}]}, " low", "low"),
        ({"enum": ["low", 1]}, " 1 ", 1),
        ({"enum": ["low", " low"]}, " low", " low"),
        ({"enum": ["low", " low"]}, "  low", "  low"),
        ({"enum": ["low"]}, " high ", " high "),
        ({"anyOf": [{"const": "low"}, {"type": ["string", "null"]}]}, " low", " low"),
        ({"type": "string"}, "  low\n", "  low\n"),
        ({"type": "array"}, "['a'] + b", "['a'] + b"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array"}, "['a', 1]", ["a", 1]),
        ({"type": "object"}, "{1, 2}", "{1, 2}"),
        ({"$ref": "#/$defs/count"}, "4", 4),
        ({"$ref": "#/properties/key"}, "4", "4"),
    ],
)
def test_bare_values_take_their_type_from_the_schema(schema, text, value):
    root = {"properties": {"key": schema}, "$defs": {"count": {"type": "integer"}}}
    assert json.dumps(json.loads(typed(text, schema, root))) == json.dumps(value)


def test_types_are_found_through_a_reference_at_the_root():
    schema = {"$ref": "#/$defs/all", "$defs": {"all": TOOLS["weather"]}}
    assert both_ways(QWEN, tools={"weather": schema}).calls == [CALL]


def test_arguments_in_one_parameter_are_unwrapped_unless_the_tool_has_it():
    text = f"<function=weather><parameter=arguments>{JSON}</parameter></function>"
    assert both_ways(text).calls == [CALL]
    own = {"weather": {"properties": {"arguments": {"type": "object"}}}}
    assert both_ways(text, tools=own).calls == [("weather", {"arguments": CALL[1]})]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (r"'it\'s\n\x41\d'", "it's\nA\\d"),
        (r'"\ud83d\ude00\/"', "😀/"),
        ('"""a "b"\nc"""', 'a "b"\nc'),
        ("''", ""),
        ("'a\nb\\t)'", "a\nb\t)"),
        ("[True, null, -1.5e3, (1, 2), {'k': None},]", [True, None, -1500, [1, 2], {"k": None}]),
    ],
)
def test_python_literals_are_read(source, value):
    run = both_ways(f"<function_calls>now(from={source})</function_calls>")
    assert run.calls == [("now", {"from": value})]


def test_nested_elements_become_lists_and_objects():
    row = {"type": "object", "properties": {"n": {"type": "integer"}}}
    schema = {"properties": {"rows": {"type": "array", "items": row}, "none": {"type": "array"}}}
    xml = '<invoke name="fill"><rows><item><n>1</n></item><item><n>2</n></item></rows><none></none></invoke>'
    run = both_ways(minimax_m3(xml), tools={"fill": schema})
    assert run.calls == [("fill", {"rows": [{"n": 1}, {"n": 2}], "none": []})]


@pytest.mark.parametrize("name", ["qwen3-coder", "minimax", "dsml", "glm", "kimi k3", "minimax m3"])
def test_the_space_around_a_listed_value_is_layout(name):
    schema = {"properties": {"city": {"enum": ["Oslo", "Lima"]}, "days": {"type": "integer"}}}
    run = both_ways(SAMPLES[name].replace("Oslo", "\n  Oslo\n  "), tools={"weather": schema})
    assert run.calls == [CALL]
