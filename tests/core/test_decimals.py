"""A decimal that a float cannot hold keeps its digits on every path."""

import json

import pytest

from gateway.core.jsontext import dumps, loads, text_of, too_deep
from gateway.pipeline.request import parse_body, read_prompt, translate
from gateway.reconcile.reply.calls.arguments import fingerprint
from gateway.wires import DIALECTS as READERS
from tests.support.offline_pipeline import Run, context_for
from tests.support.replies import (
    EVERY_DIALECT,
    EVERY_WIRE,
    Turn,
    candidate,
    completion,
    frames,
)

LONG = "0.12345678901234567890123"
STAND_IN = 0.5625


def with_long(document):
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    return data.replace(b"0.5625", LONG.encode())


@pytest.mark.parametrize("number", [LONG, "9007199254740993.0", "1e-999", "1e99999999999999999999"])
@pytest.mark.parametrize("beside", ["1", "null", '"\\ud83c"'])
def test_it_is_written_as_it_was_read(number, beside):
    text = f'{{"a":[{number},{beside}]}}'
    assert text_of(loads(text)) == text


@pytest.mark.parametrize("number", ["0.1", "0.30000000000000004", "1e5", "1.50000000000000000000"])
def test_a_number_that_loses_nothing_is_a_plain_float(number):
    assert type(loads(number)) is float


def test_it_adds_no_depth():
    assert not too_deep(loads(f"[[{LONG}]]"))


def test_fingerprints_differ_in_the_last_digit():
    assert fingerprint(f'{{"a":{LONG}}}') != fingerprint(f'{{"a":{LONG}4}}')


def replies_with_objects():
    turn = Turn(calls=[("a", "weather", {"days": STAND_IN})])
    for wire in ("anthropic", "gemini", "bedrock"):
        yield wire, frames(wire, turn, stream=False)[0]
    call = {"id": "a", "function": {"name": "weather", "arguments": {"days": STAND_IN}}}
    yield "openai-chat", completion({"tool_calls": [call]})
    call = {"name": "weather", "partialArgs": [{"jsonPath": "$.days", "numberValue": STAND_IN}]}
    yield "gemini", candidate({"functionCall": call}, finish="STOP")


@pytest.mark.parametrize(("wire", "reply"), list(replies_with_objects()))
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
@pytest.mark.parametrize("stream", [True, False])
def test_it_arrives_from_a_reply(wire, reply, dialect, stream):
    assert LONG.encode() in Run(wire, dialect, stream=stream).finish(with_long(reply)).sent


SCHEMA = {"type": "object", "properties": {"tool_calls": {"type": "number", "maximum": STAND_IN}}}
HISTORIES = {
    "anthropic": {
        "model": "m", "max_tokens": 9, "temperature": STAND_IN,
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {"n": STAND_IN}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]},
        ],
    },
    "gemini": {
        "model": "m", "generationConfig": {"temperature": STAND_IN},
        "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Go."}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"n": STAND_IN}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"a": "ok"}}}]},
        ],
    },
}  # fmt: skip


@pytest.mark.parametrize("wire", EVERY_WIRE)
@pytest.mark.parametrize("dialect", HISTORIES)
def test_it_stays_in_the_history_while_settings_and_schemas_get_floats(wire, dialect):
    prompt = read_prompt(READERS[dialect], parse_body(with_long(HISTORIES[dialect])))
    sent = dumps(translate(prompt, context_for(wire, dialect)).body)
    assert sent.count(LONG.encode()) == 1


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic"])
@pytest.mark.parametrize("state", [{"n": STAND_IN}, {"type": "odd_call", "n": STAND_IN}])
def test_one_in_a_providers_state_does_not_fail_the_call_that_carries_it(dialect, state):
    call = {"id": "a", "function": {"name": "now", "arguments": "{}"}, "extra_content": state}
    reply = with_long(completion({"tool_calls": [call]}, "tool_calls"))
    run = Run(dialect=dialect).finish(reply)
    assert run.calls == [("now", {})] and b"gwCarry" in run.sent


def test_one_that_is_left_in_a_schema_does_not_fail_a_stream():
    schema = parse_body(with_long({"type": "object", "examples": [{"tool_calls": STAND_IN}]}))
    run = Run(tools={"now": schema}).finish(
        *frames("openai-chat", Turn("Hi.", calls=[("a", "now", {})]))
    )
    assert run.calls == [("now", {})]
