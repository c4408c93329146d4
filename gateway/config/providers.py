"""Turns a provider's entry, its preset and the environment into one Provider."""

import os
import re
import ssl
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.config import catalog
from gateway.config.catalog import Preset
from gateway.config.document import ConfigError, Document
from gateway.config.extras import how_to_install
from gateway.config.hints import did_you_mean
from gateway.config.hosts import is_loopback, read_base_url
from gateway.config.keys import possible_secrets_in, read_key_file, secrets_in
from gateway.config.ollama import ollama_url
from gateway.config.schema import ExtraBody, ProviderSpec
from gateway.core.jsontext import Json
from gateway.core.quirks import Quirks, WireName
from gateway.wires import WIRES
from gateway.wires.interface import ModelServer, Wire

DEMO_URL = "demo:"

_EXTRAS = {
    "azure": ("azure.identity", "azure"),
    "vertex": ("google.auth", "gcp"),
    "bedrock": ("botocore", "aws"),
}
_AWS_DOMAINS = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}  # by how a region begins
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|models)$")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# They carry a key, or describe one connection or body.
_NOT_FORWARDED = re.compile(
    r"(proxy-)?authorization|(x-|x-goog-)?api-key|x-gateway-key|host|connection|keep-alive|expect"
    r"|upgrade|te|trailer|transfer-encoding|accept-encoding|content-.*|sec-websocket-.*|via"
)
# The gateway must know these, to route a request and to read its reply.
_NOT_EXTRA = ("model", "stream", "messages", "input", "contents", "tools", "n")


class Provider(Struct, eq=False):
    """One upstream service: where it is, which wires it speaks, and its keys."""

    name: str
    preset: Preset
    base_urls: dict[str, str]  # by wire, the preferred one first
    wire_is_assumed: bool = False  # no preset or `wire` names it, and the server has yet to show it
    keys: tuple[str, ...] = ()
    secrets: list[str] = []  # its keys, and those in its headers
    possible_secrets: list[str] = []  # removed only from errors, as they may be ordinary words
    forward_client_key: bool = False
    headers: dict[str, str] = {}
    forward_headers: tuple[str, ...] = ()
    extra_body: Json = {}
    max_concurrent: int | None = None
    quirks: dict[str, Any] = {}
    ca_file: str = ""
    api_version: str = ""
    project: str = ""
    region: str = ""

    @property
    def wire(self) -> Wire:
        """The preferred one."""
        return WIRES[next(iter(self.base_urls))]

    @property
    def base_url(self) -> str:
        """That of the preferred wire. It is empty if the entry could not be read."""
        return next(iter(self.base_urls.values()), "")

    @property
    def uses_vendor_credentials(self) -> bool:
        return bool(self.preset.cloud) and not self.keys and not self.forward_client_key

    @property
    def is_local_server(self) -> bool:
        """Whether it is the user's own server, whose list has every model that it serves."""
        host = urlsplit(self.base_url).hostname
        return bool(host and (self.is_local_preset or (not self.preset.name and is_loopback(host))))

    @property
    def is_local_preset(self) -> bool:
        """A provider with no preset needs no key either, but it may be anywhere."""
        return self.preset.local and bool(self.preset.name)

    @property
    def wire_for_other_routes(self) -> Wire | None:
        """The wire on which it takes embeddings, audio, files and so on."""
        return next((WIRES[name] for name in self.base_urls if WIRES[name].has_other_routes), None)

    @property
    def model_server(self) -> ModelServer | None:
        """How to ask it about its models, if the gateway sizes their context windows."""
        return next(filter(None, (WIRES[name].server for name in self.base_urls)), None)

    def move_to(self, wire: Wire) -> None:
        """Speaks only this wire from now on, to the same server."""
        url = urlsplit(self.base_url)
        self.base_urls = {wire.name: url._replace(path=wire.base_path(url.path)).geturl()}


def discover(environ: Mapping[str, str]) -> dict[str, ProviderSpec | None]:
    """The providers of a config that names none."""

    def usable(preset: Preset) -> bool:
        needs = (preset.key, preset.url_variables, preset.region_variables)
        found = all(_first_set(names, environ) for names in needs if names)
        return preset.local or (bool(preset.key) and found)

    return {name: None for name, preset in catalog.presets().items() if usable(preset)}


def _first_set(names: list[str], environ: Mapping[str, str]) -> str:
    return next((environ[name].strip() for name in names if environ.get(name, "").strip()), "")


class ProviderBuilder:
    """Builds each Provider of a config, with errors that point at the line."""

    def __init__(self, document: Document, environ: Mapping[str, str], folder: Path) -> None:
        self._document = document
        self._environ = environ
        self._folder = folder
        self._name = ""
        self.files: list[Path] = []  # those that were read

    def _error(self, key: str, problem: str) -> ConfigError:
        path = ("providers", self._name, key) if key else ("providers", self._name)
        return self._document.error(path, problem)

    def build(self, name: str, spec: ProviderSpec) -> Provider:
        self._name = name
        if not re.fullmatch(r"[\w.-]+", name):
            raise self._error("", "a provider's name may hold only letters, digits, . _ and -")
        preset = self._preset(spec)
        provider = Provider(name, preset, {}, forward_client_key=spec.forward_client_key)
        provider.api_version = spec.api_version or ""
        collecting = self._document.collecting  # an error in one step hides none in the next
        with collecting():
            provider.keys = self._keys(spec, preset)
            if provider.uses_vendor_credentials:
                self._check_extra(*_EXTRAS[preset.cloud])
        with collecting():
            provider.headers = self._headers(self._account_headers(provider) | spec.headers)
        provider.secrets = [*provider.keys, *secrets_in(provider.headers)]
        provider.possible_secrets = possible_secrets_in(provider.headers)
        with collecting():
            provider.forward_headers = self._forwarded(spec.forward_headers)
        provider.extra_body = read_extra_body(self._document, spec.extra_body, ("providers", name))
        provider.max_concurrent = spec.max_concurrent
        with collecting():
            path = ("providers", name, "quirks")
            provider.quirks = read_quirks(self._document, spec.quirks, path)
        with collecting():
            provider.ca_file = self._ca_file(spec)
        with collecting():
            self._locate(provider, spec)
            wires = [spec.wire] if isinstance(spec.wire, str) else spec.wire or _wires_of(provider)
            provider.base_urls = {wire: self._base_url(provider, spec, wire) for wire in wires}
            provider.wire_is_assumed = not (preset.name or spec.wire)
        return provider

    def _preset(self, spec: ProviderSpec) -> Preset:
        asked = spec.preset or self._name
        if name := catalog.preset_name(asked):
            return catalog.presets()[name]
        if spec.preset or not (spec.base_url or spec.wire):
            hint = did_you_mean(asked, catalog.presets())
            key = "preset" if spec.preset else ""
            raise self._error(key, f"no preset has this name, and no base_url is set. {hint}")
        # A wire that is one cloud's own brings that cloud's credentials with it.
        clouds = (p for p in catalog.presets().values() if p.cloud and p.wires == [spec.wire])
        return next(clouds, Preset(local=True))

    def _keys(self, spec: ProviderSpec, preset: Preset) -> tuple[str, ...]:
        if sum(map(bool, (spec.api_key, spec.api_key_file, spec.forward_client_key))) > 1:
            raise self._error("", "set only one of api_key, api_key_file and forward_client_key.")
        if spec.forward_client_key:
            return ()
        if spec.api_key_file:
            given = self._keys_in(spec.api_key_file)
        elif spec.api_key is not None:
            given = [spec.api_key] if isinstance(spec.api_key, str) else spec.api_key
        else:
            given = [_first_set(preset.key, self._environ)]
            if not given[0] and not preset.local and not preset.cloud:
                problem = f"the variable {preset.key[0]} is not set. Export it, or set api_key."
                raise self._error("", problem)
        keys = tuple(dict.fromkeys(key.strip() for key in given if key.strip()))
        if not all(key.isascii() and key.isprintable() for key in keys):
            raise self._error("api_key", "a key holds a character that a header cannot carry.")
        return keys

    def _path(self, name: str) -> Path:
        self.files.append(self._folder / os.path.expanduser(name))
        return self.files[-1]

    def _keys_in(self, name: str) -> list[str]:
        try:
            keys = read_key_file(self._path(name))
        except OSError as error:
            raise self._error("api_key_file", f"cannot read {name}: {error.strerror}.") from None
        if not keys:
            raise self._error("api_key_file", "the file holds no key.")
        return keys

    def _ca_file(self, spec: ProviderSpec) -> str:
        if not spec.ca_file:
            return ""
        path = str(self._path(spec.ca_file))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError as error:
            raise self._error("ca_file", f"cannot load {spec.ca_file}: {error.strerror}.") from None
        return path

    def _account_headers(self, provider: Provider) -> dict[str, str]:
        """Those that the environment names. They do not go with another key than its own."""
        own_key = _first_set(provider.preset.key, self._environ)
        if provider.forward_client_key or (own_key and provider.keys != (own_key,)):
            return {}
        variables = provider.preset.header_variables
        found = {name: _first_set([variables[name]], self._environ) for name in variables}
        return {name: value for name, value in found.items() if value}

    def _headers(self, given: dict[str, str]) -> dict[str, str]:
        for name, value in given.items():
            if not _HEADER_NAME.fullmatch(name) or not value.strip().isprintable():
                raise self._error("headers", f"'{name}' holds a character that a header cannot.")
        return {name.lower(): value.strip() for name, value in given.items()}

    def _forwarded(self, given: list[str]) -> tuple[str, ...]:
        names = tuple(name.strip().lower() for name in given)
        for name in names:
            if "*" in name or not _HEADER_NAME.fullmatch(name):
                raise self._error("forward_headers", f"'{name}' is not one header's whole name.")
            if _NOT_FORWARDED.fullmatch(name):
                problem = f"'{name}' cannot be passed on. For a key, use forward_client_key."
                raise self._error("forward_headers", problem)
        return names

    def _locate(self, provider: Provider, spec: ProviderSpec) -> None:
        preset = provider.preset
        provider.region = spec.region or _first_set(preset.region_variables, self._environ)
        if preset.cloud == "vertex":
            provider.region = provider.region or "global"
            provider.project = spec.project or _first_set(["GOOGLE_CLOUD_PROJECT"], self._environ)
            if not re.fullmatch(r"[\w.:-]+", provider.project):
                raise self._error("project", "set it to a project id, or set GOOGLE_CLOUD_PROJECT.")
        signs = provider.uses_vendor_credentials or not spec.base_url
        needs_region = preset.cloud == "vertex" or (preset.cloud == "bedrock" and signs)
        if needs_region and not re.fullmatch(r"[a-z0-9-]+", provider.region):
            variable = preset.region_variables[0]
            raise self._error("region", f"set it to a region's name, or set {variable}.")

    def _base_url(self, provider: Provider, spec: ProviderSpec, wire: str) -> str:
        preset = provider.preset
        given = (spec.base_url or _first_set(preset.url_variables, self._environ)).strip()
        given = given or self._host_from_environment(preset)
        if not given:
            default = _cloud_origin(preset.cloud, provider.region) or preset.base_url
            if not default:
                variables = "".join(f", or set {name}" for name in preset.url_variables)
                raise self._error("base_url", f"is missing. Set it{variables}.")
            if preset.cloud or wire in preset.wires:
                return default
            given = default
        try:
            url = read_base_url(given, "Use api_key or headers.")
        except ValueError as error:
            raise self._error("base_url", str(error)) from None
        return f"{url.scheme}://{url.netloc}{_base_path(url.path, wire, preset.cloud)}"

    def _host_from_environment(self, preset: Preset) -> str:
        """The variable may be meant for another program, so a bad one stops nothing."""
        host = _first_set(preset.host_variables, self._environ)
        try:
            return host and ollama_url(host)
        except ValueError:
            problem = f"{preset.host_variables[0]} is ignored, as it is not HOST[:PORT] or a URL."
            self._document.warn(("providers", self._name), problem)
            return ""

    def _check_extra(self, module: str, extra: str) -> None:
        try:
            found = find_spec(module) is not None
        except ModuleNotFoundError:
            found = False
        if not found:
            raise self._error("", f"without a key it needs {how_to_install(extra)}")


def read_quirks(document: Document, given: Any, path: tuple[str, ...]) -> dict[str, Any]:
    quirks = document.fields_of(given, Quirks, path)
    pattern = quirks.get("call_id_pattern")
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise document.error(
            (*path, "call_id_pattern"), f"not a regular expression: {error}"
        ) from None
    return quirks


def read_extra_body(
    document: Document, given: ExtraBody | None, path: tuple[str | int, ...]
) -> Json:
    """`path` is that of the provider, route or target."""
    for name in _NOT_EXTRA:
        if name in (given or ()):
            document.report((*path, "extra_body", name), "only the client can set this field.")
    return dict(given or ())


def _wires_of(provider: Provider) -> list[WireName]:
    """The preset's wires, without those that are newer than the provider's dated version."""
    preset, version = provider.preset, provider.api_version
    return [w for w in preset.wires if not version or version >= preset.wire_since.get(w, "")]


def _cloud_origin(cloud: str, region: str) -> str:
    if cloud == "bedrock":
        domain = _AWS_DOMAINS.get(region.partition("-")[0], "amazonaws.com")
        return f"https://bedrock-runtime.{region}.{domain}"
    if cloud != "vertex":
        return ""
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else region + '-'}aiplatform.googleapis.com"


def _base_path(path: str, wire: str, cloud: str) -> str:
    """A base URL works with or without its version, a last slash, or the endpoint's own path."""
    path = _ENDPOINT.sub("", path.rstrip("/"))
    if cloud == "azure":
        return re.sub(r"(/openai)?(/v1)?$", "", path, count=1)
    return re.sub(r"/v1(beta1)?$", "", path) if cloud else WIRES[wire].base_path(path)
