"""Opens the store that a config names. A back end that is not used is not imported."""

from gateway.config.load import Config
from gateway.store.interface import Report, Store
from gateway.store.memory import MemoryStore


def open_store(config: Config, report: Report) -> Store:
    if config.store.url:
        from gateway.store.valkey import ValkeyStore

        return ValkeyStore(config.store.url, config.limits, report)
    if config.store.path:
        from gateway.store.sqlite import SqliteStore

        return SqliteStore(config.store.path, config.limits, report)
    return MemoryStore(config.limits)
