"""`make bench`. docs/performance.md has the method."""

import argparse
import asyncio
import contextlib
import importlib.metadata
import itertools
import os
import re
import resource
import time
from dataclasses import replace
from statistics import median, quantiles

import uvloop
from packaging.requirements import Requirement

from gateway.cli.output import table
from tests.bench.load import MB, client, drive, request_for
from tests.bench.scaling import scaling_table
from tests.bench.subjects import Baseline, Floor, Gateway, Upstream, Valkey, installed_peers
from tests.bench.workloads import (
    AGENT,
    CHAT,
    QUOTAS,
    SMALL,
    STREAM,
    WIRE_OF,
    WORKLOADS,
    Workload,
    check,
)
from tests.support.gateways import memory_of

FEW_ROUTES = {f"{provider}-hello": f"{provider}/hello" for provider in WIRE_OF}


def ratio(times, others):
    """Round by round, so that a machine whose speed drifts affects both sides alike."""
    return median(one / other for one, other in zip(times, others, strict=True))


async def cpu_rounds(subjects, work, rounds, together):
    """Each subject's milliseconds for a request, in each round.

    Subjects that run `together` share the load and the machine's every change of speed.
    """
    spent = {subject: [] for subject in subjects if subject.serves(work)}
    if together:
        work = replace(
            work,
            concurrency=max(1, work.concurrency // len(spent)),
            requests=work.requests // len(spent),
        )

    async def measure(subject):
        at_once = min(work.concurrency, subject.most_at_once)
        count = max(at_once, int(work.requests * subject.share))
        spent[subject].append((await drive(http, subject, work, count))[0] * 1000)

    async with client() as http:
        for subject in spent:  # to warm up, and to open the connections
            await drive(http, subject, work, min(work.concurrency, subject.most_at_once))
        for _ in range(rounds):
            for turn in [spent] if together else zip(spent):
                await asyncio.gather(*map(measure, turn))
    return spent


async def cpu_table(upstream, subjects, rounds, only, together):
    """Beside each other subject's time is the gateway's as a multiple of it."""
    default, *others = subjects
    rows = [("CPU ms a request", "gateway", *(cell for s in others for cell in (s.name, "×")))]
    for work in (work for work in WORKLOADS if re.search(only, work.name)):
        with contextlib.ExitStack() as stack:
            gateway = default
            if work.quotas:
                store = f"valkey://127.0.0.1:{stack.enter_context(Valkey()).port}"
                gateway = stack.enter_context(Gateway(upstream, store=store, **QUOTAS))
            spent = await cpu_rounds([gateway, *others], work, rounds, together)
        cells = [f"{median(spent[gateway]):.3f}"]
        for times in map(spent.get, others):
            cells += (
                [f"{median(times):.3f}", f"{ratio(spent[gateway], times):.3g}"]
                if times
                else ["", ""]
            )
        rows.append((work.name, *cells))
    return rows


async def latency_table(upstream, subjects, rounds):
    work = Workload("one at a time", CHAT, "hello", SMALL, 1, 400)
    samples = {subject: [] for subject in (upstream, *subjects)}
    async with client() as http:
        for _ in range(rounds):
            for subject, seen in samples.items():
                seen += (
                    await drive(http, subject, work, max(100, int(work.requests * subject.share)))
                )[1][1:]
    cuts = {subject: quantiles(seen, n=100) for subject, seen in samples.items()}
    added = [
        (s.name, *(f"{(cuts[s][p] - cuts[upstream][p]) * 1000:.2f}" for p in (49, 98)))
        for s in subjects
    ]
    return [("Added latency, ms", "p50", "p99"), *added]


async def memory_of_open_streams(upstream, request, count, **settings):
    work = Workload("open", CHAT, "open", {**request, "stream": True}, 1, 1)
    numbers = itertools.count()
    with Gateway(upstream, **settings) as gateway:
        url, body = request_for(gateway, work)
        async with client() as http:

            async def open_one():
                # Each is a conversation of its own, as equal prompts would share their memory.
                own = body.replace(b'"content": "', b'"content": "%d ' % next(numbers), 1)
                reply = await http.post(url, data=own)
                assert b"content" in await reply.content.readany()
                return reply

            held = [await open_one() for _ in range(10)]
            before = memory_of(gateway.process.pid)
            held += [await open_one() for _ in range(count)]
            grown = memory_of(gateway.process.pid) - before
            for reply in held:
                reply.close()
            return grown / count / 1024


async def footprint_table(upstream, rounds):
    starts, idle, work = [], [], Workload("first", CHAT, "hello", SMALL, 1, 1)
    for _ in range(rounds):
        with Gateway(upstream, models=FEW_ROUTES) as gateway:
            url, body = request_for(gateway, work)
            async with client() as http, http.post(url, data=body) as reply:
                check(await reply.read(), work)
            starts.append(time.monotonic() - gateway.started)
            idle.append(memory_of(gateway.process.pid) / MB)
    return [
        ("Footprint", ""),
        ("idle memory, MB", f"{median(idle):.1f}"),
        (
            "KB for each of 2,000 open streams",
            f"{await memory_of_open_streams(upstream, STREAM, 2000):.1f}",
        ),
        (
            "the same after a 400 KB request each",
            f"{await memory_of_open_streams(upstream, AGENT, 2000):.1f}",
        ),
        (
            "the same with reask: off",
            f"{await memory_of_open_streams(upstream, AGENT, 2000, defaults={'reask': False}):.1f}",
        ),
        ("seconds from start to the first answer", f"{median(starts):.2f}"),
        ("packages that it installs", str(len(dependencies("toolstream-gateway")))),
    ]


def dependencies(name):
    found = set()
    for needed in map(Requirement, importlib.metadata.requires(name) or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            found |= {importlib.metadata.distribution(needed.name).name, *dependencies(needed.name)}
    return found


async def main(arguments):
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(Upstream())
        kinds = [Gateway, Floor, *([] if arguments.no_peers else installed_peers())]
        subjects = [stack.enter_context(kind(upstream)) for kind in kinds]
        if arguments.baseline:
            subjects.append(stack.enter_context(Baseline(upstream, arguments.baseline)))
        sections = {
            "cpu": lambda: cpu_table(
                upstream, subjects, arguments.rounds, arguments.only, arguments.together
            ),
            "latency": lambda: latency_table(upstream, subjects, arguments.rounds),
            "footprint": lambda: footprint_table(upstream, arguments.rounds),
            "scaling": lambda: scaling_table(upstream, re.compile(arguments.only).search),
        }
        for name in arguments.sections or sections:
            print(table(await sections[name]()), end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help="cpu, latency, footprint, scaling (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--only", default="", help="the rows of cpu and scaling whose name matches this"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--baseline", help="another checkout, whose gateway is measured too")
    parser.add_argument(
        "--together", action="store_true", help="subjects run at once, not in turns"
    )
    os.sched_setaffinity(0, Upstream.cores)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(main(parser.parse_args()))
