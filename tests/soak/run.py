"""`make soak`: mixed traffic with injected faults, and reloads, through one gateway process.

Each reply is made from its request's number, so a reply that is wrong, doubled or meant for
another request cannot pass. It stops by itself, and talks only to loopback.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import re
import signal
import tempfile
from collections import Counter
from pathlib import Path

import uvloop

from tests.soak.clients import read_reply, request_for
from tests.support.gateways import MODELS, Process, eventually, every_wire, memory_of
from tests.support.provider import HANG, RESET, Provider, Raw, failure
from tests.support.replies import DIALECTS, WIRES, Turn, frames

FAULTS = ("reset", "cut", "stall", "429", "500", "garbage", "broken call")
FAULT_CHANCE, ABORT_CHANCE = 0.2, 0.05
MOST_GROWTH = 1.1  # of memory, from the end of the second quarter to the end
LONGEST_SECONDS = 900


def turn_for(number):
    calls = [(f"id_{number}_{n}", "weather", {"city": f"{number}/{n}"}) for n in range(number % 3)]
    text = "" if number % 4 == 0 and calls else f"Reply number {number}."
    return Turn(text, "Hm." * (number % 2), "c2ln" * (number % 2), calls, piece=12)


class Soak:
    def __init__(self, provider, gateway, seed):
        self.provider, self.gateway = provider, gateway
        self.random = random.Random(seed)
        self.outcomes, self.injected, self.wrong = Counter(), Counter(), []
        self.upstream_requests = 0

    def answer(self, request):
        self.provider.requests.clear()
        self.upstream_requests += 1
        pick, turn = self.random, turn_for(int(re.search(rb"number (\d+)", request.data)[1]))
        fault = pick.choice(FAULTS) if pick.random() < FAULT_CHANCE else None
        self.injected[fault] += 1
        if fault in ("429", "500"):
            return failure(int(fault), headers={"retry-after": "0"})
        if fault == "broken call" and request.wire != "gemini":
            turn.calls = [*turn.calls, ("bad", "weather", '{"city": "')]
        data = b"".join(frames(request.wire, turn, request.streams and pick.random() < 0.9))
        at = pick.randrange(len(data))
        endings = {
            "reset": [RESET],
            "cut": [],
            "stall": [HANG],
            "garbage": [b'\n\0"' + pick.randbytes(40)],
        }
        return Raw([data[:at], 0.001, *endings.get(fault, [data[at:]])])

    async def ask(self, number):
        pick = self.random
        dialect, stream = pick.choice(DIALECTS), pick.random() < 0.7
        path, body = request_for(dialect, pick.choice([*WIRES, "pool"]), stream, f"number {number}")
        try:
            async with asyncio.timeout(pick.random() / 2 if pick.random() < ABORT_CHANCE else None):
                async with self.gateway.post(path, body) as reply:
                    got = read_reply(dialect, stream, reply.status, await reply.read())
        except TimeoutError:
            self.outcomes["aborted"] += 1
            return
        turn = turn_for(number)
        calls = [call[2] for call in turn.calls]
        self.outcomes["ok" if got.finished else "told"] += 1
        right = (got.text, got.calls) == (turn.text, calls) if got.finished else got.failed
        if not right or got.calls != calls[: len(got.calls)] or not turn.text.startswith(got.text):
            self.wrong.append((number, dialect, stream, got))

    async def run(self, numbers, concurrency):
        left = iter(numbers)

        async def worker():
            for number in left:
                await self.ask(number)

        await asyncio.gather(*(worker() for _ in range(concurrency)))


def config_for(provider, version):
    models = {wire: f"{wire}/{model}" for wire, model in MODELS.items()}
    models["pool"] = {"strategy": "least_busy", "targets": list(models.values())}
    defaults = {"retries": 1 + version % 2, "tool_calls": ("whole", "live")[version % 3 == 2]}
    defaults |= {"first_token_timeout": 2, "idle_timeout": 2, "keepalive": "500ms"}
    return every_wire(
        provider.url, models=models, defaults=defaults, limits={"stored_bytes": "1MB"}
    )


def sockets_of(pid):
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            count += os.readlink(link).startswith("socket:")
    return count


async def keep_reloading(provider, gateway):
    for version in range(1, LONGEST_SECONDS):
        await asyncio.sleep(1)
        if version % 5:
            gateway.write_config(config_for(provider, version))
        else:
            gateway.config_file.write_text("models: [broken")
        gateway.process.send_signal(signal.SIGHUP)


async def main(arguments, folder):
    provider = await Provider().start()
    gateway = await Process(folder, config_for(provider, 0)).start()
    soak, pid, memory = Soak(provider, gateway, arguments.seed), gateway.process.pid, []
    provider.play(soak.answer)
    try:
        tasks_at_start, sockets_at_start = await gateway.metric("gateway_tasks"), sockets_of(pid)
        reloading = asyncio.create_task(keep_reloading(provider, gateway))
        for quarter in range(4):
            await soak.run(range(quarter, arguments.requests, 4), arguments.concurrency)
            memory.append(round(memory_of(pid) / 2**20, 1))
        reloading.cancel()

        # Idle connections are kept for a while. A socket that outlives both ends' pools has leaked.
        await gateway.http.close()
        gateway.http = type(gateway.http)()
        with contextlib.suppress(TimeoutError):
            await eventually(lambda: sockets_of(pid) < sockets_at_start, 45)
        checks = await final_checks(soak, arguments.requests, memory)
        checks["no leaked task"] = await gateway.metric("gateway_tasks") == tasks_at_start
        checks["no leaked socket"] = sockets_of(pid) == sockets_at_start
        reloads = [
            int(await gateway.metric("gateway_config_reloads_total", outcome=o))
            for o in ("ok", "failed")
        ]
    finally:
        await gateway.stop()
        await provider.stop()
    summary = {"clients": soak.outcomes, "injected": soak.injected, "reloads ok, failed": reloads}
    print(json.dumps({**summary, "MB after each quarter": memory}), *soak.wrong[:5], sep="\n")
    for name, passed in checks.items():
        print("pass" if passed else "FAIL", name)
    return 0 if all(checks.values()) else 1


async def final_checks(soak, requests, memory):
    gateway, seen = soak.gateway, soak.outcomes
    lines = gateway.log_lines()
    counted, ok = [
        await gateway.metric("gateway_requests_total", **by) for by in ({}, {"outcome": "ok"})
    ]
    attempts = await gateway.metric("gateway_upstream_attempts_total")
    # A client that aborts may do so before its request arrives, or after its reply has left.
    return {
        "no wrong or duplicated call, no failure shown as success": not soak.wrong,
        "every request is counted and logged": requests - seen["aborted"]
        <= counted
        == len(lines)
        <= requests,
        "successes add up": seen["ok"] <= ok <= seen["ok"] + seen["aborted"],
        "attempts add up": attempts == sum(line["attempts"] for line in lines)
        and 0 <= attempts - soak.upstream_requests <= seen["aborted"],
        "no request is left open": await gateway.metric("gateway_active_requests") == 0,
        "no exception was logged": not gateway.log_lines("library"),
        "memory is flat": memory[-1] <= memory[1] * MOST_GROWTH,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        soaking = main(parser.parse_args(), Path(scratch))
        raise SystemExit(uvloop.run(asyncio.wait_for(soaking, LONGEST_SECONDS)))
