"""URLs and credentials, against what each vendor's own SDK sends to the same loopback server."""

import asyncio
import datetime
import json
import threading
import time

import anthropic
import botocore.auth
import botocore.session
import openai
import pytest
from azure.core.credentials import AccessToken
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.oauth2.credentials import Credentials

from gateway.config.providers import _cloud_origin
from tests.support.gateways import QUESTION
from tests.support.provider import Raw, failure
from tests.support.replies import Turn

JSON = {"content-type": "application/json"}


@pytest.fixture
def cloud(serve, provider):
    async def start(name, **entry):
        return await serve(providers={name: {"base_url": provider.url, **entry}}, models={})

    return start


def same(provider, *headers):
    """The SDK's request and the gateway's agree in their path and in these headers."""
    theirs, ours = ((r.path, *map(r.headers.get, headers)) for r in provider.requests[-2:])
    assert ours == theirs and None not in ours


async def test_azure_deployment_urls(cloud, provider):
    gateway = await cloud("azure", api_key="key", api_version="2025-04-01-preview")
    settings = {"api_key": "key", "api_version": "2025-04-01-preview"}
    async with openai.AsyncAzureOpenAI(azure_endpoint=provider.url, **settings) as sdk:
        await sdk.chat.completions.with_raw_response.create(model="mine", messages=QUESTION)
        await gateway.ask("azure/mine")
        same(provider, "api-key")
        await sdk.responses.with_raw_response.create(model="mine", input="Hi.")
        await gateway.post("/v1/responses", {"model": "azure/mine", "input": "Hi."})
        same(provider, "api-key")
        await sdk.embeddings.with_raw_response.create(model="mine", input="Hi.")
        await gateway.post("/v1/embeddings", {"model": "azure/mine", "input": "Hi."})
        same(provider, "api-key")


async def test_azure_v1_with_entra_tokens_fetched_once_and_off_the_event_loop(
    cloud, provider, monkeypatch
):
    fetches = []

    class Entra:  # the real one would go on to ask a metadata address
        def get_token(self, scope):
            fetches.append((scope, threading.current_thread() is threading.main_thread()))
            time.sleep(0.05)
            return AccessToken("entra-token", int(time.time()) + 3600)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", Entra)
    gateway = await cloud("azure", base_url=provider.url + "/openai/v1/")
    await asyncio.gather(*(gateway.ask("azure/mine") for _ in range(5)))
    async with openai.AsyncOpenAI(
        base_url=provider.url + "/openai/v1/", api_key="entra-token"
    ) as sdk:
        await sdk.chat.completions.with_raw_response.create(model="mine", messages=QUESTION)
    provider.play(failure(401, "entra-token has expired"))
    reply = await gateway.ask("azure/mine")
    same(provider, "authorization")
    assert fetches == [("https://ai.azure.com/.default", False)] and "entra-token" not in reply.data


@pytest.fixture
async def service_account(new_provider, tmp_path, monkeypatch):
    """Real google-auth credentials, whose token server is on loopback."""
    tokens = await new_provider(
        Raw([{"access_token": "oauth-token", "expires_in": 3600}], headers=JSON)
    )
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "p", "client_email": "a@p.example"}
    account |= {"private_key": key.decode(), "token_uri": tokens.url + "/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    return tokens


@pytest.mark.parametrize("stream", [True, False])
async def test_vertex_for_gemini_and_claude(cloud, provider, service_account, stream):
    gateway = await cloud("vertex", project="p", region="us-east5")
    place = {"project": "p", "location": "us-east5", "credentials": Credentials("oauth-token")}
    options = {"base_url": provider.url, "api_version": "v1beta1"}
    async with genai.Client(vertexai=True, http_options=options, **place).aio as sdk:
        if stream:
            [
                _
                async for _ in await sdk.models.generate_content_stream(
                    model="gemini-x", contents="Hi."
                )
            ]
        else:
            await sdk.models.generate_content(model="gemini-x", contents="Hi.")
    assert (await gateway.ask("vertex/gemini-x", stream=stream)).status == 200
    same(provider, "authorization")

    request = {"messages": QUESTION, "max_tokens": 9, "stream": stream}
    place = {"project_id": "p", "region": "us-east5", "access_token": "oauth-token"}
    async with anthropic.AsyncAnthropicVertex(base_url=provider.url + "/v1", **place) as sdk:
        await sdk.messages.with_raw_response.create(model="claude-x@1", **request)
    version = {"anthropic-version": provider.last.body["anthropic_version"]}
    await gateway.post("/v1/messages", {"model": "vertex/claude-x@1", **request}, headers=version)
    same(provider, "authorization")
    assert provider.requests[-2].body == provider.last.body
    assert len(service_account.requests) == 1


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west1"])
def test_vertex_hosts(region):
    sdk = anthropic.AnthropicVertex(project_id="p", region=region, access_token="t")
    assert _cloud_origin("vertex", region) + "/v1/" == str(sdk.base_url)


async def test_bedrock_urls_and_signatures(cloud, provider, monkeypatch, tmp_path):
    settings = {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "secret",
        "SESSION_TOKEN": "session",
    }
    for name, value in {**settings, "CONFIG_FILE": str(tmp_path / "none")}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: moment)
    model = "arn:aws:bedrock:us-east-1:1:inference-profile/us.some.model-v1:0"
    gateway = await cloud("bedrock", region="us-east-1")
    provider.play(Turn("Hi."))
    assert (await gateway.ask(f"bedrock/{model}")).status == 200
    ours = provider.last

    def same_bytes(params, **_):
        assert json.loads(params["body"]) == ours.body
        params["body"] = ours.data

    sdk = botocore.session.get_session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=provider.url
    )
    sdk.meta.events.register("before-call.*.*", same_bytes)
    await asyncio.to_thread(sdk.converse, modelId=model, **ours.body)
    same(provider, "authorization", "x-amz-date", "x-amz-security-token")


async def test_credentials_that_cannot_be_had_are_a_clear_error(cloud, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    reply = await (await cloud("vertex", project="p")).ask("vertex/gemini-x")
    assert reply.status == 502 and "could not get vertex credentials" in reply.data


@pytest.mark.parametrize("region", ["us-east-1", "cn-north-1", "eusc-de-east-1"])
def test_bedrock_hosts(region):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
    sdk = botocore.session.get_session().create_client("bedrock-runtime", region, **keys)
    assert _cloud_origin("bedrock", region) == sdk.meta.endpoint_url


async def test_a_quota_project_is_named(cloud, provider, service_account, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "payer")
    await (await cloud("vertex", project="p")).ask("vertex/gemini-x")
    assert provider.last.headers["x-goog-user-project"] == "payer"


@pytest.mark.parametrize(("seconds_left", "status"), [(170, 200), (-1, 502)])
async def test_a_token_that_cannot_be_renewed_serves_until_it_expires(
    cloud, monkeypatch, seconds_left, status
):
    tokens = [AccessToken("entra-token", int(time.time()) + seconds_left)]

    class Entra:
        def get_token(self, scope):
            return tokens.pop()

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", Entra)
    monkeypatch.setattr("gateway.upstream.credentials._LEAST_CACHE_SECONDS", 0)
    gateway = await cloud("azure")
    await gateway.ask("azure/mine")
    assert (await gateway.ask("azure/mine")).status == status
