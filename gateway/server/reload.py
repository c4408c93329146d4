"""Reloads the config when asked to, or when it or a key file has changed."""

import os
from collections.abc import Callable
from pathlib import Path

from gateway.config.document import ConfigError
from gateway.config.load import Config
from gateway.proxy.runtime import Runtime

Stamps = list[tuple[int, int, int] | None]


class Reloader:
    """Watches the config's files, and swaps in a new config only if it loads."""

    def __init__(self, runtime: Runtime, load: Callable[[], Config]) -> None:
        self._runtime = runtime
        self._load = load
        self._loaded = self._last_seen = self._stamps()

    def _stamps(self) -> Stamps:
        return [_stamp(path) for path in self._runtime.setup.config.files]

    def poll(self) -> None:
        """A file must look the same twice in a row, or it may still be being written."""
        stamps, earlier = self._stamps(), self._last_seen
        self._last_seen = stamps
        if stamps == earlier != self._loaded:
            self.reload()

    def reload(self) -> None:
        runtime = self._runtime
        old = runtime.setup.config
        self._loaded = self._stamps()
        try:
            if self._loaded and self._loaded[0] and self._loaded[0][2] == 0:
                raise ConfigError(f"{old.files[0]}: the file is empty.")
            new = self._load()
            if (new.listen, new.admin_listen) != (old.listen, old.admin_listen):
                raise ConfigError("a change to listen or admin_listen needs a restart.")
            if new.store != old.store:
                raise ConfigError("a change to store needs a restart.")
        except Exception as error:  # whatever is wrong with the new config, the old one serves
            cause = str(error) if isinstance(error, ConfigError) else type(error).__name__
            runtime.telemetry.metrics.reloads["failed",] += 1
            runtime.telemetry.logs.event("error", "config_reload_failed", error=cause)
            return
        runtime.configure(new)
        if new.files != old.files:
            self._loaded = self._stamps()
        runtime.telemetry.metrics.reloads["ok",] += 1
        runtime.telemetry.logs.event("info", "config_reloaded")
        log_warnings(runtime)


def log_warnings(runtime: Runtime) -> None:
    """Logs what `gateway check` would warn of in the config that now serves."""
    for warning in runtime.setup.config.warnings:
        runtime.telemetry.logs.event("warning", "config_warning", message=warning)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """`stat` follows links, so it also sees Kubernetes swap the link to a mounted folder."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
