"""An answer that was asked for as JSON arrives valid, or as an error."""

import asyncio
import json

import pytest

from tests.support import sdk_replies
from tests.support.conversations import SCHEMA, SDK_ERRORS
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import (
    DONE,
    EVERY_DIALECT,
    EVERY_WIRE,
    Turn,
    chunk,
    completion,
    event,
    frames,
    message_events,
    response_of,
    typed,
)
from tests.support.typed_answers import PARSE, Place

ANSWER, BERGEN = '{"town": "Bergen", "quays": 4}', Place(town="Bergen", quays=4)
JSON_MODE = {"type": "json_object"}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]


def with_schema(strict):
    spec = {"name": "place", "strict": strict, "schema": Place.model_json_schema()}
    return {"type": "json_schema", "json_schema": spec}


@pytest.fixture
async def gateway(serve):
    return await serve(defaults={"retries": 2})


async def text_of(gateway, model="openai-chat", stream=False, form=JSON_MODE, **fields):
    choice = await sdk_replies.chat(gateway, model, stream, response_format=form, **fields)
    return choice.message.content


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_each_sdk_parses_a_fenced_answer_and_one_that_was_asked_for_again(
    gateway, provider, wire, dialect, stream
):
    provider.play(Turn(f"```json\n{ANSWER}\n```", "Hm.", "U2ln"))
    assert await PARSE[dialect](gateway.url, wire, stream) == BERGEN
    assert len(provider.requests) == 1

    provider.play(Turn("Bergen has four, I think.", "Hm.", "U2ln"), Turn(ANSWER))
    assert await PARSE[dialect](gateway.url, wire, stream) == BERGEN
    assert b"one JSON value" in provider.last.data
    assert gateway.log_lines()[-1]["failed_checks"] == ["json_answer"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
@pytest.mark.parametrize("said", ["About four.", "", '{"town": "Bergen"}', ANSWER + " Enjoy!"])
async def test_an_answer_that_stays_wrong_is_an_error(gateway, provider, dialect, stream, said):
    provider.play(Turn(said))
    with pytest.raises(SDK_ERRORS):
        await PARSE[dialect](gateway.url, "openai-chat", stream)
    assert gateway.log_lines()[-1]["outcome"] == "broken_answer"


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "said",
    [
        '{"town": "Bergen", "quays": 4,}',
        "{'town': 'Bergen', 'quays': 4}",
        '{"town": "Bergen", "quays": 4}}',
        '```\n{"town": "Bergen", "quays": "4"}',
        f"<think>Four.</think>\n{ANSWER}",
        f"It has four.</think>\n```JSON\n{ANSWER}```",
    ],
)
async def test_what_has_one_reading_is_fitted(gateway, provider, said, stream):
    provider.play(Turn(said))
    assert await PARSE["openai-chat"](gateway.url, "openai-chat", stream) == BERGEN
    assert len(provider.requests) == 1


async def test_no_digit_is_taken_for_a_part_of_the_fence(gateway, provider):
    provider.play(Turn("```json42```"), Turn("42"))
    assert await text_of(gateway) == "42"


async def test_a_think_tag_is_reasoning_on_any_model_even_if_the_prompt_names_it(gateway, provider):
    provider.play(Turn(f"<thinking>Four.</thinking>{ANSWER}"))
    messages = [{"role": "user", "content": "Use <thinking> first."}]
    assert await text_of(gateway, "bedrock", messages=messages) == ANSWER


async def test_a_broken_schema_is_asked_for_again_in_words(gateway, provider):
    provider.play(Turn('{"town": "Bergen"}'), Turn(ANSWER))
    assert await text_of(gateway, form=with_schema(strict=True)) == ANSWER
    assert '"quays" is a required property' in provider.last.body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("schemas", "requests", "counted"), [("fit", 1, 1), ("enforce", 2, 1), ("ignore", 1, 0)]
)
async def test_a_loose_schema_follows_the_route(serve, provider, schemas, requests, counted):
    gateway = await serve(defaults={"retries": 2, "schemas": schemas})
    provider.play(Turn('{"town": "Bergen"}'), Turn(ANSWER))
    await text_of(gateway, form=with_schema(strict=False))
    assert len(provider.requests) == requests
    assert await gateway.metric("gateway_failed_checks_total", check="answer_schema") == counted


async def test_an_answer_that_begins_as_json_is_live_but_for_its_end(gateway, provider):
    go_on = asyncio.Event()
    provider.play(Raw([chunk(content='{"a": 1'), go_on, chunk(content="}"), 0.05, RESET]))
    async with asyncio.timeout(10), gateway.chat(stream=True, response_format=JSON_MODE) as reply:
        await reply.content.readuntil(b": 1")
        go_on.set()
        rest = await reply.read()
    assert b'"}"' not in rest and b"error" in rest


async def test_an_answer_whose_schema_went_into_the_prompt_is_held(gateway, provider):
    refusal = failure(400, "This model does not support response format `json_schema`.")
    provider.play(refusal, Turn('{"town": "Bergen", "quays": "many"}'), Turn(ANSWER))
    assert await PARSE["openai-chat"](gateway.url, "openai-chat", stream=True) == BERGEN
    assert "schema_not_enforced" not in gateway.log_lines()[-1].get("losses", {})


async def test_a_wrong_answer_fails_over(serve, provider):
    targets = ["openai-chat/a", "anthropic/claude-sonnet-4-5"]
    gateway = await serve(models={"both": {"targets": targets}})
    provider.play(Turn("About four."), Turn(ANSWER))
    assert await text_of(gateway, "both", stream=True) == ANSWER


@pytest.mark.parametrize("stream", [True, False])
async def test_a_cut_a_refusal_and_a_call_are_no_answers(gateway, provider, stream):
    async def reply(**fields):
        return (await gateway.ask(stream=stream, response_format=JSON_MODE, **fields)).data

    provider.play(Turn("```json\n{", cut=True, piece=99))
    assert "```json" in await reply()
    provider.play(Raw([completion({"refusal": "I cannot."})]))
    assert "I cannot." in await reply()
    provider.play(Turn("Let me see.", calls=[("a", "weather", {"city": "Oslo"})], piece=99))
    assert "Let me see." in (data := await reply(tools=TOOLS)) and "Oslo" in data
    assert [line.get("failed_checks") for line in gateway.log_lines()] == [None] * 3


@pytest.mark.parametrize("stream", [True, False])
async def test_prose_beside_a_forbidden_call_does_not_pass_as_the_answer(gateway, provider, stream):
    provider.play(Turn("Let me see.", calls=[("a", "weather", {"city": "Oslo"})]), Turn(ANSWER))
    reply = await gateway.ask(
        stream=stream, response_format=JSON_MODE, tools=TOOLS, tool_choice="none"
    )
    assert "Bergen" in reply.data and "Let" not in reply.data


async def test_each_choice_is_checked(gateway, provider):
    ends = [chunk("stop", choice) for choice in (0, 1)]
    provider.play(Raw([chunk(content="{}"), chunk(choice=1, content="No."), *ends, DONE]))
    reply = await gateway.ask(n=2, response_format=JSON_MODE)
    assert (reply.status, json.loads(reply.data)["error"]["code"]) == (502, "invalid_answer")


async def test_the_rest_of_a_prefill_is_not_checked(gateway, provider):
    provider.play(Turn('"a": 1}'))
    messages = [{"role": "user", "content": "JSON."}, {"role": "assistant", "content": "{"}]
    assert await text_of(gateway, messages=messages) == '"a": 1}'


def message_item(number, text, phase):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
    return {**item, "phase": phase}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
@pytest.mark.parametrize("aside", ["Counting.", '{"town": "?", "quays": 0}'])
async def test_commentary_is_no_part_of_the_answer(gateway, provider, dialect, stream, aside):
    items = [message_item(0, aside, "commentary"), message_item(1, ANSWER, "final_answer")]
    events = [
        typed("response.output_item.done", output_index=n, item=i) for n, i in enumerate(items)
    ]
    provider.play(Raw([*events, typed("response.completed", response=response_of(items))]))
    assert await PARSE[dialect](gateway.url, "openai-responses", stream) == BERGEN


async def test_commentary_before_a_call_stays_as_it_is(gateway, provider):
    call = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "now", "arguments": "{}"}
    provider.play(Raw([response_of([message_item(0, "Looking.", "commentary"), call])]))
    tools = [{"type": "function", "name": "now"}]
    reply = await sdk_replies.response(
        gateway, "openai-responses", text={"format": JSON_MODE}, tools=tools
    )
    assert (reply.output[0].phase, reply.output_text) == ("commentary", "Looking.")


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic"])
async def test_prose_before_a_providers_search_is_no_part_of_the_answer(gateway, provider, dialect):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    texts = [{"type": "text", "text": text} for text in ("I will search.", ANSWER)]
    provider.play(Raw(message_events([(b, ()) for b in (texts[0], search, found, texts[1])])))
    assert await PARSE[dialect](gateway.url, "anthropic", stream=True) == BERGEN
    assert len(provider.requests) == 1


async def test_good_json_keeps_the_providers_frames(gateway, provider):
    sent = frames("openai-chat", Turn(ANSWER))
    provider.play(Raw([step for frame in sent for step in (frame, 0.001)]))
    reply = await gateway.ask(stream=True, response_format=with_schema(strict=True))
    assert all(frame.decode() in reply.data for frame in sent[2:7])
    assert "repairs" not in gateway.log_lines()[-1]


@pytest.mark.parametrize(
    ("required", "strict"), [(["town", "quays"], True), (["town"], False)], ids=["closed", "loose"]
)
async def test_a_guaranteed_schema_is_closed_for_strict_mode_if_that_changes_nothing(
    gateway, provider, required, strict
):
    provider.play(Turn(ANSWER))
    form = {"type": "json_schema", "schema": Place.model_json_schema() | {"required": required}}
    await sdk_replies.message(gateway, "openai-chat", output_config={"format": form})
    sent = provider.last.body["response_format"]["json_schema"]
    assert sent["strict"] is strict
    assert ("additionalProperties" in sent["schema"]) is strict


def searching(number):
    use = {"type": "server_tool_use", "id": f"s{number}", "name": "web_search", "input": {}}
    query = {"type": "input_json_delta", "partial_json": '{"query": "quays"}'}
    found = {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": []}
    return [(use, [query]), (found, ())]


def saying(text):
    return [({"type": "text", "text": text}, ())]


@pytest.mark.parametrize("stream", [True, False])
async def test_each_search_stays_when_the_prose_between_them_goes(gateway, provider, stream):
    blocks = [*saying("First."), *searching(1), *saying("Again."), *searching(2), *saying(ANSWER)]
    provider.play(Raw(message_events(blocks)))
    form = {"type": "json_schema", "schema": Place.model_json_schema()}
    reply = await sdk_replies.message(gateway, "anthropic", stream, output_config={"format": form})
    searched = ["thinking", "server_tool_use", "web_search_tool_result"]
    assert [block.type for block in reply.content] == [*searched, *searched, "text"]
    assert [reply.content[at].input for at in (1, 4)] == [{"query": "quays"}] * 2
    assert reply.content[-1].text == ANSWER


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
@pytest.mark.parametrize("before", ["Searching.", '{"town": "?", "quays": 0}'])
async def test_the_answer_is_what_follows_the_last_search(gateway, provider, dialect, before):
    search = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}
    said = [message_item(n, text, None) for n, text in enumerate([before, before, ANSWER])]
    items = [said[0], search | {"id": "ws_1"}, said[1], search | {"id": "ws_2"}, said[2]]
    provider.play(Raw([response_of(items)]))
    assert await PARSE[dialect](gateway.url, "openai-responses", False) == BERGEN
    reply = await sdk_replies.response(gateway, "openai-responses", text={"format": JSON_MODE})
    kinds = ["reasoning", "web_search_call"] * 2 + ["message"]
    assert [item.type for item in reply.output] == kinds
    assert len(provider.requests) == 2


async def test_the_reasoning_between_prose_and_a_search_keeps_its_item(gateway, provider):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "U2ln"}
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    items = [message_item(0, "Searching.", None), thought, search, message_item(1, ANSWER, None)]
    provider.play(Raw([response_of(items)]))
    reply = await sdk_replies.response(gateway, "openai-responses", text={"format": JSON_MODE})
    assert [item.id for item in reply.output[1:]] == ["rs_1", "ws_1", "msg_1"]
    assert (reply.output[1].encrypted_content, reply.output_text) == ("U2ln", ANSWER)


@pytest.mark.parametrize("stream", [True, False])
async def test_prose_that_ends_in_a_search_passes_only_as_a_pause(gateway, provider, stream):
    blocks = [*saying("I will search."), *searching(1)]
    provider.play(Raw(message_events(blocks)), Turn(ANSWER))
    assert await PARSE["anthropic"](gateway.url, "anthropic", stream) == BERGEN
    provider.play(Raw(message_events(blocks, "pause_turn")))
    form = {"type": "json_schema", "schema": Place.model_json_schema()}
    reply = await sdk_replies.message(gateway, "anthropic", stream, output_config={"format": form})
    assert (reply.stop_reason, reply.content[0].text) == ("pause_turn", "I will search.")


@pytest.mark.parametrize(
    ("kind", "text"),
    [("web_search_call", ANSWER), ("mcp_approval_request", "Wait."), ("computer_call", "Wait.")],
)
async def test_prose_before_a_last_item_passes_only_if_that_awaits_the_client(
    gateway, provider, kind, text
):
    items = [message_item(0, "Wait.", None), {"type": kind, "id": "a", "status": "completed"}]
    provider.play(Raw([response_of(items)]), Turn(ANSWER))
    reply = await sdk_replies.response(gateway, "openai-responses", text={"format": JSON_MODE})
    assert reply.output_text == text


async def test_an_answer_that_a_search_interrupts_stays_whole(gateway, provider):
    provider.play(Raw(message_events([*saying("[1"), *searching(1), *saying("2]")])))
    assert await text_of(gateway, "anthropic") == "[12]"


async def test_a_held_answer_does_not_count_as_reasoning(serve, provider):
    gateway = await serve(defaults={"max_reasoning_tokens": 10})
    pieces = [chunk(reasoning_content="Hm."), chunk(content="```json\n")]
    pieces += [chunk(content=ANSWER, top={"timings": {"predicted_n": 20}}), chunk("stop"), DONE]
    provider.play(Raw([step for piece in pieces for step in (piece, 0.01)]))
    assert await PARSE["openai-chat"](gateway.url, "openai-chat", stream=True) == BERGEN


async def test_geminis_enum_of_integers_is_written_in_strings(gateway, provider):
    floor = {"type": "INTEGER", "format": "enum", "enum": ["1", "-2"]}
    schema = {"type": "OBJECT", "properties": {"floor": floor}}
    config = {"response_mime_type": "application/json", "response_schema": schema}
    provider.play(Turn('{"floor": -2}'))
    reply = await sdk_replies.candidate(gateway, "gemini", **config)
    assert reply.content.parts[0].text == '{"floor": -2}'


@pytest.mark.parametrize("stream", [True, False])
async def test_the_pieces_of_a_held_answer_count_towards_the_limit(serve, provider, stream):
    gateway = await serve(limits={"held_bytes": 2**16})
    logprobs = {"content": [{"token": "1", "logprob": 0, "bytes": [49], "top_logprobs": []}]}
    piece = event({"choices": [{"index": 0, "delta": {"content": "1"}, "logprobs": logprobs}]})
    provider.play(Raw([*[piece] * 2000, HANG]))
    async with asyncio.timeout(10):
        reply = await gateway.ask(stream=stream, response_format=JSON_MODE)
    assert "held_bytes" in reply.data
