"""Writes a prompt as a Messages request for a provider."""

from typing import Any

from msgspec.structs import replace

from gateway.core.fields import mapping, objects, present, without
from gateway.core.jsontext import Json, embedded
from gateway.core.ledger import Loss
from gateway.core.prompt import (
    AttemptContext,
    Call,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Text,
    Tool,
    ToolChoice,
)
from gateway.core.schema.walk import BRANCHES
from gateway.wires.anthropic import search
from gateway.wires.anthropic.read_request import SETTINGS
from gateway.wires.shared import media, settings
from gateway.wires.shared.claude import Thinking, plan_thinking
from gateway.wires.shared.schemas import StrictSchemas, closed, object_root

_MOST_CACHE_MARKS = 4
_FIRST_VERSION_WITHOUT_SAMPLING = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")
# With `auto`, Anthropic uses priority capacity where the account has some.
_TIERS = {"default": "standard_only", "priority": "auto"}
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_COUNTED = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("context_management", "compaction", "mcp_servers"),
)


def write_request(prompt: Prompt, context: AttemptContext) -> Json:
    body = dict(prompt.body) if context.same_wire else _translated(prompt, context)
    body["model"] = context.model
    if context.stream or "stream" in body:
        body["stream"] = context.stream
    _write_messages(body, prompt, context)
    _write_output(body, prompt, context)
    thinking = plan_thinking(prompt, context)
    _write_thinking(body, thinking, prompt, context)
    _write_tools(body, prompt, context)
    if context.api_version >= _FIRST_VERSION_WITHOUT_SAMPLING:
        refused = context.quirks.refused_fields + _SAMPLING
        context = replace(context, quirks=replace(context.quirks, refused_fields=refused))
    settings.apply_settings(
        body, prompt, context, SETTINGS, reasoning=thinking.on, max_temperature=1, blank_stops=False
    )
    return settings.drop_refused(_with_fitted_cache_marks(body, prompt, context), context)


def count_request(body: Json) -> Json:
    return {name: body[name] for name in _COUNTED if name in body}


def _translated(prompt: Prompt, context: AttemptContext) -> Json:
    tier = settings.service_tier(prompt, context, _TIERS)
    body: Json = present(cache_control=prompt.cache, service_tier=tier)
    if prompt.user:
        body["metadata"] = {"user_id": prompt.user[:256]}
    return body


def _write_output(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    if context.same_wire or not prompt.output:
        return
    schema = prompt.output.schema
    if schema and (enforced := closed(schema, context.ledger)):
        body["output_config"] = {"format": {"type": "json_schema", "schema": enforced}}
    else:
        body["system"] = [*body.get("system", ()), {"type": "text", "text": settings.ANY_JSON}]


def _write_thinking(
    body: Json, thinking: Thinking, prompt: Prompt, context: AttemptContext
) -> None:
    if not (context.same_wire and prompt.max_tokens == 0):  # zero only warms the cache
        body["max_tokens"] = thinking.max_tokens
    settings.put(body, "thinking", thinking.config)
    output = dict(mapping(body.get("output_config")))
    if context.same_wire and not context.quirks.thinking:
        return
    if context.same_wire and output.get("effort") and not thinking.effort and not thinking.on:
        context.ledger.lose(Loss.SETTING_DROPPED, "reasoning effort")
    if not context.same_wire or "effort" in output or prompt.effort == "none":
        settings.put(output, "effort", thinking.effort)
        settings.put(body, "output_config", output or None)
    edits = objects(mapping(body.get("context_management")).get("edits"))
    if body.get("thinking") is None and prompt.body.get("thinking") and edits and not thinking.on:
        # An edit that clears thinking is refused once thinking is off.
        kept = [edit for edit in edits if "clear_thinking" not in str(edit.get("type"))]
        body["context_management"] = {**body["context_management"], "edits": kept}


def _write_messages(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    same_wire, messages = context.same_wire, prompt.messages
    lead = next(
        (i for i, m in enumerate(messages) if m.role in ("user", "assistant")), len(messages)
    )
    system = [_block(part, same_wire) for message in messages[:lead] for part in message.parts]
    own = body.get("system")
    if not (lead == 1 and isinstance(own, str) and [b.get("text") for b in system] == [own]):
        settings.put(body, "system", system or (own if not own else None))
    turns: list[Json] = []
    for message in messages[lead:]:
        if same_wire and message.raw and not message.edited:
            turns.append(message.raw)
        elif not same_wire and turns and turns[-1]["role"] == message.role:
            turns[-1]["content"] += _blocks(message, same_wire)
        else:
            raw = (same_wire and message.raw) or {}
            turns.append({**raw, "role": message.role, "content": _blocks(message, same_wire)})
    if not same_wire and turns[-1]["role"] == "assistant":
        last = turns[-1]["content"][-1]
        if last["type"] == "text":  # a prefill may not end in white space
            last["text"] = last["text"].rstrip()
    body["messages"] = turns


def _blocks(message: Message, same_wire: bool) -> list[Json]:
    return [_block(part, same_wire) for part in message.parts]


def _block(part: Part, same_wire: bool) -> Json:
    block: Json
    if type(part) is Text:
        if same_wire and part.raw:
            return part.raw
        block = {"type": "text", "text": part.text}
    elif type(part) is Call:
        if same_wire and part.raw:
            return {**part.raw, "id": part.id, "name": part.name}
        arguments = embedded(part.arguments)
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    elif type(part) is Result:
        block = _result(part, same_wire)
    elif type(part) is Media:
        if same_wire and part.raw:
            return part.raw
        block = _media(part)
    else:
        return part.raw or {}
    if part.cache:
        block["cache_control"] = part.cache
    return block


def _result(result: Result, same_wire: bool) -> Json:
    raw = (same_wire and result.raw) or {}
    block = {**raw, "type": "tool_result", "tool_use_id": result.id}
    parts = result.parts
    if parts and "content" not in raw:
        only = parts[0] if len(parts) == 1 else None
        if type(only) is Text and not same_wire:
            block["content"] = only.text
        else:
            block["content"] = [without(_block(part, same_wire), "cache_control") for part in parts]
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


def _write_tools(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    if not prompt.tools:
        return
    choice = settings.fit_tool_choice(prompt, context, thinking=False)
    if context.same_wire:
        body["tools"] = [_own_tool(tool, context) for tool in prompt.tools]
        if choice and (choice != prompt.tool_choice or choice.only):
            rest = without(body["tool_choice"], "type", "name")
            body["tool_choice"] = {**write_tool_choice(choice), **rest}
        return
    schemas = StrictSchemas(context.quirks.strict_tools, context.ledger)
    body["tools"] = [
        search.write_tool(tool.search, context.ledger) if tool.search else _tool(tool, schemas)
        for tool in settings.allowed_tools(prompt)
    ]
    if choice or prompt.parallel_calls is False:
        body["tool_choice"] = write_tool_choice(choice or ToolChoice())
        if prompt.parallel_calls is False and body["tool_choice"]["type"] != "none":
            body["tool_choice"]["disable_parallel_tool_use"] = True


def _own_tool(tool: Tool, context: AttemptContext) -> Json:
    raw = tool.raw or {}
    if tool.kind == "hosted":
        return raw
    schema = tool.schema or {}
    if schema.get("type") != "object" or not schema.keys().isdisjoint(BRANCHES):
        schema = object_root(schema, context.ledger)
    return {**raw, "name": tool.name, "input_schema": schema}


def _tool(tool: Tool, schemas: StrictSchemas) -> Json:
    schema, strict = schemas.of(tool)
    named = present(name=tool.name, description=tool.description)
    return named | present(input_schema=schema, strict=strict or None, cache_control=tool.cache)


def write_tool_choice(choice: ToolChoice) -> Json:
    if choice.only:
        return {"type": "tool", "name": choice.only}
    return {"type": "any" if choice.mode == "required" else choice.mode}


def _with_fitted_cache_marks(body: Json, prompt: Prompt, context: AttemptContext) -> Json:
    marks = len(_marked(body)) if context.same_wire or settings.has_cache_marks(prompt) else 0
    if marks == 0 and context.auto_cache and context.quirks.cache_marks:
        # One mark for the whole request moves with each turn and leaves the messages alone.
        body["cache_control"] = {"type": "ephemeral"}
    elif marks > _MOST_CACHE_MARKS:
        # Blocks are shared with the client's request, which must stay as it is.
        for name in body.keys() & {"tools", "system", "messages"}:
            body[name] = _copied(body[name])
        # The first mark serves other conversations, and the last ones serve the next turn.
        for holder in _marked(body)[1 : 1 + marks - _MOST_CACHE_MARKS]:
            del holder["cache_control"]
            context.ledger.lose(Loss.CACHE_MARK_DROPPED)
    return body


def _copied(blocks: Any) -> Any:
    """A list of blocks, with a copy of each one that could hold a cache mark."""
    if type(blocks) is not list:
        return blocks
    copies = [dict(block) if type(block) is dict else block for block in blocks]
    for block in copies:
        if type(block) is dict and "content" in block:
            block["content"] = _copied(block["content"])
    return copies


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
