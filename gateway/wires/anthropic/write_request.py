from typing import Any

from msgspec.structs import replace

from gateway.core.jsontext import Json, dumps, embedded, loads
from gateway.core.ledger import Loss
from gateway.core.prompt import (
    Call,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Target,
    Text,
    Tool,
    ToolChoice,
)
from gateway.wires import media, settings
from gateway.wires.anthropic.read_request import SETTINGS
from gateway.wires.base import mapping, objects, present, without
from gateway.wires.claude import Thinking, plan_thinking
from gateway.wires.schemas import closed, object_root

_MOST_CACHE_MARKS = 4
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")


def write_request(prompt: Prompt, target: Target) -> Json:
    body = dict(prompt.body) if target.native else _translated(prompt, target)
    body["model"] = target.model
    if target.stream or "stream" in body:
        body["stream"] = target.stream
    _write_messages(body, prompt, target)
    thinking = plan_thinking(prompt, target)
    _write_thinking(body, thinking, prompt, target)
    _write_tools(body, prompt, target)
    if target.api_version >= _FIRST_VERSION_WITHOUT_SAMPLING:
        refused = target.quirks.refused_fields + _SAMPLING
        target = replace(target, quirks=replace(target.quirks, refused_fields=refused))
    settings.apply_settings(
        body, prompt, target, SETTINGS, reasoning=thinking.on, max_temperature=1, blank_stops=False
    )
    return _with_fitted_cache_marks(body, prompt, target)


def count_request(body: Json, model: str) -> Json:
    return {name: body[name] for name in _COUNTED if name in body}


def _translated(prompt: Prompt, target: Target) -> Json:
    body: Json = present(cache_control=prompt.cache)
    if prompt.user:
        body["metadata"] = {"user_id": prompt.user[:256]}
    if prompt.output and prompt.output.schema:
        schema = closed(prompt.output.schema, target.ledger)
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def _write_thinking(body: Json, thinking: Thinking, prompt: Prompt, target: Target) -> None:
    if not (target.native and prompt.max_tokens == 0):  # zero only warms the cache
        body["max_tokens"] = thinking.max_tokens
    settings.put(body, "thinking", thinking.config)
    output = dict(mapping(body.get("output_config")))
    if target.native and (not target.quirks.thinking or prompt.effort == "none"):
        return
    if target.native and output.get("effort") and not thinking.effort and not thinking.on:
        target.ledger.lose(Loss.SETTING_DROPPED, "reasoning effort")
    if not target.native or "effort" in output:
        settings.put(output, "effort", thinking.effort)
        settings.put(body, "output_config", output or None)
    edits = objects(mapping(body.get("context_management")).get("edits"))
    if body.get("thinking") is None and prompt.body.get("thinking") and edits:
        # An edit that clears thinking is refused once thinking is off.
        kept = [edit for edit in edits if "clear_thinking" not in str(edit.get("type"))]
        body["context_management"] = {**body["context_management"], "edits": kept}


def _write_messages(body: Json, prompt: Prompt, target: Target) -> None:
    native, messages = target.native, prompt.messages
    lead = next(
        (i for i, m in enumerate(messages) if m.role in ("user", "assistant")), len(messages)
    )
    system = [_block(part, native) for message in messages[:lead] for part in message.parts]
    if not native and prompt.output and not prompt.output.schema:
        system.append({"type": "text", "text": settings.ANY_JSON})
    own = body.get("system")
    if not (lead == 1 and isinstance(own, str) and [b.get("text") for b in system] == [own]):
        settings.put(body, "system", system or (own if not own else None))
    turns: list[Json] = []
    for message in messages[lead:]:
        if native and message.raw and not message.edited:
            turns.append(message.raw)
        elif not native and turns and turns[-1]["role"] == message.role:
            turns[-1]["content"] += _blocks(message, native)
        else:
            raw = (native and message.raw) or {}
            turns.append({**raw, "role": message.role, "content": _blocks(message, native)})
    if not native and turns[-1]["role"] == "assistant":
        last = turns[-1]["content"][-1]
        if last["type"] == "text":  # a prefill may not end in white space
            last["text"] = last["text"].rstrip()
    body["messages"] = turns


def _blocks(message: Message, native: bool) -> list[Json]:
    return [_block(part, native) for part in message.parts]


def _block(part: Part, native: bool) -> Json:
    block: Json
    if type(part) is Text:
        if native and part.raw:
            return part.raw
        block = {"type": "text", "text": part.text}
    elif type(part) is Call:
        if native and part.raw:
            return {**part.raw, "id": part.id, "name": part.name}
        arguments = embedded(part.arguments)
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    elif type(part) is Result:
        block = _result(part, native)
    elif type(part) is Media:
        if native and part.raw:
            return part.raw
        block = _media(part)
    else:
        return part.raw or {}
    if part.cache:
        block["cache_control"] = part.cache
    return block


def _result(result: Result, native: bool) -> Json:
    raw = (native and result.raw) or {}
    block = {**raw, "type": "tool_result", "tool_use_id": result.id}
    parts = result.parts
    if parts and "content" not in raw:
        only = parts[0] if len(parts) == 1 else None
        if type(only) is Text and not native:
            block["content"] = only.text
        else:
            block["content"] = [without(_block(part, native), "cache_control") for part in parts]
        if mark := result.mark:
            block["cache_control"] = mark
    if result.failed:
        block["is_error"] = True
    return block


def _media(part: Media) -> Json:
    if (text := media.as_text(part)) is not None:
        source = {"type": "text", "media_type": "text/plain", "data": text}
    elif part.mime not in (*_IMAGE_TYPES, "application/pdf"):
        raise media.refusal(part)
    elif part.url:
        source = {"type": "url", "url": media.as_url(part)}
    else:
        source = {"type": "base64", "media_type": part.mime, "data": part.data}
    if part.mime in _IMAGE_TYPES:
        return {"type": "image", "source": source}
    return present(type="document", source=source, title=part.name)


def _write_tools(body: Json, prompt: Prompt, target: Target) -> None:
    if not prompt.tools:
        return
    choice = settings.fit_tool_choice(prompt, target, thinking=False)
    if target.native:
        body["tools"] = [_own_tool(tool, target) for tool in prompt.tools]
        if choice and (choice != prompt.tool_choice or choice.only):
            rest = without(body["tool_choice"], "type", "name")
            body["tool_choice"] = {**_tool_choice(choice), **rest}
        return
    body["tools"] = [_tool(tool, target) for tool in settings.allowed_tools(prompt)]
    if choice or prompt.parallel_calls is False:
        body["tool_choice"] = _tool_choice(choice or ToolChoice())
        if prompt.parallel_calls is False and body["tool_choice"]["type"] != "none":
            body["tool_choice"]["disable_parallel_tool_use"] = True


def _own_tool(tool: Tool, target: Target) -> Json:
    raw = tool.raw or {}
    if tool.kind == "hosted":
        return raw
    schema = tool.schema or {}
    if schema.get("type") != "object" or not schema.keys().isdisjoint(("anyOf", "oneOf", "allOf")):
        schema = object_root(schema, target.ledger)
    return {**raw, "name": tool.name, "input_schema": schema}


def _tool(tool: Tool, target: Target) -> Json:
    if tool.strict:  # Claude's strict mode refuses many schemas that other wires' takes
        target.ledger.lose(Loss.SETTING_DROPPED, "strict")
    schema = object_root(tool.schema, target.ledger)
    return present(
        name=tool.name, description=tool.description, input_schema=schema, cache_control=tool.cache
    )


def _tool_choice(choice: ToolChoice) -> Json:
    if choice.only:
        return {"type": "tool", "name": choice.only}
    return {"type": "any" if choice.mode == "required" else choice.mode}


def _with_fitted_cache_marks(body: Json, prompt: Prompt, target: Target) -> Json:
    marks = len(_marked(body)) if target.native or settings.has_cache_marks(prompt) else 0
    if marks == 0 and target.auto_cache and target.quirks.cache_marks:
        # One mark for the whole request moves with each turn and leaves the messages alone.
        body["cache_control"] = {"type": "ephemeral"}
    elif marks > _MOST_CACHE_MARKS:
        body = loads(dumps(body))  # a copy, as blocks are shared with the client's request
        # The first mark serves other conversations, and the last ones serve the next turn.
        for holder in _marked(body)[1 : 1 + marks - _MOST_CACHE_MARKS]:
            del holder["cache_control"]
            target.ledger.lose(Loss.CACHE_MARK_DROPPED)
    return body


def _marked(body: Json) -> list[Json]:
    found: list[Json] = []

    def look(blocks: Any) -> None:
        if type(blocks) is list:
            for block in blocks:
                if type(block) is dict:
                    if type(inner := block.get("content")) is list:
                        look(inner)
                    if block.get("cache_control"):
                        found.append(block)

    for blocks in (body.get("tools"), body.get("system"), body["messages"], [body]):
        look(blocks)
    return found
