"""The agents' own command lines in docs/recipes.md reach a local model."""

import pytest

from tests.agents.launchers import ANSWER, claude_code, codex, run_to_the_answer
from tests.support.provider import failure
from tests.support.recipes import blocks, serve_recipe
from tests.support.replies import Turn

CLAUDE_CODE, CODEX = blocks("Claude Code", "sh")
QUIET_CODEX = "-c analytics.enabled=false -c features.plugins=false -c features.apps=false"


@pytest.mark.parametrize(
    ("usual", "command"),
    [
        (claude_code, f"{CLAUDE_CODE.strip()} -p Hi."),
        (codex, f"{CODEX.strip()} {QUIET_CODEX} exec --skip-git-repo-check Hi."),
    ],
    ids=["claude code", "codex"],
)
async def test_an_agent_starts_as_the_recipe_says(serve, provider, tmp_path, usual, command):
    def launch(url, home):
        quiet = {name: value for name, value in usual(url, home)[1].items() if "DISABLE" in name}
        return ["sh", "-c", command.replace("http://127.0.0.1:8484", url)], quiet

    gateway = await serve_recipe("Claude Code", serve, provider)
    provider.play(lambda request: failure(404) if "/api/" in request.path else Turn(ANSWER))
    await run_to_the_answer(launch, gateway, tmp_path / "home")
