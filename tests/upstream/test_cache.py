import asyncio
import json

import pytest

from gateway.store.interface import StoreError
from tests.support.gateways import QUESTION, eventually
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import WIRES, Turn, frames

CACHED = {"cache": "1h"}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]


async def result(gateway, *arguments, **fields):
    return (await gateway.ask(*arguments, **fields)).headers.get("x-gateway-cache")


@pytest.mark.parametrize("stream", [False, True])
async def test_a_hit_goes_through_the_pipeline_on_every_wire(serve, provider, stream):
    gateway = await serve(defaults=CACHED)
    provider.play(Turn("Calling.", calls=[("call_1", "f", {"n": "3"})], piece=99))
    for wire in WIRES:
        replies = [await gateway.ask(wire, stream=stream, tools=TOOLS) for _ in range(2)]
        assert [reply.headers["x-gateway-cache"] for reply in replies] == ["miss", "hit"]
        assert "Calling." in replies[1].data and r"{\"n\":3}" in replies[1].data.replace(" ", "")
    assert len(provider.requests) == len(WIRES)


async def test_a_hit_counts_as_no_use_of_the_provider(serve, provider):
    gateway = await serve(defaults=CACHED)
    limits = {"x-ratelimit-remaining-requests": "9"}
    provider.play(Raw(frames("openai-chat", Turn("Hello."), False), headers=limits))
    miss, hit = await gateway.ask(), await gateway.ask()
    assert json.loads(hit.data) == json.loads(miss.data)
    assert limits.keys() & miss.headers.keys() and not limits.keys() & hit.headers.keys()
    assert await gateway.metric("gateway_tokens_total", type="input") == 100
    assert await gateway.metric("gateway_upstream_attempts_total") == 1
    assert await gateway.metric("gateway_requests_total", outcome="ok") == 2
    for kind in ("hit", "miss"):
        assert await gateway.metric("gateway_cache_lookups_total", result=kind) == 1
    assert [line["cache"] for line in gateway.log_lines()] == ["miss", "hit"]


async def test_it_is_off_unless_asked_for(serve):
    models = {"never": {"targets": "openai-chat/m", "cache": "off"}}
    for gateway, model in (
        (await serve(), "gemini"),
        (await serve(defaults=CACHED, models=models), "never"),
    ):
        assert [await result(gateway, model) for _ in range(2)] == [None, None]


@pytest.mark.parametrize("auth", [None, {"keys": {"ana": ["key-1", "key-1b"], "bo": "key-2"}}])
async def test_no_client_gets_anothers_reply(serve, auth):
    gateway = await serve(defaults=CACHED, auth=auth)
    keys = ("key-1", "key-2", "key-1", "key-1b")
    results = [await result(gateway, headers={"x-api-key": key}) for key in keys]
    assert results == ["miss", "miss", "hit", "hit" if auth else "miss"]


async def test_whatever_reaches_the_provider_tells_requests_apart(serve, provider):
    spec = {"base_url": provider.url, "wire": "gemini", "forward_headers": "x-tenant"}
    providers = {"p": {**spec, "forward_client_key": True}, "q": spec}
    auth, ana = {"keys": {"ana": "key-of-ana"}}, {"x-gateway-key": "key-of-ana"}
    gateway = await serve(defaults=CACHED, providers=providers, models={}, auth=auth)
    others = [
        result(gateway, "p/m", ana),
        result(gateway, "p/other", ana),
        result(gateway, "q/m", ana),
        result(gateway, "p/m", ana, temperature=0.1),
        result(gateway, "p/m", ana, stream=True),
        result(gateway, "p/m", {**ana, "x-tenant": "a"}),
        result(gateway, "p/m", {**ana, "x-api-key": "a-key-for-the-provider"}),
    ]
    assert [await other for other in others] == ["miss"] * 7
    trace = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "x-request-id": "r", "x-private": "a"}
    assert await result(gateway, "p/m", ana | trace) == "hit"


@pytest.mark.parametrize(
    "bad",
    [
        failure(503),
        Raw([{"error": {"message": "It failed."}}]),
        Raw([*frames("openai-chat", Turn("Hello."), True)[:2], RESET]),
        Turn(calls=[("call_1", "f", '{"n": ')]),
    ],
    ids=range(4),
)
async def test_only_an_accepted_reply_is_kept(serve, provider, bad):
    gateway = await serve(defaults=CACHED)
    provider.play(bad, Turn("Hello."))
    assert (await gateway.ask(tools=TOOLS)).status >= 500
    assert [await result(gateway, tools=TOOLS) for _ in range(2)] == ["miss", "hit"]


async def test_a_reply_that_its_client_left_is_not_kept(serve, provider):
    gateway = await serve(defaults=CACHED)
    provider.play(Raw([*frames("openai-chat", Turn("Hello."), True)[:2], HANG]), Turn("Hello."))
    async with gateway.chat(stream=True) as reply:
        await reply.content.readany()
        reply.close()
    await eventually(gateway.log_lines)
    assert await result(gateway, stream=True) == "miss"


async def test_a_kept_reply_that_no_longer_passes_is_dropped(serve, provider):
    strict = {"targets": "openai-chat/m", "schemas": "enforce", "reask": False, "retries": 1}
    gateway = await serve(defaults=CACHED, models={"lax": "openai-chat/m", "strict": strict})
    provider.play(Turn(calls=[("call_1", "f", {})]), Turn(calls=[("call_2", "f", {"n": 1})]))
    assert "call_1" in (await gateway.ask("lax", tools=TOOLS)).data
    assert "call_2" in (await gateway.ask("strict", tools=TOOLS)).data


@pytest.mark.parametrize(
    ("control", "later"), [("no-cache", "Two."), ("max-age=9, No-Store", "One.")]
)
async def test_cache_control_skips_it(serve, provider, control, later):
    gateway = await serve(defaults=CACHED)
    provider.play(Turn("One."), Turn("Two."))
    await gateway.ask()
    assert "Two." in (await gateway.ask(headers={"cache-control": control})).data
    assert later in (await gateway.ask()).data and len(provider.requests) == 2


async def test_an_entry_expires(serve):
    gateway = await serve(defaults={"cache": "20ms"})
    await gateway.ask()
    await asyncio.sleep(0.05)
    assert await result(gateway) == "miss"


async def test_it_is_bounded(serve, provider):
    gateway = await serve(defaults=CACHED, limits={"stored_bytes": "16KB"})
    for seed in range(30):
        await gateway.ask(seed=seed)
    provider.play(Turn("long " * 1000))
    assert [await result(gateway, seed=seed) for seed in (29, 0, 0)] == ["hit", "miss", "miss"]


async def test_a_long_reply_comes_back_whole(serve, provider):
    gateway, text = await serve(defaults=CACHED), "né " * 100_000
    provider.play(Turn(text))
    await gateway.ask()
    hit = await gateway.ask()
    assert json.loads(hit.data)["choices"][0]["message"]["content"] == text
    assert len(provider.requests) == 1


async def test_a_conversation_that_the_provider_holds_is_not_cached(serve, provider):
    gateway = await serve(defaults=CACHED)
    body = {"model": "openai-responses", "input": QUESTION, "conversation": "conv_1"}
    for _ in range(2):
        async with gateway.post("/v1/responses", body) as reply:
            assert reply.status == 200
    assert len(provider.requests) == 2


async def test_a_hit_neither_closes_a_breaker_nor_uses_up_its_probe(serve, provider):
    models = {"r": ["openai-chat/a", "openai-chat/b"]}
    gateway = await serve(defaults={**CACHED, "breaker_failures": 1}, models=models)
    now = [0]
    gateway.runtime.health.now = lambda: now[0]
    provider.play(Turn("Kept."), failure(503), Turn("Ok."))
    for seed in (1, 2):
        await gateway.ask("r", seed=seed)
    now[0] = 31
    assert await result(gateway, "r", seed=1) == "hit"
    assert await gateway.metric("gateway_target_up", model="a") == 0
    await gateway.ask("r", seed=3)
    assert [request.body["model"] for request in provider.requests] == list("aaba")


async def test_a_paced_stream_is_kept_whole_and_its_memory_given_back(serve, provider):
    gateway = await serve(defaults=CACHED)
    steps = frames("openai-chat", Turn("One, two, three, four, five, six."), True)
    provider.play(Raw([step for frame in steps for step in (frame, 0.005)]))
    miss, hit = [await gateway.ask(stream=True) for _ in range(2)]
    assert (hit.headers["x-gateway-cache"], hit.data) == ("hit", miss.data)
    await eventually(lambda: gateway.runtime.memory.total == 0)


async def test_a_store_that_is_down_only_makes_a_miss(serve, monkeypatch):
    async def down(*arguments):
        raise StoreError

    gateway = await serve(defaults=CACHED)
    for method in ("put_many", "get_many"):
        monkeypatch.setattr(gateway.runtime.store, method, down)
        reply = await gateway.ask()
        assert (reply.status, reply.headers["x-gateway-cache"]) == (200, "miss")
