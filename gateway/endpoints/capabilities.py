"""Asks a local server what a model can do. These servers drop tools or images without a word."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from gateway.core.errors import GatewayError
from gateway.core.fields import mapping
from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt
from gateway.proxy.exchange import Attempt, Exchange
from gateway.proxy.servers import ask_server, served_model
from gateway.routing.table import Target
from gateway.wires import SERVER
from gateway.wires.interface import Question

_QUIRKS_WITHOUT: dict[str, Json] = {"tools": {"tools": "emulated"}, "vision": {"images": False}}


async def _ollama_lacks(exchange: Exchange, target: Target) -> list[str] | None:
    facts = (await served_model(exchange, target, SERVER)).facts
    if facts is None:
        return None
    return (
        [] if facts.abilities is None else [n for n in _QUIRKS_WITHOUT if n not in facts.abilities]
    )


async def _llama_cpp_lacks(exchange: Exchange, target: Target) -> list[str] | None:
    try:
        question = Question(f"/props?model={quote(target.model, safe='')}")
        answer = await ask_server(exchange, target, question)
    except GatewayError as error:
        return [] if 0 < error.upstream_status < 500 else None
    has = {
        "tools": mapping(answer.get("chat_template_caps")).get("supports_tools"),
        "vision": mapping(answer.get("modalities")).get("vision"),
    }
    return [name for name, value in has.items() if value is False]


# By preset. Each gives None if the server should be asked again, as when it is down.
_LACKS: dict[str, Callable[[Exchange, Target], Awaitable[list[str] | None]]] = {
    "ollama": _ollama_lacks,
    "llamacpp": _llama_cpp_lacks,
}


async def ask_capabilities(attempt: Attempt, prompt: Prompt, exchange: Exchange) -> None:
    """Adapts an attempt to what its server says that the model lacks. It asks once an hour at most."""
    target, provider = attempt.target, attempt.target.provider
    ask = _ollama_lacks if provider.model_server else _LACKS.get(provider.preset.name)
    if ask is None or not attempt.route.options.adapt:
        return
    if exchange.learned.was_asked(target) or not (prompt.tools or prompt.has_images):
        return
    if (lacking := await ask(exchange, target)) is None:
        return
    quirks = {name: value for lack in lacking for name, value in _QUIRKS_WITHOUT[lack].items()}
    exchange.learned.note_stated(target, quirks)
    attempt.adapt(quirks)
    if quirks:
        exchange.observer.learned(quirks)
