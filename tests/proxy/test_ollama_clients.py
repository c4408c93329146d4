"""Ollama's own library, through the gateway, to every wire."""

import base64
import json

import ollama
import pytest

from tests.support.conversations import CONVERSATIONS, Got, ollama_client
from tests.support.gateways import QUESTION
from tests.support.provider import RESET, Raw, failure
from tests.support.replies import EVERY_DIALECT, EVERY_WIRE, Turn, frames, ollama_line
from tests.support.requests import SCHEMA

OSLO, LIMA = ("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})
JPEG = base64.b64decode("/9j/4AAQ")
both_forms = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
async def client(gateway):
    async with ollama_client(gateway.url) as client:
        yield client


@both_forms
@pytest.mark.parametrize(
    ("dialect", "wire"),
    sorted({("ollama", wire) for wire in EVERY_WIRE} | {(d, "ollama") for d in EVERY_DIALECT}),
)
async def test_a_tool_loop(gateway, provider, dialect, wire, stream):
    provider.play(Turn("Asking.", "Hm.", "c2ln", [("a", *OSLO), ("b", *LIMA)]), Turn("Mild."))
    conversation = CONVERSATIONS[dialect]()
    first = await conversation.turn(gateway.url, wire, stream)
    assert first == Got("Asking.", "Hm.", [OSLO, LIMA], False, first.tokens)
    assert (first.tokens[0], first.tokens[2]) == (100, 30)
    assert (await conversation.turn(gateway.url, wire, stream)).text == "Mild."
    sent = provider.last.data.decode()
    assert sent.count("Sunny.") == 2 and "No result" not in sent and "gwCarry" not in sent
    keeps_reasoning = wire == "ollama" and dialect != "openai-chat"
    assert not keeps_reasoning or provider.last.body["messages"][1]["thinking"] == "Hm."


@both_forms
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
async def test_a_faulty_call_from_ollama_is_asked_for_again(serve, provider, dialect, stream):
    gateway = await serve(defaults={"schemas": "enforce", "retries": 1})
    provider.play(Turn(calls=[("a", *LIMA), ("b", "weather", {})]), Turn(calls=[("c", *OSLO)]))
    got = await CONVERSATIONS[dialect]().turn(gateway.url, "ollama", stream)
    assert got.calls == [LIMA, OSLO] and b"is a required property" in provider.last.data


@both_forms
@pytest.mark.parametrize("wire", ["anthropic", "ollama"])
async def test_the_library_raises_when_a_reply_breaks_off(gateway, provider, wire, stream):
    provider.play(Raw([*frames(wire, Turn("Hello there, you."))[:3], 0.02, RESET]))
    with pytest.raises(ollama.ResponseError, match="connection to the provider broke"):
        await CONVERSATIONS["ollama"]().turn(gateway.url, wire, stream)


async def test_it_takes_keepalives(serve, provider):
    gateway = await serve(defaults={"keepalive": "10ms"})
    provider.play(Raw(frames("gemini", Turn("Hi.")), before=0.1))
    async with ollama_client(gateway.url) as client:
        chunks = [chunk async for chunk in await client.chat("gemini", QUESTION, stream=True)]
    assert chunks[0].message.content == "" and "".join(c.message.content for c in chunks) == "Hi."


async def test_errors_have_their_status_and_words(client, provider):
    provider.play(failure(400, "prompt is too long"))
    with pytest.raises(ollama.ResponseError, match="exceeds the context length") as raised:
        await client.chat("anthropic", QUESTION)
    assert raised.value.status_code == 400
    for request in (client.show("unknown"), client.ps(), client.embed("unknown", "a")):
        with pytest.raises(ollama.ResponseError) as raised:
            await request
        assert raised.value.status_code == 404 and isinstance(raised.value.error, str)


@both_forms
async def test_a_completion_is_one_turn_for_another_wire(client, provider, stream):
    provider.play(Turn('{"city": "Oslo"}', "Hm."))
    asked = {"system": "Be brief.", "images": [JPEG], "format": SCHEMA, "think": "low"}
    reply = await client.generate("openai-chat", "Where?", **asked, stream=stream)
    chunks = [chunk async for chunk in reply] if stream else [reply]
    assert "".join(chunk.response for chunk in chunks) == '{"city": "Oslo"}'
    assert "".join(chunk.thinking or "" for chunk in chunks) == "Hm."
    assert (chunks[-1].done, chunks[-1].done_reason, chunks[-1].eval_count) == (True, "stop", 30)
    system, user = provider.last.body["messages"]
    assert system["content"] == "Be brief." and "data:image/jpeg;base64,/9j/" in str(user)
    assert provider.last.body["response_format"]["json_schema"]["schema"] == SCHEMA
    assert provider.last.body["reasoning_effort"] == "low"


@pytest.mark.parametrize("field", [{"suffix": "}"}, {"raw": True}, {"context": [1, 2]}])
async def test_what_only_ollama_can_do_reaches_only_ollama(client, provider, field):
    with pytest.raises(ollama.ResponseError, match=next(iter(field))):
        await client.generate("openai-chat", "{", **field)
    provider.play(Raw([{"response": "a", "done": True, "context": [3], "eval_duration": 5}]))
    reply = await client.generate("ollama", "{", **field)
    assert (reply.response, reply.context, reply.eval_duration) == ("a", [3], 5)
    assert provider.last.path == "/api/generate" and field.items() <= provider.last.body.items()


async def test_logprobs_stay_with_their_text_between_equal_wires(client, provider):
    lines = [ollama_line(top={"logprobs": [{"token": t, "logprob": -1}]}, content=t) for t in "ab"]
    provider.play(Raw([lines[0], 0.02, lines[1], ollama_line(True)]))
    chunks = [c async for c in await client.chat("ollama", QUESTION, logprobs=True, stream=True)]
    assert [entry.token for chunk in chunks for entry in chunk.logprobs or ()] == ["a", "b"]
    assert len((await client.chat("ollama", QUESTION, logprobs=True)).logprobs) == 2


async def test_a_request_that_only_loads_a_model_costs_nothing(client, provider):
    assert (await client.chat("anthropic")).done_reason == "load"
    assert (await client.generate("anthropic", keep_alive=0)).done_reason == "unload"
    assert provider.requests == []


async def test_a_reply_streams_unless_the_request_says_not_to(gateway):
    async with gateway.post("/api/chat", {"model": "gemini", "messages": QUESTION}) as reply:
        lines = [json.loads(line) for line in (await reply.text()).splitlines()]
    assert reply.content_type == "application/x-ndjson"
    assert [line["done"] for line in lines] == [False] * (len(lines) - 1) + [True]


@pytest.mark.parametrize(
    ("wire", "answer"),
    [
        ("openai-chat", {"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]}),
        ("gemini", {"embeddings": [{"values": [1]}, {"values": [2]}]}),
        ("ollama", {"embeddings": [[1], [2]]}),
    ],
)
async def test_embeddings(client, provider, wire, answer):
    provider.play(Raw([answer]))
    reply = await client.embed(wire, ["a", "b"], truncate=True, keep_alive="1h")
    assert reply.embeddings == [[1], [2]]
    assert provider.last.body.get("truncate") == (True if wire == "ollama" else None)


async def test_the_models_their_details_and_the_version(serve, provider):
    quirks = {"claude*": {"context_window": 9000, "images": False}}
    gateway = await serve(models={"a": "anthropic/claude-sonnet-4-5"}, model_quirks=quirks)
    async with ollama_client(gateway.url) as client:
        assert [model.model for model in (await client.list()).models] == ["a"]
        shown = await client.show("a")
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert shown.modelinfo[shown.modelinfo["general.architecture"] + ".context_length"] == 9000
    async with gateway.http.get(f"{gateway.url}/api/version") as reply:
        assert await reply.json() == {"version": "0.24.0"}


async def test_a_key_sees_and_uses_only_its_models(serve, provider):
    key = {"key": "client-key-4567", "models": ["gemini"]}
    gateway = await serve(auth={"keys": {"ana": key}})
    async with ollama_client(gateway.url) as client:
        assert [model.model for model in (await client.list()).models] == ["gemini"]
        for request in (client.show("ollama"), client.embed("ollama", "a"), client.chat("ollama")):
            with pytest.raises(ollama.ResponseError):
                await request
    async with gateway.http.get(f"{gateway.url}/api/tags") as reply:
        assert reply.status == 401


async def test_an_output_schema_goes_into_the_prompt_beside_tools(gateway, provider):
    form = {"type": "json_schema", "json_schema": {"name": "out", "schema": SCHEMA}}
    provider.play(Turn('{"city": "Oslo"}'))
    await gateway.ask("ollama", response_format=form)
    assert provider.last.body["format"] == SCHEMA
    tools = [{"type": "function", "function": {"name": "weather"}}]
    await gateway.ask("ollama", response_format=form, tools=tools)
    assert "format" not in provider.last.body and "maxLength" in str(provider.last.body["messages"])
