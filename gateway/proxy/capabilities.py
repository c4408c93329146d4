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
from gateway.proxy.errands import Errand, one_try
from gateway.proxy.exchange import ANSWERED, Attempt, Exchange, Operation, Outcome
from gateway.proxy.sending import send
from gateway.reconcile.request.adapt.images import has_images
from gateway.routing.balance import Conversation
from gateway.routing.table import Target
from gateway.upstream.transport import read_all
from gateway.wires import WIRES
from gateway.wires.shared.refusals import with_quirks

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


def can_be_asked(attempt: Attempt) -> bool:
    """Whether the attempt's server can say what its model does, and the route would adapt to it."""
    provider = attempt.target.provider
    has_question = provider.preset.name in _QUESTIONS
    return has_question and attempt.route.options.adapt and not provider.forward_client_key


async def with_capabilities(attempt: Attempt, prompt: Prompt, exchange: Exchange) -> Attempt:
    """The attempt, with the quirks that its server owns up to, if that `can_be_asked`.

    It is asked once an hour at most.
    """
    target, learned = attempt.target, exchange.learned
    question = _QUESTIONS[target.provider.preset.name]
    if learned.was_asked(target) or not (prompt.tools or has_images(prompt)):
        return attempt
    quirks: Json = {}
    errand = Errand(exchange.config, exchange.transport, exchange.via)
    with contextlib.suppress(GatewayError):
        await errand.run(partial(_Ask, question, target, quirks), _TIMEOUT_SECONDS)
    if 0 < errand.record.attempts[-1].status < 500:  # a server that is down is asked again
        learned.note_stated(target, quirks)
    if not quirks:
        return attempt
    exchange.observer.learned(quirks)
    attempt.record.adapted = {**attempt.record.adapted, **quirks}
    return replace(attempt, target=replace(target, quirks=with_quirks(target.quirks, quirks)))


class _Ask(Operation):
    name = "capabilities"

    def __init__(
        self, question: _Question, target: Target, found: Json, exchange: Exchange
    ) -> None:
        roots = {wire: url.removesuffix("/v1") for wire, url in target.provider.base_urls.items()}
        self.route = one_try(
            replace(target, provider=replace(target.provider, base_urls=roots)), Options()
        )
        self.conversation = Conversation(b"")
        self._question = question
        self._found = found
        self._exchange = exchange

    async def run(self, attempt: Attempt) -> Outcome:
        question, model = self._question, attempt.target.model
        wire = WIRES[next(iter(attempt.target.provider.base_urls))]
        body = dumps({"model": model}) if question.method == "POST" else b""
        response = await send(
            self._exchange, attempt, wire, question.path(model), body, method=question.method
        )
        try:
            with contextlib.suppress(ValueError):
                for name in question.lacking(
                    mapping(loads(await read_all(response, _LONGEST_ANSWER)))
                ):
                    self._found.update(_LACKS[name])
        finally:
            response.close()
        return ANSWERED
