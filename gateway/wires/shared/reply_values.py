"""Reads the values in a reply that may hold its text or a call: each is read, or is an error."""

from collections.abc import Collection
from typing import Any

from gateway.core.errors import GatewayError, bad_reply, broken_call
from gateway.core.events import Token
from gateway.core.fields import mapping, string
from gateway.core.jsontext import Json, loads, text_of
from gateway.wires.errors.read import provider_error

# Every wire's word for a call's arguments, as relays mix them up.
ARGUMENT_KEYS = frozenset(("arguments", "args", "input", "parameters", "params"))
_NO_ARGUMENTS = ("", "{}")
_CALL_METADATA = frozenset(
    (
        *("id", "call_id", "tool_call_id", "index", "type", "object", "status", "created_at"),
        *("caller", "created_by", "agent", "namespace", "async", "phase", "toolset_name"),
        *("description", "strict", "cache_control", "metadata", "provider_metadata"),
        *("provider_specific_fields", "extra_content", "thought_signature", "thoughtSignature"),
    )
)
_CALL_WORDS = ("tool_call", "toolcall", "tool_use", "tooluse", "function")


def filled(value: Any) -> bool:
    """Whether a field says anything. Zero does, as it may be a token."""
    return bool(value) or type(value) in (int, float)


def unreadable(what: str, name: object) -> GatewayError:
    return bad_reply(f"The provider sent {what} that the gateway cannot read: '{str(name)[:64]}'.")


def token(value: Any) -> str:
    """A piece of text. Some servers parse each token as JSON, so that `40` comes as a number."""
    if type(value) is str:
        return value
    if type(value) is list:
        return "".join(map(token, value))
    if type(value) is not dict:
        return "" if value is None else text_of(value)
    if others := unknown_keys(value, ("text", "type", "annotations", "signature")):
        raise unreadable("text with a field", others[0])
    return token(value.get("text"))


def token_of(text: Any, logprob: Any, alternatives: list[Token], utf8: Any = None) -> Token:
    """A token with its log probability. Protobuf's JSON leaves out one of zero."""
    if type(utf8) is not list:
        utf8 = list(string(text).encode(errors="replace"))
    number = float(logprob) if isinstance(logprob, int | float) and abs(logprob) < 1e308 else 0.0
    return Token(string(text), number, utf8, alternatives)


def every_object(value: Any, what: str) -> list[Json]:
    """The objects of an array, or one that came without it. Nothing but null is skipped."""
    found = []
    for item in value if type(value) is list else (value,):
        if one_object(item, what):
            found.append(item)
    return found


def one_object(value: Any, what: str) -> Json:
    if type(value) is dict:
        return value
    if value is not None and filled(value):
        raise bad_reply(f"The provider sent {what} that is not an object.")
    return {}


def content_parts(content: Any, text_type: str = "text") -> list[Json]:
    """A message's parts. Bare text among them, or in their place, becomes a part."""
    return [
        part if type(part) is dict else {"type": text_type, "text": part}
        for part in (content if type(content) is list else [content])
        if filled(part)
    ]


def unknown_keys(holder: Json, known: Collection[str]) -> list[str]:
    return [name for name, value in holder.items() if name not in known and filled(value)]


def argument_text(value: Any) -> str:
    return value if type(value) is str else "" if value is None else text_of(value)


def arguments_in(*holders: Json) -> tuple[str, Any]:
    """The key and the value of a call's arguments, whichever of the usual keys they are under."""
    given = [
        (key, value)
        for holder in holders
        for key, value in holder.items()
        if key in ARGUMENT_KEYS and value is not None
    ]
    if len(given) > 1:
        given = [pair for pair in given if argument_text(pair[1]) not in _NO_ARGUMENTS] or given[:1]
        if any(_parsed(value) != _parsed(given[0][1]) for _, value in given[1:]):
            raise broken_call("A tool call has two different sets of arguments.")
    return given[0] if given else ("", None)


def _parsed(value: Any) -> str:
    try:
        return text_of(loads(value) if type(value) is str else value)
    except ValueError:
        return str(value)


def refuse_unknown_fields(call: Json, known: Collection[str] = ()) -> None:
    """Fails a call with a field that would be dropped, as that may be one of its arguments."""
    for name in call.keys() - ARGUMENT_KEYS - _CALL_METADATA:
        if name != "name" and name not in known and call[name] not in (None, "", [], {}):
            raise broken_call(f"A tool call has a field that cannot be read: '{name[:64]}'.")


def may_be_call(name: object, value: Any) -> bool:
    """Whether a field or a part of an unknown kind may be a call."""
    if any(word in str(name).lower() for word in _CALL_WORDS):
        return True
    return any(
        type(item) is dict
        and ("function" in item or ("name" in item and not ARGUMENT_KEYS.isdisjoint(item)))
        for item in (value if type(value) is list else [value])
    )


def unwrapped(document: Json, *marks: str) -> Json:
    """The reply inside a relay's {"success": true, "data": …}. `marks` are a reply's own keys."""
    if document.get("success") is False:
        raise provider_error(document)
    for name in ("data", "result", "response"):
        if any(mark in mapping(document.get(name)) for mark in marks):
            return mapping(document[name])
    return document
