"""Asks a local server what a model can do. These servers drop tools or images without a word."""

import contextlib
from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from gateway.config.schema import Options
from gateway.core.errors import GatewayError
from gateway.core.fields import mapping
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.prompt import Prompt
from gateway.pipeline.endings import Complete
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.internal_requests import InternalRequest, one_try
from gateway.proxy.sending import send
from gateway.routing.table import Target
from gateway.upstream.transport import read_all
from gateway.wires import WIRES

_TIMEOUT_SECONDS = 3
_LONGEST_ANSWER = 2**22
_LACKS: dict[str, Json] = {"tools": {"tools": "emulated"}, "vision": {"images": False}}


class _Question(Struct, frozen=True):
    method: str
    path: Callable[[str], str]  # from the model; below the server's root
    lacking: Callable[[Json], list[str]]


def _ollama_lacks(answer: Json) -> list[str]:
    listed = answer.get("capabilities")
    return [name for name in _LACKS if name not in listed] if isinstance(listed, list) else []


def _llama_cpp_lacks(answer: Json) -> list[str]:
    has = {
        "tools": mapping(answer.get("chat_template_caps")).get("supports_tools"),
        "vision": mapping(answer.get("modalities")).get("vision"),
    }
    return [name for name, value in has.items() if value is False]


# By preset.
_QUESTIONS = {
    "ollama": _Question("POST", lambda model: "/api/show", _ollama_lacks),
    "llamacpp": _Question(
        "GET", lambda model: f"/props?model={quote(model, safe='')}", _llama_cpp_lacks
    ),
}


async def ask_capabilities(attempt: Attempt, prompt: Prompt, exchange: Exchange) -> None:
    """Adapts an attempt to what its server says that the model lacks. It asks once an hour at most."""
    target = attempt.target
    question = _QUESTIONS.get(target.provider.preset.name)
    if question is None or target.provider.forward_client_key or not attempt.route.options.adapt:
        return
    if exchange.learned.was_asked(target) or not (prompt.tools or prompt.has_images):
        return
    quirks: Json = {}
    try:
        asking = InternalRequest(exchange.config, exchange.transport, exchange.via)
        await asking.run(partial(_Ask, question, target, quirks), _TIMEOUT_SECONDS)
    except GatewayError as error:
        if not 0 < error.upstream_status < 500:  # a server that is down is asked again
            return
    exchange.learned.note_stated(target, quirks)
    attempt.adapt(quirks)
    if quirks:
        exchange.observer.learned(quirks)


class _Ask(Operation):
    name = "capabilities"

    def __init__(
        self, question: _Question, target: Target, found: Json, exchange: Exchange
    ) -> None:
        roots = {wire: url.removesuffix("/v1") for wire, url in target.provider.base_urls.items()}
        at_root = replace(target, provider=replace(target.provider, base_urls=roots))
        super().__init__(exchange, one_try(at_root, Options()))
        self._question = question
        self._found = found

    async def _run(self, attempt: Attempt) -> Complete:
        method, model = self._question.method, attempt.target.model
        wire = WIRES[next(iter(attempt.target.provider.base_urls))]
        path, body = (
            self._question.path(model),
            dumps({"model": model}) if method == "POST" else b"",
        )
        response = await send(self.exchange, attempt, wire, path, body, method=method)
        with contextlib.closing(response), contextlib.suppress(ValueError):
            answer = mapping(loads(await read_all(response, _LONGEST_ANSWER)))
            for name in self._question.lacking(answer):
                self._found.update(_LACKS[name])
        return Complete()
