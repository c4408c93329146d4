"""A tool conversation in each dialect, held through that vendor's official SDK.

Each keeps only what an ordinary application would, and works with any gateway at any turn.
"""

import json
from dataclasses import dataclass, field

import anthropic
import ollama
import openai
from google import genai

CLIENT_KEY = "client-key-4567"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SDK_ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError, ollama.ResponseError)
QUESTION = "What is the weather?"


@dataclass
class Got:
    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)  # (name, arguments)
    cut: bool = False
    tokens: tuple = ()  # input, cached, output, reasoning


def openai_client(url, key=CLIENT_KEY):
    return openai.AsyncOpenAI(base_url=url + "/v1", api_key=key, max_retries=0)


def anthropic_client(url):
    return anthropic.AsyncAnthropic(base_url=url, api_key=CLIENT_KEY, max_retries=0)


def gemini_client(url, **options):
    return genai.Client(api_key=CLIENT_KEY, http_options={"base_url": url, **options})


def ollama_client(url):
    return ollama.AsyncClient(url, headers={"authorization": f"Bearer {CLIENT_KEY}"})


class Chat:
    def __init__(self):
        self.history = [{"role": "user", "content": QUESTION}]

    async def turn(self, url, model, stream):
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
        request = {"model": model, "messages": self.history, "tools": tools}
        async with openai_client(url) as client:
            if stream:
                options = {"stream_options": {"include_usage": True}}
                async with client.chat.completions.stream(**request, **options) as events:
                    await events.until_done()
                reply = events.current_completion_snapshot
            else:
                reply = await client.chat.completions.create(**request)
        message, usage = reply.choices[0].message, reply.usage
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.function.name, "arguments": c.function.arguments},
            }
            for c in message.tool_calls or []
        ]
        self.history.append({"role": "assistant", "content": message.content, "tool_calls": calls})
        self.history += [
            {"role": "tool", "tool_call_id": c["id"], "content": "Sunny."} for c in calls
        ]
        return Got(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls],
            reply.choices[0].finish_reason == "length",
            usage
            and (
                usage.prompt_tokens,
                usage.prompt_tokens_details.cached_tokens,
                usage.completion_tokens,
                usage.completion_tokens_details.reasoning_tokens,
            ),
        )


class Responses:
    def __init__(self, include=("reasoning.encrypted_content",)):
        self.history = [{"role": "user", "content": QUESTION}]
        self._settings = {"store": False, "include": list(include)}

    async def turn(self, url, model, stream):
        tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
        request = {"model": model, "input": self.history, "tools": tools, **self._settings}
        async with openai_client(url) as client:
            if stream:
                async with client.responses.stream(**request) as events:
                    reply = [event async for event in events][-1].response
            else:
                reply = await client.responses.create(**request)
        items = [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        calls = [item for item in items if item["type"] == "function_call"]
        self.history += items
        self.history += [
            {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny."}
            for call in calls
        ]
        usage = reply.usage
        return Got(
            reply.output_text,
            "".join(part["text"] for item in items for part in item.get("summary", [])),
            [(call["name"], json.loads(call["arguments"])) for call in calls],
            reply.status == "incomplete",
            usage
            and (
                usage.input_tokens,
                usage.input_tokens_details.cached_tokens,
                usage.output_tokens,
                usage.output_tokens_details.reasoning_tokens,
            ),
        )


class Messages:
    def __init__(self):
        self.history = [{"role": "user", "content": QUESTION}]

    async def turn(self, url, model, stream):
        tools = [{"name": "weather", "input_schema": SCHEMA}]
        request = {"model": model, "messages": self.history, "tools": tools, "max_tokens": 4000}
        async with anthropic_client(url) as client:
            if stream:
                async with client.messages.stream(**request) as events:
                    reply = await events.get_final_message()
            else:
                reply = await client.messages.create(**request)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        calls = [block for block in blocks if block["type"] == "tool_use"]
        results = [
            {"type": "tool_result", "tool_use_id": c["id"], "content": "Sunny."} for c in calls
        ]
        self.history.append({"role": "assistant", "content": blocks})
        self.history += [{"role": "user", "content": results}] if results else []
        usage = reply.usage
        cached, details = usage.cache_read_input_tokens, usage.output_tokens_details
        return Got(
            "".join(block.get("text", "") for block in blocks),
            "".join(block.get("thinking", "") for block in blocks),
            [(call["name"], call["input"]) for call in calls],
            reply.stop_reason == "max_tokens",
            (
                usage.input_tokens + cached,
                cached,
                usage.output_tokens,
                details.thinking_tokens if details else 0,
            ),
        )


class Gemini:
    def __init__(self):
        self.history = [{"role": "user", "parts": [{"text": QUESTION}]}]

    async def turn(self, url, model, stream):
        declared = [{"name": "weather", "parameters_json_schema": SCHEMA}]
        config = {"tools": [{"function_declarations": declared}]}
        request = {"model": model, "contents": self.history, "config": config}
        async with gemini_client(url).aio as client:
            if stream:
                chunks = [c async for c in await client.models.generate_content_stream(**request)]
            else:
                chunks = [await client.models.generate_content(**request)]
        parts = [part for chunk in chunks for part in chunk.parts or []]
        calls = [part.function_call for part in parts if part.function_call]
        results = [
            {"function_response": {"id": c.id, "name": c.name, "response": {"output": "Sunny."}}}
            for c in calls
        ]
        self.history.append({"role": "model", "parts": parts})
        self.history += [{"role": "user", "parts": results}] if results else []
        usage = chunks[-1].usage_metadata
        thoughts = (usage and usage.thoughts_token_count) or 0
        return Got(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text for part in parts if part.thought),
            [(call.name, call.args) for call in calls],
            chunks[-1].candidates[0].finish_reason == "MAX_TOKENS",
            usage
            and (
                usage.prompt_token_count,
                usage.cached_content_token_count,
                usage.candidates_token_count + thoughts,
                thoughts,
            ),
        )


class Ollama:
    """Its library keeps no call ids, and reads no count of cached or reasoning tokens."""

    def __init__(self):
        self.history = [{"role": "user", "content": QUESTION}]

    async def turn(self, url, model, stream):
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
        async with ollama_client(url) as client:
            reply = await client.chat(model, self.history, tools=tools, stream=stream)
            chunks = [chunk async for chunk in reply] if stream else [reply]
        text = "".join(chunk.message.content for chunk in chunks)
        thinking = "".join(chunk.message.thinking or "" for chunk in chunks)
        calls = [call for chunk in chunks for call in chunk.message.tool_calls or ()]
        self.history.append(
            {"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls}
        )
        self.history += [
            {"role": "tool", "tool_name": call.function.name, "content": "Sunny."} for call in calls
        ]
        last = chunks[-1]
        assert last.done
        return Got(
            text,
            thinking,
            [(call.function.name, call.function.arguments) for call in calls],
            last.done_reason == "length",
            (last.prompt_eval_count, 0, last.eval_count, 0),
        )


CONVERSATIONS = {
    "openai-chat": Chat,
    "openai-responses": Responses,
    "anthropic": Messages,
    "gemini": Gemini,
    "ollama": Ollama,
}
