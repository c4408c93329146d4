import asyncio
import json
import os
import signal

import aiohttp
import pytest

from gateway.config.document import ConfigError
from tests.support.gateways import QUESTION, Process, eventually, every_wire, free_port
from tests.support.provider import HANG, Raw
from tests.support.replies import DONE, Turn, chunk


async def status_of(gateway, url):
    async with gateway.http.get(url) as reply:
        return reply.status


async def reloads(gateway, outcome, count):
    async def reached():
        return await gateway.metric("gateway_config_reloads_total", outcome=outcome) >= count

    await eventually(reached)


async def test_sigterm_lets_streams_finish_and_tells_those_that_are_left(serve, provider):
    admin = f"127.0.0.1:{free_port()}"
    gateway = await serve(process=True, drain_timeout="1500ms", admin_listen=admin)
    go_on = asyncio.Event()
    provider.play(
        Raw([chunk(content="a"), go_on, chunk("stop"), DONE]), Raw([chunk(content="b"), HANG])
    )
    async with gateway.chat(stream=True) as finishing, gateway.chat(stream=True) as endless:
        assert await status_of(gateway, f"http://{admin}/readyz") == 200
        gateway.process.send_signal(signal.SIGTERM)

        async def unready():
            return await status_of(gateway, f"http://{admin}/readyz") == 503

        await eventually(unready)
        assert await status_of(gateway, gateway.url + "/healthz") == 200
        assert (await gateway.ask()).status == 503
        go_on.set()
        assert (await finishing.text()).endswith("[DONE]\n\n")
        assert "shutting_down" in await endless.text()
    assert await gateway.process.wait() == 0
    assert sorted(line["outcome"] for line in gateway.log_lines()) == [
        "ok",
        "unavailable",
        "unavailable",
    ]


async def test_a_reload_cuts_no_stream_and_a_bad_file_keeps_the_old_config(serve, provider):
    gateway, go_on = await serve(process=True), asyncio.Event()
    provider.play(Raw([chunk(content="a"), go_on, chunk("stop"), DONE]), Turn("Hi."))
    async with gateway.chat(stream=True) as stream:
        gateway.write_config(every_wire(provider.url, models={"new": "gemini/x"}))
        gateway.process.send_signal(signal.SIGHUP)
        await reloads(gateway, "ok", 1)
        assert [(await gateway.ask(model)).status for model in ("new", "gemini")] == [200, 404]
        go_on.set()
        assert (await stream.text()).endswith("[DONE]\n\n")
    for number, text in enumerate(["modles: {}", "", "listen: 127.0.0.1:1"], 1):
        gateway.config_file.write_text(text)
        gateway.process.send_signal(signal.SIGHUP)
        await reloads(gateway, "failed", number)
        assert (await gateway.ask("new")).status == 200
    await eventually(lambda: gateway.log_lines("config_reload_failed"))
    assert "Did you mean 'models'?" in gateway.log_lines("config_reload_failed")[0]["error"]


async def test_a_key_file_is_read_again_after_a_kubernetes_style_swap(serve, provider, tmp_path):
    def publish(version):
        (tmp_path / version).mkdir()
        (tmp_path / version / "key").write_text(f"key-{version}\n")
        (tmp_path / "..next").symlink_to(version)
        os.replace(tmp_path / "..next", tmp_path / "..data")

    publish("one")
    (tmp_path / "key").symlink_to("..data/key")
    providers = {"p": {"base_url": provider.url, "api_key_file": str(tmp_path / "key")}}
    gateway = await serve(process=True, providers=providers, models={})
    await gateway.ask("p/m")
    publish("two")
    await reloads(gateway, "ok", 1)
    await gateway.ask("p/m")
    assert [r.headers["authorization"] for r in provider.requests] == [
        "Bearer key-one",
        "Bearer key-two",
    ]


async def test_a_port_in_use_is_a_one_line_error(provider, tmp_path):
    second = Process(tmp_path, {"listen": provider.url.removeprefix("http://")})
    with pytest.raises(AssertionError):
        await second.start()
    assert await second.process.wait() == 1
    await second.stop()
    (line,) = second.log_file.read_text().splitlines()
    assert line.startswith("gateway: cannot listen on 127.0.0.1:") and "in use" in line


async def test_a_unix_socket(serve, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("u") / "s")
    await serve(listen=f"unix:{path}")
    async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as client:
        body = json.dumps({"model": "gemini", "messages": QUESTION})
        assert (await client.post("http://any/v1/chat/completions", data=body)).status == 200
    with pytest.raises(ConfigError, match="in use"):
        await serve(listen=f"unix:{path}")
