"""Runs the recipes of docs/recipes.md as they are written, with a scripted provider behind them."""

import asyncio
import json
import sys

import pytest

from tests.support.conversations import CONVERSATIONS
from tests.support.installs import clean_environment
from tests.support.provider import Raw, failure
from tests.support.recipes import KEYS, blocks, serve_recipe
from tests.support.replies import CHAT_USAGE, Turn, completion


async def output_of(command, text, gateway):
    process = await asyncio.create_subprocess_exec(
        *command,
        text.replace("http://127.0.0.1:8484", gateway.url),
        stdout=asyncio.subprocess.PIPE,
        env=clean_environment(gateway.folder, **KEYS),
    )
    return (await process.communicate())[0].decode()


async def test_an_application_falls_back(serve, provider):
    gateway = await serve_recipe("An application", serve, provider)
    provider.play(failure(503), Turn("Hello from Claude."))
    (code,) = blocks("An application", "python")
    assert await output_of([sys.executable, "-c"], code, gateway) == "Hello from Claude.\n"
    assert [request.wire for request in provider.requests] == ["openai-chat", "anthropic"]


@pytest.mark.parametrize("dialect", ["anthropic", "openai-responses"])
async def test_an_agent_gets_a_call_from_a_local_model_with_no_tools(serve, provider, dialect):
    def local_model(request):
        if request.path.endswith("/api/show"):
            return failure(404)
        if request.body.get("tools"):
            return failure(400, "qwen3-coder does not support tools")
        return Turn('<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>')

    gateway = await serve_recipe("Claude Code", serve, provider)
    provider.play(local_model)
    got = await CONVERSATIONS[dialect]().turn(gateway.url, "any-name", stream=True)
    assert got.calls == [("weather", {"city": "Oslo"})]


async def test_a_team_member_is_held_to_a_list_and_a_budget(serve, provider):
    gateway = await serve_recipe("A team", serve, provider)
    dear = {**CHAT_USAGE, "completion_tokens": 100_000}
    provider.play(Raw([completion({"role": "assistant", "content": "Hello."}, usage=dear)]))
    ana, bo = ({"authorization": f"Bearer {KEYS[name]}"} for name in ("ANA_KEY", "BO_KEY"))
    asked = [("openai/o3", bo), ("smart", bo), ("smart", bo), ("smart", bo), ("smart", ana)]
    assert [(await gateway.ask(*each)).status for each in asked] == [403, 200, 200, 429, 200]
    (command,) = blocks("A team", "sh")
    (budget,) = json.loads(await output_of(["sh", "-c"], command, gateway))["limits"]
    assert (budget["limit"], budget["remaining"]) == (5, 0)
