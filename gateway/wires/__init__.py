"""The APIs that the gateway speaks, one package each. Nothing here does I/O."""

from gateway.wires import anthropic, bedrock, gemini, openai_chat, openai_responses
from gateway.wires.interface import Dialect, Wire

WIRES: dict[str, Wire] = {
    module.WIRE.name: module.WIRE
    for module in (openai_chat, openai_responses, anthropic, gemini, bedrock)
}

DIALECTS: dict[str, Dialect] = {
    module.DIALECT.name: module.DIALECT
    for module in (openai_chat, openai_responses, anthropic, gemini)
}

DEFAULT_DIALECT = openai_chat.DIALECT  # for a client that shows no sign of another
