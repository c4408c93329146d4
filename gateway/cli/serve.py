"""`gateway serve`: runs the server, and says where it listens."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from gateway import __version__
from gateway.cli.output import describe
from gateway.config.load import load
from gateway.config.settings import Address, Config


def main(arguments: Namespace) -> int:
    with _no_system_certificates():
        from gateway.server.run import run

    run(lambda: load(arguments.config, arguments.listen, inspect=arguments.inspect), _announce)
    return 0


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
    origin = str(address) if address.socket_path else f"http://{address}"
    lines = [f"gateway {__version__} is listening on {origin}", *describe(config, admin)]
    lines.append(f"providers: {', '.join(config.providers) or 'none'}")
    lines.append(f"models: {', '.join([*config.routes, 'PROVIDER/MODEL'])}")
    if not address.socket_path:
        host = "127.0.0.1" if address.host in ("0.0.0.0", "::") else address.host
        url = f"http://{Address(host, address.port)}"
        lines += [f"inspector: {url}/inspect"] if config.inspector else []
        lines.append(f"\n  export OPENAI_BASE_URL={url}/v1\n")
    print("\n".join(lines), flush=True)
