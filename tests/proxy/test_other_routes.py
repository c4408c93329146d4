import json

import aiohttp
import openai
import pytest
from yarl import URL

from tests.support.conversations import anthropic_client, gemini_client, openai_client
from tests.support.gateways import PROVIDER_KEY, free_port
from tests.support.provider import RESET, Raw, failure

JSON = {"content-type": "application/json"}
VECTORS = {
    "data": [{"index": 0, "embedding": [0.5]}],
    "usage": {"prompt_tokens": 3, "total_tokens": 3},
}


async def test_embeddings_are_routed_by_model_with_retries_and_metrics(serve, provider):
    gateway = await serve(defaults={"retries": 2})
    provider.play(failure(500), failure(200), Raw([VECTORS], headers=JSON))
    async with openai_client(gateway.url) as client:
        reply = await client.embeddings.create(
            model="openai-chat", input="Hi.", encoding_format="float"
        )
    assert reply.data[0].embedding == [0.5] and provider.last.path == "/v1/embeddings"
    assert provider.last.body == {"model": "some-model", "input": "Hi.", "encoding_format": "float"}
    assert provider.last.headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert await gateway.metric("gateway_tokens_total", route="openai-chat", type="input") == 3


async def test_a_transcription_changes_nothing_but_the_model(gateway, provider):
    sound = (
        bytes(range(256)) + b'\r\nContent-Disposition: form-data; name="model"\r\n\r\nopenai-chat'
    )
    provider.play(Raw([{"text": "Hello."}], headers=JSON))
    async with openai_client(gateway.url) as client:
        reply = await client.audio.transcriptions.create(model="openai-chat", file=("a.wav", sound))
    sent = provider.last
    assert reply.text == "Hello." and sound in sent.data
    assert b'name="model"\r\n\r\nsome-model\r\n--' in sent.data
    assert sent.headers["content-type"].split("boundary=")[1].encode() in sent.data


async def test_a_provider_with_no_openai_wire_is_a_clear_400(gateway):
    async with openai_client(gateway.url) as client:
        with pytest.raises(openai.BadRequestError, match="no OpenAI-compatible API"):
            await client.moderations.create(model="anthropic", input="Hi.")


async def test_a_relayed_reply_that_breaks_off_does_not_look_whole(gateway, provider):
    provider.play(Raw([b"sound", 0.02, RESET], headers={"content-type": "audio/mpeg"}))
    async with gateway.post("/v1/audio/speech", {"model": "openai-chat"}) as reply:
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()


async def test_routes_with_no_model_go_to_one_provider_or_say_how_to_set_it(
    serve, gateway, provider
):
    provider.play(Raw([{"data": [], "id": "batch_1"}], headers=JSON))
    async with openai_client(gateway.url) as client:
        with pytest.raises(openai.NotFoundError, match="passthrough_provider"):
            await client.files.list()
    routed = await serve(passthrough_provider="openai-responses")
    async with openai_client(routed.url) as client:
        await client.files.list(limit=2)
        await client.responses.delete("resp_1")
        await client.moderations.create(input="Hi.")
    assert [(request.method, request.path) for request in provider.requests] == [
        ("GET", "/v1/files?limit=2"), ("DELETE", "/v1/responses/resp_1"), ("POST", "/v1/moderations"),
    ]  # fmt: skip
    assert routed.log_lines()[0]["target"] == "openai-responses/"
    async with routed.http.get(
        URL(routed.url + "/v1/files/%2e%2e/%2e%2e/admin", encoded=True)
    ) as reply:
        assert reply.status == 400


async def test_the_model_list_has_what_providers_list_cached_and_survives_one_being_down(
    serve, provider
):
    providers = {
        "up": {"base_url": provider.url},
        "google": {"wire": "gemini", "base_url": provider.url},
        "down": {"base_url": f"http://127.0.0.1:{free_port()}"},
    }
    gateway = await serve(
        providers=providers, models={"fast": "up/a", "gpt-*": "up/*", "x-*": "down/*"}
    )
    listed = {"data": [{"id": "gpt-9"}, {"id": "other"}]}
    provider.play(
        lambda r: Raw([{"models": [{"name": "models/g"}]} if "beta" in r.path else listed])
    )
    names = ["fast", "gpt-9", "up/other", "google/g"]
    async with openai_client(gateway.url) as client:
        assert [model.id async for model in client.models.list()] == names
        assert (await client.models.retrieve("up/other")).id == "up/other"
        with pytest.raises(openai.NotFoundError):
            await client.models.retrieve("nope")
    async with anthropic_client(gateway.url) as client:
        assert [model.id async for model in client.models.list()] == names
    async with gemini_client(gateway.url).aio as client:
        assert [m.name async for m in await client.models.list()] == [f"models/{n}" for n in names]
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("model", "status", "finish", "calls"),
    [
        ("demo", 200, "tool_calls", 1),
        ("demo/markup", 200, "tool_calls", 1),
        ("demo/cut", 200, "length", 0),
        ("demo/invalid", 502, None, 0),
    ],
)
async def test_the_demo_provider(serve, model, status, finish, calls):
    gateway = await serve(providers=None, models=None)
    function = {"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}}}
    reply = await gateway.ask(model, tools=[{"type": "function", "function": function}])
    assert reply.status == status
    if finish:
        choice = json.loads(reply.data)["choices"][0]
        assert (choice["finish_reason"], len(choice["message"].get("tool_calls", []))) == (
            finish,
            calls,
        )
        assert "simulated" in choice["message"]["content"]


async def test_a_doubled_version_in_the_path_is_named(gateway):
    async with gateway.post("/v1/v1/messages", {"model": "anthropic"}) as reply:
        assert "no route /v1/v1/messages. Remove /v1" in await reply.text()
