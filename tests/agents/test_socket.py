"""Codex over the Responses WebSocket, also while the gateway restarts."""

import asyncio
import signal

import pytest

from tests.agents.launchers import COMMAND, codex_on_socket, run_to_the_answer
from tests.agents.test_agents import CLIENTS, script
from tests.support.gateways import MODELS, eventually, free_port
from tests.support.replies import WIRES


def with_another_model(url, home):
    return codex_on_socket(url, home, "-m", "other-model")


LAUNCHERS = {"codex": with_another_model, "codex, default model": codex_on_socket}


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("name", LAUNCHERS)
async def test_a_tool_loop(serve, provider, tmp_path, name, wire):
    provider.play(script(*CLIENTS[name][2], is_signed=wire != "openai-chat"))
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"}, defaults={"keepalive": "100ms"})
    await run_to_the_answer(LAUNCHERS[name], gateway, tmp_path / "home")
    assert {(line.get("websocket"), line["outcome"]) for line in gateway.log_lines()} == {
        (True, "ok")
    }


async def test_a_tool_loop_across_a_restart(serve, provider, tmp_path):
    resume = tmp_path / "resume"
    command = f"until [ -e {resume} ]; do sleep 0.1; done; {COMMAND}"
    provider.play(script("exec_command", {"cmd": command, "yield_time_ms": 30000}))
    config = {
        "listen": f"127.0.0.1:{free_port()}",
        "models": {"*": f"anthropic/{MODELS['anthropic']}"},
    }
    first = await serve(process=True, **config)
    agent = asyncio.create_task(run_to_the_answer(with_another_model, first, tmp_path / "home"))
    await eventually(lambda: any(line.get("tools") for line in first.log_lines()), 60)
    first.process.send_signal(signal.SIGTERM)
    await first.process.wait()
    second = await serve(process=True, **config)
    resume.touch()
    await agent
    await eventually(second.log_lines)
    assert {(line.get("websocket"), line["outcome"]) for line in second.log_lines()} == {
        (True, "ok")
    }
