"""A config as the rest of the gateway sees it: checked, and with its defaults filled in."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from gateway.config.clients import Client
from gateway.config.hosts import is_loopback
from gateway.config.providers import Provider
from gateway.config.routes import RouteEntry
from gateway.config.schema import CaptureSettings, InspectorSettings, Limits, Log, Options
from gateway.config.spend import Spend
from gateway.config.store import StoreAddress
from gateway.config.tls import Certificate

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


class Config(Struct):
    """A whole config, checked, with its defaults and presets filled in."""

    listen: Address
    tls: Certificate | None  # for `listen`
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
    only_model: str = ""  # with --model, every name stands for this one
    local_servers: list[Provider] = []  # with no `models`, a name goes to the one that lists it
    secret_variables: set[str] = set()  # those that the file takes keys from

    @property
    def admitted_keys(self) -> set[str]:
        return {key for c in self.clients.values() if not c.has_expired for key in c.keys}
