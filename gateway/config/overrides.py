"""Puts what the command line says in the place of the config file's own keys."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.config import catalog
from gateway.config.document import ConfigError, Document
from gateway.config.hosts import read_base_url
from gateway.core.jsontext import Json

UPSTREAM = "upstream"  # the name of the provider that --upstream makes
UPSTREAM_KEY = "GATEWAY_UPSTREAM_KEY"


class Overrides(Struct, frozen=True, kw_only=True):
    """What `--upstream`, `--model` and `gateway run` decide, whatever the file says."""

    upstream: str | None = None  # the URL of the only provider
    model: str | None = None  # every name goes to this one
    private_key: str = ""  # makes it one command's gateway, which admits only this key
    inspector_key: str = ""  # for a private gateway's inspector, if that is on and has no key

    def apply(self, document: Document, environ: Mapping[str, str], inspect: bool) -> None:
        if self.model is not None and not self.model.strip():
            raise ConfigError("--model: the name is empty.")
        if self.upstream is not None:
            entry = entry_for(self.upstream) | {"api_key": environ.get(UPSTREAM_KEY) or None}
            document.override("providers", {UPSTREAM: entry})
            document.override("models", {"*": f"{UPSTREAM}/*"})
            document.override("passthrough_provider", None)
        if self.private_key:
            document.override("listen", "127.0.0.1:0")
            document.override("admin_listen", None)
            document.values.pop("tls", None)
            document.values.setdefault("prices", {})  # its summary has a cost, if any is known
            document.override("auth", {"keys": {"run": self.private_key}})
            self._lock_inspector(document, inspect)

    def _lock_inspector(self, document: Document, inspect: bool) -> None:
        given = document.values.get("inspector")
        if isinstance(given, dict):
            given["key"] = given.get("key") or self.inspector_key
        elif inspect or (given and document.convert(given, bool, ("inspector",))):
            document.override("inspector", {"key": self.inspector_key})


def entry_for(text: str) -> Json:
    """A provider's entry for a URL, without a key. A vendor's key goes only to that vendor's own host."""
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    origin = _origin(url)
    hosted = (preset for preset in catalog.presets().values() if not preset.local)
    vendor = next((p for p in hosted if p.base_url and _origin(p.base_url) == origin), None)
    entry = {"base_url": url}
    if vendor:
        entry["preset"] = vendor.name
        if url.rstrip("/").lower() == origin:
            entry["base_url"] = vendor.base_url
    return entry


def _origin(url: str) -> str:
    """Raises a ConfigError, which does not quote the URL, unless it can be a provider's."""
    try:
        parts = read_base_url(url, f"Put a key in {UPSTREAM_KEY}.")
    except ValueError as error:
        raise ConfigError(f"--upstream: {error}") from None
    return f"{parts.scheme}://{parts.netloc.lower()}"
