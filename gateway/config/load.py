"""Loads a config file, or the environment alone, into a checked Config."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from gateway.config import catalog
from gateway.config.clients import Client, ClientBuilder
from gateway.config.document import ConfigError, Document
from gateway.config.hints import did_you_mean
from gateway.config.ignored import find_ignored
from gateway.config.inspector import read_inspector
from gateway.config.providers import Provider, ProviderBuilder, discover, read_quirks
from gateway.config.routes import (
    RouteEntry,
    check_options,
    is_faulty_provider,
    read_routes,
    targets_given,
)
from gateway.config.schema import (
    Auth,
    CaptureSettings,
    File,
    InspectorSettings,
    Limits,
    Log,
    Options,
    ProviderSpec,
)
from gateway.config.spend import Spend, read_spend
from gateway.config.store import StoreAddress, default_store, read_store

METRICS_NEED_ADMIN_PORT = (
    "With auth.keys, /metrics is served only on admin_listen, as it names each client."
)


class Address(Struct, frozen=True):
    """A place to listen: a host and port, or a Unix socket."""

    host: str = ""
    port: int = 0
    socket_path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        text = text.strip().removeprefix("http://")
        if text.startswith("unix:") and text[5:]:
            return cls(socket_path=text[5:])
        found = re.fullmatch(r"(?:(\[[0-9a-fA-F:.]+\]|[\w.-]*):)?(\d{1,5})/?", text, re.ASCII)
        if not found or int(found[2]) > 65535:
            raise ValueError("expected HOST:PORT, such as 127.0.0.1:8484, or unix:/path")
        host = "127.0.0.1" if found[1] is None else found[1].strip("[]") or "0.0.0.0"
        return cls(host, int(found[2]))

    @property
    def is_local(self) -> bool:
        return bool(self.socket_path) or is_loopback(self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"unix:{self.socket_path}" if self.socket_path else f"{host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Config(Struct):
    """A whole config, checked, with its defaults and presets filled in."""

    listen: Address
    admin_listen: Address | None
    clients: dict[str, Client]  # by name
    providers: dict[str, Provider]
    routes: dict[str, RouteEntry]
    model_quirks: dict[str, dict[str, Any]]
    passthrough_provider: Provider | None
    defaults: Options
    spend: Spend
    store: StoreAddress
    limits: Limits
    drain_timeout: float
    cors_origins: list[str]
    log: Log
    capture: CaptureSettings
    inspector: InspectorSettings | None  # None while it is off
    files: list[Path]  # a change to any of them reloads the config
    warnings: list[str] = []  # of settings that will not do what they seem to

    @property
    def admitted_keys(self) -> set[str]:
        return {key for client in self.clients.values() for key in client.keys}

    @property
    def client_keys(self) -> dict[str, tuple[str, ...]]:
        return {name: client.keys for name, client in self.clients.items()}


def load(
    path: str | None = None,
    listen: str | None = None,
    environ: Mapping[str, str] = os.environ,
    secrets: bool = True,
    *,
    inspect: bool = False,
) -> Config:
    """Raises a ConfigError with a line for each error.

    Without `secrets`, no key need be at hand, and the result is only good for showing.
    """
    try:
        data = Path(path).read_bytes() if path else b""
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it: {error.strerror}.") from None
    document = Document(path or "the environment", data, environ, secrets)
    file = document.convert(document.values, File)
    folder = Path(path).parent if path else Path()
    builder = ProviderBuilder(document, environ, folder)
    client_builder = ClientBuilder(document, folder, secrets)
    specs = file.providers
    if specs is None:
        specs = discover(environ) | ({} if secrets else _presets_named(file))
    providers = _providers(document, builder, specs, secrets)
    defaults, capture = file.defaults or Options(), file.capture or CaptureSettings()
    check_options(document, asdict(defaults), ("defaults",))
    capture.dir = capture.dir and str(folder / os.path.expanduser(capture.dir))
    address = _address(document, "listen", listen or file.listen)
    clients = _clients(document, file, address, client_builder)
    store, inspector = StoreAddress(), None
    with document.collecting():
        inspector = read_inspector(document, file.inspector or inspect, clients, address.is_local)
    with document.collecting():
        named = (file.store or "").strip()
        store = read_store(document, named, folder) if named else default_store(path)
    config = Config(
        listen=address,
        admin_listen=_address(document, "admin_listen", file.admin_listen)
        if file.admin_listen
        else None,
        clients=clients,
        providers=providers,
        routes=read_routes(document, file, defaults, providers),
        model_quirks=_model_quirks(document, file),
        passthrough_provider=_passthrough(document, file, providers),
        defaults=defaults,
        spend=read_spend(document, file),
        store=store,
        limits=file.limits or Limits(),
        drain_timeout=file.drain_timeout,
        cors_origins=[origin.strip().rstrip("/") for origin in file.cors_origins],
        log=file.log or Log(),
        capture=capture,
        inspector=inspector,
        files=[Path(path), *builder.files, *client_builder.files] if path else [],
        warnings=document.warnings,
    )
    try:
        document.raise_errors()
    except ConfigError as error:
        error.files = config.files
        error.client_keys = (
            config.admitted_keys if clients and document.is_sound(("auth",)) else None
        )
        raise
    for place, problem in find_ignored(config, on_this_machine=secrets):
        document.warn(place, problem)
    return config


def _presets_named(file: File) -> dict[str, ProviderSpec | None]:
    """The presets that the file counts on finding a key for."""
    names = [file.passthrough_provider or ""]
    for route in (file.models or {}).values():
        for target in targets_given(route):
            names.append((target if isinstance(target, str) else target.to).partition("/")[0])
    return dict.fromkeys(name for name in names if name in catalog.presets())


def _providers(
    document: Document,
    builder: ProviderBuilder,
    specs: dict[str, ProviderSpec | None],
    secrets: bool,
) -> dict[str, Provider]:
    providers = {}
    for name, given in specs.items():
        spec = given or ProviderSpec()
        if not secrets and not spec.api_key and not spec.forward_client_key:
            spec = replace(spec, api_key="unchecked", api_key_file=None)
        with document.collecting():
            providers[name] = builder.build(name, spec)
    return providers


def _model_quirks(document: Document, file: File) -> dict[str, dict[str, Any]]:
    quirks = {}
    for pattern, given in file.model_quirks.items():
        with document.collecting():
            quirks[pattern] = read_quirks(document, given, ("model_quirks", pattern))
    return quirks


def _address(document: Document, key: str, text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        document.report((key,), str(error))
        return Address("127.0.0.1")


def _clients(
    document: Document, file: File, listen: Address, builder: ClientBuilder
) -> dict[str, Client]:
    keys = builder.build_all(file.auth.keys) if isinstance(file.auth, Auth) else {}
    needed = file.auth != "none" and (file.auth or not listen.is_local)
    if needed and not keys and document.is_sound(("auth",)):
        why = "it has no keys" if file.auth else f"{listen} is open to other machines"
        problem = f"{why}. Add `auth: {{keys: {{my-app: KEY}}}}`, or `auth: none` to let anyone in."
        document.report(("auth" if file.auth else "listen",), problem)
    return keys


def _passthrough(document: Document, file: File, providers: dict[str, Provider]) -> Provider | None:
    name = file.passthrough_provider
    usable = [n for n, provider in providers.items() if provider.wire_for_other_routes]
    if name and name not in usable and not is_faulty_provider(document, name):
        problem = f"'{name}' is not a provider with an OpenAI wire. {did_you_mean(name, usable)}"
        document.report(("passthrough_provider",), problem)
    return providers.get(name) if name else None
