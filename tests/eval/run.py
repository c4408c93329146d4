"""Scores a real model's tool calls, directly and through the gateway. Run it with `make eval`."""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

import aiohttp

from tests.eval import cases, report
from tests.eval.ollama import NATIVE, NO_TOOLS, running_ollama
from tests.eval.scoring import read_calls
from tests.support.gateways import Process
from tests.support.installs import CACHE
from tests.support.offline import is_offline

OUTPUT = CACHE / "eval/results"


def gateway_config(ollama_url):
    """Says nothing of what either model can do, so the gateway has to find out."""
    return {
        "providers": {"ollama": {"base_url": f"{ollama_url}/v1"}},
        "models": {
            "defaults": f"ollama/{NATIVE}",
            "enforce": {"targets": [f"ollama/{NATIVE}"], "schemas": "enforce"},
            "emulated": f"ollama/{NO_TOOLS}",
        },
    }


def rows(ollama_url, gateway_url):
    """The server and the model of each row, in the order that they are asked."""
    return {
        report.NATIVE_DIRECT: (ollama_url, NATIVE),
        report.NATIVE_DEFAULTS: (gateway_url, "defaults"),
        report.NATIVE_ENFORCE: (gateway_url, "enforce"),
        report.NATIVE_AGAIN: (ollama_url, NATIVE),
        report.NO_TOOLS_DIRECT: (ollama_url, NO_TOOLS),
        report.NO_TOOLS_GATEWAY: (gateway_url, "emulated"),
    }


async def ask(http, url, model, case, **settings):
    async with http.post(
        f"{url}/v1/chat/completions", json=case.request(model) | settings
    ) as reply:
        body = await reply.text()
    calls = read_calls(json.loads(body)["choices"][0]["message"]) if reply.status == 200 else []
    return report.Result(case, reply.status, calls, body)


async def measure(sample, ollama_url, gateway_url, replies):
    servers = rows(ollama_url, gateway_url)
    results = {row: [] for row in servers}
    async with aiohttp.ClientSession() as http:
        for number, case in enumerate(sample, 1):
            print(f"{number}/{len(sample)} {case.id}", file=sys.stderr)
            # A cached prompt is rounded differently from a fresh one, which can change a reply even
            # at temperature 0. So the cache is filled first, and every native row starts from it.
            await ask(http, ollama_url, NATIVE, case, max_tokens=1)
            for row, (url, model) in servers.items():
                result = await ask(http, url, model, case)
                results[row].append(result)
                line = {"case": case.id, "row": row, "right": result.right, "reply": result.body}
                print(json.dumps(line), file=replies, flush=True)
    return results


async def evaluate(sample, home, output):
    with running_ollama(home) as ollama_url, (output / "replies.jsonl").open("w") as replies:
        gateway = Process(output, gateway_config(ollama_url))
        try:
            await gateway.start()
            return await measure(sample, ollama_url, gateway.url, replies)
        finally:
            await gateway.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", choices=cases.SAMPLES, default="reporting")
    parser.add_argument(
        "--per-set", type=int, default=20, help="how many cases to take of each set"
    )
    options = parser.parse_args()
    if not is_offline():
        sys.exit("Run this with `make eval`, which leaves Ollama no network but loopback.")

    output = OUTPUT / options.sample
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    sample = cases.load(options.sample, options.per_set)
    with tempfile.TemporaryDirectory() as home:
        results = asyncio.run(evaluate(sample, Path(home), output))
    print(report.report(results))
    print(f"Every reply and the gateway's log are in {output}")


if __name__ == "__main__":
    main()
