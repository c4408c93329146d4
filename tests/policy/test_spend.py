"""Cost and quotas, through a running gateway."""

import asyncio
import json

import anthropic
import openai
import pytest

from gateway.config.load import load
from tests.support.clock import fake_clock
from tests.support.conversations import CLIENT_KEY, openai_client
from tests.support.gateways import QUESTION, eventually, every_wire
from tests.support.provider import HANG, Raw, failure
from tests.support.replies import (
    CHAT_USAGE,
    DONE,
    EVERY_WIRE,
    Turn,
    chunk,
    completion,
    frames,
    response_of,
)
from tests.support.valkey import ValkeyServer, needs_valkey

A_DOLLAR_EACH = {"*": {"request": 1}}
ANA = {"authorization": f"Bearer {CLIENT_KEY}"}
BO = {"authorization": "Bearer key-of-bo"}
CALL = ("call_2", "f", {"a": 1})
HELLO = {"role": "assistant", "content": "Hello."}


def keys(**quota):
    return {"keys": {"ana": {"key": CLIENT_KEY, "quota": quota}, "bo": "key-of-bo"}}


async def limits_of(gateway, headers=ANA):
    async with gateway.http.get(gateway.url + "/v1/quota", headers=headers) as reply:
        return (await reply.json())["limits"]


async def settled(gateway):
    """What the first limit has used, once no request holds any of it."""

    async def holds_nothing():
        return not (await limits_of(gateway))[0]["held"]

    await eventually(holds_nothing)
    return (await limits_of(gateway))[0]["used"]


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_cost_follows_the_configured_price_of_each_kind_of_token(serve, wire):
    gateway = await serve(prices={"*": {"input": 1000, "cache_read": 100, "output": 2000}})
    reply = await gateway.ask(wire)
    assert reply.headers["x-gateway-cost"] == "0.106"  # 40 fresh, 60 cached and 30 output
    assert gateway.log_lines()[0]["cost"] == 0.106


async def test_the_providers_own_figure_comes_before_a_price(serve, provider):
    gateway = await serve(prices=A_DOLLAR_EACH)
    provider.play(Raw([completion(HELLO, usage={**CHAT_USAGE, "cost": 0.25})]))
    assert (await gateway.ask()).headers["x-gateway-cost"] == "0.25"


async def test_a_preset_is_priced_by_genai_prices_and_a_local_one_is_free(serve, provider):
    own = {"base_url": provider.url, "api_key": "key", "wire": "openai-chat"}
    gateway = await serve(providers={"openai": own, "ollama": own}, models={}, prices="on")
    listed, local = await gateway.ask("openai/gpt-4o"), await gateway.ask("ollama/llama3")
    assert float(listed.headers["x-gateway-cost"]) == (40 * 2.5 + 60 * 1.25 + 30 * 10) / 10**6
    assert local.headers["x-gateway-cost"] == "0"


async def test_without_prices_there_is_no_cost(gateway):
    assert "x-gateway-cost" not in (await gateway.ask()).headers
    assert await limits_of(gateway) == []


async def test_each_attempt_that_generated_is_charged(serve, provider):
    gateway = await serve(prices=A_DOLLAR_EACH, defaults={"retries": 2})
    provider.play(failure(503), Turn(calls=[("call_1", "f", '{"a" 1}')]), Turn(calls=[CALL]))
    reply = await gateway.ask(tools=[{"type": "function", "function": {"name": "f"}}])
    assert (reply.headers["x-gateway-attempts"], reply.headers["x-gateway-cost"]) == ("3", "2")
    assert await gateway.metric("gateway_cost_dollars_total") == 2


async def test_a_reply_without_usage_is_charged_an_estimate(serve, provider):
    gateway = await serve(auth=keys(tokens="1m/day"))
    provider.play(Raw([chunk(content="word" * 100), chunk("stop"), DONE]))
    await gateway.ask(headers=ANA, stream=True)
    assert await settled(gateway) == 105


async def test_a_client_that_leaves_before_any_reply_is_charged_its_input(serve, provider):
    gateway = await serve(auth=keys(tokens="1m/day"))
    provider.play(Raw([], before=HANG))
    asking = asyncio.create_task(gateway.ask(headers=ANA, max_tokens=50))
    await eventually(lambda: provider.requests)
    assert (await limits_of(gateway))[0]["held"] == 55
    asking.cancel()
    assert await settled(gateway) == 5


async def test_embeddings_are_charged(serve, provider):
    gateway = await serve(auth=keys(budget="9/day"), prices={"*": {"input": 10**5}})
    provider.play(Raw([{"data": [], "usage": {"prompt_tokens": 20}}]))
    async with gateway.post("/v1/embeddings", {"model": "openai-chat", "input": "a"}, headers=ANA):
        assert await settled(gateway) == 2


async def test_a_spent_budget_stops_the_sdks_at_once(serve):
    gateway = await serve(auth=keys(budget="2/month"), prices=A_DOLLAR_EACH)
    assert [(await gateway.ask(headers=ANA)).status for _ in range(2)] == [200, 200]
    async with openai_client(gateway.url).with_options(max_retries=3) as client:
        with pytest.raises(openai.RateLimitError, match=r"budget of \$2/month is spent"):
            await client.responses.create(model="openai-chat", input="Hi.")
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key=CLIENT_KEY) as client:
        with pytest.raises(anthropic.RateLimitError):
            await client.messages.create(model="openai-chat", messages=QUESTION, max_tokens=9)
    assert await gateway.metric("gateway_quota_refusals_total", client="ana") == 2
    assert (await gateway.ask(headers=BO)).status == 200


async def test_a_budget_that_is_only_held_makes_a_client_wait(serve, provider):
    gateway, go_on = await serve(quota={"budget": "1/day"}, prices=A_DOLLAR_EACH), asyncio.Event()
    provider.play(Raw(failure(400).steps, 400, before=go_on), Turn("Ok."))
    first = asyncio.create_task(gateway.ask())
    await eventually(lambda: provider.requests)
    second = await gateway.ask()
    assert (second.status, second.headers["retry-after"]) == (429, "1")
    go_on.set()
    assert [(await first).status, (await gateway.ask()).status] == [400, 200]


async def test_a_spent_budget_leaves_free_models_and_counting_open(serve):
    prices = {"openai-chat/*": {"input": 0}, **A_DOLLAR_EACH}
    gateway = await serve(quota={"budget": "1/day"}, prices=prices)
    models = ("anthropic", "anthropic", "openai-chat")
    assert [(await gateway.ask(model)).status for model in models] == [200, 429, 200]
    body = {"model": "bedrock", "messages": QUESTION}
    async with gateway.post("/v1/messages/count_tokens", body) as reply:
        assert reply.status != 429


async def test_under_a_budget_a_target_with_no_price_is_skipped(serve, provider):
    models = {"r": ["openai-chat/unknown", "openai-chat/known"]}
    gateway = await serve(quota={"budget": "5/day"}, prices={"known": {"input": 1}}, models=models)
    assert (await gateway.ask("r")).status == 200
    assert [request.body["model"] for request in provider.requests] == ["known"]
    refused = await gateway.ask("openai-chat/unknown")
    assert json.loads(refused.data)["error"]["code"] == "model_not_priced"


async def test_a_hold_outlives_a_reload_and_is_settled_once(serve, provider):
    config = {"auth": keys(concurrent=1, budget="5/day"), "prices": A_DOLLAR_EACH}
    gateway, go_on = await serve(**config), asyncio.Event()
    provider.play(Raw(frames("openai-chat", Turn("Ok."), False), before=go_on))
    first = asyncio.create_task(gateway.ask(headers=ANA))
    await eventually(lambda: provider.requests)
    gateway.write_config(every_wire(provider.url, **config, drain_timeout=1))
    gateway.runtime.configure(load(str(gateway.config_file), environ={}))
    assert (await gateway.ask(headers=ANA)).status == 429
    go_on.set()
    await first
    await settled(gateway)
    assert [(each["used"], each["remaining"]) for each in await limits_of(gateway)] == [
        (0, 1),
        (1, 4),
    ]


async def test_what_is_left_is_a_metric_and_a_client_sees_only_its_own(serve):
    gateway = await serve(auth=keys(tokens="1000/day"), quota={"requests": "10/month"})
    await gateway.ask(headers=ANA)
    assert await settled(gateway) == 130
    assert await gateway.metric("gateway_quota_remaining", client="ana", measure="tokens") == 870
    assert await gateway.metric("gateway_quota_limit", client="", period="month") == 10
    (shared,) = await limits_of(gateway, BO)
    assert (shared["scope"], shared["remaining"]) == ("all", 9)
    assert shared["resets_at"].endswith("-01T00:00:00Z")


@needs_valkey
async def test_what_is_spent_while_valkey_is_down_is_booked_when_it_returns(serve, tmp_path):
    async with ValkeyServer(tmp_path) as valkey:
        gateway = await serve(auth=keys(budget="9/day"), prices=A_DOLLAR_EACH, store=valkey.url)
        await valkey.kill()
        assert [(await gateway.ask(headers=ANA)).status for _ in range(3)] == [200] * 3
        assert await gateway.metric("gateway_store_up") == 0
        await valkey.start()

        async def is_booked():
            return await gateway.metric("gateway_quota_remaining") == 6

        await eventually(is_booked)
        assert len(gateway.log_lines("store_down")) == len(gateway.log_lines("store_up")) == 1


async def test_a_config_without_spend_imports_none_of_it(serve):
    gateway = await serve(process=True, environ={"PYTHONPROFILEIMPORTTIME": "1"})
    await gateway.ask()
    imported = {
        line.rpartition("|")[2].strip() for line in gateway.log_file.read_text().split("\n")
    }
    assert "aiohttp" in imported
    assert not imported & {"genai_prices", "valkey", "sqlite3", "gateway.proxy.spending"}


async def test_a_providers_pattern_does_not_price_a_model_of_that_name_elsewhere(serve):
    gateway = await serve(prices={"gemini/*": {"input": 0}, "openai-chat/*": {"request": 1}})
    assert (await gateway.ask("openai-chat/gemini/pro")).headers["x-gateway-cost"] == "1"


async def test_with_its_budget_spent_a_route_tries_only_its_free_targets(serve, provider):
    prices = {"free": {"input": 0}, **A_DOLLAR_EACH}
    models = {"r": ["openai-chat/dear", "openai-chat/free"]}
    gateway = await serve(quota={"budget": "1/day"}, prices=prices, models=models)
    assert [(await gateway.ask("r")).status for _ in range(3)] == [200] * 3
    assert [request.body["model"] for request in provider.requests] == ["dear", "free", "free"]


@fake_clock
async def test_an_attempt_that_times_out_is_charged_its_input(serve, provider):
    gateway = await serve(auth=keys(tokens="1m/day"), defaults={"first_token_timeout": "50ms"})
    provider.play(Raw([], before=HANG))
    assert (await gateway.ask(headers=ANA)).status == 504
    assert await settled(gateway) == 5


async def test_a_legacy_completion_with_no_usage_is_charged_by_its_length(serve, provider):
    gateway = await serve(auth=keys(tokens="1m/day"))
    provider.play(Raw([b'data: {"choices": [{"text": "word"}]}\n\n' * 500]))
    body = {"model": "openai-chat", "prompt": "Hi.", "stream": True}
    async with gateway.post("/v1/completions", body, headers=ANA) as reply:
        await reply.read()
    assert 500 <= await settled(gateway) < 550


async def test_a_forwarded_replys_own_cost_is_used(serve, provider):
    gateway = await serve(auth=keys(budget="9/day"), prices={"*": {"input": 1}})
    provider.play(Raw([{"data": [], "usage": {"prompt_tokens": 20, "cost": 0.5}}]))
    async with gateway.post("/v1/embeddings", {"model": "openai-chat", "input": "a"}, headers=ANA):
        assert await settled(gateway) == 0.5


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/images/generations", {"prompt": "A cat."}),
        ("/v1/responses", {"input": "Hi.", "background": True}),
    ],
)
@pytest.mark.parametrize(("price", "status"), [({"input": 5}, 400), ({"request": 1}, 200)])
async def test_what_has_no_token_count_needs_a_price_by_request(
    serve, provider, path, fields, price, status
):
    gateway = await serve(quota={"budget": "5/day"}, prices={"*": price})
    provider.play(Raw([response_of([], "queued")]))
    async with gateway.post(path, {"model": "openai-responses", **fields}) as reply:
        assert reply.status == status
