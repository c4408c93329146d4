from argparse import Namespace

from gateway import __version__
from gateway.config.load import Address, Config, load
from gateway.server.run import run


def main(arguments: Namespace) -> int:
    run(lambda: load(arguments.config, arguments.listen), _announce)
    return 0


def _announce(config: Config, address: Address) -> None:
    origin = str(address) if address.socket_path else f"http://{address}"
    lines = [f"gateway {__version__} is listening on {origin}"]
    if config.admin_listen:
        lines.append(f"metrics and probes: {config.admin_listen}")
    lines.append(f"providers: {', '.join(config.providers) or 'none'}")
    lines.append(f"models: {', '.join([*config.routes, 'PROVIDER/MODEL'])}")
    if not address.socket_path:
        host = "127.0.0.1" if address.host in ("0.0.0.0", "::") else address.host
        lines.append(f"\n  export OPENAI_BASE_URL=http://{Address(host, address.port)}/v1\n")
    print("\n".join(lines), flush=True)
