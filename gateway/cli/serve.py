"""`gateway serve`: runs the server, and says where it listens."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gateway import __version__
from gateway.cli.agents import base_urls
from gateway.cli.configs import describe, load_config
from gateway.cli.output import harmless
from gateway.config.document import ConfigError
from gateway.config.overrides import UPSTREAM
from gateway.config.settings import Address, Config
from gateway.core.errors import GatewayError
from gateway.routing.table import RouteTable


def main(arguments: Namespace) -> int:
    with _no_system_certificates():
        from gateway.server.run import run

    run(partial(_load, arguments), _announce)
    return 0


def _load(arguments: Namespace) -> Config:
    """Refuses a --model that no request could reach. A local server may yet come up with it."""
    config = load_config(arguments)
    if config.only_model and not config.local_servers:
        try:
            RouteTable(config).find(config.only_model)
        except GatewayError as error:
            raise ConfigError(f"--model: {error.message}") from None
    return config


@contextmanager
def _no_system_certificates() -> Iterator[None]:
    """Hides them from aiohttp's import, which would spend a quarter of the start-up on them.

    `upstream/http.py` has TLS contexts of its own, and nothing else in the server uses aiohttp's.
    """
    certificates = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        if certificates is not None:
            os.environ["SSL_CERT_FILE"] = certificates


def _announce(config: Config, address: Address, admin: Address | None) -> None:
    scheme = "https" if config.tls else "http"
    origin = str(address) if address.socket_path else f"{scheme}://{address}"
    lines = [f"gateway {__version__} is listening on {origin}", *describe(config, admin)]
    lines.append(f"providers: {', '.join(config.providers) or 'none'}")
    lines.append(f"models: {_models(config)}")
    if not address.socket_path:
        host = "127.0.0.1" if address.host in ("0.0.0.0", "::") else address.host
        url = f"{scheme}://{Address(host, address.port)}"
        lines += [f"inspector: {url}/inspect"] if config.inspector else []
        key = "a key from auth.keys" if config.clients else "any key"
        lines.append(f"\nGive a client {key}, and the base URL of its API:\n")
        lines += [f"  export {name}={value}" for name, value in base_urls(url).items()]
        lines.append(
            "\nOr start an agent with all that it needs: gateway run --model NAME claude\n"
        )
    print(harmless("\n".join(lines)), flush=True)


def _models(config: Config) -> str:
    if config.only_model:
        return f"every name goes to {config.only_model}"
    if list(config.routes) == ["*"] and list(config.providers) == [UPSTREAM]:
        return "the server's own, by their own names"
    local = ["a name that one local server lists"] if config.local_servers else []
    return ", ".join([*config.routes, "PROVIDER/MODEL", *local])
