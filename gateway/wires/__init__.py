"""The APIs that the gateway speaks, one package each. Nothing here does I/O."""

from gateway.wires import anthropic, bedrock, gemini, ollama, openai_chat, openai_responses
from gateway.wires.interface import Dialect, ModelServer, Wire
from gateway.wires.ollama.server import OllamaServer

WIRES: dict[str, Wire] = {
    module.WIRE.name: module.WIRE
    for module in (openai_chat, openai_responses, anthropic, gemini, bedrock, ollama)
}

DIALECTS: dict[str, Dialect] = {
    module.DIALECT.name: module.DIALECT
    for module in (openai_chat, openai_responses, anthropic, gemini, ollama)
}

DEFAULT_DIALECT = openai_chat.DIALECT  # for a client that shows no sign of another
SERVER_WIRE = ollama.WIRE  # what a provider with no preset and no `wire` may turn out to speak
SERVER: ModelServer = OllamaServer()  # how to ask such a provider about itself
