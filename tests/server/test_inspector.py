"""The inspector's server side: who gets in, that no key gets out, and what it keeps."""

import asyncio
import shutil
import subprocess
import sys
import zipfile

import pytest

from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.gateways import PROVIDER_KEY, QUESTION, eventually
from tests.support.inspector import AS_INSPECTOR, api, ended_rows, fetch, latest, run_in_shell
from tests.support.inspector import KEY as INSPECTOR_KEY
from tests.support.installs import ROOT
from tests.support.provider import Raw, failure
from tests.support.replies import EVERY_WIRE, Turn, frames

CLIENT_KEY = "client-key-4567"
LOCKED = {"auth": {"keys": {"app": CLIENT_KEY}}, "inspector": {"key": INSPECTOR_KEY}}
AS_CLIENT = {"authorization": f"Bearer {CLIENT_KEY}"}
VIEWS = ("request-body", "reply-body", "conversation", "reply", "capture", "curl")


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_no_key_is_in_anything_that_it_serves(serve, provider, wire):
    gateway = await serve(**LOCKED, defaults={"retries": 1})
    keys = (PROVIDER_KEY, CLIENT_KEY, INSPECTOR_KEY, "cookie-value")
    quoted = " ".join(keys[:3])
    # The second reply has each key in pieces, which reading it joins.
    provider.play(
        failure(500, quoted, {"x-debug": quoted}), Turn(quoted, calls=[("a", "f", {"k": quoted})])
    )
    body = {"model": wire, "stream": True, "messages": [{"role": "user", "content": quoted}]}
    headers = {**AS_CLIENT, "cookie": keys[3], "user-agent": quoted, "x-session-id": "r"}
    async with gateway.post(
        f"/v1/chat/completions?key={CLIENT_KEY}", body, headers=headers
    ) as reply:
        await reply.read()
    await gateway.ask(quoted, AS_CLIENT)
    paths = ["requests", "targets", "runs", "run?name=r", "usage", "first-request"]
    for row in (await api(gateway, "requests"))["ended"]:
        paths.append(f"requests/{row['name']}")
        paths += [f"requests/{row['name']}/{view}?attempt={n}" for view in VIEWS for n in range(3)]
    replies = [await fetch(gateway, f"/api/{path}") for path in paths]
    assert {reply.status for reply in replies} == {200, 404}
    served = "".join(reply.data for reply in replies)
    assert served.count("[redacted]") > 20 and [key for key in keys if key in served] == []


@pytest.mark.parametrize("headers", [{}, AS_CLIENT, {"x-api-key": CLIENT_KEY}])
async def test_a_client_key_does_not_open_it_and_its_key_opens_nothing_else(serve, headers):
    gateway = await serve(**LOCKED)
    assert (await fetch(gateway, "/api/requests", headers)).status == 401
    assert (await fetch(gateway, "/api/requests")).status == 200
    assert (await gateway.ask(headers=AS_INSPECTOR)).status == 401
    refused = gateway.log_lines("inspector_key_refused")
    assert [line["peer"] for line in refused] == ["127.0.0.1"] * ("authorization" in headers)
    assert CLIENT_KEY not in str(refused)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://app.example"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example"},
    ],
)
async def test_another_site_is_refused_even_if_it_may_call_the_api(serve, headers):
    gateway = await serve(inspector=True, cors_origins=["*"])
    reply = await fetch(gateway, "/api/requests", headers)
    assert reply.status == 403 and "access-control-allow-origin" not in reply.headers


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("auth: {keys: {app: client-key}}\ninspector: on", "a key of its own"),
        ("auth: none\nlisten: 0.0.0.0:1\ninspector: on", "open to other machines"),
        ("auth: {keys: {app: client-key}}\ninspector: {key: client-key}", "has the same key"),
        ("inspector: {key: $INSPECTOR_KEY}", "looks like a reference"),
    ],
)
def test_it_is_never_open_by_mistake(tmp_path, text, words):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(ConfigError, match=words):
        load(str(tmp_path / "c.yaml"), environ={})


async def test_when_it_is_off_it_is_not_loaded_and_says_how_to_turn_it_on(serve):
    gateway = await serve(process=True, environ={"PYTHONPROFILEIMPORTTIME": "1"})
    await gateway.ask()
    reply = await fetch(gateway, "")
    assert reply.status == 404 and "--inspect" in reply.data
    imported = gateway.log_file.read_text()
    assert "gateway.telemetry.logs" in imported and "gateway.telemetry.feed" not in imported
    assert "gateway.wires.transcripts" not in imported


async def test_it_keeps_the_latest_requests_within_its_bytes(serve):
    gateway = await serve(inspector={"max_bytes": "1MB"})
    for number in range(8):
        await gateway.ask(headers={"x-request-id": f"r{number}"}, user="x" * 300_000)
    kept = [row["id"] for row in (await api(gateway, "requests"))["ended"]]
    assert kept == ["r6", "r7"] and gateway.runtime.inspection.feed.size <= 2**20
    request = (await api(gateway, "requests/r7"))["request"]
    assert request["kept"] < request["size"]


async def test_an_open_request_is_listed_with_its_queue(serve, provider):
    providers = {"p": {"base_url": provider.url, "max_concurrent": 1}}
    gateway, go_on = (
        await serve(inspector=True, providers=providers, models={"r": "p/m"}),
        asyncio.Event(),
    )
    provider.play(Raw(frames("openai-chat", Turn("Ok."), False), before=go_on))
    asked = [asyncio.create_task(gateway.ask("r")) for _ in range(2)]
    await eventually(lambda: gateway.runtime.queues.by_provider["p"].waiting)
    assert [row["outcome"] for row in (await api(gateway, "requests"))["open"]] == ["open"] * 2
    (target,) = (await api(gateway, "targets"))["targets"]
    assert target["queue"] == {"slots": 1, "taken": 1, "waiting": 1}
    go_on.set()
    await asyncio.gather(*asked)


async def test_a_turn_on_a_socket_is_shown_and_copied_as_http(serve):
    gateway = await serve(inspector=True)
    async with gateway.http.ws_connect(gateway.url + "/v1/responses") as socket:
        await socket.send_json({"type": "response.create", "model": "gemini", "input": QUESTION})
        while (await socket.receive_json())["type"] != "response.completed":
            pass
    (row,) = (await api(gateway, "requests"))["ended"]
    assert (await api(gateway, f"requests/{row['name']}/reply"))["parts"][0]["text"] == "Hello."
    assert "response.create" not in (await api(gateway, f"requests/{row['name']}/curl"))["command"]


def test_a_wheel_has_the_page_and_every_other_data_file(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "gateway", source / "gateway", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {str(path.relative_to(source)) for path in source.glob("gateway/**/*.*")}
    build = "import setuptools.build_meta as backend; backend.build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("*.whl"))) as wheel:
        assert "gateway/server/inspector/static/app.js" in files <= set(wheel.namelist())


async def test_a_clients_own_key_is_hidden_where_a_stream_repeats_it(serve, provider):
    gateway, key = await serve(inspector=True), "sk-of-the-client-0123456789"
    provider.play(Turn(f"It is {key}."))
    await gateway.ask(headers={"authorization": f"Bearer {key}", "x-request-id": "r"}, stream=True)
    await eventually(gateway.log_lines)
    for attempt in (0, 1):
        (part,) = (await api(gateway, f"requests/r/reply?attempt={attempt}"))["parts"]
        assert part["text"] == "It is [redacted]."


async def test_a_request_that_was_not_kept_whole_is_not_copied_or_called_invalid(serve):
    gateway = await serve(inspector={"max_bytes": "1MB"})
    await gateway.ask(headers={"x-request-id": "r"}, user="x" * 300_000)
    for view in ("curl", "conversation"):
        assert "Only the start" in (await fetch(gateway, f"/api/requests/r/{view}")).data


async def test_a_compaction_shows_its_conversation_and_its_item(serve):
    gateway = await serve(inspector=True)
    body = {"model": "gemini", "input": QUESTION}
    async with gateway.post("/v1/responses/compact", body, headers={"x-request-id": "r"}):
        assert (await api(gateway, "requests/r/conversation"))["turns"][0]["role"] == "user"
    assert "compaction" in str((await api(gateway, "requests/r/reply"))["parts"])


async def test_callers_with_no_key_do_not_fill_the_list(serve):
    gateway = await serve(**LOCKED)
    for _ in range(30):
        await gateway.ask()
    assert (await api(gateway, "requests"))["kept"] == 10


needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


async def repeat(gateway, folder, **variables):
    """Runs the latest request's command. Returns it, with the variables that it names."""
    copied = await api(gateway, f"{await latest(gateway)}/curl?origin={gateway.url}")
    assert set(copied["variables"]) == set(variables)
    await run_in_shell(copied["command"], folder, **variables)
    return copied["command"]


@needs_curl
@pytest.mark.parametrize(
    "body",
    [
        b'{"model": "openai-chat",\r\n\t"messages": [{"role": "user", "content": "a\\nb \\\\c"}]}',
        '{"model": "openai-chat", "user": "\ufffd 100% it\'s $(x) \x85", "messages": []}'.encode(),
        b'{"model": "openai-chat", "user": "%b"}' % (b"long " * 40_000),
        bytes(range(256)) + b"\\0101\x001",
    ],
    ids=["crlf", "replacement", "long", "binary"],
)
async def test_a_copied_command_sends_the_same_bytes(serve, tmp_path, body):
    gateway = await serve(inspector=True)
    async with gateway.post("/v1/chat/completions", data=body):
        pass
    command = await repeat(gateway, tmp_path)
    assert command.replace("\n", "").isprintable()
    assert len(await ended_rows(gateway)) == 2
    address = f"{gateway.url}/inspect/api/{await latest(gateway)}/request-body"
    async with gateway.http.get(address) as again:
        assert await again.read() == body


@needs_curl
async def test_a_copied_command_brings_the_provider_the_same_headers_and_key(
    serve, provider, tmp_path
):
    passing = {"forward_client_key": True, "forward_headers": ["x-team", "x-team-token", "x-other"]}
    providers = {"p": {"wire": "gemini", "base_url": provider.url, **passing}}
    gateway = await serve(**LOCKED, providers=providers, models={"m": "p/m"})
    hidden = {"x-gateway-key": CLIENT_KEY, "x-team-token": "short", "x-other": "a1b2c3d4" * 3}
    async with gateway.post(
        "/v1beta/models/m:streamGenerateContent?key=googles-own-key&alt=sse",
        {"contents": [{"parts": [{"text": "Hi."}]}]},
        headers={"x-team": "it's blue", "cookie": "a=b", **hidden},
    ) as reply:
        await reply.read()
    variables = {"API_KEY": CLIENT_KEY, "PARAM_KEY": "googles-own-key"}
    variables |= {"HEADER_X_TEAM_TOKEN": "short", "HEADER_X_OTHER": hidden["x-other"]}
    command = await repeat(gateway, tmp_path, **variables)
    first, second = provider.requests
    assert (first.path, first.headers, first.data) == (second.path, second.headers, second.data)
    assert first.headers["x-goog-api-key"] == "googles-own-key"
    assert [value for value in (*variables.values(), "a=b") if value in command] == []


async def test_a_request_whose_body_was_never_read_is_not_copied_without_it(serve):
    gateway = await serve(**LOCKED)
    await gateway.ask()
    assert "before its body" in (await fetch(gateway, f"/api/{await latest(gateway)}/curl")).data


@needs_curl
@pytest.mark.parametrize(
    ("config", "model"),
    [
        ({"providers": None, "models": None}, "demo"),
        ({"providers": {"demo": {}}, "models": {"other": "demo/cut"}}, "demo/demo"),
        ({}, "openai-chat"),
        (LOCKED, "openai-chat"),
    ],
)
async def test_the_empty_pages_command_works_with_the_config(serve, tmp_path, config, model):
    gateway = await serve(**{"inspector": True, **config})
    first = await api(gateway, f"first-request?origin={gateway.url}")
    await run_in_shell(first["command"], tmp_path, **dict.fromkeys(first["variables"], CLIENT_KEY))
    (row,) = await ended_rows(gateway)
    assert (row["model"], row["status"], first["is_demo"]) == (model, 200, "demo" in model)


@pytest.mark.parametrize("wire", EVERY_WIRE)
async def test_what_each_request_of_an_agent_needs_is_no_mark_against_it(serve, wire):
    gateway, mark = await serve(inspector=True), {"cache_control": {"type": "ephemeral"}}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object"}
    like_claude_code = {
        "model": wire,
        "max_tokens": 32000,
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "u" * 176},
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1;"},
            {"type": "text", "text": "You edit code.", **mark},
        ],
        "tools": [{"name": "Read", "input_schema": {**schema, "additionalProperties": False}}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi.", **mark}]},
            {"role": "system", "content": "The folder is empty."},
        ],
    }
    async with gateway.post("/v1/messages", like_claude_code) as reply:
        assert reply.status == 200
    (row,), (line,) = await ended_rows(gateway), gateway.log_lines()
    assert (row["repairs"], row["losses"]) == ({}, {})
    assert set(row["routine"]) == {*line.get("repairs", ()), *line.get("losses", ())}
    assert row["routine"] or wire == "anthropic"


async def test_a_conversation_names_each_results_tool_and_has_its_images(serve):
    gateway, call = await serve(inspector=True), {"name": "look", "arguments": "{}"}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    messages = [
        {"role": "user", "content": [image]},
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "a", "content": "A cat."},
    ]
    await gateway.ask(messages=messages)
    first, _, last = (await api(gateway, f"{await latest(gateway)}/conversation"))["turns"]
    assert (first["parts"][0]["data"], last["parts"][0]["name"]) == ("iVBORw0KGgo=", "look")


async def test_the_prompt_of_an_ollama_completion_is_a_conversation(serve):
    gateway = await serve(inspector=True)
    async with gateway.post("/api/generate", {"model": "gemini", "prompt": "Once"}) as reply:
        await reply.read()
    (turn,) = (await api(gateway, f"{await latest(gateway)}/conversation"))["turns"]
    assert turn["parts"] == [{"kind": "text", "text": "Once"}]
