"""Writes a prompt as a Converse request for a provider."""

import re

from gateway.core.fields import present
from gateway.core.jsontext import Json, embedded, text_of
from gateway.core.ledger import Loss
from gateway.core.prompt import (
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
from gateway.wires.shared.schemas import closed, object_root

_SETTINGS = {"temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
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
        if message.role in ("system", "developer"):
            system += content
        elif turns and turns[-1]["role"] == message.role:
            turns[-1]["content"] += content
        else:
            turns.append({"role": message.role, "content": content})
    for turn in turns:
        kinds = {kind for block in turn["content"] for kind in block}
        if "document" in kinds and "text" not in kinds:
            turn["content"].append({"text": "See the attached document."})
    if prompt.output and not prompt.output.schema:
        system.append({"text": settings.ANY_JSON})
    if prompt.cache or (context.auto_cache and context.quirks.cache_marks and not blocks.marks):
        if system and not prompt.cache:
            blocks.mark(system, _MARK)
        blocks.mark(turns[-1]["content"], prompt.cache or _MARK)
    body.update(present(system=system or None), messages=turns)
    _write_settings(body, prompt, context)
    return body


def _write_settings(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    inference = present(maxTokens=settings.fit_cap(prompt.max_tokens, context))
    output: Json = {}
    thinks = False
    if {"adaptive", "budget"} & set(context.quirks.thinking):
        plan = plan_thinking(prompt, context)
        inference["maxTokens"], thinks = plan.max_tokens, plan.on
        output = present(effort=plan.effort)
        if plan.config:
            body["additionalModelRequestFields"] = {"thinking": plan.config}
    elif (effort := settings.fit_effort(prompt, context, ())) not in (None, "none"):
        output["effort"] = effort
    if prompt.output and prompt.output.schema:
        schema = text_of(closed(prompt.output.schema, context.ledger))
        spec = present(
            schema=schema, name=prompt.output.name, description=prompt.output.description
        )
        output["textFormat"] = {"type": "json_schema", "structure": {"jsonSchema": spec}}
    settings.apply_settings(
        inference,
        prompt,
        context,
        _SETTINGS,
        reasoning=thinks,
        max_temperature=1,
        blank_stops=False,
    )
    body.update(present(inferenceConfig=inference or None, outputConfig=output or None))


def _tool_config(prompt: Prompt, context: AttemptContext, blocks: "_Blocks") -> Json:
    tools: list[Json] = []
    for tool in settings.allowed_tools(prompt):
        tools.append({"toolSpec": _tool(tool, context)})
        blocks.mark(tools, tool.cache)
    config: Json = {"tools": tools}
    choice = settings.fit_tool_choice(prompt, context, thinking=False)
    if choice and choice.mode == "required":
        config["toolChoice"] = {"tool": {"name": choice.only}} if choice.only else {"any": {}}
    if prompt.parallel_calls is False:
        context.ledger.lose(Loss.SETTING_DROPPED, "parallel_tool_calls")
    return config


def _tool(tool: Tool, context: AttemptContext) -> Json:
    if tool.strict:
        context.ledger.lose(Loss.SETTING_DROPPED, "strict")
    schema = {"json": object_root(tool.schema, context.ledger)}
    return present(name=tool.name, description=tool.description.strip(), inputSchema=schema)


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
        if not self._context.quirks.cache_marks or self.marks == _MOST_CACHE_POINTS:
            self._context.ledger.lose(Loss.CACHE_MARK_DROPPED)
        elif "cachePoint" not in content[-1]:
            self.marks += 1
            content.append({"cachePoint": present(type="default", ttl=cache.get("ttl"))})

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
