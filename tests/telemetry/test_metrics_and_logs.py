import asyncio
import os
import shutil
import subprocess

import pytest

from gateway.telemetry import metrics
from tests.support.clock import fake_clock
from tests.support.gateways import Process, every_wire, free_port
from tests.support.provider import Raw, failure
from tests.support.replies import DONE, Turn, chunk, fragment

TOOLS = [{"type": "function", "function": {"name": "now"}}]
REPAIRED = Raw([fragment(None, "a", "now", "{}"), chunk("stop"), DONE])


async def test_a_request_is_counted_and_logged(serve, provider):
    gateway = await serve(defaults={"retries": 1})
    provider.play(failure(500), Turn("A secret answer.", calls=[("a", "now", "")]))
    question = [{"role": "user", "content": "A secret question."}]
    reply = await gateway.ask(
        "anthropic", {"x-request-id": "mine-1"}, messages=question, stream=True, seed=1, tools=TOOLS
    )
    target = {"provider": "anthropic", "model": "claude-sonnet-4-5"}
    routed = {"route": "anthropic", **target}
    expected = [
        ("gateway_requests_total", {**routed, "dialect": "openai-chat", "outcome": "ok", "code": "200"}, 1),
        ("gateway_active_requests", {"route": "anthropic"}, 0),
        ("gateway_upstream_attempts_total", {**target, "outcome": "upstream_error"}, 1),
        ("gateway_upstream_attempts_total", {**target, "outcome": "ok"}, 1),
        ("gateway_target_up", target, 1),
        ("gateway_tokens_total", {**routed, "client": "", "type": "cache_read"}, 60),
        ("gateway_tokens_total", {**routed, "client": "", "type": "reasoning"}, 10),
        ("gateway_tool_calls_total", {**target, "outcome": "clean"}, 1),
        ("gateway_losses_total", {"provider": "anthropic", "kind": "setting_dropped"}, 2),
        ("gen_ai_server_request_duration_seconds_count", routed, 1),
        ("gen_ai_server_time_to_first_token_seconds_bucket", {**routed, "le": "1200.0"}, 1),
        ("gen_ai_server_time_per_output_token_seconds_count", routed, 1),
    ]  # fmt: skip
    samples = [(s.name, s.labels, s.value) for s in await gateway.samples()]
    assert [sample for sample in expected if sample not in samples] == []
    (line,) = gateway.log_lines()
    assert reply.headers["x-request-id"] == line["id"] == "mine-1" and "secret" not in str(line)
    assert (
        line.items()
        >= {
            "route": "anthropic",
            "target": "anthropic/claude-sonnet-4-5",
            "attempts": 2,
            "failed": ["anthropic/claude-sonnet-4-5:upstream_error:500"],
            "outcome": "ok",
            "tokens": {"input": 100, "output": 30, "cache_read": 60, "reasoning": 10},
            "losses": {"setting_dropped": 1},
            "dropped": ["seed"],
        }.items()
    )
    assert 0 <= line["first_token_ms"] <= line["duration_ms"]


async def test_repairs_are_counted_and_logged_by_name(gateway, provider):
    provider.play(REPAIRED)
    await gateway.ask(tools=TOOLS)
    assert gateway.log_lines()[0]["repairs"] == {"index_missing": 1, "finish_corrected": 1}
    assert (
        await gateway.metric("gateway_repairs_total", provider="openai-chat", kind="index_missing")
        == 1
    )
    assert await gateway.metric("gateway_tool_calls_total", outcome="repaired") == 1


async def test_made_up_model_names_leave_the_number_of_series_bounded(serve, provider, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_WILDCARD_MODELS", 10)
    gateway = await serve(
        models={"yes-*": "openai-chat/*", "no-*": "openai-chat/*"}, log={"level": "error"}
    )
    provider.play(lambda request: Turn("Hi.") if b"yes-" in request.data else failure(404))

    async def series_after(numbers):
        async def ask(start):
            for number in numbers[start::8]:
                await gateway.ask(f"{('yes-', 'no-', 'unknown-', 'gemini/')[number % 4]}{number}")

        await asyncio.gather(*map(ask, range(8)))
        return await gateway.samples()

    early, late = await series_after(range(100)), await series_after(range(100, 500))
    models = {sample.labels.get("model") for sample in late} - {None, "", "other"}
    assert len(early) == len(late) and len(models) == 10
    assert all(model.startswith("yes-") for model in models)


async def test_both_formats_are_served_on_the_admin_port_and_the_api_is_not(serve):
    address = f"127.0.0.1:{free_port()}"
    gateway = await serve(admin_listen=address)
    headers = {"accept": "application/openmetrics-text; version=1.0.0"}
    async with gateway.http.get(f"http://{address}/metrics", headers=headers) as reply:
        assert "openmetrics" in reply.content_type and (await reply.text()).endswith("# EOF\n")
    async with gateway.http.post(f"http://{address}/v1/chat/completions", json={}) as reply:
        assert reply.status == 404


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
async def test_promtool_accepts_the_metrics(gateway, provider):
    provider.play(REPAIRED, Turn("Hi."))
    await gateway.ask(stream=True, logit_bias={"1": 1})
    await gateway.ask('gemini/"quoted\\', stream=True, logit_bias={"1": 1})
    checked = subprocess.run(
        ["promtool", "check", "metrics"],
        input=await gateway.metrics_text(),
        text=True,
        capture_output=True,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


async def test_a_text_log_keeps_a_clients_text_on_one_line(serve):
    gateway = await serve(log={"format": "text"})
    await gateway.ask("anthropic", **{"odd\nfield\x1b\u2028": 1})
    gateway.runtime.telemetry.logs.drain()
    (line,) = gateway.log_file.read_text().splitlines()
    assert " info    request id=req_" in line and "outcome=ok" in line and line.isprintable()


async def test_a_stalled_log_reader_does_not_stall_requests(provider, tmp_path):
    unread, log = os.pipe()
    gateway = await Process(tmp_path, every_wire(provider.url)).start(log=log)
    try:
        fields = {f"{number:064}": 1 for number in range(16)}  # each is named in the line

        async def fill():
            while not await gateway.metric("gateway_telemetry_dropped_total", kind="log"):
                for _ in range(100):
                    assert (await gateway.ask("anthropic", **fields)).status == 200

        await asyncio.wait_for(asyncio.gather(*(fill() for _ in range(4))), 120)
    finally:
        await gateway.stop()
        os.close(unread)
        os.close(log)


@fake_clock
async def test_the_gauge_of_an_open_breaker_recovers_with_no_request(serve, provider):
    gateway = await serve(defaults={"breaker_failures": 1, "breaker_cooldown": "3s"})
    gateway.runtime.health.now = asyncio.get_running_loop().time
    provider.play(failure(500))
    await gateway.ask()

    async def is_up():
        return await gateway.metric("gateway_target_up", provider="openai-chat")

    assert not await is_up()
    await asyncio.sleep(7)
    assert await is_up()


async def test_the_passthrough_provider_is_down_while_its_breaker_is_open(serve, provider):
    gateway = await serve(passthrough_provider="openai-chat", defaults={"breaker_failures": 1})
    provider.play(failure(503))
    await gateway.http.get(gateway.url + "/v1/files")
    down = [
        s.labels for s in await gateway.samples() if s.name == "gateway_target_up" and not s.value
    ]
    assert down == [{"provider": "openai-chat", "model": ""}]
