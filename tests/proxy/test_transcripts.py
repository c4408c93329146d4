"""Retries, commits and deadlines, second by second, on a fake clock."""

import asyncio

import pytest

from gateway.proxy.runtime import shutting_down
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import DONE, chunk, fragment

pytestmark = pytest.mark.looptime

HELLO = chunk(content="Hello")
GOOD = Raw([HELLO, chunk("stop"), DONE])
SILENT = Raw([HANG])


def answered(at):
    return [(at, "client: status 200"), (at, "client: text Hello"), (at, "client: finish stop")]


async def test_a_failure_goes_to_the_next_target_at_once_and_unseen(scripted):
    gateway = scripted({"one": [Raw([chunk(role="assistant"), 3, RESET])], "two": [GOOD]})
    assert await gateway.ask() == [(0, "ask one"), (3, "ask two"), *answered(3)]
    assert gateway.log_lines()[0]["failed"] == ["one/x:connection:200"]


async def test_after_content_a_failure_is_told_and_not_retried(scripted):
    gateway = scripted({"one": [Raw([HELLO, 3, RESET])], "two": [GOOD]})
    assert await gateway.ask() == [
        (0, "ask one"),
        (0, "client: status 200"),
        (0, "client: text Hello"),
        (3, "client: error upstream_disconnected"),
    ]


async def test_a_client_that_does_not_stream_has_seen_nothing_until_the_end(scripted):
    gateway = scripted({"one": [Raw([chunk(content="Lost"), 3, RESET])], "two": [GOOD]})
    assert await gateway.ask(stream=False) == [
        (0, "ask one"),
        (3, "ask two"),
        (3, "client: status 200"),
        (3, "client: text Hello, finish stop"),
    ]


async def test_a_held_call_is_not_content(scripted):
    gateway = scripted({"one": [Raw([fragment(0, "a", "now", "{"), 3, RESET])], "two": [GOOD]})
    assert await gateway.ask() == [(0, "ask one"), (3, "ask two"), *answered(3)]


async def test_keepalives_fix_the_status_but_still_allow_a_failover(scripted):
    gateway = scripted({"one": [SILENT], "two": [GOOD]}, keepalive=15, first_token_timeout=40)
    assert await gateway.ask() == [
        (0, "ask one"),
        (15, "client: status 200"),
        (15, "client: keep-alive"),
        (30, "client: keep-alive"),
        (40, "ask two"),
        (40, "client: text Hello"),
        (40, "client: finish stop"),
    ]


async def test_a_timeout_before_any_keepalive_has_its_own_status(scripted):
    gateway = scripted({"one": [SILENT]}, retries=0, first_token_timeout=10)
    assert await gateway.ask() == [
        (0, "ask one"),
        (10, "client: status 504"),
        (10, "client: error first_token_timeout"),
    ]


async def test_each_event_restarts_the_idle_limit_and_a_ping_does_not(scripted):
    reply = Raw([HELLO, 8, HELLO, 8, b": ping\n\n", HANG])
    gateway = scripted({"one": [reply]}, idle_timeout=10)
    assert await gateway.ask() == [
        (0, "ask one"),
        (0, "client: status 200"),
        (0, "client: text Hello"),
        (8, "client: text Hello"),
        (18, "client: error idle_timeout"),
    ]


async def test_the_time_that_a_client_takes_to_read_is_not_the_providers(scripted):
    gateway = scripted({"one": [Raw([HELLO, HELLO, chunk("stop"), DONE])]}, idle_timeout=10)
    assert await gateway.ask(read_seconds=60) == [
        (0, "ask one"),
        (0, "client: status 200"),
        (0, "client: text Hello"),
        (60, "client: text Hello"),
        (120, "client: finish stop"),
    ]


async def test_a_provider_that_stays_open_after_its_finish_gets_two_seconds(scripted):
    gateway = scripted({"one": [Raw([HELLO, chunk("stop"), HANG])]})
    assert (await gateway.ask())[-1] == (2, "client: finish stop")


async def test_a_refused_key_gives_way_to_another_and_then_rests(scripted):
    gateway = scripted({"one": [failure(401), GOOD]}, keys=["key-a", "key-b"])
    (_, refused), (at, accepted), *rest = await gateway.ask()
    assert {refused, accepted} == {"ask one with key-a", "ask one with key-b"}
    assert (at, rest) == (0, answered(0))
    assert await gateway.ask() == [(0, accepted), *answered(0)]


async def test_retries_begin_once_every_target_has_failed_and_then_wait(scripted):
    gateway = scripted({"one": [failure(500)], "two": [failure(503, code="down")]}, retries=2)
    times, steps = zip(*await gateway.ask(), strict=True)
    assert steps == (
        "ask one",
        "ask two",
        "ask one",
        "ask two",
        "client: status 503",
        "client: error down",
    )
    assert times[:2] == (0, 0)
    assert 0.125 <= times[2] <= 0.25
    assert 0.25 <= times[3] - times[2] <= 0.501


async def test_a_retry_waits_for_the_providers_hint(scripted):
    gateway = scripted({"one": [failure(429, headers={"retry-after": "5"}), GOOD]})
    _, (at, second), *_ = await gateway.ask()
    assert second == "ask one"
    assert 5 <= at <= 5.5


async def test_a_hint_past_the_longest_wait_is_told_at_once(scripted):
    gateway = scripted({"one": [failure(429, headers={"retry-after": "60"})]}, max_retry_wait=20)
    assert await gateway.ask() == [
        (0, "ask one"),
        (0, "client: status 429"),
        (0, "client: error rate_limit_exceeded"),
    ]


async def test_draining_interrupts_a_stream_with_an_error(scripted):
    gateway = scripted({"one": [Raw([HELLO, HANG])], "two": [GOOD]})
    request = asyncio.create_task(gateway.ask())
    await asyncio.sleep(5)
    (deadlines,) = gateway.runtime.open_requests
    deadlines.interrupt(shutting_down())
    assert (await request)[-1] == (5, "client: error shutting_down")


async def test_a_client_that_leaves_frees_its_place_and_is_logged(scripted):
    gateway = scripted({"one": [SILENT]})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(gateway.ask(), 5)
    (line,) = gateway.log_lines()
    assert (line["outcome"], line["status"]) == ("cancelled", 499)
    assert not gateway.runtime.open_requests
    assert not gateway.runtime.health.in_flight


async def leave_after(gateway, seconds):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(gateway.ask(), seconds)


async def test_clients_that_give_up_on_a_silent_target_open_its_breaker(scripted):
    gateway = scripted({"one": [SILENT], "two": [GOOD]}, stalled_after=20, breaker_failures=2)
    for seconds in (19, 19, 21, 21):
        await leave_after(gateway, seconds)
    assert (await gateway.ask())[0] == (0, "ask two")


async def test_they_do_not_while_it_answers_others(scripted):
    slow = Raw([*[HELLO, 5] * 10, chunk("stop"), DONE])
    gateway = scripted({"one": [slow, SILENT], "two": [GOOD]}, stalled_after=20, breaker_failures=1)
    served = asyncio.create_task(gateway.ask())
    await asyncio.sleep(1)
    await leave_after(gateway, 30)
    assert gateway.runtime.health.is_up("one/x")
    await served


async def test_with_every_breaker_open_a_target_that_is_well_again_is_found(scripted):
    gateway = scripted(
        {"one": [failure(503)], "two": [failure(503), GOOD]}, retries=0, breaker_failures=1
    )
    await gateway.ask()
    assert await gateway.ask() == [(0, "ask one"), (0, "ask two"), *answered(0)]


async def test_a_target_counts_as_up_again_when_no_request_comes_to_probe_it(scripted):
    gateway = scripted({"one": [failure(503)]}, retries=0, breaker_failures=1, breaker_cooldown=30)
    await gateway.ask()
    for seconds, up in ((59, b"0.0"), (2, b"1.0")):
        await asyncio.sleep(seconds)
        await gateway.runtime.refresh_gauges()
        assert (
            b'gateway_target_up{model="x",provider="one"} ' + up
            in gateway.runtime.telemetry.metrics.render("")[0]
        )


async def test_a_provider_that_says_not_to_retry_is_obeyed(scripted):
    gateway = scripted({"one": [failure(500, code="no", headers={"x-should-retry": "false"})]})
    assert await gateway.ask() == [
        (0, "ask one"),
        (0, "client: status 500"),
        (0, "client: error no"),
    ]


@pytest.mark.parametrize("seconds", [0.2, 0.7, 1, 1.3, 7.77])
async def test_a_deadline_is_kept_exactly(scripted, seconds):
    gateway = scripted({"one": [SILENT], "two": [GOOD]}, first_token_timeout=seconds)
    assert await gateway.ask() == [(0, "ask one"), (seconds, "ask two"), *answered(seconds)]


async def test_deadlines_are_kept_after_a_time_with_no_request(scripted):
    gateway = scripted({"one": [GOOD, SILENT], "two": [GOOD]}, first_token_timeout=5)
    await gateway.ask()
    await asyncio.sleep(60.1)
    assert await gateway.ask() == [(0, "ask one"), (5, "ask two"), *answered(5)]
