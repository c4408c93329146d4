"""`gateway run` as a process, with small programs in the place of an agent."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.support.gateways import eventually, free_port
from tests.support.provider import Raw, failure
from tests.support.replies import Turn
from tests.support.run import listing, python, start_run

ASKS = """
import json, os, sys, urllib.error, urllib.request
def ask(key):
    body = json.dumps({"model": "any-name", "messages": [{"role": "user", "content": "Hi."}]})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body.encode(), {"x-api-key": key})).status
    except urllib.error.HTTPError as error:
        return error.code
print(ask(os.environ["OPENAI_API_KEY"]), ask(os.environ["OPENAI_API_KEY"]), ask("another-key"))
sys.exit(7)
"""
SHOWS = "import json, os, sys; print(json.dumps({'arguments': sys.argv[1:], **os.environ}))"
WAITS = """
import os, sys
print(os.getpid(), os.environ["ANTHROPIC_BASE_URL"], os.environ["OPENAI_API_KEY"], flush=True)
sys.stdin.read()
"""
NAMES_SIGNALS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
if sys.argv[1:]:
    os.setpgid(0, 0)
print("ready", flush=True)
while (number := signal.sigwait(signal.valid_signals())) != signal.SIGUSR2:
    print(number.name, flush=True)
"""


@pytest.fixture
def run(tmp_path):
    async def finished(*words, **environ):
        process = await start_run(tmp_path, *words, **environ)
        out, errors = await asyncio.wait_for(process.communicate(b""), 30)
        return process.returncode, out.decode(), errors.decode()

    return finished


@pytest.fixture
def seen_by(run, tmp_path):
    """What a program of this name finds in its arguments and environment."""

    async def show(name, *flags, arguments=(), **environ):
        program = tmp_path / name
        program.write_text(f"#!{sys.executable}\n{SHOWS}")
        program.chmod(0o755)
        status, out, errors = await run(*flags, program, *arguments, **environ)
        assert status == 0, errors
        return json.loads(out)

    return show


@pytest.fixture
def config(tmp_path):
    def write(**keys):
        (tmp_path / "c.yaml").write_text(json.dumps(keys))
        return "--config", tmp_path / "c.yaml"

    return write


@pytest.fixture
async def waiting(tmp_path):
    """Starts a run whose command ends when its input does."""
    started = []

    async def start(*flags):
        started.append(run := await start_run(tmp_path, *flags, *python(WAITS)))
        pid, url, key = (await run.stdout.readline()).decode().split()
        return run, int(pid), url, key

    yield start
    for run in started:
        await run.communicate(b"")


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


async def test_a_command_has_its_output_and_status_and_the_log_goes_to_a_file(run, provider):
    replies = [Turn("Hello."), failure(400)]
    provider.play(listing({"id": "m"}, then=lambda _: replies.pop(0)))
    status, out, errors = await run("--upstream", provider.url, "--model", "m", *python(ASKS))
    assert (status, out, provider.last.body["model"]) == (7, "200 400 401\n", "m")
    summary, _, path = errors.strip().partition(". Log: ")
    used = "0 repairs, 100 tokens in, 30 out"
    assert summary == f"gateway: 2 requests, 1 failed (bad_request), {used}"
    log = Path(path)
    assert [json.loads(line)["status"] for line in log.read_text().splitlines()] == [200, 400, 401]
    assert log.stat().st_mode & 0o777 == 0o600


async def test_no_key_of_a_provider_or_a_client_reaches_the_command(seen_by, config, provider):
    flags = config(
        providers={"p": {"base_url": provider.url, "api_key": "${MINE}"}},
        auth={"keys": {"ana": "${ANA}", "bo": "${NOT_SET_HERE}"}},
        listen="0.0.0.0:1",
    )
    secret = "secret-of-a-real-length"
    keys = dict.fromkeys(("MINE", "A_COPY"), secret) | {"ANA": "secret-a", "GROQ_API_KEY": "secret"}
    keys |= {"OPENAI_API_KEY": "secret-o", "ANTHROPIC_AUTH_TOKEN": "secret-t"}
    seen = await seen_by("app", *flags, **keys, EDITOR="vi", http_proxy="x", NO_PROXY="corp")
    assert [name for name, value in seen.items() if "secret" in value] == []
    assert seen["OPENAI_API_KEY"] == seen["ANTHROPIC_API_KEY"] == seen["GEMINI_API_KEY"]
    assert seen["OPENAI_BASE_URL"] == seen["GOOGLE_GEMINI_BASE_URL"] + "/v1"
    assert seen["ANTHROPIC_BASE_URL"].startswith("http://127.0.0.1:")
    assert (seen["EDITOR"], seen["no_proxy"]) == ("vi", "corp,127.0.0.1")


class TestAgents:
    NAME = 'a "b" {key}\\'

    @pytest.fixture
    def flags(self, provider):
        provider.play(listing({"id": self.NAME, "max_model_len": 40_000}))
        return "--upstream", provider.url

    async def test_the_only_model_and_its_window_unless_the_user_has_set_one(self, seen_by, flags):
        seen = await seen_by("claude", *flags, CLAUDE_CODE_MAX_OUTPUT_TOKENS="99")
        assert (seen["ANTHROPIC_MODEL"], seen["ENABLE_TOOL_SEARCH"]) == (self.NAME, "false")
        assert seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "40000"
        assert seen["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == "99"

    async def test_arguments_go_before_the_users_own(self, seen_by, flags):
        own = ["exec", "--config", "x=1", "--", "--model"]
        seen = await seen_by("codex", *flags, arguments=own)
        ours = ["-c", r'model="a \"b\" {key}\\"', "-c", "model_context_window=40000"]
        assert seen["arguments"][-9:] == [*ours, *own]

    async def test_settings_are_merged_into_the_users_own(self, seen_by, flags):
        seen = await seen_by("opencode", *flags, OPENCODE_CONFIG_CONTENT='{"share": "disabled"}')
        settings = json.loads(seen["OPENCODE_CONFIG_CONTENT"])
        assert (settings["share"], settings["model"]) == ("disabled", f"gateway/{self.NAME}")
        limit = settings["provider"]["gateway"]["models"][self.NAME]["limit"]
        assert limit == {"context": 40_000, "output": 10_000}

    async def test_a_model_among_the_agents_own_arguments(self, seen_by, provider):
        provider.play(listing({"id": "a"}, {"id": "b", "max_model_len": 9000}))
        seen = await seen_by("claude", "--upstream", provider.url, arguments=["--model=b"])
        assert seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "9000"

    async def test_the_window_behind_a_catch_all_route(self, seen_by, config, provider):
        provider.play(listing({"id": "m", "max_model_len": 9000}))
        flags = config(providers={"p": {"base_url": provider.url}}, models={"*": "p/m"})
        seen = await seen_by("claude", *flags, arguments=["--model", "opus"])
        assert seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "9000" and "ANTHROPIC_MODEL" not in seen

    @pytest.mark.parametrize(("window", "advice"), [(40_000, "to 0.027 in"), (1_000_000, None)])
    async def test_one_that_cannot_be_told_the_window_gets_advice(
        self, run, provider, tmp_path, window, advice
    ):
        (tmp_path / "gemini").symlink_to(sys.executable)
        provider.play(listing({"id": "m", "max_model_len": window}))
        *before, _ = (await run("--upstream", provider.url, "./gemini"))[2].splitlines()
        assert [advice in line for line in before] == ([True] if advice else [])


class TestOllama:
    @pytest.mark.parametrize("model", ["ollama/m", "m"])
    async def test_an_agent_gets_the_limit_and_keeps_its_own_way_to_the_server(
        self, seen_by, ollama, model
    ):
        ollama.loaded = 4096
        seen = await seen_by("claude", "--model", model, OLLAMA_HOST=ollama.url)
        assert (seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], ollama.loads) == ("65536", [])
        assert seen["OLLAMA_HOST"] == ollama.url

    @pytest.mark.parametrize("path", ["", "/v1", "/api"])
    async def test_an_upstream_is_recognised(self, seen_by, ollama, path):
        ollama.trained = 9000
        seen = await seen_by("claude", "--upstream", ollama.url + path)
        assert seen["ANTHROPIC_MODEL"] == "m:latest"
        assert seen["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "9000"

    async def test_its_library_reaches_any_provider(self, run, provider):
        provider.play(listing({"id": "m"}))
        chats = "import ollama; print(ollama.chat('m', [{'role': 'user', 'content': 'Hi.'}]).message.content)"
        assert (await run("--upstream", provider.url, *python(chats)))[:2] == (0, "Hello.\n")


class TestBeforeTheStart:
    @pytest.fixture
    def refusal(self, run):
        async def line(*words, status=1, **environ):
            got, out, errors = await run(*words, **environ)
            assert (got, out, errors.count("\n")) == (status, "", 1), errors
            return errors

        return line

    async def test_a_missing_program(self, refusal, tmp_path):
        assert "npm install -g @openai/codex" in await refusal("codex", status=127, PATH="/nowhere")
        (tmp_path / "app.py").touch()
        assert "name its interpreter" in await refusal("app.py", status=126)
        assert "name the command" in await refusal("--")

    async def test_a_program_that_can_send_no_key(self, refusal):
        assert "Start `gateway serve`" in await refusal("--", "/usr/bin/ollama", "list")

    async def test_a_server_that_is_down(self, refusal):
        host = f"127.0.0.1:{free_port()}"
        line = await refusal("--model", "ollama/m", *python(SHOWS), OLLAMA_HOST=host)
        assert host in line and "`ollama serve`" in line
        assert "Start it" in await refusal("--upstream", host, *python(SHOWS))

    async def test_a_model_that_is_not_there(self, refusal, provider):
        provider.play(listing({"id": "other:latest"}))
        line = await refusal("--model", "ollama/m", *python(SHOWS), OLLAMA_HOST=provider.url)
        assert "`ollama pull m`" in line and "Choose from: other:latest." in line

    async def test_an_upstream_that_is_ollama_and_lacks_the_model(self, refusal, ollama, tmp_path):
        (tmp_path / "claude").symlink_to(sys.executable)
        flags = "--upstream", ollama.url
        assert "`ollama pull n`" in await refusal(*flags, "--model", "n", "./claude")
        ollama.models = []
        assert "no models. Get it with `ollama pull" in await refusal(*flags, "./claude")

    async def test_an_agent_with_no_model_is_shown_the_local_ones(
        self, refusal, config, ollama, tmp_path
    ):
        (tmp_path / "claude").symlink_to(sys.executable)
        providers = {"ollama": {"base_url": ollama.url}}
        providers["vllm"] = {"base_url": f"http://127.0.0.1:{free_port()}"}
        line = await refusal(*config(providers=providers), "./claude")
        assert "with --model. Choose from: ollama/m:latest." in line

    async def test_a_name_with_no_route(self, refusal, config):
        flags = config(providers={"demo": {}}, models={"a": "demo/demo"})
        assert "Known models: a," in await refusal(*flags, "--model", "b", *python(SHOWS))

    async def test_a_bare_name_that_no_local_server_lists(self, run, refusal, config, provider):
        provider.play(listing({"id": "m"}))
        flags = config(providers={"vllm": {"base_url": provider.url}})
        assert (await run(*flags, "--model", "m", *python("")))[0] == 0
        assert "No local server" in await refusal(*flags, "--model", "n", *python(""))

    async def test_a_server_that_wants_a_key(self, refusal, provider):
        provider.play(failure(401))
        assert "GATEWAY_UPSTREAM_KEY" in await refusal("--upstream", provider.url, *python(SHOWS))

    async def test_an_agent_with_several_models_to_choose_from(self, refusal, provider, tmp_path):
        (tmp_path / "claude").symlink_to(sys.executable)
        provider.play(listing({"id": "a"}, {"id": "b"}))
        line = await refusal("--upstream", provider.url, "./claude")
        assert "with --model. Choose from: a, b." in line

    async def test_a_hosted_provider_is_asked_about_a_name_that_it_does_not_list(
        self, run, refusal, config, provider
    ):
        def answer(request):
            return Turn("Hi.") if request.body["model"] == "alias" else failure(404)

        provider.play(listing({"id": "dated"}, then=answer))
        flags = config(providers={"groq": {"base_url": provider.url, "api_key": "k"}})
        assert (await run(*flags, "--model", "groq/alias", *python("")))[0] == 0
        assert "no model 'typo'" in await refusal(*flags, "--model", "groq/typo", *python(""))

    async def test_a_fallback_that_works_is_enough(self, run, config, provider):
        provider.play(Raw([b"No list here."], 404))
        providers = {"down": {"base_url": f"http://127.0.0.1:{free_port()}"}}
        providers["up"] = {"base_url": provider.url}
        flags = config(providers=providers, models={"m": ["down/m", "up/m"]})
        assert (await run(*flags, "--model", "m", *python("")))[0] == 0


async def test_two_run_at_once_and_each_admits_only_its_own_key(waiting, config):
    flags = config(providers={"demo": {}})
    (first, _, url, key), (_, _, other_url, other_key) = [await waiting(*flags) for _ in range(2)]
    async with aiohttp.ClientSession() as http:
        for given, status in ((key, 200), (other_key, 401)):
            async with http.get(f"{url}/v1/models", headers={"x-api-key": given}) as reply:
                assert reply.status == status
    await first.communicate(b"")
    assert not is_listening(url) and is_listening(other_url)


async def test_the_inspector_opens_with_the_key_that_is_printed(waiting):
    run, _, url, commands_key = await waiting("--inspect")
    key = re.search(r"/inspect \(key: (\w+)\)", (await run.stderr.readline()).decode())[1]
    async with aiohttp.ClientSession() as http:
        for given, status in ((key, 200), (commands_key, 401)):
            headers = {"authorization": f"Bearer {given}"}
            async with http.get(f"{url}/inspect/api/requests", headers=headers) as reply:
                assert reply.status == status


@pytest.mark.parametrize(
    ("whom", "number"),
    [
        ("run", signal.SIGTERM),
        ("run", signal.SIGINT),
        ("run", signal.SIGHUP),
        ("command", signal.SIGKILL),
    ],
)
async def test_a_signal_ends_the_command_and_then_its_gateway(waiting, whom, number):
    run, pid, url, _ = await waiting()
    os.kill(run.pid if whom == "run" else pid, number)
    assert await run.wait() == -number
    assert b"0 requests" in await run.stderr.read() and not is_listening(url)


@pytest.mark.parametrize("own_group", [[], ["yes"]], ids=["in the group", "outside it"])
async def test_a_signal_arrives_once_whether_the_group_or_the_run_gets_it(tmp_path, own_group):
    run = await start_run(tmp_path, *python(NAMES_SIGNALS), *own_group)

    async def next_line():
        return (await asyncio.wait_for(run.stdout.readline(), 30)).decode().strip()

    async def to_run(number):
        run.send_signal(number)
        assert await next_line() == number.name

    async def to_group(number):
        os.killpg(run.pid, number)
        assert await next_line() == number.name

    async def to_stopped_group(number):
        """The run stands still until the command has its own copy, so a second could not merge with it."""
        run.send_signal(signal.SIGCONT if own_group else signal.SIGSTOP)
        await to_group(number)
        run.send_signal(signal.SIGCONT)

    try:
        assert await next_line() == "ready"
        await to_run(signal.SIGUSR1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            for send in (to_group, to_run, to_stopped_group):
                await send(number)
                for _ in range(2):  # a second copy would come before the last of these
                    await to_run(signal.SIGUSR1)
    finally:
        run.send_signal(signal.SIGCONT)
        run.send_signal(signal.SIGUSR2)
        rest, _ = await run.communicate(b"")
    assert (rest, run.returncode) == (b"", 0)


async def test_an_interrupt_before_the_start_ends_the_run(tmp_path, provider):
    provider.play(Raw([asyncio.Event()]))
    run = await start_run(tmp_path, "--upstream", provider.url, *python("print('started')"))
    await eventually(lambda: provider.requests)
    run.send_signal(signal.SIGINT)
    assert (await run.communicate(b""), run.returncode) == ((b"", b""), 130)


@pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux tells a child of its parent's death"
)
async def test_the_command_does_not_outlive_a_run_that_is_killed(tmp_path):
    sleeps = WAITS.replace("sys.stdin.read()", "import time; time.sleep(60)")
    run = await start_run(tmp_path, *python(sleeps))
    url = (await run.stdout.readline()).decode().split()[1]
    run.kill()
    await asyncio.wait_for(run.stdout.read(), 10)  # it ends once the command has closed it too
    await run.communicate(b"")
    assert not is_listening(url)


async def test_a_request_that_is_still_open_does_not_hold_up_the_end(waiting, provider):
    never = asyncio.Event()
    provider.play(listing({"id": "m"}, then=lambda _: Raw([never])))
    run, _, url, key = await waiting("--upstream", provider.url)
    async with aiohttp.ClientSession(headers={"x-api-key": key}) as http:
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
        asking = asyncio.ensure_future(http.post(f"{url}/v1/chat/completions", json=body))
        await eventually(lambda: "completions" in provider.last.path)
        _, errors = await asyncio.wait_for(run.communicate(b""), 20)
        await asyncio.gather(asking, return_exceptions=True)
    assert run.returncode == 0 and b"1 request" in errors


async def test_old_logs_are_deleted_and_no_place_for_one_stops_nothing(run, tmp_path):
    log = Path((await run(*python("")))[2].partition("Log: ")[2].strip())
    os.utime(log, (0, 0))
    await run(*python(""))
    assert not log.exists() and len(list(log.parent.iterdir())) == 1
    assert (await run(*python(""), HOME=os.devnull))[0] == 0
