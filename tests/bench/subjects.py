"""Starts each program that the benchmark measures, and reads its CPU time."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.peers import folder_of
from tests.bench.workloads import CHAT, CLAUDE, REPLIES
from tests.support.gateways import free_port
from tests.support.installs import ROOT, clean_environment

# The subject has a core to itself, where there is more than one.
*OTHER_CORES, SUBJECT_CORE = sorted(os.sched_getaffinity(0))
ROUTES = [(wire, model) for wire in (CHAT, CLAUDE) for model in REPLIES]

TENSORZERO = """
import sys, threading
from tensorzero.tensorzero import _start_http_gateway
gateway = _start_http_gateway(
    config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
)
print(gateway.base_url, flush=True)
threading.Event().wait()
"""


class Program:
    cores = {SUBJECT_CORE}
    share = 1  # of a workload's requests; a slow subject needs fewer to be measured
    most_at_once = 100

    def __init__(self, upstream=None):
        self.upstream, self.port = upstream, free_port()
        self._home = tempfile.TemporaryDirectory()
        self.home = Path(self._home.name)

    def __enter__(self):
        command, environ = self.command()
        self.started = time.monotonic()
        with (self.home / "log").open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=ROOT,
                env=clean_environment(self.home, **environ),
                stdout=log,
                stderr=log,
                preexec_fn=lambda: os.sched_setaffinity(0, self.cores),
            )
        while not self.listening():
            assert self.process.poll() is None, (self.home / "log").read_text()[-2000:]
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._home.cleanup()

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def write(self, name, text):
        (self.home / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return self.home / name

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def address(self, wire, model):
        """The URL and the model's name for a request that should reach this wire and model."""
        return f"{self.url}/v1/chat/completions", f"{wire}-{model}"

    def cpu_seconds(self):
        """Of all its threads, from Linux's per-process clock."""
        return time.clock_gettime((~self.process.pid << 3) | 2)


class Upstream(Program):
    name = "no proxy"
    cores = set(OTHER_CORES or [SUBJECT_CORE])

    def command(self):
        return [sys.executable, "-m", "tests.bench.upstream", str(self.port)], {}

    def address(self, wire, model):
        return self.url + ("/v1/messages" if wire == CLAUDE else "/v1/chat/completions"), model


class Floor(Program):
    name = "floor"
    address = Upstream.address

    def command(self):
        return [sys.executable, "-m", "tests.bench.floor", str(self.port), self.upstream], {}


class Gateway(Program):
    name = "gateway"

    def command(self):
        config = {
            "listen": f"127.0.0.1:{self.port}",
            "providers": {
                wire: {"wire": wire, "base_url": self.upstream, "api_key": "dummy"}
                for wire in (CHAT, CLAUDE)
            },
            "models": {f"{wire}-{model}": f"{wire}/{model}" for wire, model in ROUTES},
        }
        return [
            sys.executable,
            "-m",
            "gateway",
            "serve",
            "--config",
            self.write("c.yaml", config),
        ], {}


class LiteLLM(Program):
    name = "litellm"
    share = 0.01
    most_at_once = 10  # it cannot keep pace with more on one core

    def command(self):
        def entry(wire, model):
            vendor, base = (
                ("anthropic", self.upstream)
                if wire == CLAUDE
                else ("openai", f"{self.upstream}/v1")
            )
            settings = {"model": f"{vendor}/{model}", "api_base": base, "api_key": "dummy"}
            return {"model_name": f"{wire}-{model}", "litellm_params": settings}

        config = {
            "model_list": [entry(*route) for route in ROUTES],
            "litellm_settings": {"telemetry": False},
        }
        config["general_settings"] = {"master_key": "sk-dummy-benchmark-key"}
        command = [folder_of(self.name) / "bin/litellm", "--config", self.write("c.yaml", config)]
        return [*command, "--host", "127.0.0.1", "--port", str(self.port)], {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True"
        }


class TensorZero(Program):
    name = "tensorzero"
    share = 0.2

    def command(self):
        lines = [
            "[gateway]",
            "disable_pseudonymous_usage_analytics = true",
            "observability.enabled = false",
        ]
        for wire, model in ROUTES:
            lines += [
                f"[models.{wire}-{model}]",
                'routing = ["p"]',
                f"[models.{wire}-{model}.providers.p]",
            ]
            lines += [
                f'type = "{"anthropic" if wire == CLAUDE else "openai"}"',
                f'model_name = "{model}"',
            ]
            lines += [f'api_base = "{self.upstream}/v1/"', 'api_key_location = "env::KEY"']
        config = self.write("c.toml", "\n".join(lines))
        return [folder_of(self.name) / "bin/python", "-c", TENSORZERO, config], {"KEY": "dummy"}

    def listening(self):
        found = re.search(r"^http://\S+:(\d+)/", (self.home / "log").read_text(), re.MULTILINE)
        self.port = found and int(found[1])
        return bool(found)

    def address(self, wire, model):
        return f"{self.url}/openai/v1/chat/completions", f"tensorzero::model_name::{wire}-{model}"


def installed_peers():
    return [peer for peer in (LiteLLM, TensorZero) if (folder_of(peer.name) / ".recipe").exists()]
