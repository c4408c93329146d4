"""Real clients, each against a scripted provider of another wire. Run `make test-agents`.

The provider asks for one tool call, and answers only once it has the call's real result, its own
call id and its own signature.
"""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from tests.agents.install import NODE, PYTHON
from tests.support.gateways import MODELS
from tests.support.installs import clean_environment
from tests.support.offline import is_offline
from tests.support.provider import Raw, failure
from tests.support.replies import Turn, frames

HERE, BIN = Path(__file__).parent, NODE / "node_modules/.bin"
SIGNATURE = "c2lnbmVk" + "".join(f"{number:04x}" for number in range(0, 60000, 151))
# The shell joins the halves, so the token is in a request only if the command has run.
TOKEN, COMMAND, ANSWER = "token-of-Oslo", "echo token-of-'Os'lo", "The loop is complete."
UPSTREAMS = ("anthropic", "gemini", "openai-responses")


def script(tool, arguments):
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
        missing = [need for need in (TOKEN, SIGNATURE, '"own_call_1"') if need not in sent]
        if missing or "gwCarry" in sent:
            return failure(400, f"The second request lacks {[need[:20] for need in missing]}.")
        return Turn(ANSWER, piece=99)

    return answer


def codex(url, home, *model):
    settings = [
        "model_provider=gw",
        f'model_providers.gw={{name="gw",base_url="{url}/v1",env_key="GW_KEY",wire_api="responses"}}',
        *("check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false"),
        *("features.plugins=false", "features.apps=false"),
    ]
    options = [word for setting in settings for word in ("-c", setting)]
    command = [BIN / "codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access"]
    return [*command, *model, *options, "Get it."], {"GW_KEY": "dummy"}


def claude_code(url, home):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    command = [
        BIN / "claude",
        "-p",
        "Get it.",
        "--model",
        "other-model",
        "--allowedTools",
        "Bash(echo:*)",
    ]
    return command, {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        **dict.fromkeys(quiet, "1"),
    }


def gemini_cli(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    (home / "work/token.txt").write_text(TOKEN)
    environ = {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }
    return [BIN / "gemini", "-m", "other-model", "-p", "Get it."], environ


def opencode(url, home):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
        "models": {"other-model": {"limit": {"context": 128000, "output": 8000}}},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    environ = {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}
    environ["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"gw": provider}})
    return [BIN / "opencode", "run", "-m", "gw/other-model", "Get it."], environ


def framework(name):
    def launch(url, home):
        environ = {f"{vendor}_API_KEY": "dummy" for vendor in ("OPENAI", "ANTHROPIC", "GOOGLE")}
        environ |= {
            "OPENAI_BASE_URL": f"{url}/v1",
            "ANTHROPIC_BASE_URL": url,
            "GOOGLE_GEMINI_BASE_URL": url,
        }
        environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        return [PYTHON / "bin/python", HERE / "frameworks.py", name], environ

    return launch


def ai_sdk(variant):
    def launch(url, home):
        return [BIN / "node", shutil.copy(HERE / "ai-sdk.mjs", NODE), url, variant], {}

    return launch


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
    assert is_offline(), "other people's programs run only in a loopback-only network namespace"
    launch, dialect, call = CLIENTS[name]
    provider.play(script(*call))
    gateway = await serve(models={"*": f"{wire}/{MODELS[wire]}"}, defaults={"keepalive": "100ms"})
    home = tmp_path / "home"
    (home / "work").mkdir(parents=True)
    command, environ = launch(gateway.url, home)
    client = await asyncio.create_subprocess_exec(
        *command,
        cwd=home / "work",
        env=clean_environment(home, **environ, PATH=f"{BIN}:/usr/bin:/bin"),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        out, errors = await asyncio.wait_for(client.communicate(), 120)
    finally:
        if client.returncode is None:
            client.kill()
    assert client.returncode == 0 and ANSWER in out.decode(), (out + errors).decode()[-3000:]
    assert {(line["dialect"], line["outcome"]) for line in gateway.log_lines()} == {(dialect, "ok")}
