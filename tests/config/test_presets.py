"""The exact URL, headers and body that each preset sends. No request leaves this machine."""

import json

import pytest
from msgspec.structs import replace

from gateway import __version__
from gateway.config import catalog
from gateway.upstream.http import HttpTransport
from tests.support.replies import Turn

FUNCTION = {"name": "now", "parameters": {"type": "object", "properties": {}}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "now", "arguments": "{}"}}
REQUEST = {
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Noon."},
        {"role": "system", "content": "Hush."},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "max_completion_tokens": 50,
    "seed": 1,
    "user": "u",
    "stream": True,
}
HUSH = "<system>\nHush.\n</system>"


def chat_body(
    role="system", cap="max_tokens", late=True, call_id="call_1", assistant=None, **changes
):
    _, question, _, result, last = REQUEST["messages"]
    messages = [
        {"role": role, "content": "Be brief."},
        question,
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{**CALL, "id": call_id}],
            **(assistant or {}),
        },
        {**result, "tool_call_id": call_id},
        last if late else {"role": "user", "content": HUSH},
    ]
    body = {**REQUEST, "max_completion_tokens": None, cap: 50, "messages": messages, "model": "m"}
    body |= {"stream_options": {"include_usage": True}, **changes}
    return {name: value for name, value in body.items() if value is not None}


NEW_CAP = "max_completion_tokens"
MISTRAL = chat_body(
    late=False, call_id="ef35225de", seed=None, random_seed=1, user=None, stream_options=None
)
COMPATIBLE = {
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1", chat_body("developer", NEW_CAP)),
    "groq": ("GROQ_API_KEY", "https://api.groq.com/openai/v1", chat_body(cap=NEW_CAP)),
    "mistral": ("MISTRAL_API_KEY", "https://api.mistral.ai/v1", MISTRAL),
    "deepseek": ("DEEPSEEK_API_KEY", "https://api.deepseek.com", chat_body(assistant={"reasoning_content": ""})),
    "xai": ("XAI_API_KEY", "https://api.x.ai/v1", chat_body(cap=NEW_CAP)),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", chat_body("developer")),
    "together": ("TOGETHER_API_KEY", "https://api.together.ai/v1", chat_body()),
    "fireworks": ("FIREWORKS_API_KEY", "https://api.fireworks.ai/inference/v1", chat_body()),
    "cerebras": ("CEREBRAS_API_KEY", "https://api.cerebras.ai/v1", chat_body(cap=NEW_CAP)),
    "moonshot": ("MOONSHOT_API_KEY", "https://api.moonshot.ai/v1", chat_body(assistant={"reasoning_content": " "})),
    "zai": ("ZAI_API_KEY", "https://api.z.ai/api/paas/v4", chat_body(assistant={"reasoning_content": ""})),
    "dashscope": ("DASHSCOPE_API_KEY", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", chat_body()),
    "huggingface": ("HF_TOKEN", "https://router.huggingface.co/v1", chat_body()),
    "vllm": (None, "http://localhost:8000/v1", chat_body(late=False)),
    "llamacpp": (None, "http://localhost:8080/v1", chat_body(late=False)),
    "lmstudio": (None, "http://localhost:1234/v1", chat_body(late=False)),
    "sglang": (None, "http://localhost:30000/v1", chat_body(late=False)),
}  # fmt: skip

MESSAGES = {
    "model": "m",
    "stream": True,
    "max_tokens": 50,
    "metadata": {"user_id": "u"},
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Time?"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "call_1", "name": "now", "input": {}}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "call_1", "content": "Noon."}, {"type": "text", "text": HUSH}]},
    ],
    "tools": [{"name": "now", "input_schema": FUNCTION["parameters"]}],
}  # fmt: skip


def gemini_body(**id):
    return {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Time?"}]},
            {"role": "model", "parts": [{"functionCall": {**id, "name": "now", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {**id, "name": "now", "response": {"output": "Noon."}}}]},
            {"role": "user", "parts": [{"text": HUSH}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "now", "parametersJsonSchema": FUNCTION["parameters"]}]}],
        "generationConfig": {"maxOutputTokens": 50, "seed": 1},
    }  # fmt: skip


CONVERSE = {
    "system": [{"text": "Be brief."}],
    "messages": [
        {"role": "user", "content": [{"text": "Time?"}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "call_1", "name": "now", "input": {}}}]},
        {"role": "user", "content": [
            {"toolResult": {"toolUseId": "call_1", "content": [{"text": "Noon."}]}}, {"text": HUSH}]},
    ],
    "toolConfig": {"tools": [{"toolSpec": {"name": "now", "inputSchema": {"json": FUNCTION["parameters"]}}}]},
    "inferenceConfig": {"maxTokens": 50},
}  # fmt: skip
OLLAMA = {
    "model": "m", "stream": True, "truncate": False, "shift": False,
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Time?"},
        {"role": "assistant", "content": "",
         "tool_calls": [{"id": "call_1", "function": {"name": "now", "arguments": {}}}]},
        {"role": "tool", "content": "Noon.", "tool_name": "now", "tool_call_id": "call_1"},
        {"role": "user", "content": HUSH},
    ],
    "tools": REQUEST["tools"],
    "options": {"num_predict": 50, "seed": 1},
}  # fmt: skip
BEARER = {"authorization": "Bearer key"}
STREAM = "models/m:streamGenerateContent?alt=sse"
# The environment, the provider's entry, the URL, the headers and the body.
EXPECTED = {
    **{
        name: ({key: "key"} if key else {}, {}, f"{url}/chat/completions", BEARER if key else {}, body)
        for name, (key, url, body) in COMPATIBLE.items()
    },
    "ollama": ({}, {}, "http://localhost:11434/api/chat", {}, OLLAMA),
    "anthropic": (
        {"ANTHROPIC_API_KEY": "key"}, {}, "https://api.anthropic.com/v1/messages",
        {"x-api-key": "key", "anthropic-version": "2023-06-01"}, MESSAGES),
    "gemini": (
        {"GEMINI_API_KEY": "key"}, {}, f"https://generativelanguage.googleapis.com/v1beta/{STREAM}",
        {"x-goog-api-key": "key"}, gemini_body(id="call_1")),
    "azure": (
        {"AZURE_OPENAI_API_KEY": "key", "AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}, {},
        "https://r.openai.azure.com/openai/v1/chat/completions", {"api-key": "key"}, chat_body("developer", NEW_CAP)),
    "vertex": (
        {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "eu"}, {"api_key": "key"},
        f"https://aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu/publishers/google/{STREAM}",
        BEARER, gemini_body()),
    "bedrock": (
        {"AWS_BEARER_TOKEN_BEDROCK": "key", "AWS_REGION": "eu-west-1"}, {},
        "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse-stream", BEARER, CONVERSE),
}  # fmt: skip


@pytest.fixture
def urls(monkeypatch, provider):
    """The URLs that the gateway asked for. Each request goes to the loopback provider instead."""
    asked, send = [], HttpTransport.send

    def redirected(self, request):
        asked.append(request.url)
        return send(self, replace(request, url=f"{provider.url}/{request.url.split('/', 3)[3]}"))

    monkeypatch.setattr(HttpTransport, "send", redirected)
    return asked


def test_every_preset_is_covered():
    assert EXPECTED.keys() == catalog.presets().keys() - {"demo"}


@pytest.mark.parametrize("name", EXPECTED)
async def test_what_a_preset_sends(serve, provider, urls, name):
    environ, entry, url, headers, body = EXPECTED[name]
    gateway = await serve(environ=environ, providers={name: entry}, models={})
    assert (await gateway.ask(f"{name}/m", **REQUEST)).status == 200
    transport = ("host", "accept", "accept-encoding", "content-length", "via")
    usual = {"content-type": "application/json", "user-agent": f"toolstream-gateway/{__version__}"}
    assert {k: v for k, v in provider.last.headers.items() if k not in transport} == usual | headers
    assert urls[-1] == url  # a local server is first asked what its model can do
    assert provider.last.body == body


@pytest.mark.parametrize(
    ("model", "fields", "path"),
    [
        ("gpt-5.5", {}, "/chat/completions"),
        ("gpt-5.5", {"tools": REQUEST["tools"]}, "/responses"),
        ("gpt-4.1", {"tools": REQUEST["tools"]}, "/chat/completions"),
        ("chat-latest", {}, "/chat/completions"),
        ("ft:gpt-5.5:acme::a1", {"tools": REQUEST["tools"]}, "/responses"),
    ],
)
async def test_a_provider_is_spoken_to_in_the_clients_wire_unless_the_model_needs_another(
    serve, urls, model, fields, path
):
    gateway = await serve(environ={"OPENAI_API_KEY": "key"}, providers=None, models=None)
    assert (await gateway.ask(model, **fields)).status == 200
    assert urls == ["https://api.openai.com/v1" + path]


async def test_deepseek_gets_its_reasoning_back_from_a_client_that_drops_it(serve, provider, urls):
    gateway = await serve(providers={"deepseek": {"api_key": "key"}}, models={})
    provider.play(Turn(reasoning="Hm.", calls=[("a", "now", {})]))
    message = json.loads((await gateway.ask("deepseek/m")).data)["choices"][0]["message"]
    calls = message["tool_calls"]
    history = [
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": calls[0]["id"], "content": "x"},
    ]
    await gateway.ask("deepseek/m", messages=history, reasoning_effort="none")
    assert provider.last.body["messages"][0]["reasoning_content"] == "Hm."
    assert (
        provider.last.body["thinking"] == {"type": "disabled"}
        and "reasoning_effort" not in provider.last.body
    )


@pytest.mark.parametrize(
    ("setting", "tools", "marked"),
    [("auto", True, True), ("auto", False, False), ("off", True, False), ("on", False, True)],
)
async def test_automatic_cache_marks_for_claude(serve, provider, setting, tools, marked):
    gateway = await serve(defaults={"cache_marks": setting})
    await gateway.ask("anthropic", tools=REQUEST["tools"] if tools else None)
    assert ("cache_control" in provider.last.body) == marked
