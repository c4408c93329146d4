"""Writes a prompt as a Converse request for a provider."""

import re

from gateway.core.fields import present
from gateway.core.jsontext import Json, embedded, text_of
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import (
    SYSTEM_ROLES,
    AttemptContext,
    Call,
    Media,
    Part,
    Prompt,
    RestoredState,
    Result,
    Text,
    Tool,
)
from gateway.wires.shared import media, settings
from gateway.wires.shared.claude import plan_thinking
from gateway.wires.shared.schemas import StrictSchemas, closed

SETTINGS = {"temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
_TIERS = {name: name for name in ("default", "flex", "priority")}
_LABEL = re.compile(r"[A-Za-z0-9\s:_@$#=/+,.-]{1,256}")
_MOST_CACHE_POINTS = 4
_MARK: Json = {"type": "ephemeral"}
_FORMATS = {
    **{f"image/{form}": ("image", form) for form in ("png", "jpeg", "gif", "webp")},
    **{f"video/{form}": ("video", form) for form in ("mp4", "webm", "mpeg")},
    **{f"audio/{form}": ("audio", form) for form in ("mp3", "mpeg", "wav", "flac", "ogg", "aac")},
    "application/pdf": ("document", "pdf"),
    "text/plain": ("document", "txt"),
    "text/markdown": ("document", "md"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "application/msword": ("document", "doc"),
    "application/vnd.ms-excel": ("document", "xls"),
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ("document", "docx"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ("document", "xlsx"),
}


def write_request(prompt: Prompt, context: AttemptContext) -> Json:
    blocks = _Blocks(context)
    body: Json = {}
    if prompt.tools:
        body["toolConfig"] = _tool_config(prompt, context, blocks)
    system: list[Json] = []
    turns: list[Json] = []
    for message in prompt.messages:
        content = blocks.write(message.parts)
        if message.role in SYSTEM_ROLES:
            system += content
        elif turns and turns[-1]["role"] == message.role:
            turns[-1]["content"] += content
        else:
            turns.append({"role": message.role, "content": content})
    turns = [piece for turn in turns for piece in _split_after_results(turn, context)]
    for turn in turns:
        kinds = {kind for block in turn["content"] for kind in block}
        if "document" in kinds and "text" not in kinds:
            turn["content"].append({"text": "See the attached document."})
    if turns[-1]["role"] == "assistant" and "text" in (last := turns[-1]["content"][-1]):
        last["text"] = last["text"].rstrip()  # a prefill may not end in white space
    _write_output(body, system, prompt, context)
    if prompt.cache or (context.auto_cache and context.quirks.cache_marks and not blocks.marks):
        if system and not prompt.cache:
            blocks.mark(system, _MARK)
        blocks.mark(turns[-1]["content"], prompt.cache or _MARK)
    body.update(present(system=system or None), messages=turns)
    _write_settings(body, prompt, context)
    _write_labels(body, prompt, context)
    return settings.drop_refused(body, context)


def _split_after_results(turn: Json, context: AttemptContext) -> list[Json]:
    """Gives results a turn of their own, if the model refuses what stands beside them."""
    content, refused = turn["content"], context.quirks.refused_beside_results
    if not refused or not any("toolResult" in block for block in content):
        return [turn]
    if not any(kind in refused for block in content for kind in block):
        return [turn]
    results: list[Json] = []
    rest: list[Json] = []
    side = results
    for block in content:
        if "cachePoint" not in block:  # which stays with the block before it
            side = results if "toolResult" in block else rest
        side.append(block)
    context.ledger.repair(Repair.USER_TURN_ADDED)
    # Converse would join two turns of the user's again.
    between = {"role": "assistant", "content": [{"text": "I have the results."}]}
    return [{**turn, "content": results}, between, {**turn, "content": rest}]


def _write_output(body: Json, system: list[Json], prompt: Prompt, context: AttemptContext) -> None:
    if not (output := prompt.output):
        return
    if output.schema and (enforced := closed(output.schema, context.ledger)):
        spec = present(schema=text_of(enforced), name=output.name, description=output.description)
        form = {"type": "json_schema", "structure": {"jsonSchema": spec}}
        body["outputConfig"] = {"textFormat": form}
    else:
        system.append({"text": settings.ANY_JSON})


def _write_labels(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    if tier := settings.service_tier(prompt, context, _TIERS):
        body["serviceTier"] = {"type": tier}
    if all(_LABEL.fullmatch(str(text)) for pair in prompt.metadata.items() for text in pair):
        settings.put(body, "requestMetadata", prompt.metadata or None)
    else:
        context.ledger.lose(Loss.SETTING_DROPPED, "metadata")


def _write_settings(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    quirks, paths = context.quirks, context.quirks.additional_fields
    inference = present(maxTokens=settings.fit_cap(prompt.max_tokens, context))
    additional: Json = {}
    thinks = False
    if {"adaptive", "budget"} & set(quirks.thinking):
        plan = plan_thinking(prompt, context)
        inference["maxTokens"], thinks, effort = plan.max_tokens, plan.on, plan.effort
        settings.put(additional, "thinking", plan.config)
    else:
        effort = settings.fit_effort(prompt, context, ())
    if effort and "effort" in paths:
        _put_at(additional, paths["effort"], effort)
    elif effort not in (None, "none"):
        _put_at(body, "outputConfig.effort", effort)
    names = {**SETTINGS, "top_k": "top_k"} if "top_k" in paths else SETTINGS
    settings.apply_settings(
        inference, prompt, context, names, reasoning=thinks, max_temperature=1, blank_stops=False
    )
    if "top_k" in inference:
        _put_at(additional, paths["top_k"], inference.pop("top_k"))
    settings.put(body, "inferenceConfig", inference or None)
    settings.drop_refused(additional, context)
    settings.put(body, "additionalModelRequestFields", additional or None)


def _put_at(fields: Json, path: str, value: object) -> None:
    *holders, name = path.split(".")
    for holder in holders:
        fields = fields.setdefault(holder, {})
    fields[name] = value


def _tool_config(prompt: Prompt, context: AttemptContext, blocks: "_Blocks") -> Json:
    tools: list[Json] = []
    schemas = StrictSchemas(context.quirks.strict_tools, context.ledger)
    for tool in settings.allowed_tools(prompt):
        tools.append({"toolSpec": _tool(tool, schemas)})
        blocks.mark(tools, tool.cache)
    config: Json = {"tools": tools}
    choice = settings.fit_tool_choice(prompt, context, thinking=False)
    if choice and choice.mode == "required":
        config["toolChoice"] = {"tool": {"name": choice.only}} if choice.only else {"any": {}}
    if prompt.parallel_calls is False:
        context.ledger.lose(Loss.SETTING_DROPPED, "parallel_tool_calls")
    return config


def _tool(tool: Tool, schemas: StrictSchemas) -> Json:
    schema, strict = schemas.of(tool)
    named = present(name=tool.name, description=tool.description.strip())
    return named | present(inputSchema={"json": schema}, strict=strict or None)


class _Blocks:
    def __init__(self, context: AttemptContext) -> None:
        self._context = context
        self._documents = 0
        self.marks = 0

    def write(self, parts: list[Part], *, markable: bool = True) -> list[Json]:
        content: list[Json] = []
        for part in parts:
            if type(part) is RestoredState:
                content.append(part.raw)
            elif isinstance(part, Text | Media | Call | Result):
                content.append(self._block(part))
                if markable:
                    self.mark(content, part.mark if isinstance(part, Result) else part.cache)
        return content

    def mark(self, content: list[Json], cache: Json | None) -> None:
        if not cache:
            return
        at = len(content)  # a cache point may follow no document but a PDF
        while at and content[at - 1].get("document", {}).get("format", "pdf") != "pdf":
            at -= 1
        if not at or not self._context.quirks.cache_marks or self.marks == _MOST_CACHE_POINTS:
            self._context.ledger.lose(Loss.CACHE_MARK_DROPPED)
        elif "cachePoint" not in content[at - 1]:
            self.marks += 1
            content.insert(at, {"cachePoint": present(type="default", ttl=cache.get("ttl"))})

    def _block(self, part: Text | Media | Call | Result) -> Json:
        if isinstance(part, Text):
            return {"text": part.text}
        if isinstance(part, Media):
            return self._media(part)
        if isinstance(part, Call):
            arguments = embedded(part.arguments)
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": arguments}}
        content = self.write(part.parts, markable=False) or [{"text": "(no output)"}]
        status = "error" if part.failed else None
        return {"toolResult": present(toolUseId=part.id, content=content, status=status)}

    def _media(self, part: Media) -> Json:
        if part.mime not in _FORMATS or (part.url and not part.url.startswith("s3://")):
            raise media.refusal(part)
        kind, form = _FORMATS[part.mime]
        source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
        block = {"format": form, "source": source}
        if kind == "document":  # names are restricted, and must differ within a request
            self._documents += 1
            words = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", part.name[:100]).strip()
            block["name"] = f"{words or 'document'} ({self._documents})"
        return {kind: block}
