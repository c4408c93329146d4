"""`gateway probe`: sends a few small requests to each of a route's targets, and reports what it saw."""

import asyncio
from argparse import Namespace

import yaml
from msgspec.structs import replace

from gateway.cli.ask import Answer, ask, find_route
from gateway.cli.configs import load_config
from gateway.cli.output import harmless, table
from gateway.config.document import ConfigError
from gateway.config.overrides import UPSTREAM, entry_for
from gateway.config.settings import Config
from gateway.core.errors import Fault, GatewayError
from gateway.core.events import Finish, ToolCall
from gateway.core.fields import present
from gateway.core.jsontext import Json
from gateway.core.ledger import REPLY_REPAIRS, Repair
from gateway.routing.table import Target
from gateway.wires.errors.refusals import with_quirks

_TOOL: Json = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Gives the weather in one city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "enum": ["Paris", "Rome"]}},
            "required": ["city"],
        },
    },
}
_CAP = 1024  # room for a model that reasons first
_PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEA"
    "sTj2FAAAAABJRU5ErkJggg=="
)
# What agents send and small servers refuse. Only what has to be adapted is of interest.
_DEMANDS: list[Json] = [
    {"reasoning_effort": "low", "temperature": 0.5},
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": _PIXEL}}]},
            {"role": "assistant", "content": "A white dot."},
            {"role": "user", "content": "Thank you."},
            {"role": "system", "content": "Be polite."},
            {"role": "user", "content": "Say hello."},
        ]
    },
]


def main(arguments: Namespace) -> int:
    config = load_config(arguments)
    try:
        route = asyncio.run(find_route(config, arguments.target))
    except GatewayError as error:
        raise ConfigError(error.message) from None
    probes = [_Probe(config, target, arguments.timeout) for target in route.targets]
    for probe in probes:
        asyncio.run(probe.run())
        print(harmless(probe.target.name), table(probe.rows), sep="\n\n", end="\n\n", flush=True)
    name = arguments.target if arguments.target in config.routes else route.targets[0].model
    # No file has the provider that --upstream makes.
    providers = {UPSTREAM: entry_for(arguments.upstream)} if arguments.upstream else None
    print(harmless(_suggestions(name, providers, probes)))
    return 1 if any(probe.failed for probe in probes) else 0


def _suggestions(name: str, providers: Json | None, probes: "list[_Probe]") -> str:
    quirks = {probe.target.name: probe.quirks for probe in probes if probe.quirks}
    if not any(probe.was_reached for probe in probes):
        return "No config is suggested: no request reached the model."
    if all(probe.failed for probe in probes) and not quirks:
        return "No config is suggested: the model made no usable tool call."
    route: Json = {"targets": [probe.target.name for probe in probes]}
    for probe in probes:
        route |= probe.options
    suggested = present(providers=providers, models={name: route}, model_quirks=quirks or None)
    return "# Suggested config\n" + yaml.safe_dump(suggested, sort_keys=False).rstrip()


class _Probe:
    def __init__(self, config: Config, target: Target, seconds: float) -> None:
        self._config = config
        self.target = target
        self._seconds = seconds
        self._streams = True
        self._adapted: set[str] = set()
        self._repairs: set[Repair] = set()
        self.quirks: Json = {}
        self.options: Json = {}
        self.rows: list[tuple[str, ...]] = [("CHECK", "RESULT", "DETAIL")]
        self.was_reached = False
        self.failed = False

    async def _ask(
        self, question: str, stream: bool, tools: bool = False, **more: object
    ) -> Answer:
        messages = [{"role": "user", "content": question}]
        body: Json = {
            "messages": messages,
            "stream": stream,
            "max_tokens": _CAP if tools else 64,
            **more,
        }
        if tools:
            body.update(tools=[_TOOL], temperature=0)
        target = replace(self.target, quirks=with_quirks(self.target.quirks, self.quirks))
        answer = await ask(self._config, target, body, self._seconds)
        if not answer.error:
            self.quirks |= answer.attempt.adapted
            self._adapted |= answer.attempt.adapted.keys()
        self._repairs |= REPLY_REPAIRS & answer.attempt.ledger.repairs.keys()
        return answer

    async def _check_keys(self) -> Answer | None:
        """Says hello with each key, and goes on with the first that works. None if none does."""
        provider, working = self.target.provider, None
        keys = provider.keys or ("",)
        for number, key in enumerate(keys, 1):
            self.target = replace(
                self.target, provider=replace(provider, keys=(key,) if key else ())
            )
            plain = await self._ask("Say hello.", stream=False)
            check = "key works" if len(keys) == 1 else f"key {number} works"
            if plain.error and not 200 <= plain.attempt.status < 300:
                refused = plain.error.fault in (Fault.AUTH, Fault.QUOTA)
                self._row(check, False if refused else None, plain.error.message)
                self.failed = True
            else:
                self._row(
                    check,
                    True,
                    "" if key or provider.uses_vendor_credentials else "none was needed",
                )
                working = working or (self.target, plain)
        if working is None:
            return None
        self.target, plain = working
        return plain

    def _row(self, check: str, result: bool | None, detail: str = "") -> None:
        word = "unknown" if result is None else "yes" if result else "no"
        self.rows.append((check, word, " ".join(detail.split())[:160]))

    async def run(self) -> None:
        plain = await self._check_keys()
        if plain is None:
            return
        self.was_reached = True
        self._row("answers", not plain.error, plain.error.message if plain.error else "")
        streamed = await self._check_streaming(plain)
        one = await self._ask("What is the weather in Paris?", self._streams, tools=True)
        self._row("calls tools", bool(_calls(one)), _describe(one))
        two = await self._ask("What is the weather in Paris, and in Rome?", self._streams, True)
        self._row("calls in parallel", len(_calls(two)) > 1, _describe(two))
        self._check_markup(bool(_calls(one) or _calls(two)))
        ways = [
            way
            for way, a in (("plain", plain), ("streamed", streamed))
            if a.attempt.tally.usage and not a.error
        ]
        self._row("reports usage", bool(ways), " and ".join(ways))
        self._row("needs repairs", bool(self._repairs), ", ".join(sorted(self._repairs)))
        for demand in _DEMANDS:
            await self._ask("Say hello.", self._streams, **demand)
        self._row("needs adapting", bool(self._adapted), ", ".join(sorted(self._adapted)))
        if not (_calls(one) or _calls(two)):
            self.failed = True

    async def _check_streaming(self, plain: Answer) -> Answer:
        streamed = await self._ask("Say hello.", stream=True)
        self._streams = not streamed.error and not streamed.attempt.tally.synthesized
        cause = "it answers with plain JSON" if streamed.attempt.tally.synthesized else ""
        self._row("streams", self._streams, streamed.error.message if streamed.error else cause)
        passing = streamed.error and streamed.error.fault in (Fault.RATE_LIMIT, Fault.QUOTA)
        if not self._streams and not plain.error and not passing:
            self.quirks["streams"] = False
        return streamed

    def _check_markup(self, called: bool) -> None:
        emulated = self.quirks.get("tools", self.target.quirks.tools) == "emulated"
        leaks = Repair.MARKUP_RECOVERED in self._repairs and not emulated
        self._row("leaks markup", leaks if called else None, "calls came as text" if leaks else "")
        trusted = self.target.quirks.native_calls
        if leaks and trusted:
            self.options["markup"] = "on"
        if Repair.THINK_TAGS in self._repairs and trusted:
            self.options["think_tags"] = "on"


def _calls(answer: Answer) -> list[ToolCall]:
    return [] if answer.error else [event for event in answer.events if type(event) is ToolCall]


def _describe(answer: Answer) -> str:
    if answer.error:
        return answer.error.message
    finish = next((event.reason for event in answer.events if type(event) is Finish), "")
    calls = ", ".join(f"{call.name}({call.arguments})" for call in _calls(answer))
    return calls or f"it answered with no call (finish: {finish})"
