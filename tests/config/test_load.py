import math

import pytest

from gateway.config import catalog, providers
from gateway.config.document import ConfigError
from gateway.config.load import load
from gateway.config.schema import CaptureSettings, Limits, Log, Options
from gateway.core.errors import GatewayError
from gateway.routing.table import RouteTable
from tests.support.installs import ROOT

ENVIRON = {"OPENAI_API_KEY": "sk-secret-1", "ANTHROPIC_API_KEY": "sk-secret-2"}
EXAMPLE = (ROOT / "config.example.yaml").read_text()


@pytest.fixture
def loaded(tmp_path):
    def read(text, environ=ENVIRON, listen=None):
        path = tmp_path / "gateway.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(str(path), listen, environ)

    return read


def test_the_example_loads_and_shows_the_true_defaults(loaded):
    config = loaded(EXAMPLE)
    assert (config.defaults, config.limits) == (Options(), Limits())
    assert (config.log, config.capture, config.drain_timeout) == (Log(), CaptureSettings(), 60)
    pool = config.routes["pool"].options
    assert (pool.idle_timeout, pool.retries) == (30, 2)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("---\n" + text.replace("\n", "  \n")).encode(),
    ],
)
def test_a_file_loads_the_same_however_it_was_saved(loaded, save):
    assert repr(loaded(save(EXAMPLE))) == repr(loaded(EXAMPLE))


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("keepalive: off", math.inf),
        ("keepalive: no", math.inf),
        ("keepalive: 250ms", 0.25),
        ("keepalive: 1.5", 1.5),
        ("keepalive: 2 m", 120),
        ("markup: off", "off"),
        ("markup: No", "off"),
        ("markup: true", "on"),
        ("retries: '3'", 3),
        ("retries: ${UNSET:-4}", 4),
        ("retries:", 2),
    ],
)
def test_values_as_people_write_them(loaded, line, value):
    assert getattr(loaded(f"defaults:\n  {line}").defaults, line.partition(":")[0]) == value


def test_text_that_looks_like_another_type_stays_text(loaded):
    text = "providers:\n  no: {base_url: 'http://h', api_key: 007, headers: {x: on, y: '$${A}'}}\nmodels: {4.10: no/m}"
    config = loaded(text)
    assert (config.providers["no"].keys, config.providers["no"].headers) == (
        ("007",),
        {"x": "on", "y": "${A}"},
    )
    assert list(config.routes) == ["4.10"]


def test_anchors_and_merges(loaded):
    config = loaded(
        "providers:\n  a: &a {base_url: 'http://h', api_key: x}\n  b: {<<: *a, api_key: y}"
    )
    assert (config.providers["b"].base_urls, config.providers["b"].keys) == (
        {"openai-chat": "http://h/v1"},
        ("y",),
    )


@pytest.mark.parametrize("tail", ["", "/", "/v1", "/v1/"])
@pytest.mark.parametrize(
    ("wire", "base"), [("openai-chat", "http://h/v1"), ("anthropic", "http://h")]
)
def test_a_base_url_with_or_without_its_version(loaded, wire, base, tail):
    config = loaded(f"providers: {{p: {{wire: {wire}, base_url: 'http://h{tail}'}}}}")
    assert config.providers["p"].base_urls == {wire: base}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_file_beside_the_config_is_a_pool(loaded, tmp_path, encoding):
    (tmp_path / "keys").write_bytes("# ours\r\na\r\n\r\n b \r\n".encode(encoding))
    assert loaded("providers: {groq: {api_key_file: keys}}").providers["groq"].keys == ("a", "b")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("defaults:\n  retires: 1", ":2: defaults.retires: unknown key. Did you mean 'retries'?"),
        ("models:\n  a: x/y\n  a: x/z", ":3: models.a: duplicate key, first set on line 2"),
        (
            "providers:\n  groq:\n    api_key: ${NOPE}",
            ":3: providers.groq.api_key: the variable NOPE is not set",
        ),
        ("providers:\n  groq: {}", ":2: providers.groq: the variable GROQ_API_KEY is not set"),
        (
            "providers:\n  grok: {}",
            ":2: providers.grok: no preset has this name, and no base_url is set. Did you mean 'groq'?",
        ),
        (
            "providers: {openai: }\nmodels:\n  a: opnai/x",
            ":3: models.a: no provider is named 'opnai'. Did you mean 'openai'?",
        ),
        ("providers: {}\nmodels:\n  a: groq/x", "Add `groq: {}` under providers."),
        ("models:\n  a: gpt-5", ":2: models.a: expected provider/model"),
        (
            "providers:\n  openai: {api_key: ${OPENAI_API_KEY}}",
            ":2: not valid YAML (expected ',' or '}', but got '{'); inside braces or brackets, a variable needs quotes",
        ),
        ("providers:\n  openai:\n    api_key: [sk-secret-1, ${B}]", "a variable needs quotes"),
        ("models:\n  *: openai/*", "a name that begins with * needs quotes"),
        ("defaults:\n\tretries: 1", "indent with spaces"),
        ("defaults: {idle_timeout: soon}", "defaults.idle_timeout: expected a duration"),
        ("defaults: {keepalive: 0}", "For no limit, write `off`."),
        ("defaults: {retries: -1}", "defaults.retries: must be at least 0."),
        ("defaults: {tool_calls: life}", "Did you mean 'live'?"),
        ("limits: {held_bytes: lots}", "limits.held_bytes: expected a size"),
        ("providers: [openai]", "providers: expected keys and values here."),
        ("providers: {p: {base_url: localhost:8000}}", "providers.p.base_url: expected a URL"),
        ("providers: {p: {base_url: 'http://u:sk-secret-1@h'}}", "may hold no password"),
        (
            "providers: {ollama: {quirks: {stream: no}}}",
            "providers.ollama.quirks.stream: unknown key. Did you mean 'streams'?",
        ),
        ("listen: 0.0.0.0:8484", ":1: listen: 0.0.0.0:8484 is open to other machines"),
        ("listen: here", ":1: listen: expected HOST:PORT"),
        ("auth: {keys: {}}", "auth: it has no keys"),
        ("passthrough_provider: anthropic", "is not a provider with an OpenAI wire"),
        ("log: {}\nlisten:\xa0127.0.0.1:1", ":2: a no-break space"),
        ("```yaml\nlog: {}\n```", "remove the Markdown code fence"),
        ("just text", "expected keys and values"),
        (b"listen: \xff\xff", "Save it as UTF-8."),
    ],
)
def test_an_error_names_the_file_the_line_the_key_and_a_fix(loaded, text, expected):
    with pytest.raises(ConfigError) as raised:
        loaded(text)
    message = str(raised.value)
    assert "gateway.yaml" in message and expected in message
    assert "secret" not in message and "\n" not in message


def test_listening_beyond_loopback_needs_auth_also_from_the_command_line(loaded):
    with pytest.raises(ConfigError, match="auth: none"):
        loaded("", listen=":8484")
    assert loaded("auth: none", listen=":8484").listen.host == "0.0.0.0"


def test_with_no_file_the_environment_decides():
    config = load(
        environ={"ANTHROPIC_API_KEY": "a", "GROQ_API_KEY": "b", "OPENAI_BASE_URL": "http://me"}
    )
    local = ["ollama", "vllm", "llamacpp", "lmstudio", "sglang"]
    assert list(config.providers) == ["anthropic", "groq", *local, "demo"]
    table = RouteTable(config)
    assert table.find("claude-x").targets[0].name == "anthropic/claude-x"
    assert table.find("ollama/qwen3").targets[0].name == "ollama/qwen3"
    with pytest.raises(GatewayError, match="its key is OPENAI_API_KEY"):
        table.find("gpt-5")
    openai = load(environ={"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "http://me"}).providers[
        "openai"
    ]
    assert set(openai.base_urls.values()) == {"https://api.openai.com/v1"}


def test_a_missing_extra_is_an_error_at_start_with_the_install_command(loaded, monkeypatch):
    monkeypatch.setattr(providers, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"'aws' extra\. Run: .* install .*botocore"):
        loaded("providers: {bedrock: {region: us-east-1}}")
    assert loaded("providers: {bedrock: {region: us-east-1, api_key: k}}")


def test_every_built_in_rule_is_made_of_real_quirks():
    for layer in [*catalog.presets().values(), *catalog.model_rules()]:
        assert catalog.combine({}, layer.quirks)


@pytest.mark.parametrize(
    ("model", "like"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5"),
        ("claude-sonnet-4@20250514", "claude-sonnet-4-0"),
        ("claude-opus-9", "claude-opus-5-5"),
        ("gpt-9", "gpt-6.3-astra"),
        ("gpt-5.10", "gpt-5.6"),
        ("gemini-9-argon", "gemini-4-argon"),
    ],
)
def test_a_model_is_known_under_any_spelling_and_a_newer_one_gets_the_newest_rules(model, like):
    assert catalog.model_quirks(model) is catalog.model_quirks(like) != {}


def test_users_quirks_override_the_built_in_ones(loaded):
    table = RouteTable(loaded("model_quirks: {'claude-*': {max_output_tokens: 5, prefill: no}}"))
    quirks = table.find("claude-sonnet-4-5").targets[0].quirks
    assert (quirks.max_output_tokens, quirks.prefill, quirks.thinking) == (5, False, ("budget",))


def test_a_flags_error_is_not_blamed_on_the_environment():
    with pytest.raises(ConfigError, match=r"^with no config file: listen: 0\.0\.0\.0:1 is open"):
        load(None, environ={}, listen="0.0.0.0:1")


@pytest.mark.parametrize("escape", [r"\x00", r"\ud800"])
@pytest.mark.parametrize(
    "text",
    [
        "tls: {cert_file: NAME}",
        "tls: {cert_file: a, key_file: NAME}",
        "providers: {openai: {api_key_file: NAME}}",
        "providers: {openai: {ca_file: NAME}}",
        "auth: {keys: {app: {key_file: NAME}}}",
        "capture: {dir: NAME}",
        "store: NAME",
        "listen: NAME",
        "admin_listen: NAME",
    ],
)
def test_a_path_that_no_file_can_have_is_named(loaded, text, escape):
    scheme = {"store": "sqlite:", "listen": "unix:", "admin_listen": "unix:"}
    name = f'"{scheme.get(text.partition(":")[0], "")}a{escape}b"'
    with pytest.raises(ConfigError) as refused:
        loaded(text.replace("NAME", name))
    assert f": holds '{escape}'." in str(refused.value)
