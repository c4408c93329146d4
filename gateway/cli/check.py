"""`gateway check`: validates the config, and prints its providers and routes."""

from argparse import Namespace

from gateway.cli.configs import describe, load_config
from gateway.cli.output import say, table
from gateway.config.providers import DEMO_URL, Provider


def main(arguments: Namespace) -> int:
    config = load_config(arguments)
    print(*describe(config, config.admin_listen), sep="\n")
    clients = ", ".join(config.clients) or "no key needed"
    address = f"{config.listen} with TLS" if config.tls else config.listen
    print(f"The config is valid. It listens on {address}; clients: {clients}.\n")
    providers = [("PROVIDER", "WIRES", "URL", "KEY")]
    for name, provider in config.providers.items():
        url = next(iter(provider.base_urls.values()), "not checked")
        place = "(a simulator)" if url == DEMO_URL else url
        key = _key_source(provider) if arguments.secrets else "not checked"
        providers.append((name, ", ".join(provider.base_urls), place, key))
    routes = [("MODEL", "STRATEGY", "TARGETS")]
    for name, route in config.routes.items():
        targets = [
            t.to if t.weight == 1 else f"{t.to} (weight {t.weight:g})" for t in route.targets
        ]
        routes.append((name, route.strategy, ", ".join(targets)))
    routes.append(("PROVIDER/MODEL", "ordered", "that provider"))
    print(table(providers), table(routes), sep="\n\n", flush=True)
    for warning in config.warnings:
        say(f"warning: {warning}")
    return 1 if arguments.strict and config.warnings else 0


def _key_source(provider: Provider) -> str:
    if provider.forward_client_key:
        return "the client's"
    if provider.uses_vendor_credentials:
        return f"{provider.preset.cloud} credentials"
    return {0: "none", 1: "set"}.get(len(provider.keys), f"pool of {len(provider.keys)}")
