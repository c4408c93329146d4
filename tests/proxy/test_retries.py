import json

import pytest

from tests.support.clock import fake_clock
from tests.support.gateways import eventually, free_port
from tests.support.provider import HANG, RESET, Raw, failure
from tests.support.replies import DONE, Turn, chunk, event

GOOD = Turn("Good.", calls=[("a", "now", {})])
ROLE = chunk(role="assistant")
TRANSIENT = {
    "reset": Raw([], before=RESET),
    "no answer": Raw([], before=HANG),
    "408": failure(408),
    "429": failure(429),
    "500": failure(500),
    "529": failure(529),
    "error in a 200": Raw([ROLE, event({"error": {"message": "x"}})]),
    "dies before content": Raw([ROLE, 0.01, RESET]),
    "web page": Raw([b"<html>"]),
    "held broken call": Turn(calls=[("bad", "now", '{"a": ')]),
}


@pytest.fixture
async def pair(serve, provider, new_provider):
    """A route `m` to `provider` and then to a second one, which it returns with the gateway."""

    async def start(keys="key-a", route=None, **defaults):
        second = await new_provider(GOOD)
        providers = {
            "one": {"base_url": provider.url, "api_key": keys},
            "two": {"base_url": second.url},
        }
        models = {"m": {"targets": ["one/x", "two/y"], **(route or {})}, "alone": "one/x"}
        return await serve(providers=providers, models=models, defaults=defaults), second

    return start


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("case", TRANSIENT)
@fake_clock
async def test_a_failure_before_content_is_retried_unseen(serve, provider, case, stream):
    patience = "300ms" if case == "no answer" else "1m"
    gateway = await serve(defaults={"retries": 1, "first_token_timeout": patience})
    provider.play(TRANSIENT[case], GOOD)
    reply = await gateway.ask(stream=stream)
    assert (reply.status, reply.headers["x-gateway-attempts"]) == (200, "2")
    assert "error" not in reply.data and "bad" not in reply.data
    assert reply.data.count('"assistant"') == reply.data.count('"name":"now"') == 1


async def test_nothing_is_retried_once_content_has_gone_out(pair, provider):
    gateway, second = await pair(retries=3)
    provider.play(Raw([chunk(content="Half"), 0.01, RESET]))
    reply = await gateway.ask("m", stream=True)
    assert reply.data.count("Half") == 1 and "upstream_disconnected" in reply.data
    assert (len(provider.requests), len(second.requests)) == (1, 0) and "[DONE]" not in reply.data


async def test_retries_and_fallbacks_share_one_budget_and_the_last_error_is_kept(pair, provider):
    gateway, second = await pair(retries=1)
    provider.play(
        failure(500), failure(429, "Later.", {"retry-after": "7", "x-ratelimit-limit": "5"})
    )
    second.play(failure(503))
    reply = await gateway.ask("m")
    assert (len(provider.requests), len(second.requests)) == (2, 1)
    assert (reply.status, json.loads(reply.data)["error"]["message"]) == (429, "Later.")
    assert (reply.headers["retry-after"], reply.headers["x-ratelimit-limit"]) == ("7", "5")


async def test_the_next_target_is_preferred_to_waiting(pair, provider):
    gateway, _ = await pair(retries=2, max_retry_wait="1h")
    provider.play(failure(429, headers={"retry-after": "600"}))
    for attempts in "21":  # the second request does not ask the resting key at all
        reply = await gateway.ask("m")
        assert (reply.headers["x-gateway-target"], reply.headers["x-gateway-attempts"]) == (
            "two/y",
            attempts,
        )


async def test_a_hint_past_the_cap_goes_to_the_client_at_once(pair, provider):
    gateway, _ = await pair(retries=2)
    provider.play(failure(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}))
    assert (await gateway.ask("alone")).status == 429 and len(provider.requests) == 1


async def test_a_refused_connection_falls_back(serve, provider):
    providers = {
        "down": {"base_url": f"http://127.0.0.1:{free_port()}"},
        "up": {"base_url": provider.url},
    }
    gateway = await serve(providers=providers, models={"m": ["down/x", "up/x"]})
    assert (await gateway.ask("m")).status == 200
    reply = await gateway.ask("down/x")
    assert reply.status == 502 and "Connection refused" in reply.data


async def test_the_clients_own_400_goes_back_at_once_but_an_overflow_falls_back(pair, provider):
    gateway, second = await pair(retries=2)
    provider.play(failure(400, "Bad field."), failure(400, code="context_length_exceeded"))
    assert (await gateway.ask("m")).status == 400 and not second.requests
    assert (await gateway.ask("m")).status == 200
    second.play(failure(503))
    assert "context_length_exceeded" in (await gateway.ask("m")).data


@pytest.mark.parametrize(
    "refusal", [failure(401), failure(429, code="insufficient_quota"), failure(429)]
)
async def test_a_refused_key_moves_on_to_another_and_then_rests(pair, provider, refusal):
    gateway, second = await pair(keys=["key-a", "key-b"])
    provider.play(refusal, GOOD)
    for _ in range(3):
        assert (await gateway.ask("m")).status == 200
    bad, *later = (request.headers["authorization"] for request in provider.requests)
    assert len(later) == 3 and bad not in later and not second.requests


async def test_a_spent_quota_is_not_retried_with_the_same_key(pair, provider):
    gateway, _ = await pair(retries=2)
    provider.play(failure(429, code="insufficient_quota"))
    for asked in (1, 2):  # and though its only key rests, the target is still tried
        reply = await gateway.ask("alone")
        assert (len(provider.requests), reply.headers["x-should-retry"]) == (asked, "false")


async def test_a_breaker_opens_probes_and_closes(pair, provider):
    gateway, _ = await pair(breaker_failures=2, breaker_cooldown="1h")
    clock = [0]
    gateway.runtime.health.now = lambda: clock[0]

    async def attempts_and_gauge():
        reply = await gateway.ask("m")
        return reply.headers["x-gateway-attempts"], await gateway.metric(
            "gateway_target_up", provider="one"
        )

    provider.play(failure(500))
    assert [await attempts_and_gauge() for _ in range(3)] == [("2", 1), ("2", 0), ("1", 0)]
    assert (await gateway.ask("alone")).status == 500 and len(provider.requests) == 3
    clock[0] += 3601
    assert [await attempts_and_gauge() for _ in range(2)] == [("2", 0), ("1", 0)]
    clock[0] += 3601
    provider.play(GOOD)
    assert await attempts_and_gauge() == ("1", 1)


async def test_a_conversation_keeps_its_target_and_key_on_every_replica(serve, provider):
    config = {
        "providers": {"p": {"base_url": provider.url, "api_key": ["key-a", "key-b"]}},
        "models": {"m": {"strategy": "weighted", "targets": ["p/x", "p/y"]}},
    }
    replicas, chosen = [await serve(**config), await serve(process=True, **config)], set()
    for number in range(24):
        first = [{"role": "user", "content": f"Task {number}"}]
        later = [
            *first,
            {"role": "assistant", "content": "Ok."},
            {"role": "user", "content": "More."},
        ]
        for replica, messages in zip(replicas, (first, later), strict=True):
            await replica.ask("m", messages=messages)
        places = {(r.body["model"], r.headers["authorization"]) for r in provider.requests[-2:]}
        assert len(places) == 1
        chosen |= places
    assert len(chosen) == 4


async def test_least_busy_avoids_a_target_with_an_open_stream(pair, provider):
    gateway, second = await pair(route={"strategy": "least_busy"})
    for upstream in (provider, second):
        upstream.play(lambda r: Raw([chunk(content="a"), HANG if r.streams else DONE]))
    async with gateway.chat("m", stream=True) as busy:
        others = {(await gateway.ask("m")).headers["x-gateway-target"] for _ in range(4)}
        assert others == {"one/x", "two/y"} - {busy.headers["x-gateway-target"]}
    await eventually(lambda: not gateway.runtime.health.in_flight)
