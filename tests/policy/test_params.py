"""`params`, `extra_body` and `forward_headers`, from every dialect to every wire."""

import json

import pytest

from tests.support.gateways import MODELS, PROVIDER_KEY, QUESTION
from tests.support.provider import failure
from tests.support.replies import DIALECTS, EVERY_DIALECT, EVERY_WIRE, Turn

REQUESTS = {
    "openai-chat": (
        "/v1/chat/completions",
        {"model": "r", "messages": QUESTION, "temperature": 0.9, "max_tokens": 500},
    ),
    "openai-responses": (
        "/v1/responses",
        {"model": "r", "input": QUESTION, "temperature": 0.9, "max_output_tokens": 500},
    ),
    "anthropic": (
        "/v1/messages",
        {"model": "r", "messages": QUESTION, "temperature": 0.9, "max_tokens": 500},
    ),
    "gemini": (
        "/v1beta/models/r:generateContent",
        {
            "contents": [{"parts": [{"text": "Hi."}]}],
            "generationConfig": {"temperature": 0.9, "maxOutputTokens": 500},
        },
    ),
    "ollama": (
        "/api/chat",
        {"model": "r", "messages": QUESTION, "options": {"temperature": 0.9, "num_predict": 500}},
    ),
}
CAPS = (
    "num_predict",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
)


def settings_of(request):
    """The temperature, top_p and output cap that a provider got, whatever its wire calls them."""
    body = request.body
    fields = (
        body.get("generationConfig") or body.get("inferenceConfig") or body.get("options") or body
    )
    caps = [fields[name] for name in CAPS if name in fields]
    return fields.get("temperature"), fields.get("top_p", fields.get("topP")), caps


@pytest.mark.parametrize("wire", EVERY_WIRE)
@pytest.mark.parametrize("dialect", EVERY_DIALECT)
async def test_a_default_fills_a_gap_and_a_forced_value_wins(serve, provider, dialect, wire):
    params = {"default": {"temperature": 0.1, "top_p": 0.5}, "force": {"max_tokens": 77}}
    route = {"targets": [f"{wire}/plain-model"], "params": params, "extra_body": {"x": {"y": 1}}}
    gateway = await serve(models={"r": route})
    async with gateway.post(*REQUESTS[dialect]) as reply:
        assert reply.status == 200
    assert settings_of(provider.last) == (0.9, 0.5, [77])
    assert provider.last.body["x"] == {"y": 1}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("wire", "sign"),
    [
        ("openai-chat", '"reasoning_effort": "low"'),
        ("openai-responses", '"effort": "low"'),
        ("anthropic", '"budget_tokens": 2048'),
        ("gemini", '"thinkinglevel": "low"'),
        ("ollama", '"think": "low"'),
    ],
)
async def test_a_forced_effort_takes_each_wires_form(serve, provider, dialect, wire, sign):
    force = {"reasoning_effort": "low", "max_tokens": 8000}
    route = {"targets": [f"{wire}/{MODELS[wire]}"], "params": {"force": force}}
    gateway = await serve(models={"r": route})
    async with gateway.post(*REQUESTS[dialect]) as reply:
        assert reply.status == 200
    assert sign in json.dumps(provider.last.body).lower()


async def test_a_routes_params_add_to_the_defaults(serve, provider):
    defaults = {"params": {"default": {"temperature": 0.1, "top_p": 0.2}}}
    route = {"targets": ["openai-chat/m"], "params": {"default": {"top_p": 0.3, "top_k": 20}}}
    gateway = await serve(defaults=defaults, models={"r": route})
    await gateway.ask("r")
    assert settings_of(provider.last) == (0.1, 0.3, [])
    assert provider.last.body["top_k"] == 20


async def test_a_forced_setting_is_not_dropped_to_please_a_provider(serve, provider):
    gateway = await serve(defaults={"params": {"force": {"temperature": 0}}})
    provider.play(failure(400, "Unsupported parameter: 'temperature'"), Turn("Ok."))
    assert (await gateway.ask()).status == 400


async def test_extra_body_merges_from_provider_to_route_to_target(serve, provider):
    own = {"base_url": provider.url, "extra_body": {"k": {"a": 1, "b": 1, "c": 1}}}
    targets = [{"to": "p/first", "extra_body": {"k": {"c": 3}}}, "p/second"]
    route = {"targets": targets, "extra_body": {"k": {"b": 2, "c": 2}}}
    gateway = await serve(providers={"p": own}, models={"r": route})
    provider.play(failure(503), Turn("Ok."))
    await gateway.ask("r", k={"a": 0, "own": True})
    assert [request.body["k"] for request in provider.requests] == [
        {"a": 1, "b": 2, "c": 3, "own": True},
        {"a": 1, "b": 2, "c": 2, "own": True},
    ]


async def test_only_listed_headers_are_forwarded_and_never_the_gateways_key(serve, provider):
    own = {"base_url": provider.url, "api_key": PROVIDER_KEY, "headers": {"x-team": "ours"}}
    own["forward_headers"] = ["X-Session-Id", "x-team", "x-echo"]
    gateway = await serve(providers={"p": own}, models={}, auth={"keys": {"ana": "key-of-ana"}})
    given = {"x-session-id": "s1", "x-team": "theirs", "x-private": "no", "x-echo": "key-of-ana"}
    await gateway.ask("p/m", {"authorization": "Bearer key-of-ana", **given})
    sent = {name: provider.last.headers.get(name) for name in given}
    assert sent == {"x-session-id": "s1", "x-team": "ours", "x-private": None, "x-echo": None}


async def test_a_default_temperature_does_not_push_out_the_clients_top_p(serve, provider):
    gateway = await serve(defaults={"params": {"default": {"temperature": 0.2}}})
    await gateway.ask("anthropic", top_p=0.9)
    assert settings_of(provider.last)[:2] == (None, 0.9)


async def test_an_object_of_another_type_replaces_the_clients(serve, provider):
    route = {
        "targets": [f"anthropic/{MODELS['anthropic']}"],
        "extra_body": {"thinking": {"type": "disabled"}},
    }
    gateway = await serve(models={"r": route})
    await gateway.ask("r", reasoning_effort="low")
    assert provider.last.body["thinking"] == {"type": "disabled"}
