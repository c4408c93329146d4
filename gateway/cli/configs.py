"""Finds the config that a command is to use, loads it with the command's flags, and describes it."""

import os
from argparse import Namespace
from pathlib import Path

import platformdirs

from gateway.cli.output import say
from gateway.config.load import load
from gateway.config.overrides import Overrides
from gateway.config.settings import METRICS_NEED_ADMIN_PORT, Address, Config

_NAME = "gateway.yaml"


def own_config() -> Path:
    return platformdirs.user_config_path("gateway", appauthor=False, roaming=True) / _NAME


def choose_file(named: str | None) -> str | None:
    """The file that was named, or else the user's own, if there is one.

    One in the current folder is only mentioned: a cloned repository could send keys anywhere.
    """
    if named:
        return named
    own = own_config()
    if os.path.isfile(_NAME) and os.path.realpath(_NAME) != os.path.realpath(own):
        say(f"./{_NAME} is not read. If you trust it, add --config {_NAME}")
    return str(own) if os.path.lexists(own) else None


def load_config(arguments: Namespace, **private_keys: str) -> Config:
    """`private_keys` are those of `Overrides`."""
    return load(
        arguments.config,
        arguments.listen,
        secrets=arguments.secrets,
        inspect=arguments.inspect,
        overrides=Overrides(upstream=arguments.upstream, model=arguments.model, **private_keys),
    )


def describe(config: Config, admin: Address | None) -> list[str]:
    """A line each for the config's file, the store and the metrics."""
    if config.files:
        lines = [f"config: {config.files[0].absolute()}"]
    else:
        lines = [f"config: no file was read. Name one with --config, or write {own_config()}"]
    lines.append(f"store: {config.store}")
    if admin:
        only = f". {METRICS_NEED_ADMIN_PORT}" if config.clients else ""
        lines.append(f"metrics and probes: {admin}{only}")
    elif config.clients:
        lines.append(f"metrics: not served. {METRICS_NEED_ADMIN_PORT} Set it to have them.")
    return lines
