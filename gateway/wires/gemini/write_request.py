"""Writes a prompt as a Gemini request for a provider."""

from typing import Any

from gateway.core.fields import mapping, present, without
from gateway.core.jsontext import Json, embedded
from gateway.core.ledger import Loss, Repair
from gateway.core.prompt import (
    MINTED_ID_PREFIX,
    SYSTEM_ROLES,
    AttemptContext,
    Call,
    Media,
    Message,
    Part,
    Prompt,
    Result,
    Text,
    Thought,
    Tool,
    ToolChoice,
)
from gateway.wires.gemini.field_names import PLACEHOLDER, SETTINGS, camel, own_name
from gateway.wires.shared import media, settings
from gateway.wires.shared.schemas import object_root
from gateway.wires.shared.search import search_settings

_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_TIERS = {"default": "standard", "flex": "flex", "priority": "priority"}
_SHOWS_SEARCHES = "includeServerSideToolInvocations"
_LEVELS = ("low", "high")
_LEAST_BUDGET = 128  # of a model that cannot stop thinking


def write_request(prompt: Prompt, context: AttemptContext) -> Json:
    body = dict(prompt.body) if context.same_wire else {}
    system = [m for m in prompt.messages if m.role in SYSTEM_ROLES]
    if system and not context.same_wire:
        text = [part for message in system for part in message.parts]
        body["systemInstruction"] = {"parts": [{"text": p.text} for p in text if type(p) is Text]}
    body["contents"] = _Contents(context).write(prompt.messages[len(system) :])
    if context.same_wire:
        body.pop("model", None)  # the path names the real one
        _rename_tools(body, prompt)
    else:
        _write_tools(body, prompt, context)
        settings.drop_cache_marks(prompt, context)
        settings.put(body, "serviceTier", settings.service_tier(prompt, context, _TIERS))
    name = own_name(body, "generationConfig")
    given = camel(mapping(body.get(name)))
    config = _config(dict(given), prompt, context)
    if config != given:
        body[name] = config
    return settings.drop_refused(body, context)


def _config(config: Json, prompt: Prompt, context: AttemptContext) -> Json:
    settings.put(config, "maxOutputTokens", settings.fit_cap(prompt.max_tokens, context))
    if not context.same_wire:
        if prompt.choices > 1:
            config["candidateCount"] = prompt.choices
        if prompt.wants_images:
            config["responseModalities"] = ["TEXT", "IMAGE"]
        if prompt.logprobs is not None:
            config.update(present(responseLogprobs=True, logprobs=prompt.logprobs or None))
        if prompt.output:
            config["responseMimeType"] = "application/json"
            if prompt.output.schema:
                config["responseJsonSchema"] = without(prompt.output.schema, "$schema")
    if context.quirks.thinking or context.quirks.efforts == () or not context.same_wire:
        _write_thinking(config, prompt, context)
    settings.apply_settings(config, prompt, context, SETTINGS, reasoning=False, most_stops=5)
    return config


def _write_thinking(config: Json, prompt: Prompt, context: AttemptContext) -> None:
    quirks, effort = context.quirks, settings.asked_effort(prompt)
    given = camel(mapping(config.get("thinkingConfig")))
    thinking = without(given, "thinkingBudget", "thinkingLevel")
    if quirks.efforts == ():
        settings.fit_effort(prompt, context, ())
        config.pop("thinkingConfig", None)
        return
    if not context.same_wire and (prompt.wants_reasoning or effort not in (None, "none")):
        thinking["includeThoughts"] = True
    keeps_budget = context.same_wire and "budget" in quirks.thinking and not prompt.effort
    if keeps_budget:
        thinking = dict(given)
        if type(budget := given.get("thinkingBudget")) is int:
            thinking["thinkingBudget"] = _fit_budget(budget, context)
            if thinking != given:
                context.ledger.repair(Repair.SETTING_ADJUSTED)
    elif effort == "none" and "none" in (quirks.efforts or ()):  # there is no such level
        thinking["thinkingBudget"] = 0
    elif effort and quirks.thinking[:1] == ("level",):
        level = settings.fit_effort(prompt, context, _LEVELS)
        thinking.update(present(thinkingLevel=level and level.upper()))
    elif effort:
        budget = prompt.thinking_budget or settings.BUDGETS.get(effort, -1)
        thinking["thinkingBudget"] = _fit_budget(budget, context)
    if thinking != given:
        settings.put(config, "thinkingConfig", thinking or None)


def _fit_budget(budget: int, context: AttemptContext) -> int:
    if 0 <= budget < _LEAST_BUDGET and context.quirks.thinking_off == "never":
        return _LEAST_BUDGET
    return min(budget, context.quirks.max_thinking_budget or budget)


def _write_tools(body: Json, prompt: Prompt, context: AttemptContext) -> None:
    if not prompt.tools:
        return
    choice = prompt.tool_choice
    tools = prompt.tools if choice and choice.mode == "required" else settings.allowed_tools(prompt)
    functions = [tool for tool in tools if not tool.search]
    search = next((tool.search for tool in tools if tool.search), None)
    if search and choice and choice.mode == "required":
        names = {tool.name for tool in functions}
        # Only a search would do, and none can be forced.
        if names.isdisjoint(choice.names or names):
            context.ledger.lose(Loss.SETTING_DROPPED, "tool_choice")
            functions = []
        choice = ToolChoice("required", tuple(name for name in choice.names if name in names))
    body["tools"], config = [], {}
    if functions:
        body["tools"].append(
            {"functionDeclarations": [_declaration(f, context) for f in functions]}
        )
        config = _tool_config(choice, functions, context, searches=search is not None)
    if search:
        body["tools"].append({"googleSearch": search_settings(search, (), context.ledger)})
    settings.put(body, "toolConfig", config or None)
    if prompt.parallel_calls is False:
        context.ledger.lose(Loss.SETTING_DROPPED, "parallel_tool_calls")


def _tool_config(
    choice: ToolChoice | None, functions: list[Tool], context: AttemptContext, *, searches: bool
) -> Json:
    config: Json = {"functionCallingConfig": write_tool_choice(choice)} if choice else {}
    if searches and _SHOWS_SEARCHES not in context.quirks.refused_fields:
        config[_SHOWS_SEARCHES] = True  # without it, a search may not stand beside functions
    is_strict = any(tool.strict for tool in functions)
    if is_strict and not context.quirks.strict_tools:
        context.ledger.lose(Loss.SETTING_DROPPED, "strict")
    validates = _SHOWS_SEARCHES in config or (is_strict and context.quirks.strict_tools)
    if validates and (choice is None or choice.mode == "auto"):
        config["functionCallingConfig"] = {"mode": "VALIDATED"}  # AUTO, with the schemas enforced
    return config


def write_tool_choice(choice: ToolChoice) -> Json:
    config: Json = {"mode": _MODES[choice.mode]}
    if choice.mode == "required" and choice.names:
        config["allowedFunctionNames"] = list(choice.names)
    return config


def _declaration(tool: Tool, context: AttemptContext) -> Json:
    schema = without(object_root(tool.schema, context.ledger), "$schema")
    return present(name=tool.name, description=tool.description, parametersJsonSchema=schema)


def _rename_tools(body: Json, prompt: Prompt) -> None:
    if all(tool.raw is None or tool.raw["name"] == tool.name for tool in prompt.tools):
        return
    groups = [dict(camel(group)) for group in listed(body["tools"])]
    declared = [raw for group in groups for raw in listed(group.get("functionDeclarations"))]
    renamed = iter(settings.renamed_tools(declared, prompt.tools))
    for group in groups:
        if own := listed(group.get("functionDeclarations")):
            group["functionDeclarations"] = [next(renamed) for _ in own]
    body["tools"] = groups
    if prompt.tool_choice and prompt.tool_choice.names:
        config = camel(body.pop(own_name(body, "toolConfig")))
        calling = camel(config["functionCallingConfig"])
        calling = {**calling, "allowedFunctionNames": list(prompt.tool_choice.names)}
        body["toolConfig"] = {**config, "functionCallingConfig": calling}


def listed(value: Any) -> list[Json]:
    return value if type(value) is list else [value] if value else []


def _has(message: Message, kind: type) -> bool:
    return any(type(part) is kind for part in message.parts)


class _Contents:
    def __init__(self, context: AttemptContext) -> None:
        self._context = context
        self._same_wire = context.same_wire
        self._names: dict[str, str] = {}  # of calls, by id

    def write(self, messages: list[Message]) -> list[Json]:
        # Only the turn in progress is checked for signatures. A translated history gets
        # placeholders throughout, so that it stays the same as the conversation grows.
        asked = [i for i, m in enumerate(messages) if m.role == "user" and _has(m, Text)]
        checked_from = asked[-1] if asked and self._same_wire else 0
        contents = []
        for position, run in _runs(messages, self._same_wire):
            first = run[0]
            untouched = self._same_wire and len(run) == 1 and not first.edited
            parts = [part for message in run for part in message.parts]
            calls = [part for part in parts if type(part) is Call]
            self._names.update({call.id: call.name for call in calls})
            unsigned = bool(calls) and not (calls[0].signature or calls[0].state)
            needs_placeholder = unsigned and self._context.quirks.signed_calls
            if needs_placeholder and untouched:
                given = camel(calls[0].raw or {}).get("thoughtSignature")
                needs_placeholder = not given and position >= checked_from
            minted = any(
                isinstance(part, Call | Result) and part.id.startswith(MINTED_ID_PREFIX)
                for part in parts
            )
            if untouched and first.raw and not needs_placeholder and not minted:
                contents.append(first.raw)
                continue
            written = self._parts(parts)
            if needs_placeholder:
                self._context.ledger.repair(Repair.SIGNATURE_PLACEHOLDER)
                next(p for p in written if "functionCall" in p)["thoughtSignature"] = PLACEHOLDER
            role = "model" if first.role == "assistant" else "user"
            if role == "model" and self._context.quirks.signed_calls and not self._same_wire:
                self._sign_images(written)
            contents.append({"role": role, "parts": written})
        return contents

    def _sign_images(self, parts: list[Json]) -> None:
        """A model that signs its calls also demands a signature on each image that it made."""
        for part in parts:
            if part.keys() == {"inlineData"}:
                self._context.ledger.repair(Repair.SIGNATURE_PLACEHOLDER)
                part["thoughtSignature"] = PLACEHOLDER

    def _parts(self, parts: list[Part]) -> list[Json]:
        written: list[Json] = []
        signature = ""  # of the next part
        for part in parts:
            if type(part) is Thought and part.raw is None:
                signature = part.signature
                continue
            new = self._part(part)
            if signature:
                new, signature = {**new, "thoughtSignature": signature}, ""
            if new.keys() == {"thoughtSignature"}:  # it signed the text or the image before it
                follows = bool(written) and written[-1].keys() in ({"text"}, {"inlineData"})
                new = {**(written.pop() if follows else {"text": ""}), **new}
            written.append(new)
        return written

    def _part(self, part: Part) -> Json:
        if type(part) is Call:
            return self._call(part)
        if type(part) is Result:
            return {"functionResponse": self._response(part)}
        if type(part) is Text and not (self._same_wire and part.raw):
            return {"text": part.text}
        if type(part) is Media and not (self._same_wire and part.raw):
            return _media(part)
        return part.raw or {}

    def _id(self, call_id: str) -> Json:
        """Gemini wants back the ids that it gave, and has no need of others."""
        unwanted = call_id.startswith(MINTED_ID_PREFIX) or not self._context.quirks.sends_call_ids
        return {} if unwanted or not call_id else {"id": call_id}

    def _call(self, call: Call) -> Json:
        function = {**self._id(call.id), "name": call.name, "args": embedded(call.arguments)}
        own = without(camel(call.raw), "thoughtSignature") if self._same_wire and call.raw else {}
        signed = call.state or present(thoughtSignature=call.signature)
        return {**own, "functionCall": function, **signed}

    def _response(self, result: Result) -> Json:
        head = {**self._id(result.id), "name": self._names.get(result.id) if result.id else None}
        head["name"] = head["name"] or result.name
        has_notes = any(type(part) is Text and not part.raw for part in result.parts[1:])
        if self._same_wire and result.raw and not has_notes:
            own = without(camel(camel(result.raw)["functionResponse"]), "id")
            if not any(type(part) is Media for part in result.parts):
                own.pop("parts", None)
            return {**own, **head}
        text = media.joined_text(result.parts)
        response = {**head, "response": {"error" if result.failed else "output": text}}
        if attached := [_media(part) for part in result.parts if type(part) is Media]:
            response["parts"] = attached
        return response


def _runs(messages: list[Message], same_wire: bool) -> list[tuple[int, list[Message]]]:
    """Messages that must share one content: a step's calls, and its results."""
    runs: list[tuple[int, list[Message]]] = []
    open_run = False
    for position, message in enumerate(messages):
        if not message.parts:
            continue
        model = message.role == "assistant"
        same_role = bool(runs) and runs[-1][1][0].role == message.role
        if same_role and open_run and (model or _has(message, Result)):
            runs[-1][1].append(message)
        else:
            runs.append((position, [message]))
            open_run = (model and not same_wire) or _has(message, Call if model else Result)
    return runs


def _media(part: Media) -> Json:
    if part.url:
        return {"fileData": {"mimeType": part.mime, "fileUri": part.url}}
    return {"inlineData": {"mimeType": part.mime, "data": part.data}}
