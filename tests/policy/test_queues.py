"""`max_concurrent`: the order of arrival, and slots that always come back."""

import asyncio
import json

import pytest

from gateway.upstream.queue import Queue
from tests.support.clock import fake_clock
from tests.support.gateways import eventually
from tests.support.provider import HANG, Raw, failure
from tests.support.replies import Turn, frames


@pytest.fixture
def small(serve, provider):
    """A gateway whose provider `p` takes one request at a time."""

    def start(**config):
        own = {"base_url": provider.url}
        providers = {"p": {**own, "max_concurrent": 1}, "spare": own}
        return serve(providers=providers, models={"r": ["p/m", "spare/m"]}, **config)

    return start


def held_until(event):
    return lambda request: Raw(frames(request.wire, Turn("Ok."), request.streams), before=event)


async def depth_is(gateway, depth):
    async def is_reached():
        return await gateway.metric("gateway_queue_depth", provider="p") == depth

    await eventually(is_reached)


async def test_requests_wait_in_order_and_one_that_leaves_is_skipped(small, provider):
    gateway, go_on, asked = await small(), asyncio.Event(), []
    provider.play(held_until(go_on))
    for number in range(5):
        asked.append(asyncio.create_task(gateway.ask("p/m", user=str(number))))
        await eventually(lambda: provider.requests)
        await depth_is(gateway, number)
    asked.pop(2).cancel()
    await depth_is(gateway, 3)
    assert len(provider.requests) == 1
    go_on.set()
    assert [reply.status for reply in await asyncio.gather(*asked)] == [200] * 4
    assert [request.body["user"] for request in provider.requests] == ["0", "1", "3", "4"]
    assert gateway.log_lines()[-1]["queued_ms"] > 0


async def test_a_stream_gets_keep_alives_while_it_waits(small, provider):
    gateway, go_on = await small(defaults={"keepalive": "10ms"}), asyncio.Event()
    provider.play(held_until(go_on))
    first = asyncio.create_task(gateway.ask("p/m"))
    await eventually(lambda: provider.requests)
    async with gateway.chat("p/m", stream=True) as reply:
        assert await reply.content.readany() and len(provider.requests) == 1
        go_on.set()
        assert "Ok." in await reply.text()
    await first


@fake_clock
async def test_after_queue_timeout_comes_the_next_target_and_no_breaker_opens(small, provider):
    gateway = await small(defaults={"queue_timeout": "50ms", "breaker_failures": 1, "retries": 2})
    provider.play(Raw([], before=HANG), Turn("Ok."))
    first = asyncio.create_task(gateway.ask("p/m"))
    await eventually(lambda: provider.requests)
    assert (await gateway.ask("r")).headers["x-gateway-target"] == "spare/m"
    alone = await gateway.ask("p/m")
    assert (alone.status, json.loads(alone.data)["error"]["code"]) == (503, "queue_timeout")
    assert await gateway.metric("gateway_target_up", provider="p", model="m") == 1
    first.cancel()


async def test_a_slot_comes_back_after_a_failure_and_after_a_client_leaves(small, provider):
    gateway = await small()
    provider.play(failure(500), Raw([], before=HANG), Turn("Ok."))
    await gateway.ask("p/m")
    leaving = asyncio.create_task(gateway.ask("p/m"))
    await eventually(lambda: len(provider.requests) == 2)
    leaving.cancel()
    assert (await gateway.ask("p/m")).status == 200


async def test_a_turn_that_comes_as_its_request_is_cancelled_goes_to_the_next():
    queue = Queue()
    queue.limit = 1
    await queue.enter(0)
    second, third = (asyncio.create_task(queue.enter(arrival)) for arrival in (1, 2))
    await asyncio.sleep(0)
    queue.leave()
    second.cancel()
    await third
    assert (queue.running, queue.waiting) == (1, {})
