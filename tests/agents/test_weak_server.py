"""Coding agents on a server that takes no tools, thinking or images, and breaks its first call."""

import base64
import json

import pytest

from tests.agents.launchers import ANSWER, COMMAND, TOKEN, claude_code, codex, run_to_the_answer
from tests.support.provider import failure
from tests.support.replies import Turn

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class WeakServer:
    """Asks to see an image and then to run a command, in Hermes' markup."""

    def __init__(self, look, run):
        self.refused = set()
        whole = [json.dumps({"name": name, "arguments": given}) for name, given in (look, run)]
        broken = whole[0].replace('": "', '" "').replace('"name" ', '"name": ')  # a colon is lost
        self._calls = [broken, *whole]

    def __call__(self, request):
        body, sent = request.body, request.data.decode()
        if body.get("tools"):
            return self._refuse("tools", "M does not support tools")
        if body.get("reasoning_effort") not in (None, "none"):
            return self._refuse("thinking", '"M" does not support thinking')
        if '"image_url"' in sent:
            return self._refuse("images", "M is not a multimodal model")
        if "<tool_call>" not in sent:  # a side request, such as for a title
            return Turn('{"title": "Test"}')
        if self._calls:
            return Turn(f"Working on it.\n<tool_call>\n{self._calls.pop(0)}\n</tool_call>")
        return Turn(ANSWER) if TOKEN in sent else failure(400, "The command's result is missing.")

    def _refuse(self, what, message):
        self.refused.add(what)
        return failure(400, message)


def thinking_codex(url, home):
    return codex(url, home, "-m", "gpt-5.5", "-c", "model_reasoning_effort=medium")


# How to start it, its tool and argument for an image, and its call for the command.
AGENTS = {
    "claude code": (claude_code, ("Read", "file_path"), ("Bash", {"command": COMMAND})),
    "codex": (thinking_codex, ("view_image", "path"), ("exec_command", {"cmd": COMMAND})),
}


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agent_finishes_its_loop(serve, provider, tmp_path, name):
    launch, (viewer, argument), run = AGENTS[name]
    image = tmp_path / "home/work/pixel.png"

    def launch_beside_the_image(url, home):
        image.write_bytes(PIXEL)
        return launch(url, home)

    server = WeakServer((viewer, {argument: str(image)}), run)
    provider.play(server)
    gateway = await serve(models={"*": "openai-chat/M"}, defaults={"retries": 2})
    await run_to_the_answer(launch_beside_the_image, gateway, tmp_path / "home")
    lines = gateway.log_lines()
    assert server.refused == {"tools", "thinking", "images"}
    assert {line["outcome"] for line in lines} == {"ok"}
    assert any("asked_again" in line.get("repairs", ()) for line in lines)
