"""Points a command at a gateway, with the variables and arguments that agents.yaml gives it."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from gateway.config import catalog
from gateway.config.document import ConfigError
from gateway.config.overrides import UPSTREAM_KEY
from gateway.config.settings import Config
from gateway.core.fields import merged
from gateway.core.jsontext import Json
from gateway.upstream.redact import SHORTEST_REAL_KEY
from gateway.wires import DIALECTS
from gateway.wires.interface import ModelInfo

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_USUAL_OUTPUT = 32_000  # what agents ask for by themselves
_COMPACT_AT = 0.7  # of the window, which leaves room for a turn and for the summary

Variables = dict[str, str | None]
Facts = Mapping[str, str | int]


class Agent(Struct, frozen=True, forbid_unknown_fields=True):
    """What one program needs. agents.yaml explains the fields."""

    install: str = ""
    own_model: str = ""
    model_flags: list[str] = []
    model_prefix: str = ""
    aliases: list[str] = []
    variables: Variables = {}
    defaults: dict[str, str] = {}
    arguments: list[list[str]] = []
    settings: dict[str, Json] = {}
    assumed_window: int = 0
    advice: str = ""

    def model_in(self, arguments: list[str]) -> str | None:
        """The model that the user names among the agent's own arguments."""
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
            flag, equals, value = word.partition("=")
            if word == "--":
                break
            if flag in self.model_flags:
                name = (value if equals else following).removeprefix(self.model_prefix)
                return None if any(catalog.matches(a, name) for a in self.aliases) else name
        return None


class _Table(Struct, forbid_unknown_fields=True):
    dialects: dict[str, Variables]
    not_for_agents: list[str]
    refused: dict[str, str]
    agents: dict[str, Agent]


@cache
def _table() -> _Table:
    return msgspec.yaml.decode(Path(__file__).with_name("agents.yaml").read_bytes(), type=_Table)


def find_agent(program: str) -> Agent | None:
    return _table().agents.get(_name_of(program))


def why_refused(program: str) -> str | None:
    return _table().refused.get(_name_of(program))


def _name_of(program: str) -> str:
    return re.sub(r"\.(exe|cmd|bat)$", "", Path(program).name.lower())


def base_urls(url: str) -> dict[str, str]:
    """For each dialect, the variable that leads its clients to a gateway."""
    firsts = dict(next(iter(_table().dialects[name].items())) for name in DIALECTS)
    return {name: _filled(template, {"url": url}) for name, template in firsts.items()}


def facts_of(url: str, key: str, model: ModelInfo) -> Facts:
    """The values of the table's placeholders, as far as they are known."""
    facts: dict[str, str | int] = {"url": url, "key": key}
    if model.name:
        facts.update(model=model.name, quoted_model=json.dumps(model.name, ensure_ascii=False))
    if window := model.context_window:
        # Agents take the output out of the window, and must be left room for a prompt.
        output = min(model.max_output_tokens or _USUAL_OUTPUT, _USUAL_OUTPUT, window // 4)
        facts.update(window=window, output=output)
    return facts


def arguments_for(agent: Agent, facts: Facts) -> list[str]:
    groups = ([_filled(word, facts) for word in group] for group in agent.arguments)
    return [str(word) for group in groups if None not in group for word in group]


def advice_for(agent: Agent, facts: Facts) -> str | None:
    """For an agent that would reach the end of its model's window before it compacts."""
    window = int(facts.get("window", 0))
    if not 0 < window <= agent.assumed_window // 2:
        return None
    share = f"{window * _COMPACT_AT / agent.assumed_window:.2g}"
    return str(_filled(agent.advice, {**facts, "share": share}))


def environment_for(
    agent: Agent | None, facts: Facts, config: Config, environ: Mapping[str, str]
) -> dict[str, str]:
    """The user's environment, with the gateway's URL and key in place of the providers' keys."""
    result = _without_keys(environ, config)
    left_out = _table().not_for_agents if agent else []
    agent = agent or Agent()
    defaults = {name: text for name, text in agent.defaults.items() if not environ.get(name)}
    layers: list[Mapping[str, str | None]] = [
        _table().dialects[name] for name in DIALECTS if name not in left_out
    ]
    for variables in (*layers, agent.variables, defaults):
        for name, template in variables.items():
            if template is None:
                result.pop(name, None)
            elif (value := _filled(template, facts)) is not None:
                result[name] = str(value)
    for name, settings in agent.settings.items():
        result[name] = json.dumps(merged(_json_in(name, environ), _filled(settings, facts)))
    return result | _past_proxies(environ)


def _without_keys(environ: Mapping[str, str], config: Config) -> dict[str, str]:
    names = {name for preset in catalog.presets().values() for name in preset.key}
    names |= {UPSTREAM_KEY, *config.secret_variables}
    keys = {key for provider in config.providers.values() for key in provider.keys}
    keys |= {environ[name].strip() for name in names & environ.keys()}
    # A shorter one, such as "none", may well be another variable's value too.
    real_keys = {key for key in keys if len(key) >= SHORTEST_REAL_KEY}
    return {n: v for n, v in environ.items() if n not in names and v.strip() not in real_keys}


def _past_proxies(environ: Mapping[str, str]) -> dict[str, str]:
    """A proxy cannot reach this machine's loopback, and would see every prompt."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environ):
        return {}
    exempt = environ.get("no_proxy") or environ.get("NO_PROXY", "")
    hosts = exempt if exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _json_in(name: str, environ: Mapping[str, str]) -> Json:
    try:
        return msgspec.json.decode(environ.get(name) or "{}", type=Json)
    except msgspec.MsgspecError:
        raise ConfigError(f"{name} does not hold a JSON object. Correct it, or unset it.") from None


def _filled(template: Any, facts: Facts) -> Any:
    """A template with the facts in it. None if it needs one that is not known."""
    if isinstance(template, dict):
        pairs = {_filled(key, facts): _filled(value, facts) for key, value in template.items()}
        return {key: value for key, value in pairs.items() if None not in (key, value)} or None
    if not isinstance(template, str):
        return template
    if any(name not in facts for name in _PLACEHOLDER.findall(template)):
        return None
    if alone := _PLACEHOLDER.fullmatch(template):
        return facts[alone[1]]  # a number stays one
    return _PLACEHOLDER.sub(lambda found: str(facts[found[1]]), template)
