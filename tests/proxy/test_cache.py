"""The response cache."""

import pytest

from tests.support.conversations import CONVERSATIONS, SCHEMA
from tests.support.gateways import eventually
from tests.support.provider import RESET, Raw
from tests.support.replies import DIALECTS, WIRES, Turn, frames

CACHED = {"cache": "1h"}


@pytest.mark.parametrize(
    ("dialect", "wire"), [*zip((*DIALECTS, DIALECTS[0]), WIRES[::-1], strict=True)]
)
@pytest.mark.parametrize("stream", [True, False])
async def test_a_hit_is_the_same_reply_and_uses_no_tokens(serve, provider, dialect, wire, stream):
    gateway = await serve(defaults=CACHED)
    provider.play(Turn("Looking.", calls=[("call_1", "weather", {"city": "Oslo"})]))
    first, second = [await CONVERSATIONS[dialect]().turn(gateway.url, wire, stream) for _ in "12"]
    assert first == second and first.calls and len(provider.requests) == 1
    await eventually(lambda: len(gateway.log_lines()) == 2)
    assert [line["cache"] for line in gateway.log_lines()] == ["miss", "hit"]
    assert await gateway.metric("gateway_tokens_total", type="output") == 30


async def test_it_is_off_by_default(gateway, provider):
    replies = [await gateway.ask() for _ in range(2)]
    assert len(provider.requests) == 2 and "x-gateway-cache" not in replies[1].headers


async def test_callers_with_different_keys_share_nothing(serve, provider):
    gateway = await serve(defaults=CACHED)
    for key in ("one", "two", "one"):
        await gateway.ask(headers={"authorization": f"Bearer {key}"})
    assert len(provider.requests) == 2


async def test_no_cache_asks_anew_and_no_store_keeps_nothing(serve, provider):
    gateway = await serve(defaults=CACHED)
    provider.play(Turn("First."), Turn("Second."), Turn("Third."))
    await gateway.ask()
    assert "Second." in (await gateway.ask(headers={"cache-control": "no-cache"})).data
    assert "Third." in (await gateway.ask(headers={"cache-control": "no-store"})).data
    assert "Second." in (await gateway.ask()).data


@pytest.mark.parametrize(
    "reply",
    [
        Raw([*frames("openai-chat", Turn("Hello, world."))[:2], RESET]),
        Turn(calls=[("call_1", "f", '{"a": "cut')]),
        Turn("x" * 20_000, piece=1000),
    ],
    ids=["cut", "broken call", "too large"],
)
async def test_some_replies_are_not_kept(serve, provider, reply):
    gateway = await serve(defaults=CACHED, limits={"stored_bytes": "64KB"})
    provider.play(reply)
    for _ in range(2):
        await gateway.ask(stream=True)
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (Turn(calls=[("call_1", "undeclared", {})]), {}),
        (Turn(calls=[("call_1", "weather", {"city": 4})]), {}),
        (Turn("No call."), {"tool_choice": "required"}),
        (Turn(""), {}),
    ],
)
async def test_a_reply_that_failed_a_check_is_let_through_but_not_kept(
    serve, provider, reply, fields
):
    gateway = await serve(defaults=CACHED)
    provider.play(reply)
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    replies = [await gateway.ask(tools=tools, **fields) for _ in range(2)]
    assert [(r.status, r.headers["x-gateway-cache"]) for r in replies] == [(200, "miss")] * 2
