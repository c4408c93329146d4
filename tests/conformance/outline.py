"""Reads a request of any wire into one outline, so that two wires can be compared.

It shares no code with the gateway's readers, whose mistakes it is there to find.
"""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple


class Call(NamedTuple):
    id: str | None
    name: str
    arguments: object


class Result(NamedTuple):
    id: str | None
    content: object


class Part(NamedTuple):
    kind: str  # text, media, reasoning, call, result or result-media
    value: object = None


@dataclass
class Turn:
    role: str  # system, user or assistant
    parts: list[Part] = field(default_factory=list)

    def add(self, kind, value=None):
        self.parts.append(Part(kind, value))

    def add_result(self, call_id, content, media_count):
        self.add("result", Result(call_id, content))
        self.parts += [Part("result-media")] * media_count

    def all(self, kind):
        return [part.value for part in self.parts if part.kind == kind]

    @property
    def kinds(self):
        return [part.kind for part in self.parts]


@dataclass
class Outline:
    turns: list[Turn] = field(default_factory=list)
    tools: dict = field(default_factory=dict)  # each tool's schema, by its name
    choice: str = "auto"  # auto, none or forced
    unread: list[str] = field(default_factory=list)  # what only this wire has

    def new_turn(self, role):
        self.turns.append(Turn({"developer": "system", "model": "assistant"}.get(role, role)))
        return self.turns[-1]

    def all(self, kind):
        return [value for turn in self.turns for value in turn.all(kind)]

    def alternating_turns(self):
        """The turns without the system's, and with neighbours of one role joined."""
        joined = []
        for turn in self.turns:
            if turn.role != "system":
                if not joined or joined[-1].role != turn.role:
                    joined.append(Turn(turn.role))
                joined[-1].parts += turn.parts
        return joined


def outline_of(wire, body):
    outline = Outline()
    _READERS[wire](body, outline)
    return outline


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def as_list(value):
    return value if isinstance(value, list) else [value] if value else []


def camel_keys(mapping):
    """Gemini takes each key in snake case too."""
    return {re.sub(r"_(.)", lambda m: m[1].upper(), k): v for k, v in (mapping or {}).items()}


def _add_content(outline, turn, content):
    """Reads the blocks of Chat, Responses and Anthropic, whose types do not clash."""
    for block in as_blocks(content):
        match block["type"]:
            case "text" | "input_text" | "output_text":
                turn.add("text", block["text"])
            case "document" if block["source"]["type"] == "text":
                turn.add("text", block["source"]["data"])
            case "image" | "image_url" | "input_image" | "document" | "file" | "input_file":
                turn.add("media")
            case "thinking" | "redacted_thinking":
                turn.add("reasoning")
            case "tool_use":
                turn.add("call", Call(block["id"], block["name"], block["input"]))
            case "tool_result":
                _add_result(outline, turn, block["tool_use_id"], block.get("content"))
            case other:
                outline.unread.append(other)


def _add_result(outline, turn, call_id, content):
    inner = Turn("user")
    _add_content(outline, inner, content)
    turn.add_result(call_id, inner.all("text"), len(inner.all("media")))


def _openai_call(call_id, function):
    return Call(call_id, function["name"], json.loads(function.get("arguments") or "{}"))


def _choice(name):
    return name if name in ("auto", "none") else "forced"


def _read_chat(body, outline):
    for message in body["messages"]:
        if message["role"] == "tool":
            turn = outline.new_turn("user")
            _add_result(outline, turn, message["tool_call_id"], message["content"])
            continue
        turn = outline.new_turn(message["role"])
        _add_content(outline, turn, message.get("content"))
        for call in message.get("tool_calls") or []:
            turn.add("call", _openai_call(call["id"], call["function"]))
    for tool in body.get("tools") or []:
        if tool.get("type", "function") == "function":
            outline.tools[tool["function"]["name"]] = tool["function"].get("parameters") or {}
        else:
            outline.unread.append(tool["type"])
    outline.choice = _choice(body.get("tool_choice") or "auto")


def _read_responses(body, outline):
    if body.get("instructions"):
        outline.new_turn("system").add("text", body["instructions"])
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        match item.get("type", "message"):
            case "message":
                _add_content(outline, outline.new_turn(item["role"]), item["content"])
            case "function_call":
                outline.new_turn("assistant").add("call", _openai_call(item["call_id"], item))
            case "function_call_output":
                _add_result(outline, outline.new_turn("user"), item["call_id"], item["output"])
            case "reasoning":
                outline.new_turn("assistant").add("reasoning")
            case other:
                outline.unread.append(other)
    for tool in body.get("tools") or []:
        if tool["type"] == "function":
            outline.tools[tool["name"]] = tool.get("parameters") or {}
        else:
            outline.unread.append(tool["type"])
    outline.choice = _choice(body.get("tool_choice") or "auto")
    outline.unread += [key for key in ("previous_response_id", "conversation") if body.get(key)]


def _read_anthropic(body, outline):
    if body.get("system"):
        _add_content(outline, outline.new_turn("system"), body["system"])
    for message in body["messages"]:
        _add_content(outline, outline.new_turn(message["role"]), message["content"])
    for tool in body.get("tools") or []:
        if tool.get("type") in (None, "custom"):
            outline.tools[tool["name"]] = tool["input_schema"]
        else:
            outline.unread.append(tool["type"])
    outline.choice = _choice((body.get("tool_choice") or {}).get("type", "auto"))


def _read_gemini(body, outline):
    body = camel_keys(body)
    system = [{**content, "role": "system"} for content in as_list(body.get("systemInstruction"))]
    for content in system + body["contents"]:
        turn = outline.new_turn(content.get("role") or "user")
        for part in content["parts"]:
            _add_gemini_part(outline, turn, camel_keys(part))
    for tool in map(camel_keys, as_list(body.get("tools"))):
        for declared in map(camel_keys, tool.pop("functionDeclarations", [])):
            schema = declared.get("parametersJsonSchema") or declared.get("parameters")
            outline.tools[declared["name"]] = schema or {}
        outline.unread += tool
    calling = camel_keys(body.get("toolConfig")).get("functionCallingConfig") or {}
    outline.choice = {"NONE": "none", "ANY": "forced"}.get(calling.get("mode"), "auto")


def _add_gemini_part(outline, turn, part):
    if call := part.get("functionCall"):
        turn.add("call", Call(call.get("id"), call["name"], call.get("args") or {}))
    elif result := part.get("functionResponse"):
        turn.add_result(result.get("id"), result["response"], len(result.get("parts") or []))
    elif part.get("thought"):
        turn.add("reasoning")
    elif "text" in part:
        turn.add("text", part["text"])
    elif "inlineData" in part or "fileData" in part:
        turn.add("media")
    else:
        outline.unread += [key for key in part if key != "thoughtSignature"]


def _read_bedrock(body, outline):
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    for message in system + body["messages"]:
        turn = outline.new_turn(message["role"])
        for block in message["content"]:
            _add_bedrock_block(turn, block)
    config = body.get("toolConfig") or {}
    for tool in config.get("tools", []):
        if spec := tool.get("toolSpec"):
            outline.tools[spec["name"]] = spec["inputSchema"]["json"]
        elif "cachePoint" not in tool:
            outline.unread += tool
    outline.choice = "auto" if "auto" in config.get("toolChoice", ["auto"]) else "forced"


def _add_bedrock_block(turn, block):
    if call := block.get("toolUse"):
        turn.add("call", Call(call["toolUseId"], call["name"], call["input"]))
    elif result := block.get("toolResult"):
        content = [inner for inner in result["content"] if "text" in inner or "json" in inner]
        turn.add_result(result["toolUseId"], content, len(result["content"]) - len(content))
    elif "text" in block:
        turn.add("text", block["text"])
    elif "reasoningContent" in block:
        turn.add("reasoning")
    elif "image" in block or "document" in block:
        turn.add("media")


_READERS = {
    "openai-chat": _read_chat,
    "openai-responses": _read_responses,
    "anthropic": _read_anthropic,
    "gemini": _read_gemini,
    "bedrock": _read_bedrock,
}
