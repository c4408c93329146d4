"""Builds the URL at which a provider takes a request."""

import re
from urllib.parse import quote

from gateway.config.providers import Provider
from gateway.wires.interface import Endpoints, Wire

_AZURE_DEPLOYED = re.compile(r"/(chat/completions|completions|embeddings|audio/|images/)")


def endpoints_of(provider: Provider, wire: Wire) -> Endpoints:
    return (provider.preset.cloud == "vertex" and wire.on_vertex) or wire.endpoints


def url_of(provider: Provider, wire: Wire, model: str, path: str) -> str:
    """The whole URL for one of the wire's own paths, which may have a query."""
    base, cloud = provider.base_urls[wire.name], provider.preset.cloud
    if not cloud:
        return base + path
    if cloud != "azure":
        root = endpoints_of(provider, wire).root
        return base + root.format(project=provider.project, region=provider.region) + path
    if not provider.api_version:
        return f"{base}/openai/v1{path}"
    deployed = f"/deployments/{quote(model, safe='')}" if _AZURE_DEPLOYED.match(path) else ""
    version = f"{'&' if '?' in path else '?'}api-version={quote(provider.api_version)}"
    return f"{base}/openai{deployed}{path}{version}"
