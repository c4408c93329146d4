"""A config cannot look right and be wrong: references, every error at once, and warnings."""

import json
import signal

import pytest

from gateway.cli import main
from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.gateways import eventually, every_wire

LOCAL = "providers: {p: {base_url: 'http://h'}}\n"
WEIGHTS = LOCAL + "models: {m: [{to: p/a, weight: 3}, p/b]}"
KEY_PLACES = {
    "client": lambda key: {"auth": {"keys": {"app": key}}},
    "client's list": lambda key: {"auth": {"keys": {"app": {"key": ["old", key]}}}},
    "provider": lambda key: {"providers": {"openai": {"api_key": key}}},
    "pool": lambda key: {"providers": {"openai": {"api_key": ["sk-1", key]}}},
    "header": lambda key: {"providers": {"vllm": {"headers": {"Authorization": f"Bearer {key}"}}}},
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "gateway.yaml").write_text(text)
        return str(tmp_path / "gateway.yaml")

    return write


def errors_of(path, environ=None, **options):
    with pytest.raises(ConfigError) as raised:
        load(path, environ=environ or {}, **options)
    return [line.removeprefix(path) for line in str(raised.value).splitlines()]


@pytest.mark.parametrize("place", KEY_PLACES)
@pytest.mark.parametrize("environ", [{}, {"APP_KEY": "real"}])
def test_a_reference_in_another_syntax_is_never_a_key(file, place, environ):
    for written in (
        *("$APP_KEY", "$app_key", "$mykey", "$AppKey2", "$(APP_KEY)", "%APP_KEY%", "${APP_KEY"),
        *("os.environ/APP_KEY", "os.environ['APP_KEY']", "env:APP_KEY", "$env:APP_KEY"),
        *("${env:APP_KEY}", "${file:/run/key}", "${APP_KEY:?}", "${ APP_KEY }", "{{ APP_KEY }}"),
        *("${{ secrets.APP_KEY }}", "{env:APP_KEY}", "process.env.APP_KEY", "<your key>"),
    ):
        (error,) = errors_of(file(json.dumps(KEY_PLACES[place](written))), environ)
        assert "looks like a reference" in error and written not in error, written


def test_a_variable_that_holds_a_reference_is_refused_too(file):
    (error,) = errors_of(file("auth: {keys: {app: '${KEY}'}}"), {"KEY": "$(APP_KEY)"})
    assert "looks like a reference" in error


def test_the_bare_name_of_a_variable_that_is_set_is_refused(file):
    (error,) = errors_of(file("auth: {keys: {app: APP_KEY}}"), {"APP_KEY": "real"})
    assert "looks like a reference" in error


@pytest.mark.parametrize("key", ["pa$$word", "$2b$12$aBc.9", "$x9Kq2Lm", "50%off", "EMPTY", "env"])
def test_a_real_key_may_hold_those_signs(file, key):
    config = load(file(json.dumps(KEY_PLACES["provider"](key))), environ={})
    assert config.providers["openai"].keys == (key,) and not config.warnings


def test_every_error_is_reported_once_and_in_the_order_of_the_file(file):
    lines = [
        "listen: here",
        "providers:",
        "  groq:",
        "    api_key: ${NOPE}",
        "    ca_file: absent.pem",
        "    base_url: nowhere",
        "  grok: {}",
        "models:",
        "  follows-from-line-7: grok/x",
        "  b:",
        "    retries: many",
        "    targets: [opnai/x]",
        "limits: {held_bytes: lots}",
    ]
    errors = errors_of(file("\n".join(lines)))
    assert [int(error.split(":")[1]) for error in errors] == [1, 4, 5, 6, 7, 11, 12, 13]


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ("providers: {p: {api_base: 'http://h'}}", "base_url"),
        ("providers: {p: {url: 'http://h'}}", "base_url"),
        ("providers: {p: {baseURL: 'http://h'}}", "base_url"),
        ("providers: {groq: {apiKey: k}}", "api_key"),
        ("model_list: [{model_name: a, litellm_params: {model: openai/a}}]", "models"),
        ("defaults: {num_retries: 3}", "retries"),
    ],
)
def test_another_tools_word_is_answered_with_ours(file, text, ours):
    (error,) = errors_of(file(text))
    assert f"Did you mean '{ours}'?" in error


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (WEIGHTS, ":2: models.m: its weights are ignored"),
        (LOCAL + "models: {fast: p/a}\nmodel_quirks: {fast: {streams: no}}", "Write 'p/a'"),
        (LOCAL + "models: {'*': p/*, 'a*': p/a}", "never used, as '*' comes first"),
        (LOCAL + "models: {m: p/$MODEL}", "models.m: this looks like a reference"),
        ("capture: {dir: gateway.yaml/saved}", "no capture will be saved"),
        ("auth: {keys: {a: same-secret, b: same-secret}}", "'a' has the same key"),
        ("auth: {keys: {a: {key_file: /dev/null}}}", "its key file is empty"),
        ("cors_origins: ['https://app.example/chat']", "matches no page"),
    ],
)
def test_what_will_be_ignored_gets_a_warning(file, text, expected):
    (warning,) = load(file(text), environ={}).warnings
    assert expected in warning and "same-secret" not in warning


@pytest.mark.parametrize(
    "text",
    [
        LOCAL + "models: {m: {strategy: weighted, targets: [{to: p/a, weight: 3}, p/b]}}",
        LOCAL + "models: {qwen: p/qwen3, 'a*': p/*}\nmodel_quirks: {'qwen*': {}, 'a*': {}}",
        LOCAL + "models: {'a*': p/a, '*': p/*}",
        "capture: {dir: not/made/yet}\ncors_origins: ['*', 'http://localhost:3000']",
    ],
)
def test_what_will_work_gets_none(file, text):
    assert load(file(text), environ={}).warnings == []


def test_check_says_which_file_it_read_or_that_it_read_none(file, capsys):
    assert main(["check"]) == 0 and "no file was read" in capsys.readouterr().out
    path = file(LOCAL)
    assert main(["check", "--config", path]) == 0 and path in capsys.readouterr().out


def test_a_warning_fails_only_a_strict_check(file, capsys):
    command = ["check", "--config", file(WEIGHTS)]
    assert main(command) == 0 and "weights are ignored" in capsys.readouterr().err
    assert main([*command, "--strict"]) == 1


@pytest.mark.parametrize(
    "text",
    [
        "auth: {keys: {a: '${A}', b: '${B}'}}\nlisten: 0.0.0.0:80",
        "providers: {openai: {}, groq: {api_key_file: /run/absent}, xai: {api_key: '${X}'}}",
        "models: {m: [openai/a, {to: anthropic/b}]}\npassthrough_provider: groq",
        "auth: {keys: {a: {key_file: /run/absent}}}",
        "capture: {dir: gateway.yaml/on-another-machine}",
    ],
)
def test_a_check_for_ci_needs_no_secret(file, text):
    assert main(["check", "--no-secrets", "--strict", "--config", file(text)]) == 0


def test_a_check_for_ci_says_what_it_could_not_check(file, capsys):
    path = file("providers: {p: {base_url: '${URL}'}}\nmodels: {m: p/a}")
    assert main(["check", "--no-secrets", "--config", path]) == 0
    assert "base_url: not checked, as the variable URL is not set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("providers: {grok: {api_key: '${KEY}'}}", "Did you mean 'groq'?"),
        ("providers: {groq: {api_key: '${KEY}', api_key_file: f}}", "set only one"),
        ("auth: {keys: {app: $KEY}}", "looks like a reference"),
        ("models: {m: opnai/a}", "no provider is named 'opnai'"),
    ],
)
def test_a_check_for_ci_still_finds_errors(file, text, expected):
    (error,) = errors_of(file(text), secrets=False)
    assert expected in error


async def test_serve_and_each_reload_log_the_warnings(serve, provider):
    def logged():
        return [line["message"] for line in gateway.log_lines("config_warning")]

    gateway = await serve(process=True, models={"m": [{"to": "gemini/a", "weight": 2}]})
    await eventually(logged)
    gateway.write_config(every_wire(provider.url, cors_origins=["app.example"]))
    gateway.process.send_signal(signal.SIGHUP)
    await eventually(lambda: len(logged()) > 1)
    assert "weights are ignored" in logged()[0] and "matches no page" in logged()[1]


async def test_an_inherited_otel_endpoint_without_the_extra_is_a_warning(serve, provider, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['opentelemetry'] = None")
    environ = {"PYTHONPATH": str(tmp_path), "OTEL_EXPORTER_OTLP_ENDPOINT": provider.url}
    gateway = await serve(process=True, environ=environ)
    assert (await gateway.ask()).status == 200
    await eventually(lambda: gateway.log_lines("traces_off"))


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("", "http://localhost:11434"),
        ("gpu", "http://gpu:11434"),
        ("gpu:8000", "http://gpu:8000"),
        (":8000", "http://127.0.0.1:8000"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("[::]:8000", "http://[::1]:8000"),
        ("::1", "http://[::1]:11434"),
        ('"http://gpu:8000/"', "http://gpu:8000"),
        ("https://gpu.example/ollama", "https://gpu.example/ollama"),
    ],
)
def test_ollama_host_moves_the_ollama_preset(host, origin):
    config = load(environ={"OLLAMA_HOST": host})
    assert config.providers["ollama"].base_urls == {"ollama": origin}


def test_a_base_url_wins_over_ollama_host(file):
    config = load(file("providers: {ollama: {base_url: 'http://h'}}"), None, {"OLLAMA_HOST": "gpu"})
    assert config.providers["ollama"].base_urls == {"ollama": "http://h"}


@pytest.mark.parametrize("host", ["gpu:port", "two words", "ftp://gpu", "http://me:secret@gpu"])
def test_a_bad_ollama_host_is_a_warning(host):
    (warning,) = load(environ={"OLLAMA_HOST": host}).warnings
    assert "OLLAMA_HOST is ignored" in warning and host not in warning
