"""Real clients, each against a scripted provider of another wire. Run `make test-agents`.

The provider asks for one tool call, and answers only once it has the call's real result, its own
call id and its own signature.
"""

import json

import pytest

from tests.agents.launchers import (
    ANSWER,
    COMMAND,
    TOKEN,
    ai_sdk,
    claude_code,
    codex,
    framework,
    gemini_cli,
    opencode,
    run_to_the_answer,
)
from tests.support.gateways import MODELS
from tests.support.provider import Raw, failure
from tests.support.replies import Turn, frames

SIGNATURE = "c2lnbmVk" + "".join(f"{number:04x}" for number in range(0, 60000, 151))
UPSTREAMS = ("anthropic", "gemini", "openai-responses")


def script(tool, arguments, is_signed=True):
    def answer(request):
        sent = request.data.decode()
        if f'"{tool}"' not in sent:  # a side request, such as for a title
            return Turn('{"title": "Test"}')
        if TOKEN not in sent and "own_call_1" not in sent:
            turn = Turn(
                "Running it.", "A tool is needed.", SIGNATURE, [("own_call_1", tool, arguments)]
            )
            # The pause lets keep-alives through, while the call is held.
            *events, last = frames(request.wire, turn, request.streams)
            return Raw([*events, 0.3, last], before=0.3)
        needs = (TOKEN, SIGNATURE if is_signed else "", '"own_call_1"')
        missing = [need for need in needs if need not in sent]
        if missing or "gwCarry" in sent:
            return failure(400, f"The second request lacks {[need[:20] for need in missing]}.")
        return Turn(ANSWER, piece=99)

    return answer


GET_TOKEN = ("get_token", {"city": "Oslo"})
JAVASCRIPT = f"text(JSON.stringify(await tools.exec_command({json.dumps({'cmd': COMMAND})})))"
# How to start it, its dialect, and the call that it is asked to run.
CLIENTS = {
    "codex": (lambda *a: codex(*a, "-m", "other-model"), "openai-responses", ("exec_command", {"cmd": COMMAND})),
    "codex, default model": (codex, "openai-responses", ("exec", {"input": JAVASCRIPT})),
    "claude code": (claude_code, "anthropic", ("Bash", {"command": COMMAND})),
    "gemini cli": (gemini_cli, "gemini", ("read_file", {"file_path": "token.txt"})),
    "opencode": (opencode, "openai-chat", ("bash", {"command": COMMAND, "description": "Echo"})),
    "agents sdk": (framework("agents-sdk"), "openai-responses", GET_TOKEN),
    "langchain": (framework("langchain"), "openai-chat", GET_TOKEN),
    "langchain, responses": (framework("langchain:responses"), "openai-responses", GET_TOKEN),
    "pydantic-ai, responses": (framework("pydantic-ai:openai"), "openai-responses", GET_TOKEN),
    "pydantic-ai, chat": (framework("pydantic-ai:openai-chat"), "openai-chat", GET_TOKEN),
    "pydantic-ai, messages": (framework("pydantic-ai:anthropic"), "anthropic", GET_TOKEN),
    "pydantic-ai, gemini": (framework("pydantic-ai:google"), "gemini", GET_TOKEN),
    "ai sdk, responses": (ai_sdk("responses"), "openai-responses", GET_TOKEN),
    "ai sdk, chat": (ai_sdk("chat"), "openai-chat", GET_TOKEN),
    "ai sdk, messages": (ai_sdk("anthropic"), "anthropic", GET_TOKEN),
    "ai sdk, gemini": (ai_sdk("google"), "gemini", GET_TOKEN),
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "wire"),
    [
        (name, wire)
        for name in CLIENTS
        for wire in [w for w in UPSTREAMS if w != CLIENTS[name][1]][:2]
    ],
)
async def test_a_tool_loop(serve, provider, tmp_path, name, wire):
    launch, dialect, call = CLIENTS[name]
    provider.play(script(*call))
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"}, defaults={"keepalive": "100ms"})
    await run_to_the_answer(launch, gateway, tmp_path / "home")
    assert {(line["dialect"], line["outcome"]) for line in gateway.log_lines()} == {(dialect, "ok")}


@pytest.mark.parametrize("wire", ["gemini", "openai-responses"])
async def test_the_tool_runner_sends_its_whole_history_once_its_thread_is_refused(
    serve, provider, tmp_path, wire
):
    provider.play(script(*GET_TOKEN))
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"})
    await run_to_the_answer(framework("tool-runner"), gateway, tmp_path / "home")
    assert [line["status"] for line in gateway.log_lines()] == [200, 400, 200]
    assert b"Get it." in provider.last.data


def delegation(request):
    """The main agent starts a second one and waits. Each goes on only once it has the other's word."""
    sent, task, report = request.data.decode(), "Look up the port.", "The port is 8123."
    if "own_spawn" not in sent and "Get it." in sent:
        arguments = {"task_name": "port", "message": task, "fork_turns": "none"}
        return Turn(calls=[("own_spawn", "collaboration__spawn_agent", arguments)])
    if "own_spawn" not in sent:
        return Turn(report) if task in sent else failure(400, "The sub-agent has no task.")
    if report in sent:
        return Turn(ANSWER)
    if "own_wait" in sent:
        return failure(400, "The sub-agent's report did not arrive.")
    return Turn(calls=[("own_wait", "collaboration__wait_agent", {"timeout_ms": 30000})])


@pytest.mark.parametrize("wire", ["openai-chat", "anthropic"])
async def test_a_codex_sub_agent_gets_its_task_and_reports_back(serve, provider, tmp_path, wire):
    provider.play(delegation)
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"})
    await run_to_the_answer(codex, gateway, tmp_path / "home")
    assert {line["outcome"] for line in gateway.log_lines()} == {"ok"}
