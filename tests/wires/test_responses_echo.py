"""A response repeats its request, and an open stream keeps little of it."""

import json
import random
import tracemalloc

import pytest
from openai.types.responses import Response

from gateway.core.events import Finish, Start, TextDelta
from gateway.core.prompt import Prompt
from gateway.wires import DIALECTS
from tests.support.conversations import SCHEMA, openai_client
from tests.support.replies import EVERY_WIRE, Turn

TOOL = {"type": "function", "name": "weather", "parameters": SCHEMA}
# What the Open Responses schema requires of a response, by whether it may be null.
NEVER_NULL = """id object created_at status model output tools tool_choice truncation store text top_p
parallel_tool_calls presence_penalty frequency_penalty top_logprobs temperature background metadata
service_tier"""
NULLABLE = """completed_at incomplete_details previous_response_id instructions error reasoning usage
max_output_tokens max_tool_calls safety_identifier prompt_cache_key"""


def responses_in(data):
    events = [json.loads(line[6:]) for line in data.splitlines() if line.startswith(b"data: ")]
    return [event["response"] for event in events if "response" in event]


def started_writer(body, start=None):
    writer = DIALECTS["openai-responses"].writer(Prompt("openai-responses", body, [], True), "m")
    return writer, writer.write([start or Start(), TextDelta("Hi.")])


def ending(writer, finish=None):
    return responses_in(writer.write([finish or Finish("stop")]) + writer.end())[-1]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_every_response_has_each_required_field_and_the_requests_words(
    gateway, provider, wire, stream
):
    provider.play(Turn("Mild."))
    asked = {"instructions": "Be brief.", "top_p": 0.5, "metadata": {"a": "b"}, "store": False}
    body = {"model": wire, "input": "Hi.", "tools": [TOOL], "temperature": None, **asked}
    async with gateway.post("/v1/responses", {**body, "stream": stream}) as reply:
        data = await reply.read()
    responses = responses_in(data) if stream else [json.loads(data)]
    assert len(responses) == (3 if stream else 1) and b"[DONE]" not in data
    for response in responses:
        assert all(response[name] is not None for name in NEVER_NULL.split())
        assert set(NULLABLE.split()) <= set(response)
        assert asked.items() <= response.items()
        assert response["tools"] == [{**TOOL, "description": None, "strict": None}]
        assert (response["completed_at"] is None) == (response["status"] == "in_progress")
    Response.model_validate(responses[-1], strict=True)


async def test_settings_are_filled_in_inside_too(gateway):
    async with openai_client(gateway.url) as client:
        reply = await client.responses.create(
            model="openai-chat",
            input="Hi.",
            tools=[TOOL],
            tool_choice={
                "type": "allowed_tools",
                "tools": [{"type": "function", "name": "weather"}],
            },
            reasoning={"effort": "low"},
            text={"verbosity": "low"},
        )
    response = reply.to_dict()
    assert response["reasoning"] == {"effort": "low", "summary": None}
    assert response["text"] == {"verbosity": "low", "format": {"type": "text"}}
    assert response["tool_choice"]["mode"] == "auto"


def test_a_provider_of_the_same_wire_has_the_last_word_unless_it_says_null():
    own = {"temperature": 0.2, "top_p": None, "tools": None, "created_at": 5.5, "extra": None}
    writer, _ = started_writer({"tools": [TOOL], "temperature": 0.9}, Start("resp_1", raw=own))
    response = ending(writer, Finish("stop", {**own, "instructions": "From a template."}))
    assert (response["temperature"], response["top_p"], response["created_at"]) == (0.2, 1, 5)
    assert response["tools"][0]["name"] == "weather" and response["extra"] is None
    assert response["instructions"] == "From a template."


def test_open_streams_share_one_compressed_copy_of_the_same_instructions():
    text = json.dumps(random.Random(1).randbytes(100_000).hex())
    tracemalloc.start()
    try:
        writers = [started_writer({"instructions": json.loads(text)})[0] for _ in range(20)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < len(text)
    assert ending(writers[-1])["instructions"] == json.loads(text)


def test_very_large_instructions_are_repeated_only_when_the_stream_begins():
    text = random.Random(1).randbytes(400_000).hex()
    writer, first = started_writer({"instructions": text})
    assert [response["instructions"] for response in responses_in(first)] == [text, None]
    assert ending(writer)["instructions"] is None
