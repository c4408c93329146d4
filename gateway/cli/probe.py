"""`gateway probe`: sends a few small requests to one model, and reports what it saw."""

import asyncio
from argparse import Namespace

from msgspec.structs import replace

from gateway.cli.ask import Answer, ask
from gateway.cli.tables import harmless, table
from gateway.config.document import ConfigError
from gateway.config.load import Config, load
from gateway.core.errors import Fault, GatewayError
from gateway.core.events import Finish, ToolCall
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import REPLY_REPAIRS, Repair
from gateway.routing.table import RouteTable, Target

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
# Quirks to try when a provider's refusal names the field.
_REMEDIES: dict[str, Json] = {
    "stream_options": {"stream_usage": False},
    "max_completion_tokens": {"max_tokens_field": "max_completion_tokens"},
}


def main(arguments: Namespace) -> int:
    config = load(arguments.config)
    try:
        target = RouteTable(config).find(arguments.target).targets[0]
    except GatewayError as error:
        raise ConfigError(error.message) from None
    probe = _Probe(config, target, arguments.timeout)
    asyncio.run(probe.run())
    print(harmless(target.name), table(probe.rows), harmless(probe.suggestions()), sep="\n\n")
    return 1 if probe.failed else 0


class _Probe:
    def __init__(self, config: Config, target: Target, seconds: float) -> None:
        self._config = config
        self._target = target
        self._seconds = seconds
        self._streams = True
        self._repairs: set[Repair] = set()
        self._quirks: Json = {}
        self._options: Json = {}
        self.rows: list[tuple[str, ...]] = [("CHECK", "RESULT", "DETAIL")]
        self.failed = False

    async def _ask(self, question: str, stream: bool, tools: bool = False) -> Answer:
        messages = [{"role": "user", "content": question}]
        body: Json = {"messages": messages, "stream": stream, "max_tokens": _CAP if tools else 64}
        if tools:
            body.update(tools=[_TOOL], temperature=0)
        answer = await self._send(body, {})
        for field, remedy in _REMEDIES.items():
            if (
                answer.error
                and answer.attempt.status in (400, 422)
                and field in answer.error.message
            ):
                again = await self._send(body, remedy)
                if not again.error:
                    answer = again
                    self._quirks.update(remedy)
        self._repairs |= REPLY_REPAIRS & answer.attempt.ledger.repairs.keys()
        return answer

    async def _send(self, body: Json, remedy: Json) -> Answer:
        quirks = replace(self._target.quirks, **{**self._quirks, **remedy})
        return await ask(self._config, replace(self._target, quirks=quirks), body, self._seconds)

    def _row(self, check: str, result: bool | None, detail: str = "") -> None:
        word = "unknown" if result is None else "yes" if result else "no"
        self.rows.append((check, word, " ".join(detail.split())[:160]))

    async def run(self) -> None:
        plain = await self._ask("Say hello.", stream=False)
        if plain.error and not 200 <= plain.attempt.status < 300:
            refused = plain.error.fault in (Fault.AUTH, Fault.QUOTA)
            self._row("key works", False if refused else None, plain.error.message)
            self.failed = True
            return
        provider = self._target.provider
        has_key = provider.keys or provider.uses_vendor_credentials
        self._row("key works", True, "" if has_key else "none was needed")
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
            if a.attempt.usage and not a.error
        ]
        self._row("reports usage", bool(ways), " and ".join(ways))
        self._row("needs repairs", bool(self._repairs), ", ".join(sorted(self._repairs)))
        if not (_calls(one) or _calls(two)):
            self.failed = True

    async def _check_streaming(self, plain: Answer) -> Answer:
        streamed = await self._ask("Say hello.", stream=True)
        self._streams = not streamed.error and not streamed.attempt.synthesized
        cause = "it answers with plain JSON" if streamed.attempt.synthesized else ""
        self._row("streams", self._streams, streamed.error.message if streamed.error else cause)
        passing = streamed.error and streamed.error.fault in (Fault.RATE_LIMIT, Fault.QUOTA)
        if not self._streams and not plain.error and not passing:
            self._quirks["streams"] = False
        return streamed

    def _check_markup(self, called: bool) -> None:
        leaks = Repair.MARKUP_RECOVERED in self._repairs
        self._row("leaks markup", leaks if called else None, "calls came as text" if leaks else "")
        trusted = self._target.quirks.native_calls
        if leaks and trusted:
            self._options["markup"] = "on"
        if Repair.THINK_TAGS in self._repairs and trusted:
            self._options["think_tags"] = "on"

    def suggestions(self) -> str:
        if self.failed and not self._quirks:
            return "No config is suggested: the model made no usable tool call."
        name = text_of(self._target.name)
        lines = ["# Suggested config", "models:", f"  {text_of(self._target.model)}:"]
        lines += [f"    targets: [{name}]", *(f"    {k}: {v}" for k, v in self._options.items())]
        if self._quirks:
            lines += ["model_quirks:", f"  {name}:"]
            lines += [f"    {key}: {text_of(value)}" for key, value in self._quirks.items()]
        return "\n".join(lines)


def _calls(answer: Answer) -> list[ToolCall]:
    return [] if answer.error else [event for event in answer.events if type(event) is ToolCall]


def _describe(answer: Answer) -> str:
    if answer.error:
        return answer.error.message
    finish = next((event.reason for event in answer.events if type(event) is Finish), "")
    calls = ", ".join(f"{call.name}({call.arguments})" for call in _calls(answer))
    return calls or f"it answered with no call (finish: {finish})"
