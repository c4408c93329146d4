"""Ollama's library against a scripted provider of each other wire. Run `make test-agents`."""

import pytest

from tests.agents.launchers import ANSWER, TOKEN, framework, run_to_the_answer
from tests.support.gateways import MODELS
from tests.support.provider import Raw
from tests.support.replies import WIRES, Turn, frames


def answer(request):
    """Asks for one call, with pauses for keep-alives, and answers once it has the real result."""
    if TOKEN in request.data.decode():
        return Turn(ANSWER)
    turn = Turn("Running it.", "A tool is needed.", "c2ln", [("a", "get_token", {"city": "Oslo"})])
    *events, last = frames(request.wire, turn, request.streams)
    return Raw([*events, 0.3, last], before=0.3)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("client", ["ollama", "ollama:stream"])
async def test_a_tool_loop(serve, provider, tmp_path, client, wire):
    provider.play(answer)
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"}, defaults={"keepalive": "100ms"})
    await run_to_the_answer(framework(client), gateway, tmp_path / "home")
    assert [(line["dialect"], line["outcome"]) for line in gateway.log_lines()] == [
        ("ollama", "ok")
    ] * 2
    assert b"No result" not in provider.last.data
