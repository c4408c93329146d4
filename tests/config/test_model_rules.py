"""What a model is sent, by the rules for it and for its host."""

import pytest

from gateway.config import catalog
from gateway.wires import WIRES
from tests.support.gateways import QUESTION
from tests.support.requests import FUNCTION

TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
LOOP = [
    *QUESTION,
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Sunny."},
]
LATE = [*QUESTION, {"role": "system", "content": "Hush."}]
PLACES = {"vertex": {"project": "p"}, "azure": {"api_version": "2024-10-21"}}
EXTRA = "additionalModelRequestFields"


@pytest.fixture
def sent(serve, provider):
    """The request that a host gets, when a Chat client asks for HOST/MODEL."""

    async def ask(name, **fields):
        host = name.partition("/")[0]
        entry = {"base_url": provider.url, "api_key": "key", **PLACES.get(host, {})}
        gateway = await serve(providers={host: entry}, models={})
        assert (await gateway.ask(name, **fields)).status == 200
        return provider.last

    return ask


def at(value, path):
    for key in path.split("."):
        value = value[int(key)] if isinstance(value, list) else (value or {}).get(key)
    return value


@pytest.mark.parametrize(
    ("name", "asked", "path", "expected"),
    [
        ("openai/gpt-6-luna", "none", "reasoning_effort", "none"),
        ("openai/gpt-6.1-sol", "none", "reasoning_effort", "low"),
        ("openai/gpt-5-pro", "low", "reasoning.effort", "high"),
        ("openai/gpt-5.4-pro", "low", "reasoning.effort", "medium"),
        ("openrouter/anthropic/claude-opus-4.8", "none", "reasoning_effort", None),
        ("openrouter/anthropic/claude-opus-5.5", "none", "reasoning_effort", "low"),
        ("mistral/codestral-latest", "high", "reasoning_effort", None),
        ("mistral/mistral-small-latest", "low", "reasoning_effort", "high"),
        ("mistral/mistral-large-4", "none", "reasoning_effort", "low"),
        ("moonshot/kimi-k3", "xhigh", "reasoning_effort", "max"),
        ("moonshot/kimi-k2.6", "none", "thinking.type", "disabled"),
        ("moonshot/kimi-k2.7-code", "none", "thinking", None),
        ("deepseek/deepseek-flash", "medium", "reasoning_effort", "high"),
        ("zai/glm-5.3", "none", "reasoning_effort", "low"),
        ("zai/glm-4.7", "none", "thinking.type", "disabled"),
        ("xai/grok-4.5", "xhigh", "reasoning_effort", "high"),
        ("xai/grok-4.6", "none", "reasoning_effort", "low"),
        ("groq/qwen/qwen3.8-27b", "none", "reasoning_effort", "none"),
        ("gemini/gemma-4-31b-it", "none", "generationConfig.thinkingConfig.thinkingLevel", "MINIMAL"),
        ("gemini/gemini-2.5-flash-image", "low", "generationConfig", None),
        ("bedrock/openai.gpt-oss-20b-1:0", "low", EXTRA, {"reasoning_effort": "low"}),
        ("bedrock/us.xai.grok-4.6", "max", EXTRA, {"reasoning": {"effort": "xhigh"}}),
        ("bedrock/qwen.qwen3-32b-v1:0", "none", EXTRA, {"reasoning_config": "none"}),
    ],
)  # fmt: skip
async def test_an_effort_is_fitted(sent, name, asked, path, expected):
    assert at((await sent(name, reasoning_effort=asked)).body, path) == expected


@pytest.mark.parametrize(
    ("name", "fields", "path", "expected"),
    [
        ("openai/gpt-5.4", {"temperature": 0}, "temperature", 0),
        ("openai/gpt-5.5", {"temperature": 0}, "temperature", None),
        ("openai/ft:gpt-4o-mini:acme::a1", {"max_tokens": 32000}, "max_completion_tokens", 16384),
        ("vllm/EleutherAI/gpt-j-6b", {"stop": ["END"]}, "stop", ["END"]),
        ("vllm/qwen3.8-27b", {"max_tokens": 32000}, "max_tokens", 32000),
        ("groq/qwen/qwen3.8-27b", {"max_tokens": 32000}, "max_completion_tokens", 16384),
        ("groq/openai/gpt-oss-20b", {"messages": LATE}, "messages.1.role", "user"),
        ("together/openai/gpt-oss-20b", {"messages": LATE}, "messages.1.role", "system"),
        ("together/Qwen/Qwen3.8-27B", {"messages": LATE}, "messages.1.role", "user"),
        ("cerebras/m", {"store": False}, "store", None),
        ("mistral/m", {"logprobs": True}, "logprobs", True),
        ("moonshot/kimi-k3", {"temperature": 0.2}, "temperature", None),
        ("moonshot/kimi-k2.6", {"tools": TOOLS, "tool_choice": "required"}, "tool_choice", "auto"),
        ("zai/glm-5.3", {"temperature": 1.4}, "temperature", 1),
        ("zai/glm-5.3", {"thinking": {"type": "disabled"}}, "thinking", None),
        ("xai/grok-3", {"stop": ["END"]}, "stop", None),
        ("gemini/gemini-2.5-pro", {"presence_penalty": 1}, "generationConfig", None),
        ("vertex/gemini-3.5-flash", {"messages": LOOP}, "contents.1.parts.0.functionCall.id", "c1"),
        ("vertex/gemini-2.5-pro", {"messages": LOOP}, "contents.1.parts.0.functionCall.id", None),
        ("bedrock/us.deepseek.v3.2", {"stop": ["END"]}, "inferenceConfig", None),
        ("bedrock/minimax.minimax-m2", {"stop": ["END"]}, "inferenceConfig", None),
        ("bedrock/us.xai.grok-4.6", {"temperature": 0.2}, "inferenceConfig", None),
        ("bedrock/us.amazon.nova-pro-v1:0", {"max_tokens": 32000}, "inferenceConfig.maxTokens", 10000),
    ],
)  # fmt: skip
async def test_a_setting_is_fitted(sent, name, fields, path, expected):
    assert at((await sent(name, **fields)).body, path) == expected


@pytest.mark.parametrize(
    ("name", "fields", "ending"),
    [
        ("openai/gpt-5.3-codex", {}, "/responses"),
        ("openai/gpt-5.5-pro", {}, "/responses"),
        ("openrouter/openai/gpt-5.5-pro", {}, "/chat/completions"),
        ("azure/gpt-5.6", {"tools": TOOLS}, "/chat/completions?api-version=2024-10-21"),
    ],
)
async def test_a_wire_is_used_only_where_it_serves_the_model(sent, name, fields, ending):
    assert (await sent(name, **fields)).path.endswith(ending)


@pytest.mark.parametrize("ending", ["@default", ":nitro", "-v1:0", "[1m]"])
def test_an_ending_does_not_hide_a_models_rules(ending):
    rules = catalog.model_quirks("claude-sonnet-5")
    assert catalog.model_quirks(f"claude-sonnet-5{ending}") is rules


def test_each_rule_names_hosts_that_exist():
    assert {host for rule in catalog.model_rules() for host in rule.at} <= {
        *catalog.presets(),
        *WIRES,
    }


@pytest.mark.parametrize(
    ("entry", "organization"),
    [
        ({}, "org-1"),
        ({"api_key": "another"}, None),
        ({"headers": {"OpenAI-Organization": "b"}}, "b"),
    ],
)
async def test_the_environments_organization_goes_with_its_key(
    serve, provider, entry, organization
):
    environ = {"OPENAI_API_KEY": "key", "OPENAI_ORG_ID": "org-1"}
    providers = {"openai": {"base_url": provider.url, **entry}}
    await (await serve(environ=environ, providers=providers, models={})).ask("openai/m")
    assert provider.last.headers.get("openai-organization") == organization
