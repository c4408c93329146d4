"""The rules for which each provider answers 400, for the models in `tests.support.gateways`."""

import json
import math
import re
from collections import Counter
from itertools import pairwise

from tests.conformance.outline import Turn, as_blocks, as_list, camel_keys, outline_of

_NOT_IN_RESPONSES = {"messages", "max_tokens", "max_completion_tokens", "stop", "n", "seed"}
_ANTHROPIC_FIELDS = {
    "anthropic_version", "cache_control", "container", "context_management", "max_tokens",
    "messages", "metadata", "model", "output_config", "service_tier", "stop_sequences", "stream",
    "system", "temperature", "thinking", "tool_choice", "tools", "top_k", "top_p",
}  # fmt: skip
_GEMINI_FIELDS = {
    "cachedContent", "contents", "generationConfig", "labels", "model", "safetySettings",
    "serviceTier", "systemInstruction", "toolConfig", "tools",
}  # fmt: skip
_GEMINI_SCHEMA_FIELDS = {
    "anyOf", "default", "description", "enum", "example", "format", "items", "maxItems",
    "maxLength", "maxProperties", "maximum", "minItems", "minLength", "minProperties", "minimum",
    "nullable", "pattern", "properties", "propertyOrdering", "required", "title", "type",
}  # fmt: skip


def violations(wire, body):
    """The rules of its wire that a request breaks."""
    try:
        outline = outline_of(wire, body)
        broken = list(_RULES[wire](body, outline))
        # What the outline left unread may be the other half of a pair.
        return broken if outline.unread else [*broken, *_pairing(outline)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        return [f"not a request of {wire}: {error!r}"]


def _pairing(outline):
    for turn, following in pairwise(
        [Turn("assistant"), *outline.alternating_turns(), Turn("user")]
    ):
        calls, results = turn.all("call"), following.all("result")
        if Counter(call.id for call in calls) != Counter(result.id for result in results):
            yield "calls and results do not pair up"
        kinds = [kind for kind in following.kinds if kind != "result-media"]
        if set(kinds[: len(results)]) - {"result"}:
            yield "results do not open their turn"


def _naming(outline, id_pattern, name_pattern):
    calls = outline.all("call")
    ids = [call.id for call in calls if call.id is not None]
    if len(set(ids)) != len(ids):
        yield "a call id is used twice"
    for call_id in ids:
        if not re.fullmatch(id_pattern, call_id, re.ASCII):
            yield f"call id {call_id!r}"
    for name in [*outline.tools, *(call.name for call in calls)]:
        if not re.fullmatch(name_pattern, name, re.ASCII):
            yield f"tool name {name!r}"


def _subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        properties = (schema.get("properties") or {}).values()
        for child in [*as_list(schema.get("items")), *schema.get("anyOf", []), *properties]:
            yield from _subschemas(child)


def _json_schemas(outline):
    for schema in outline.tools.values():
        if any(str(node.get("type")).isupper() for node in _subschemas(schema)):
            yield "an upper-case type in a JSON schema"


def _unknown(fields):
    return [f"unknown field {name}" for name in sorted(fields)]


def _chat(body, outline):
    yield from _naming(outline, r".{1,40}", r"[\w-]{1,64}")
    yield from _json_schemas(outline)
    if "tool_choice" in body and not body.get("tools"):
        yield "tool_choice without tools"
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options without stream"
    if outline.all("result-media"):
        yield "media in a tool message"
    if any({"reasoning", "result"} & set(t.kinds) for t in outline.turns if t.role != "user"):
        yield "a content block of another wire"
    for turn, following in pairwise(outline.turns):
        if turn.all("call") and not following.all("result"):
            yield "tool messages do not follow their calls at once"


def _responses(body, outline):
    yield from _naming(outline, r".{1,64}", r"[\w-]{1,128}")
    yield from _json_schemas(outline)
    yield from _unknown(body.keys() & _NOT_IN_RESPONSES)
    if (body.get("max_output_tokens") or 16) < 16:
        yield "max_output_tokens is below 16"
    for item in body["input"] if isinstance(body["input"], list) else []:
        if item.get("type") == "reasoning":
            if "summary" not in item:
                yield "a reasoning item without a summary"
            replayable = item.get("encrypted_content") or item.get("content")
            if body.get("store") is False and not replayable:
                yield "a reasoning item with nothing to replay, with store off"
        elif "role" in item and isinstance(item.get("content"), list):
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            if any(part["type"] in (wrong, "text") for part in item["content"]):
                yield "a text part of the wrong type for its role"


def _claude(outline, thinking, max_tokens):
    """The model's own rules, which hold on Anthropic's wire and on Bedrock's."""
    turns = outline.alternating_turns()
    yield from _json_schemas(outline)
    if any(not text.strip() for text in outline.all("text")):
        yield "a blank text block"
    if any(not turn.parts for turn in turns):
        yield "an empty message"
    for schema in outline.tools.values():
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "a tool schema whose root is not a plain object"
    if thinking.get("type") != "enabled":
        return
    if not 1024 <= thinking["budget_tokens"] < (max_tokens or math.inf):
        yield "a thinking budget below 1024, or not below max_tokens"
    if outline.choice == "forced":
        yield "a forced tool while thinking"
    questions = [
        n for n, turn in enumerate(turns) if turn.role == "user" and not turn.all("result")
    ]
    answer = turns[max(questions, default=0) + 1 :]
    if answer and answer[0].all("call") and answer[0].kinds[0] != "reasoning":
        yield "a running tool turn that does not start with thinking"


def _anthropic(body, outline):
    yield from _naming(outline, r"[\w-]+", r"[\w-]{1,128}")
    yield from _claude(outline, body.get("thinking") or {}, body.get("max_tokens"))
    yield from _unknown(body.keys() - _ANTHROPIC_FIELDS)
    if not body.get("max_tokens"):
        yield "no max_tokens"
    if (body.get("temperature") or 0) > 1:
        yield "temperature is above 1"
    if any(message["role"] not in ("user", "assistant") for message in body["messages"]):
        yield "a role other than user and assistant"
    blocks = [block for message in body["messages"] for block in as_blocks(message["content"])]
    if any(block["type"] == "thinking" and not block.get("signature") for block in blocks):
        yield "a thinking block without a signature"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "more than four cache marks"


def _gemini(body, outline):
    body = camel_keys(body)
    contents, turns = body["contents"], [turn for turn in outline.turns if turn.role != "system"]
    yield from _naming(outline, r".+", r"[A-Za-z_][\w.:-]{0,127}")
    yield from _unknown(body.keys() - _GEMINI_FIELDS)
    for tool in map(camel_keys, as_list(body.get("tools"))):
        for declared in tool.get("functionDeclarations", []):
            for node in _subschemas(declared.get("parameters")):
                yield from _unknown(camel_keys(node).keys() - _GEMINI_SCHEMA_FIELDS)
    if len(turns) != len(contents):
        yield "a role other than user and model"
    if any(not content["parts"] for content in contents):
        yield "a content with no parts"
    if any(not isinstance(result.content, dict) for result in outline.all("result")):
        yield "a function response that is not an object"
    for turn, following in pairwise(turns):
        if len(turn.all("call")) != len(following.all("result")):
            yield "responses are not all in the turn after their calls"
    questions = [n for n, turn in enumerate(turns) if turn.role == "user" and turn.all("text")]
    for content in contents[max(questions, default=0) :]:
        calls = [part for part in map(camel_keys, content["parts"]) if "functionCall" in part]
        if calls and not calls[0].get("thoughtSignature"):
            yield "the first call of a step has no thoughtSignature"


def _bedrock(body, outline):
    thinking = (body.get("additionalModelRequestFields") or {}).get("thinking") or {}
    yield from _naming(outline, r"[\w.:-]{1,64}", r"[\w-]{1,64}")
    yield from _claude(outline, thinking, (body.get("inferenceConfig") or {}).get("maxTokens"))
    if any(m["role"] != ("user", "assistant")[n % 2] for n, m in enumerate(body["messages"])):
        yield "roles do not alternate, starting with user"
    if outline.all("call") and not outline.tools:
        yield "tool blocks without a toolConfig"


_RULES = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
