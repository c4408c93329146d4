"""A client for each dialect: how it asks, and what its official SDK makes of the reply."""

from functools import cache

from tests.conformance.clients.anthropic import AnthropicClient
from tests.conformance.clients.gemini import GeminiClient
from tests.conformance.clients.openai_chat import ChatClient
from tests.conformance.clients.openai_responses import ResponsesClient

_CLIENTS = {
    "openai-chat": ChatClient,
    "openai-responses": ResponsesClient,
    "anthropic": AnthropicClient,
    "gemini": GeminiClient,
}


@cache
def client_for(dialect):
    return _CLIENTS[dialect]()
