"""`deadline`, which covers all of a request's attempts."""

import asyncio
import json

import pytest

from tests.support.clock import fake_clock
from tests.support.gateways import eventually
from tests.support.provider import HANG, Raw, failure
from tests.support.replies import Turn, frames


@pytest.mark.parametrize("stream", [False, True])
@fake_clock
async def test_it_ends_the_attempts_and_frees_the_provider(serve, provider, stream):
    defaults = {"first_token_timeout": "100ms", "retries": 10_000, "deadline": "600ms"}
    gateway = await serve(defaults=defaults)
    provider.play(Raw([], before=HANG))
    reply = await gateway.ask(stream=stream)
    assert reply.status == 504 and int(reply.headers["x-gateway-attempts"]) < 7
    await eventually(lambda: all(request.closed.is_set() for request in provider.requests))


@fake_clock
async def test_it_ends_a_reply_that_is_not_streamed_and_opens_no_breaker(serve, provider):
    gateway = await serve(defaults={"deadline": "200ms", "breaker_failures": 1})
    provider.play(Raw([*frames("openai-chat", Turn("Hello."), True)[:2], HANG]))
    reply = await gateway.ask()
    assert (reply.status, json.loads(reply.data)["error"]["code"]) == (504, "deadline")
    assert gateway.log_lines()[0]["outcome"] == "timeout"
    assert await gateway.metric("gateway_target_up", provider="openai-chat") == 1


async def test_a_target_that_always_runs_into_it_is_put_last(serve, provider):
    defaults = {"deadline": "500ms", "stalled_after": "100ms", "breaker_failures": 1}
    gateway = await serve(defaults=defaults, models={"r": ["openai-chat/a", "openai-chat/b"]})
    provider.play(lambda r: Raw([], before=HANG) if r.body["model"] == "a" else Turn("Ok."))
    await gateway.ask("r")
    assert await gateway.metric("gateway_target_up", model="a") == 0


@fake_clock
async def test_after_keep_alives_it_is_an_error_inside_the_stream(serve, provider):
    gateway = await serve(defaults={"deadline": "500ms", "keepalive": "10ms"})
    provider.play(Raw([], before=HANG))
    reply = await gateway.ask(stream=True)
    assert '"code":"deadline"' in reply.data


@fake_clock
async def test_it_is_lifted_once_content_flows(serve, provider):
    gateway = await serve(defaults={"deadline": "1s"})
    steps, go_on = frames("openai-chat", Turn("Hello, world."), True), asyncio.Event()
    provider.play(Raw([*steps[:2], go_on, *steps[2:]]))
    async with gateway.chat(stream=True) as reply:
        await asyncio.sleep(1.1)
        go_on.set()
        assert '"finish_reason":"stop"' in await reply.text()


@fake_clock
async def test_a_wait_that_would_pass_it_is_not_begun(serve, provider):
    gateway = await serve(defaults={"deadline": "5s", "retries": 2, "max_retry_wait": "60s"})
    provider.play(failure(429, headers={"retry-after": "30"}))
    reply = await gateway.ask()
    assert (reply.status, reply.headers["retry-after"]) == (429, "30")
