"""The inspector's server side: who gets in, that no key gets out, and what it keeps."""

import asyncio
import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.gateways import PROVIDER_KEY, QUESTION, eventually
from tests.support.installs import ROOT
from tests.support.provider import Raw, failure
from tests.support.replies import EVERY_WIRE, Turn, frames

CLIENT_KEY, INSPECTOR_KEY = "client-key-4567", "inspector-key-89ab"
LOCKED = {"auth": {"keys": {"app": CLIENT_KEY}}, "inspector": {"key": INSPECTOR_KEY}}
AS_CLIENT = {"authorization": f"Bearer {CLIENT_KEY}"}
AS_INSPECTOR = {"authorization": f"Bearer {INSPECTOR_KEY}"}
VIEWS = ("request-body", "reply-body", "conversation", "reply", "capture", "curl")


async def fetch(gateway, path, headers=AS_INSPECTOR):
    async with gateway.http.get(f"{gateway.url}/inspect{path}", headers=headers) as reply:
        reply.data = await reply.text()
        return reply


async def api(gateway, path):
    return json.loads((await fetch(gateway, f"/api/{path}")).data)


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
    headers = {**AS_CLIENT, "cookie": keys[3], "user-agent": quoted}
    async with gateway.post(
        f"/v1/chat/completions?key={CLIENT_KEY}", body, headers=headers
    ) as reply:
        await reply.read()
    await gateway.ask(quoted, AS_CLIENT)
    paths = ["requests", "targets"]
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
