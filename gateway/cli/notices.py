"""What `check` and `serve` both say of a config."""

from gateway.config.load import METRICS_NEED_ADMIN_PORT, Address, Config


def describe(config: Config, admin: Address | None) -> list[str]:
    """A line each for the config's file, the store and the metrics."""
    if config.files:
        lines = [f"config: {config.files[0].absolute()}"]
    else:
        lines = ["config: no file was read, only the environment. Name one with --config."]
    lines.append(f"store: {config.store}")
    if admin:
        only = f". {METRICS_NEED_ADMIN_PORT}" if config.clients else ""
        lines.append(f"metrics and probes: {admin}{only}")
    elif config.clients:
        lines.append(f"metrics: not served. {METRICS_NEED_ADMIN_PORT} Set it to have them.")
    return lines
