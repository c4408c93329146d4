"""The `demo` provider: a simulator, not a model. It sends broken replies for the real pipeline.

demo           a call with no index or id, placeholder arguments and the wrong finish reason
demo/markup    a call written as text, after think tags
demo/cut       a call that the token limit cut
demo/invalid   a call whose arguments never parse
demo/reask     a call whose arguments parse once the model has been told
demo/no-tools  a server that refuses tools, whose model calls those that its prompt describes
"""

from collections.abc import Awaitable, Iterator, Mapping
from typing import Any

from gateway.config.providers import DEMO_URL, Provider
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json, dumps, is_object, loads, text_of
from gateway.core.schema.walk import properties_of
from gateway.upstream.transport import Transport, UpstreamRequest, UpstreamResponse

MODELS = ("demo", "markup", "cut", "invalid", "reask", "no-tools")

_LABEL = "[simulated by the gateway's demo provider] "
_SAMPLES: dict[str, Any] = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


class DemoTransport:
    """Answers for the demo provider, and leaves every other to the transport that it wraps."""

    def __init__(self, others: Transport) -> None:
        self._others = others

    def send(self, request: UpstreamRequest) -> Awaitable[UpstreamResponse]:
        return (
            _simulate(request) if request.url.startswith(DEMO_URL) else self._others.send(request)
        )

    def secrets_of(self, provider: Provider) -> list[str]:
        return self._others.secrets_of(provider)

    def reconfigure(self) -> None:
        self._others.reconfigure()

    async def close(self) -> None:
        await self._others.close()


async def _simulate(request: UpstreamRequest) -> UpstreamResponse:
    return _DemoResponse(request.url, request.body)


class _DemoResponse:
    status = 200
    headers: Mapping[str, str] = {}

    def __init__(self, url: str, body: bytes) -> None:
        self._pieces: Iterator[bytes]
        if url.endswith("/chat/completions"):
            request = loads(body)
            if request["model"] == "no-tools" and request.get("tools"):
                self.status = 400
                self._pieces = iter(
                    [dumps({"error": {"message": "no-tools does not support tools"}})]
                )
            else:
                self._pieces = _stream(request)
        elif url.endswith("/models"):
            self._pieces = iter([dumps({"data": [{"id": name} for name in MODELS]})])
        else:
            self.status = 404
            self._pieces = iter([dumps({"message": "The demo provider only simulates chat."})])

    async def read(self) -> bytes:
        return next(self._pieces, b"")

    def close(self, *, complete: bool = False) -> None:
        pass


def _stream(request: Json) -> Iterator[bytes]:
    deltas, finish = _script(request)
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    for choice in [*choices, {"index": 0, "delta": {}, "finish_reason": finish}]:
        yield b"data: %b\n\n" % dumps({"model": "demo", "choices": [choice]})
    yield b"data: [DONE]\n\n"


def _script(request: Json) -> tuple[list[Json], str]:
    model, last = request["model"], request["messages"][-1]
    declared = _tools_in_prompt(request) if model == "no-tools" else objects(request.get("tools"))
    tools = [mapping(tool.get("function")) for tool in declared]
    if last["role"] == "tool" or "<tool_response>" in str(last.get("content")):
        return [{"content": _LABEL + "Your tool's result arrived."}], "stop"
    if not tools or request.get("tool_choice") == "none":
        return [{"content": _LABEL + "Declare a tool to see a broken call repaired."}], "stop"
    name, arguments = tools[0].get("name"), text_of(_sample(mapping(tools[0].get("parameters"))))
    if model in ("markup", "no-tools"):
        call = f'<tool_call>{{"name": {text_of(name)}, "arguments": {arguments}}}</tool_call>'
        pieces = ["<think>A tool would help.</think>", _LABEL, call[:6], call[6:]]
        return [{"content": piece} for piece in pieces], "stop"
    half = len(arguments) // 2
    functions = [{"name": name, "arguments": "{}"}, {"arguments": arguments[:half]}]
    was_told = "not a JSON object" in str(last.get("content"))
    if model not in ("cut", "invalid", "reask") or (model == "reask" and was_told):
        functions.append({"arguments": arguments[half:]})
    deltas: list[Json] = [
        {"content": _LABEL},
        *({"tool_calls": [{"function": f}]} for f in functions),
    ]
    return deltas, "length" if model == "cut" else "stop"


def _tools_in_prompt(request: Json) -> list[Json]:
    """The lines of the first message that are JSON and describe a function."""
    lines = string(request["messages"][0].get("content")).split("\n")
    return [tool for tool in map(loads, filter(is_object, lines)) if "function" in tool]


def _sample(schema: Json) -> Json:
    properties = properties_of(schema).items()
    return {
        name: _SAMPLES.get(str(mapping(inner).get("type")), "Paris") for name, inner in properties
    }
