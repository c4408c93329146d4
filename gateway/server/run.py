"""The server's life: start, signals, housekeeping, drain."""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Callable

from gateway.config.load import Address, Config
from gateway.server.listeners import Listeners
from gateway.server.reload import Reloader
from gateway.server.state import Gateway

_TICK_SECONDS = 0.5

Announce = Callable[[Config, Address], None]


def run(load: Callable[[], Config], announce: Announce) -> None:
    _raise_open_file_limit()
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(_serve(load, announce))


async def _serve(load: Callable[[], Config], announce: Announce) -> None:
    gateway = Gateway(load())
    logging.basicConfig(level=logging.WARNING, handlers=[gateway.logs])
    listeners, reloader = Listeners(gateway), Reloader(gateway, load)
    stop, hurry = asyncio.Event(), asyncio.Event()

    def on_stop() -> None:
        (hurry if stop.is_set() else stop).set()  # a second signal ends the wait

    loop = asyncio.get_running_loop()
    for name, handler in (("SIGTERM", on_stop), ("SIGINT", on_stop), ("SIGHUP", reloader.reload)):
        with contextlib.suppress(AttributeError, NotImplementedError):  # Windows
            loop.add_signal_handler(getattr(signal, name), handler)
    housekeeping = asyncio.create_task(_keep_house(gateway, reloader))
    try:
        await listeners.open()
        announce(gateway.setup.config, listeners.address)
        # What exists now lives for good, and a large request makes many objects but no cycles.
        gc.freeze()
        gc.set_threshold(10_000, 2, 2)
        await stop.wait()
        gateway.logs.event("info", "draining", open_requests=len(gateway.open_requests))
        await listeners.drain(hurry)
    finally:
        housekeeping.cancel()
        await listeners.close()
        await gateway.close()


async def _keep_house(gateway: Gateway, reloader: Reloader) -> None:
    while True:
        due = time.monotonic() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        gateway.metrics.loop_lag.observe(max(0, time.monotonic() - due))
        gateway.store.evict()
        reloader.poll()


def _raise_open_file_limit() -> None:
    """Each open stream takes two sockets, and the usual soft limit is 1,024."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
