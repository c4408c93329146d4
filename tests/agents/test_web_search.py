"""Real agents search the web through a scripted provider of another wire."""

import shlex

import pytest

from tests.agents.launchers import ANSWER, claude_code, codex, run_to_the_answer
from tests.support.gateways import MODELS
from tests.support.provider import failure
from tests.support.replies import Turn
from tests.support.searches import CITED, QUERY, SEAL, URL, searched


def claude_code_searching(url, home):
    command, environ = claude_code(url, home)
    return [*command, "WebSearch"], environ | {"ENABLE_TOOL_SEARCH": "false"}


def for_claude_code(request):
    """Its WebSearch is a function, which it runs by making a request with the hosted tool."""
    sent, tools = request.data.decode(), request.body.get("tools", [])
    if any(tool.get("type") == "web_search" or "googleSearch" in tool for tool in tools):
        return searched(request)
    if '"WebSearch"' not in sent:  # a side request, such as for a title
        return Turn('{"title": "Test"}')
    if "own_search" not in sent:
        return Turn(calls=[("own_search", "WebSearch", {"query": QUERY})])
    return Turn(ANSWER) if URL in sent and CITED in sent else failure(400, "No results arrived.")


@pytest.mark.parametrize("wire", ["openai-responses", "gemini"])
async def test_claude_code_finishes_a_web_search(serve, provider, tmp_path, wire):
    provider.play(for_claude_code)
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"})
    await run_to_the_answer(claude_code_searching, gateway, tmp_path / "home")
    assert {line["outcome"] for line in gateway.log_lines()} == {"ok"}


def for_codex(request):
    if "web_search_20250305" not in request.data.decode():
        return failure(400, "The search tool did not arrive.")
    return Turn(ANSWER) if SEAL in request.data.decode() else searched(request)


async def test_codex_searches_on_claude_which_gets_its_results_back(serve, provider, tmp_path):
    provider.play(for_codex)
    gateway = await serve(models={"*": f"anthropic/{MODELS['anthropic']}"})

    def ask_twice(url, home):
        first, environ = codex(url, home, "-m", "other-model")
        again = [*first[:-1], "resume", "--last", "Go on."]
        return ["sh", "-c", " && ".join(shlex.join(map(str, c)) for c in (first, again))], environ

    await run_to_the_answer(ask_twice, gateway, tmp_path / "home")
    blocks = [b for turn in provider.last.body["messages"] for b in turn["content"]]
    assert [block["type"] for block in blocks if block["type"] != "text"] == [
        "server_tool_use",
        "web_search_tool_result",
    ]
