"""Names, keys and secrets stay where they belong, with default settings."""

import json

import pytest

from gateway.cli.main import main
from gateway.config.load import load
from gateway.server.reload import Reloader
from tests.support.gateways import every_wire
from tests.support.provider import Raw, failure
from tests.support.replies import event

SECRET = "made-up-0123456789abcdef"


async def test_with_keys_metrics_are_only_on_the_admin_port(serve):
    gateway = await serve(auth={"keys": {"ana": "key-of-ana"}})
    await gateway.ask(headers={"x-api-key": "key-of-ana"})
    assert 'client="ana"' in await gateway.metrics_text()
    for path in ("/metrics", "/metrics/"):
        async with gateway.http.get(gateway.url + path, headers={"x-api-key": "key-of-ana"}) as r:
            assert r.status == 404 and "only on admin_listen" in await r.text()
    assert (await gateway.http.get(gateway.url + "/healthz")).status == 200


async def test_without_keys_they_are_on_the_apis_port_too(gateway):
    assert (await gateway.http.get(gateway.url + "/metrics")).status == 200


def test_check_says_where_the_metrics_and_the_store_are(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text("auth: {keys: {ana: k}}\nstore: valkey://:hunter2@host:1")
    assert main(["check", "--config", str(tmp_path / "c.yaml")]) == 0
    printed = capsys.readouterr().out
    assert "metrics: not served" in printed and "store: valkey://host:1\n" in printed


class TestKeyFiles:
    @pytest.fixture
    async def team(self, serve, provider, tmp_path):
        for name in ("ana", "bo", "provider"):
            (tmp_path / name).write_text(f"key-of-{name}\n")
        self.config = {
            "auth": {"keys": {name: {"key_file": f"../{name}"} for name in ("ana", "bo")}},
            "providers": {"p": {"base_url": provider.url, "api_key_file": "../provider"}},
            "models": {"openai-chat": "p/m"},
        }
        self.gateway = gateway = await serve(**self.config)
        self.reloader = Reloader(
            gateway.runtime, lambda: load(str(gateway.config_file), environ={})
        )

    async def admitted(self):
        """Who gets in, once changes have been noticed."""
        for _ in range(3):
            self.reloader.poll()
        asked = {n: self.gateway.ask(headers={"x-api-key": f"key-of-{n}"}) for n in ("ana", "bo")}
        return [name for name, reply in asked.items() if (await reply).status == 200]

    async def test_a_missing_file_locks_out_its_client_alone_until_it_is_back(self, team, tmp_path):
        (tmp_path / "ana").unlink()
        assert await self.admitted() == ["bo"]
        assert "cannot get in" in self.gateway.log_lines("config_warning")[0]["message"]
        (tmp_path / "ana").write_text("key-of-ana  # since May")
        assert await self.admitted() == ["ana", "bo"]

    async def test_a_key_is_revoked_even_while_the_config_is_refused(self, team, tmp_path):
        (tmp_path / "provider").unlink()
        (tmp_path / "bo").write_text("")
        assert await self.admitted() == ["ana"]
        assert self.gateway.log_lines("config_reload_failed")

    async def test_so_is_one_that_leaves_the_config_itself(self, team, provider, tmp_path):
        (tmp_path / "provider").unlink()
        del self.config["auth"]["keys"]["ana"]
        self.gateway.write_config(every_wire(provider.url, **self.config))
        assert await self.admitted() == ["bo"]

    async def test_a_refused_config_loads_once_the_file_that_it_names_is_there(
        self, team, provider, tmp_path
    ):
        self.config["providers"]["p"]["api_key_file"] = "../late"
        self.gateway.write_config(every_wire(provider.url, **self.config))
        await self.admitted()
        (tmp_path / "late").write_text("  # rotated\n\t#old-key\nnew-key # since May\n")
        await self.admitted()
        assert self.gateway.runtime.setup.config.providers["p"].keys == ("new-key",)


@pytest.mark.parametrize("in_stream", [True, False])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Password", SECRET),
        ("x-credential", f"Token {SECRET}"),
        ("cookie", f"session={SECRET}; theme=dark"),
        ("x-anything", SECRET),
    ],
)
async def test_a_secret_header_does_not_come_back(serve, provider, name, value, in_stream):
    gateway = await serve(
        providers={"p": {"base_url": provider.url, "headers": {name: value}}}, models={}
    )
    message = f"{SECRET} is not right."
    provider.play(
        Raw([event({"error": {"message": message}})]) if in_stream else failure(400, message)
    )
    reply = await gateway.ask("p/m", stream=in_stream)
    assert json.loads(reply.data)["error"]["message"] == "[redacted] is not right."


async def test_an_ordinary_headers_value_stays_in_a_forwarded_reply(serve, provider):
    spec = {"base_url": provider.url, "headers": {"x-deployment": "text-embedding-3-large"}}
    gateway = await serve(providers={"p": spec}, models={})
    provider.play(Raw([{"model": "text-embedding-3-large"}]))
    async with gateway.post("/v1/completions", {"model": "p/m"}) as reply:
        assert json.loads(await reply.read()) == {"model": "text-embedding-3-large"}
