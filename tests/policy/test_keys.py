import json
import os

import anthropic
import openai
import pytest
from google.genai import errors
from yarl import URL

from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.conversations import anthropic_client, gemini_client, openai_client
from tests.support.gateways import QUESTION, eventually
from tests.support.provider import Raw, failure
from tests.support.replies import Turn

ANA, BO = {"x-gateway-key": "key-of-ana"}, {"x-gateway-key": "key-of-bo"}
ANY_PROMPT = {
    "messages": QUESTION,
    "input": "Hi.",
    "contents": [{"parts": [{"text": "Hi."}]}],
    "max_tokens": 9,
}


@pytest.fixture
def team(serve, provider):
    """Starts a gateway where ana has a list of models, and bo has none."""

    def start(models=("cheap", "local/*"), **settings):
        ana = {"key": "key-of-ana", "models": list(models), **settings}
        return serve(
            auth={"keys": {"ana": ana, "bo": "key-of-bo"}},
            providers={
                "p": {
                    "base_url": provider.url,
                    "wire": ["openai-chat", "anthropic", "openai-responses"],
                },
                "local": {"base_url": provider.url},
            },
            models={"cheap": ["p/small", "p/spare"], "dear": "p/large", "gpt-*": "p/*"},
            passthrough_provider="p",
        )

    return start


async def status_of(gateway, path, body=None, headers=ANA, method="POST", **options):
    url = URL(gateway.url + path, encoded=True)
    async with gateway.http.request(method, url, json=body, headers=headers, **options) as reply:
        return reply.status


def load_keys(tmp_path, keys):
    (tmp_path / "c.yaml").write_text(f"auth:\n  keys:\n    {keys}\n")
    return load(str(tmp_path / "c.yaml"), environ={"NEW": "new-key"})


async def test_a_key_reaches_its_own_models_and_their_fallbacks(team, provider):
    gateway = await team()
    provider.play(failure(503), Turn("Hello."))
    for model, headers in (("cheap", ANA), ("local/any", ANA), ("dear", BO)):
        assert (await gateway.ask(model, headers)).status == 200
    assert [r.body["model"] for r in provider.requests] == ["small", "spare", "any", "large"]


@pytest.mark.parametrize(
    "model", ["dear", "p/large", "p/small", "gpt-5", "Cheap", "cheap ", "cheap/x", "*", "unknown"]
)
async def test_no_route_serves_another_model(team, provider, model):
    gateway = await team()
    paths = ["chat/completions", "messages", "messages/count_tokens", "responses"]
    paths += ["responses/input_tokens", "responses/compact", "embeddings/", "completions"]
    for path in paths:
        assert await status_of(gateway, f"/v1/{path}", {**ANY_PROMPT, "model": model}) == 403, path
    for method in ("generateContent", "streamGenerateContent", "countTokens"):
        path = f"/v1beta/models/{model.replace(' ', '%20')}:{method}"
        assert await status_of(gateway, path, {**ANY_PROMPT, "model": "cheap"}) == 403
    assert provider.requests == []


async def test_a_refusal_names_the_keys_own_models_and_no_others(team):
    gateway = await team(models=["cheap", "x-*"])
    refused, unknown = await gateway.ask("dear", ANA), await gateway.ask("x-1", ANA)
    assert json.loads(refused.data)["error"]["code"] == "model_not_allowed"
    assert "cheap, x-*" in refused.data and gateway.log_lines()[0]["client"] == "ana"
    assert unknown.status == 404 and "cheap" in unknown.data and "dear" not in unknown.data


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(
    "path", ["/v1//chat/completions", "/v1/chat/%63ompletions", "/v1/Embeddings", "/v1/videos"]
)
async def test_no_spelling_of_a_path_serves_another_model(team, provider, path, passthrough):
    gateway = await team(passthrough=passthrough)
    assert await status_of(gateway, path, {**ANY_PROMPT, "model": "large"}) in (403, 404)
    assert provider.requests == []


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/embeddings"])
@pytest.mark.parametrize(
    "fields",
    [
        {"Model": "large"},
        {"models": ["large"]},
        {"fallbacks": [{"model": "large"}]},
        {"fallbacks": "default"},
        {"context_window_fallbacks": [{"small": ["large"]}]},
        {"extra_body": {"model": "large"}},
        {"tools": [{"type": "advisor_20260301", "name": "advisor", "model": "large"}]},
    ],
)
async def test_no_other_field_names_another_model(team, provider, path, fields):
    gateway = await team()
    assert await status_of(gateway, path, {**ANY_PROMPT, "model": "cheap", **fields}) == 403
    assert provider.requests == []


async def test_a_providers_own_fallback_may_name_a_model_that_is_on_the_list(team, provider):
    gateway = await team(models=["cheap", "p/medium"])
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"model": "large"}}}]
    assert (await gateway.ask("cheap", ANA, models=["medium"], tools=tools)).status == 200
    assert (await gateway.ask("cheap", BO, models=["large"])).status == 200
    assert [request.body["models"] for request in provider.requests] == [["medium"], ["large"]]


async def test_a_forwarded_request_cannot_name_a_model_in_its_query_or_as_a_form(team, provider):
    gateway = await team()
    body = {"model": "cheap", "input": "&model=large&"}
    assert await status_of(gateway, "/v1/embeddings?model=large", body) == 403
    as_form = {**ANA, "content-type": "application/x-www-form-urlencoded"}
    assert await status_of(gateway, "/v1/embeddings", headers=as_form, data=json.dumps(body)) == 200
    assert [r.headers["content-type"] for r in provider.requests] == ["application/json"]


def part(name, value, more=""):
    return f'--b\r\nContent-Disposition: form-data; name="{name}"{more}\r\n\r\n{value}\r\n'


FORM, CHEAP = "multipart/form-data; boundary=b", part("model", "cheap")


@pytest.mark.parametrize(
    ("content_type", "parts"),
    [
        (FORM, part("model", "dear")),
        (FORM, CHEAP + part("MODEL", "large")),
        (FORM, CHEAP + part("models[]", "large")),
        (FORM, CHEAP + part("x", "large", '; name="model"')),
        (FORM, CHEAP + part("x", "large", "; name*=utf-8''model")),
        (FORM, CHEAP + part("mod\\el", "large")),
        (FORM, CHEAP + part("model", "large").replace("; name", ";\r\n name")),
        (FORM, CHEAP + part("model", "large").replace("\r\nCon", f"\r\nX: {'x' * 2000}\r\nCon")),
        (FORM, CHEAP + part("x", "y\n" + part("model", "large").replace("\r", ""))),
        (FORM + "; boundary=c", CHEAP + part("x", part("model", "large").replace("--b", "--c"))),
        ("application/json; boundary=b", '{"model": "large"}\r\n' + CHEAP),
    ],
    ids=range(11),
)
async def test_no_multipart_body_names_another_model(team, provider, content_type, parts):
    gateway = await team(passthrough=True)
    headers, data = {**ANA, "content-type": content_type}, parts + "--b--\r\n"
    for path in ("/v1/audio/transcriptions", "/v1/videos"):
        assert await status_of(gateway, path, headers=headers, data=data) in (400, 403)
    assert provider.requests == []


async def test_a_key_with_a_list_can_upload_with_the_sdk(team, provider):
    gateway = await team(passthrough=True)
    provider.play(Raw([{"text": "Hello."}], headers={"content-type": "application/json"}))
    file = ('a "b"; name=model é.wav', bytes(range(256)))
    async with openai_client(gateway.url).with_options(api_key="key-of-ana") as client:
        await client.audio.transcriptions.create(
            model="cheap", file=file, timestamp_granularities=["word"]
        )
        assert b"\r\nsmall\r\n" in provider.last.data
        await client.files.create(file=file, purpose="batch")
    assert provider.last.path == "/v1/files" and file[1] in provider.last.data


async def test_passthrough_is_a_permission(team, provider):
    provider.play(Raw([{"data": []}]))
    statuses = []
    for gateway in (await team(), await team(passthrough=True)):
        statuses.append(await status_of(gateway, "/v1/files", method="GET"))
        statuses.append(await status_of(gateway, "/v1/moderations", {"input": "Hi."}))
        statuses.append(await status_of(gateway, "/v1/moderations", {"input": "Hi."}, BO))
    assert statuses == [403, 403, 200, 200, 200, 200] and len(provider.requests) == 4


async def test_passthrough_can_be_taken_from_a_key_with_no_list(serve):
    keys = {"ana": {"key": "key-of-ana", "passthrough": False}}
    gateway = await serve(auth={"keys": keys}, passthrough_provider="openai-chat")
    assert await status_of(gateway, "/v1/files", method="GET") == 403


async def test_a_stored_response_does_not_bring_its_model_along(team, provider):
    gateway = await team()
    async with gateway.post(
        "/v1/responses", {"model": "local/m", "input": "a"}, headers=ANA
    ) as got:
        later = {"input": "b", "previous_response_id": (await got.json())["id"]}
    assert await status_of(gateway, "/v1/responses", later) == 400
    assert await status_of(gateway, "/v1/responses", {**later, "model": "dear"}) == 403
    assert len(provider.requests) == 1


async def test_each_dialect_lists_and_describes_only_the_keys_models(team, provider):
    gateway = await team()
    provider.play(Raw([{"data": [{"id": "gpt-9"}]}]))
    names = ["cheap", "local/gpt-9"]
    async with openai_client(gateway.url).with_options(api_key="key-of-bo") as client:
        assert len([model async for model in client.models.list()]) == 4
        client = client.with_options(api_key="key-of-ana")
        assert [model.id async for model in client.models.list()] == names
        assert (await client.models.retrieve("cheap")).id == "cheap"
        with pytest.raises(openai.NotFoundError):
            await client.models.retrieve("dear")
    async with anthropic_client(gateway.url).with_options(api_key="key-of-ana") as client:
        assert [model.id async for model in client.models.list()] == names
        with pytest.raises(anthropic.NotFoundError):
            await client.models.retrieve("dear")
    config = {"http_options": {"headers": ANA}}
    async with gemini_client(gateway.url).aio as client:
        listed = await client.models.list(config=config)
        assert [model.name async for model in listed] == [f"models/{name}" for name in names]
        with pytest.raises(errors.ClientError, match="404"):
            await client.models.get(model="dear", config=config)


async def test_a_model_is_listed_under_the_spelling_that_the_key_may_use(team, provider):
    gateway = await team(models=["p/gpt-*"])
    provider.play(Raw([{"data": [{"id": "gpt-9"}]}]))
    async with gateway.http.get(gateway.url + "/v1/models", headers=ANA) as reply:
        assert [model["id"] for model in (await reply.json())["data"]] == ["p/gpt-9"]


async def test_the_keys_of_one_name_share_its_stored_responses(serve, provider):
    gateway = await serve(auth={"keys": {"ana": {"key": ["old-key", "new-key"]}}})
    first = {"model": "openai-chat", "input": "alpha"}
    async with gateway.post("/v1/responses", first, headers={"x-api-key": "old-key"}) as reply:
        later = {**first, "input": "bravo", "previous_response_id": (await reply.json())["id"]}
    assert await status_of(gateway, "/v1/responses", later, {"x-api-key": "new-key"}) == 200
    assert b"alpha" in provider.last.data


async def test_a_key_file_is_read_again_when_a_secrets_link_is_swapped(serve, tmp_path):
    def mount(version, text):
        """As the kubelet does it: a new folder, and then a new link over the old one."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "keys").write_text(text)
        (tmp_path / "..tmp").symlink_to(version)
        os.replace(tmp_path / "..tmp", tmp_path / "..data")

    async def accepted():
        keys = ("key-1", "key-2", "key-3")
        return [k for k in keys if (await gateway.ask(headers={"x-api-key": k})).status == 200]

    async def accepts(*keys):
        return await accepted() == list(keys)

    mount("a", "# rotated monthly\nkey-1\r\nkey-2\n")
    (tmp_path / "keys").symlink_to("..data/keys")
    gateway = await serve(process=True, auth={"keys": {"ana": {"key_file": "../keys"}}})
    assert await accepted() == ["key-1", "key-2"]
    mount("b", "key-2\nkey-3\n")
    await eventually(lambda: accepts("key-2", "key-3"))
    mount("c", "")  # which revokes them all, and does not open the gateway
    await eventually(accepts)
    assert (await gateway.ask()).status == 401


@pytest.mark.parametrize(
    "entry",
    ["${NEW}", '["${OLD:-}", "${NEW}"]', "{key: new-key}", "{key: [' new-key', new-key]}"],
)
def test_each_way_to_write_a_key(tmp_path, entry):
    client = load_keys(tmp_path, f"ana: {entry}").clients["ana"]
    assert (client.keys, client.models, client.passthrough) == (("new-key",), None, True)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{models: [a]}", "ana: set one of key and key_file"),
        ("{key: k, key_file: f}", "ana: set one of key and key_file"),
        ("{key: []}", "ana: the key is empty"),
        ("{key: k, models: }", "ana.models: is empty"),
        ("{key: k, model: [a]}", "Did you mean 'models'"),
        ("{key: k, models: [a]}\n    bo: k", "bo: 'ana' has the same key"),
    ],
)
def test_a_wrong_entry_is_an_error_that_names_the_cause(tmp_path, entry, words):
    with pytest.raises(ConfigError, match=words):
        load_keys(tmp_path, f"ana: {entry}")
