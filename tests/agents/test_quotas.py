"""Coding agents stop on a spent budget, and wait on a rate limit."""

import asyncio
import time

import pytest

from tests.agents.launchers import ANSWER, claude_code, codex, run_client, run_to_the_answer
from tests.support.replies import Turn

each_agent = pytest.mark.parametrize("launch", [codex, claude_code])
MODELS = {"*": "openai-chat/some-model"}


@each_agent
async def test_an_agent_stops_on_a_spent_budget(serve, tmp_path, launch):
    gateway = await serve(models=MODELS, quota={"budget": "1/month"}, prices={"*": {"request": 1}})
    await gateway.ask()
    status, out, errors = await run_client(launch, gateway, tmp_path / "home")
    assert status != 0 and any(word in (out + errors).lower() for word in ("quota", "budget"))
    assert [line["outcome"] for line in gateway.log_lines()] == ["ok", "quota"]


@each_agent
async def test_an_agent_waits_on_a_rate_limit(serve, provider, tmp_path, launch):
    provider.play(Turn(ANSWER))
    gateway = await serve(models=MODELS, quota={"requests": "3/min"})
    await asyncio.sleep((40 - time.time()) % 60)  # the limit then starts again in 20 s
    for _ in range(3):
        await gateway.ask()
    await run_to_the_answer(launch, gateway, tmp_path / "home")
    assert [line["outcome"] for line in gateway.log_lines()][3:] == ["rate_limit", "ok"]
