"""Where a provider takes a request, and the headers that go with it."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from gateway import __version__
from gateway.config.providers import Provider
from gateway.core.jsontext import Json
from gateway.core.prompt import Target
from gateway.wires import WIRES

ANTHROPIC_VERSION = "2023-06-01"

_USER_AGENT = f"toolstream-gateway/{__version__}"
# A client's headers that go on to a provider of the same wire.
_FORWARDED = {
    "anthropic": ("anthropic-",),
    "openai-responses": ("openai-beta", "x-openai-", "x-codex-", "originator", "session-id"),
    "openai-chat": ("openai-beta",),
}
_ACCOUNT_HEADERS = ("openai-organization", "openai-project", "x-goog-user-project")
_AZURE_DEPLOYED = re.compile(r"/(chat/completions|completions|embeddings|audio/|images/)")


def url_of(provider: Provider, wire: str, model: str, path: str) -> str:
    """`path` is the wire's own, with any query."""
    base, cloud = provider.base_urls[wire], provider.preset.cloud
    if cloud == "azure":
        if not provider.api_version:
            return f"{base}/openai/v1{path}"
        deployed = f"/deployments/{quote(model, safe='')}" if _AZURE_DEPLOYED.match(path) else ""
        version = f"{'&' if '?' in path else '?'}api-version={quote(provider.api_version)}"
        return f"{base}/openai{deployed}{path}{version}"
    if cloud != "vertex":
        return base + path
    place = f"projects/{provider.project}/locations/{provider.region}/publishers"
    if wire == "gemini":
        return f"{base}/v1beta1/{place}/google{path}"
    return f"{base}/v1/{place}/anthropic/models/{path}"


def generation_url(provider: Provider, target: Target, body: Json) -> str:
    """Vertex AI takes Claude's model in the path and its version in the body, so it edits both."""
    path = WIRES[target.wire].path(target.model, target.stream)
    if provider.preset.cloud == "vertex" and target.wire == "anthropic":
        del body["model"]
        _set_vertex_version(body, target)
        method = "streamRawPredict" if target.stream else "rawPredict"
        path = f"{quote(target.model, safe='@')}:{method}"
    return url_of(provider, target.wire, target.model, path)


def counting_request(provider: Provider, target: Target, body: Json) -> tuple[str, Json]:
    counting = WIRES[target.wire].counting
    assert counting is not None
    path, request = counting.path(target.model), counting.request(body, target.model)
    if provider.preset.cloud == "vertex" and target.wire == "anthropic":
        _set_vertex_version(request, target)
        path = "count-tokens:rawPredict"
    elif provider.preset.cloud == "vertex":
        request = {
            name: body[name] for name in ("contents", "systemInstruction", "tools") if name in body
        }
    return url_of(provider, target.wire, target.model, path), request


def _set_vertex_version(body: Json, target: Target) -> None:
    dated = target.api_version > ANTHROPIC_VERSION
    body["anthropic_version"] = target.api_version if dated else "vertex-2023-10-16"


def headers_for(
    provider: Provider, wire: str, key: str, client_headers: Mapping[str, str] | None = None
) -> dict[str, str]:
    """`client_headers` are given only between equal wires."""
    headers = {"content-type": "application/json", "user-agent": _USER_AGENT}
    if wire == "anthropic" and not provider.preset.cloud:
        headers["anthropic-version"] = ANTHROPIC_VERSION
    if client_headers:
        wanted = _FORWARDED.get(wire, ()) + (
            _ACCOUNT_HEADERS if provider.forward_client_key else ()
        )
        for name, value in client_headers.items():
            name = name.lower()
            if name.startswith(wanted) and is_header_text(value):
                headers[name] = _joined(headers, name, value)
    if key and is_header_text(key):
        name = WIRES[wire].key_header
        if provider.preset.cloud:
            name = "api-key" if provider.preset.cloud == "azure" else "authorization"
        elif provider.forward_client_key and key in (client_headers or {}).get("authorization", ""):
            name = "authorization"  # an OAuth token works only as it came
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    for name, value in provider.headers.items():
        headers[name] = _joined(headers, name, value)
    return headers


def _joined(headers: dict[str, str], name: str, value: str) -> str:
    """Beta flags add up; any other header is replaced."""
    if name != "anthropic-beta" or name not in headers:
        return value
    return ",".join(dict.fromkeys(flag.strip() for flag in f"{headers[name]},{value}".split(",")))


def is_header_text(value: str) -> bool:
    return value.isascii() and value.isprintable()
