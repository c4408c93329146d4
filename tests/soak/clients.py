"""Small clients for each dialect. They share no code with the gateway, and cost less than SDKs."""

import contextlib
import json
from dataclasses import dataclass, field

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "parameters": SCHEMA}


@dataclass
class Got:
    text: str = ""
    calls: list = field(default_factory=list)  # the arguments of each call that could be run
    finished: bool = False
    failed: bool = False


def request_for(dialect, model, stream, text):
    messages, head = [{"role": "user", "content": text}], {"model": model, "stream": stream}
    if dialect == "gemini":
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        tools = [{"functionDeclarations": [WEATHER]}]
        return f"/v1/models/{model}:{method}", {
            "contents": [{"parts": [{"text": text}]}],
            "tools": tools,
        }
    return {
        "openai-chat": (
            "/v1/chat/completions",
            {**head, "messages": messages, "tools": [{"type": "function", "function": WEATHER}]},
        ),
        "openai-responses": (
            "/v1/responses",
            {**head, "input": text, "tools": [{"type": "function", **WEATHER}]},
        ),
        "anthropic": (
            "/v1/messages",
            {**head, "messages": messages, "tools": [{"name": "weather", "input_schema": SCHEMA}]},
        ),
    }[dialect]


def with_settings(dialect, body):
    """Adds a temperature and an output cap, for a choosy server to refuse."""
    if dialect == "gemini":
        return {**body, "generationConfig": {"temperature": 0.5, "maxOutputTokens": 4000}}
    cap = "max_output_tokens" if dialect == "openai-responses" else "max_tokens"
    return {**body, "temperature": 0.5, cap: 4000}


def read_reply(dialect, stream, status, data):
    if status != 200:
        return Got(failed="error" in json.loads(data))
    lines = (
        [line[6:] for line in data.splitlines() if line.startswith(b"data: {")]
        if stream
        else [data]
    )
    got, arguments = Got(), {}
    for document in map(json.loads, lines):
        got.failed = got.failed or bool(document.get("error"))
        if not document.get("error"):
            _READERS[dialect](document, got, arguments)
    for text in arguments.values():
        with contextlib.suppress(ValueError):
            got.calls.append(json.loads(text))
    got.finished = got.finished and not got.failed and len(got.calls) == len(arguments)
    return got


def _chat(document, got, arguments):
    for choice in document["choices"]:
        message = choice.get("delta") or choice.get("message") or {}
        got.text += message.get("content") or ""
        got.finished = got.finished or bool(choice["finish_reason"])
        for position, call in enumerate(message.get("tool_calls", [])):
            index = call.get("index", position)
            arguments[index] = arguments.get(index, "") + call["function"]["arguments"]


def _responses(document, got, arguments):
    done = [document["item"]] if document.get("type") == "response.output_item.done" else []
    for item in document.get("output", done):
        got.text += "".join(part["text"] for part in item.get("content", []))
        if item["type"] == "function_call":
            arguments[len(arguments)] = item["arguments"]
    got.finished = document.get("response", document).get("status") == "completed"


def _messages(document, got, arguments):
    for block in document.get("content", []):
        got.text += block.get("text", "")
        if block["type"] == "tool_use":
            arguments[len(arguments)] = json.dumps(block["input"])
    delta = document.get("delta", {})
    got.text += delta.get("text", "")
    if "partial_json" in delta:
        arguments[document["index"]] = arguments.get(document["index"], "") + delta["partial_json"]
    got.finished = document["type"] in ("message", "message_stop")


def _gemini(document, got, arguments):
    for candidate in document["candidates"]:
        for part in candidate["content"]["parts"]:
            got.text += "" if part.get("thought") else part.get("text", "")
            if "functionCall" in part:
                arguments[len(arguments)] = json.dumps(part["functionCall"]["args"])
        got.finished = "finishReason" in candidate


_READERS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _messages,
    "gemini": _gemini,
}
