"""`gateway run`: runs a command with a gateway of its own, which lives in this process."""

import contextlib
import logging
import os
import secrets
import shutil
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import platformdirs

from gateway.cli.agents import (
    Agent,
    advice_for,
    arguments_for,
    environment_for,
    facts_of,
    find_agent,
    why_refused,
)
from gateway.cli.child import exit_like, run_child
from gateway.cli.configs import load_config
from gateway.cli.output import say
from gateway.cli.preflight import Preflight
from gateway.cli.summary import Summary
from gateway.config.document import ConfigError
from gateway.config.key_hashes import new_key
from gateway.server.run import event_loop, serving

_CANNOT_RUN, _NOT_FOUND = 126, 127  # as a shell has them
_LOG_SECONDS = 30 * 86400


def main(arguments: Namespace) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise ConfigError("name the command to run, as in: gateway run --model NAME claude")
    if reason := why_refused(words[0]):
        raise ConfigError(reason)
    agent = find_agent(words[0])
    program = shutil.which(words[0])
    if program is None:
        return _no_program(words[0], agent)
    log = _new_log()
    with open(log, "ab", buffering=0) as file, event_loop() as runner:
        try:
            status = runner.run(_run(arguments, [program, *words[1:]], agent, file.fileno(), log))
        except ConfigError:
            if log != os.devnull and not os.path.getsize(log):
                os.unlink(log)
            raise
    return exit_like(status)


async def _run(
    arguments: Namespace, command: list[str], agent: Agent | None, descriptor: int, log: str
) -> int:
    key, inspector_key = new_key(), secrets.token_hex(12)
    load = partial(load_config, arguments, private_key=key, inspector_key=inspector_key)
    async with serving(load, descriptor) as server:
        logging.captureWarnings(True)  # they would be drawn over the agent's screen
        runtime, url = server.runtime, f"http://{server.listeners.address}"
        preflight = Preflight(runtime)
        if agent and arguments.upstream and not arguments.model:
            arguments.model = await preflight.sole_model()
            runtime.configure(load())
        model = await preflight.model_for(agent, command[1:])
        config, facts = runtime.setup.config, facts_of(url, key, model)
        environ = environment_for(agent, facts, config, os.environ)
        if agent:
            command = [command[0], *arguments_for(agent, facts), *command[1:]]
        if agent and (advice := advice_for(agent, facts)):
            say(advice)
        if config.inspector:
            is_ours = config.inspector.key == inspector_key
            say(f"inspector: {url}/inspect" + (f" (key: {inspector_key})" if is_ours else ""))
        summary = Summary({name for name, p in config.providers.items() if p.is_local_server})
        runtime.telemetry.on_request_end.append(summary.add)
        try:
            status = await run_child(command, environ)
        except OSError as error:
            say(f"cannot run {command[0]}: {error.strerror}. Check its first line, and its format.")
            return _CANNOT_RUN
    say(f"{summary}. Log: {log}")
    return status


def _no_program(name: str, agent: Agent | None) -> int:
    if os.path.isfile(name):
        say(
            f"cannot run the file {name}. Make it executable and give its path, or name its interpreter."
        )
        return _CANNOT_RUN
    advice = f"Install it: {agent.install}" if agent else "Install it, or give its path."
    say(f"the program '{name}' was not found. {advice}")
    return _NOT_FOUND


def _new_log() -> str:
    """Makes this run's log file, and deletes old ones. With no place to write, there is none."""
    folder = platformdirs.user_log_path("gateway", appauthor=False)
    path = folder / f"run-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # on Linux, the store's too
        folder.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
    except OSError:
        return os.devnull
    _delete_old_logs(folder)
    return str(path)


def _delete_old_logs(folder: Path) -> None:
    for path in folder.glob("run-*.log"):
        with contextlib.suppress(OSError):  # another run may be doing the same
            if path.stat().st_mtime < time.time() - _LOG_SECONDS:
                path.unlink()
