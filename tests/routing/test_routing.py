import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from gateway.config.load import load
from gateway.core.errors import Fault, GatewayError
from gateway.pipeline.endings import Failed
from gateway.routing.balance import Conversation, order_targets
from gateway.routing.health import Health
from gateway.routing.plan import Plan
from gateway.routing.retry import retry
from gateway.routing.table import RouteTable

CONFIG = """
providers: {a: {base_url: "http://a"}, b: {base_url: "http://b"}}
models:
  "gpt-*": a/*
  gpt-exact: b/one
  "*-mini": b/small-*
  b/taken: a/two
  pool: {strategy: weighted, targets: [{to: a/x, weight: 3}, b/x]}
  patient: {targets: [a/x], retries: 6, max_retry_wait: 2s}
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    return RouteTable(load(str(tmp_path / "c.yaml"), environ={}))


@pytest.mark.parametrize(
    ("name", "label", "target"),
    [
        ("gpt-exact", "gpt-exact", "b/one"),
        ("gpt-5-mini", "gpt-*", "a/gpt-5-mini"),
        ("o4-mini", "*-mini", "b/small-o4-mini"),
        ("b/taken", "b/taken", "a/two"),
        ("b/org/model:7b", "b/*", "b/org/model:7b"),
    ],
)
def test_an_exact_name_wins_then_patterns_in_order_then_provider_and_model(
    table, name, label, target
):
    route = table.find(name)
    assert (route.label, route.targets[0].name) == (label, target)


@pytest.mark.parametrize("name", ["c/x", "a/", "a/..", "..", "gpt-\r\nx: y", "gpt-" + "x" * 600])
def test_other_names_are_refused(table, name):
    with pytest.raises(GatewayError):
        table.find(name)


def test_weights_set_the_share_of_conversations(table):
    route = table.find("pool")
    firsts = Counter(order_targets(route, Conversation(b"%d" % n), {})[0].name for n in range(4000))
    assert firsts["a/x"] == pytest.approx(3000, abs=100)


async def waits_after(table, error):
    """The waits between the attempts of a request whose every attempt ends in this error."""
    route, clock = table.find("patient"), asyncio.get_running_loop().time
    plan, times = Plan(route, Health(clock), Conversation(b"")), []

    async def attempt():
        times.append(clock())
        plan.advance(error, replayed_state=False)
        return Failed(error=error)

    ending = await retry(attempt, await attempt(), plan, route.options, lambda: True)
    assert ending.error is error
    return [round(later - earlier, 6) for earlier, later in pairwise(times)]


@pytest.mark.looptime
async def test_waits_double_with_jitter_up_to_the_cap(table):
    error = GatewayError(Fault.UPSTREAM, 500, "")
    waits = await waits_after(table, error)
    assert len(waits) == 6 and waits != await waits_after(table, error)
    assert all(min(2, 0.125 * 2**n) <= wait <= min(2, 0.25 * 2**n) for n, wait in enumerate(waits))


@pytest.mark.looptime
async def test_a_providers_hint_is_waited_for(table):
    assert (
        min(await waits_after(table, GatewayError(Fault.RATE_LIMIT, 429, "", retry_after=1.5)))
        >= 1.5
    )


def test_only_one_request_probes_an_open_breaker(table):
    clock, options = [0], table.find("pool").options
    health = Health(lambda: clock[0])
    for _ in range(options.breaker_failures):
        health.failed("a/x", options)
    clock[0] = options.breaker_cooldown
    assert health.admits("a/x")
    health.begin("a/x", options)
    assert not health.admits("a/x")
