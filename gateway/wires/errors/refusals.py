"""Reads in a provider's refusal what a request would have to do without. Wordings are data."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import yaml

from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json, dumps
from gateway.core.prompt import Call, Prompt
from gateway.core.quirks import Quirks
from gateway.wires.shared.settings import asked_effort

_REFUSALS = (Fault.BAD_REQUEST, Fault.UPSTREAM, Fault.CONTEXT_OVERFLOW, Fault.REASONING_REJECTED)
_LONGEST_MESSAGE = 2000
_LEAST_ROOM = 1024  # with less than this for the answer, the prompt is too long
_MOST_FLAGS_KEPT = 32
_SENTENCE_END = re.compile(r"[.;]\s")
_WORD = re.compile(r"\w+")


class _Feature(msgspec.Struct):
    needs: str
    quirks: Json
    wordings: list[str]


class _Wordings(msgspec.Struct):
    features: list[_Feature]
    unknown_field: list[str]
    bad_value: list[str]
    of_the_model: list[str]
    settings: dict[str, list[str]]
    other_settings: list[str]
    fields: dict[str, Json]
    reasoning_fields: list[str]
    message_fields: list[str]
    beta_flags: list[str]
    output_cap: list[str]


@cache
def _wordings() -> _Wordings:
    return msgspec.convert(
        yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()), _Wordings
    )


def _find(wordings: list[str], text: str) -> re.Match[str] | None:
    return next(filter(None, (re.search(w, text, re.IGNORECASE) for w in wordings)), None)


class Remedy(msgspec.Struct, frozen=True):
    """The quirks with which a target would take the request that it refused."""

    quirks: Json
    # False if it holds for this request alone, or the request could have put the words there.
    lasting: bool = True
    is_about_model: bool = False  # the refusal is known not to depend on the conversation


class Refused(msgspec.Struct, frozen=True, kw_only=True):
    """A request that a provider refused."""

    prompt: Prompt
    body: Json  # as it was sent
    beta_flags: list[str]
    quirks: Quirks
    stream: bool
    is_translated: bool = False  # from another wire
    forced: Collection[str] = ()  # settings that must not be dropped


def with_quirks(quirks: Quirks, changes: Json) -> Quirks:
    return msgspec.convert({**msgspec.structs.asdict(quirks), **changes}, Quirks)


def find_remedy(error: GatewayError, refused: Refused) -> Remedy | None:
    """What to change, if the error names something that the request has and can do without."""
    if error.fault not in _REFUSALS:
        return None
    message = error.message[:_LONGEST_MESSAGE]
    for find in (_lower_cap, _without_feature, _without_flags, _without_fields):
        remedy = find(message, error, refused)
        if remedy and refused.quirks != with_quirks(refused.quirks, remedy.quirks):
            return msgspec.structs.replace(remedy, is_about_model=_is_about_model(message))
    return None


def _is_about_model(message: str) -> bool:
    whole = [rf"^(?:{wording})\.?$" for wording in _wordings().of_the_model]
    return any(_find(whole, sentence.strip()) for sentence in _SENTENCE_END.split(message))


def _lower_cap(message: str, error: GatewayError, refused: Refused) -> Remedy | None:
    found = _find(_wordings().output_cap, message)
    if found is None or "max_tokens" in refused.forced:
        return None
    numbers = {name: int(digits[:12]) for name, digits in found.groupdict().items() if digits}
    if "most" in numbers:
        cap, lasting = (
            numbers["most"],
            numbers["most"] >= _LEAST_ROOM and not _echoes(found, refused),
        )
    else:  # with no count of the input, half of the window is left for it
        cap, lasting = numbers["window"] - numbers.get("input", numbers["window"] // 2), False
    asked = refused.prompt.max_tokens
    if (asked is not None and asked <= cap) or cap < (1 if "most" in numbers else _LEAST_ROOM):
        return None
    return Remedy({"max_output_tokens": cap}, lasting)


def _without_feature(message: str, error: GatewayError, refused: Refused) -> Remedy | None:
    for feature in _wordings().features:
        if (found := _find(feature.wordings, message)) and _has(feature.needs, refused):
            return Remedy(feature.quirks, lasting=not _echoes(found, refused))
    return None


def _has(thing: str, refused: Refused) -> bool:
    prompt, quirks, is_translated = refused.prompt, refused.quirks, refused.is_translated
    parts = (part for message in prompt.messages for part in message.parts)
    has_tools = bool(prompt.tools) or any(type(part) is Call for part in parts)
    reasons = asked_effort(prompt) is not None or prompt.wants_reasoning
    return {
        "messages": True,
        "system": True,  # emulated tools and schemas add such a message
        "tools": has_tools,
        "streamed_tools": has_tools and refused.stream,
        "forced_call": prompt.tool_choice is not None and prompt.tool_choice.mode == "required",
        "web_search": is_translated and bool(prompt.search or any(t.search for t in prompt.tools)),
        "strict_tools": is_translated
        and quirks.strict_tools
        and any(t.strict for t in prompt.tools),
        "items": "input" in refused.body and not quirks.checks_items,
        "images": prompt.has_images,
        "output": prompt.output is not None or quirks.tools == "emulated",
        "reasoning": reasons and "reasoning_effort" not in refused.forced,
        "both_samplers": {"temperature", "top_p"} <= prompt.settings.keys()
        and "top_p" not in refused.forced,
    }[thing]


def _echoes(found: re.Match[str], refused: Refused) -> bool:
    words = re.escape(dumps(found[0])[1:-1])
    return bool(re.search(words, dumps([refused.body, refused.beta_flags]), re.IGNORECASE))


def _without_flags(message: str, error: GatewayError, refused: Refused) -> Remedy | None:
    named = set(re.findall(r"[\w-]+", message))
    flags = [flag for flag in refused.beta_flags if flag in named]
    if not flags or not _find(_wordings().beta_flags, message):
        return None
    flags = _added(refused.quirks.refused_betas, flags)
    return Remedy({"refused_betas": flags}, lasting=len(flags) <= _MOST_FLAGS_KEPT)


def _without_fields(message: str, error: GatewayError, refused: Refused) -> Remedy | None:
    wordings = _wordings()
    if error.fault is Fault.UPSTREAM or _find(wordings.bad_value, message):
        return None
    changes: Json = {}
    lasting = True
    for sentence in _SENTENCE_END.split(message):
        if found := _find(wordings.unknown_field, sentence):
            words = list(dict.fromkeys(_WORD.findall(f"{error.param or ''} {sentence}")))
            dropped = _drop_named(words, refused, with_quirks(refused.quirks, changes))
            if dropped and _echoes(found, refused):
                lasting = False
            changes |= dropped
    return Remedy(changes, lasting) if changes else None


def _drop_named(words: list[str], refused: Refused, quirks: Quirks) -> Json:
    """The quirks that remove the fields which a sentence names."""
    wordings, body = _wordings(), refused.body
    if "messages" in words:
        sent = {name for message in objects(body.get("messages")) for name in message}
        names = [word for word in words if word in wordings.message_fields and word in sent]
        return (
            {"refused_message_fields": _added(quirks.refused_message_fields, names)}
            if names
            else {}
        )
    if not {"tools", "contents"}.isdisjoint(words):  # it is about something inside them
        return {}
    sent = {*body, *(name for value in body.values() for name in mapping(value))}
    by_spelling = {
        spelled: name for name, all_of in wordings.settings.items() for spelled in all_of
    }
    by_spelling |= {name: name for name in wordings.other_settings}
    changes: Json = {}
    for word in (word for word in words if word in sent):
        if word in wordings.reasoning_fields and "reasoning_effort" not in refused.forced:
            changes["efforts"] = []
        elif word in wordings.fields:
            changes |= wordings.fields[word]
        elif word in by_spelling and by_spelling[word] not in refused.forced:
            known = changes.get("refused_fields", quirks.refused_fields)
            changes["refused_fields"] = _added(known, [by_spelling[word]])
    return changes


def _added(known: Any, names: list[str]) -> list[str]:
    return list(dict.fromkeys([*known, *names]))


def quoted_reply(error: GatewayError) -> str:
    """All of the model's own text, where the provider quotes that in its refusal."""
    return string(mapping(mapping(error.body).get("error")).get("failed_generation"))
