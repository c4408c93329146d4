"""Asks once through each official SDK, and gives the whole reply as that SDK's own object."""

from tests.support.conversations import anthropic_client, gemini_client, openai_client
from tests.support.gateways import QUESTION


async def chat(gateway, model, stream=False, messages=QUESTION, **fields):
    """The first choice."""
    async with openai_client(gateway.url) as client:
        request = {"model": model, "messages": messages, **fields}
        if not stream:
            return (await client.chat.completions.create(**request)).choices[0]
        async with client.chat.completions.stream(**request) as events:
            return (await events.get_final_completion()).choices[0]


async def response(gateway, model, stream=False, input=QUESTION, **fields):
    async with openai_client(gateway.url) as client:
        request = {"model": model, "input": input, **fields}
        if not stream:
            return await client.responses.create(**request)
        async with client.responses.stream(**request) as events:
            return await events.get_final_response()


async def message(gateway, model, stream=False, messages=QUESTION, max_tokens=4096, **fields):
    async with anthropic_client(gateway.url) as client:
        request = {"model": model, "messages": messages, "max_tokens": max_tokens, **fields}
        if not stream:
            return await client.messages.create(**request)
        async with client.messages.stream(**request) as events:
            return await events.get_final_message()


async def candidate(gateway, model, stream=False, contents="Hi.", **config):
    """The last chunk's candidate, with the parts of all the chunks."""
    async with gemini_client(gateway.url).aio as client:
        request = {"model": model, "contents": contents, "config": config}
        if not stream:
            return (await client.models.generate_content(**request)).candidates[0]
        chunks = await client.models.generate_content_stream(**request)
        candidates = [chunk.candidates[0] async for chunk in chunks if chunk.candidates]
    candidates[-1].content.parts = [part for each in candidates for part in each.content.parts]
    return candidates[-1]


def as_history(objects):
    """Output as an application sends it back."""
    return [each.model_dump(mode="json", exclude_none=True) for each in objects]
