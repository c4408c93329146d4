"""JSON that keeps every digit and every character, and a scanner for JSON that is still arriving.

orjson writes. msgspec reads, as orjson would turn integers past 64 bits into floats. Each has one
exact fallback, for the rare documents that it refuses. Long decimals are in `decimals.py`.
"""

import gc
import json
import math
import re
from typing import Any

import msgspec
import orjson

from gateway.core.decimals import LongDecimal, read_decimal, round_outside_calls

Json = dict[str, Any]
Written = orjson.Fragment  # a value that is JSON already, which `dumps` copies as it is

MAX_DEPTH = 256

strict_loads = msgspec.json.Decoder(float_hook=read_decimal).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


exact_decoder = json.JSONDecoder(parse_float=read_decimal, parse_constant=_refuse_constant)


def loads(data: bytes | bytearray | str) -> Any:
    """Parses JSON, lone surrogates and NaN included. Raises ValueError for anything else.

    Text, such as a call's arguments, keeps all its long decimals. Bytes are a whole body, which
    keeps those in its calls.
    """
    made = LongDecimal.made
    try:
        try:
            value = strict_loads(data)
        except ValueError:
            value = json.loads(data, parse_float=read_decimal)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
    if LongDecimal.made != made and not isinstance(data, str):
        round_outside_calls(value)
    return value


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _digits)
    except orjson.JSONEncodeError:
        return bytes(_write_exactly(value, bytearray()))


def as_json(value: Any) -> Any:
    """A Struct as dicts and lists. msgspec knows no long decimal, so one becomes a float."""
    return msgspec.to_builtins(value, enc_hook=float)


def _digits(value: Any) -> orjson.Fragment:
    if type(value) is not LongDecimal:
        raise TypeError
    return orjson.Fragment(value.text)


def _write_exactly(value: Any, out: bytearray) -> bytearray:
    """Writes what orjson does not: huge integers, lone surrogates, NaN and deep nesting."""
    if isinstance(value, dict):
        out += b"{"
        for position, (key, item) in enumerate(value.items()):
            out += b"," if position else b""
            _write_exactly(key, out).extend(b":")
            _write_exactly(item, out)
        out += b"}"
    elif isinstance(value, list | tuple):
        out += b"["
        for position, item in enumerate(value):
            out += b"," if position else b""
            _write_exactly(item, out)
        out += b"]"
    elif type(value) is LongDecimal:
        out += value.text.encode()
    elif isinstance(value, float) and not math.isfinite(value):
        out += json.dumps(value).encode()
    else:
        try:
            out += orjson.dumps(value)
        except orjson.JSONEncodeError:
            out += json.dumps(value).encode()
    return out


def text_of(value: Any) -> str:
    """A parsed value as JSON text. NaN stays NaN, so that it fails later and is not made null."""
    data = dumps(value)
    return (_write_exactly(value, bytearray()) if b"null" in data else data).decode()


def embedded(text: str) -> orjson.Fragment:
    """Valid JSON text, to be placed in a document unparsed. A line break would end an event."""
    if "\n" in text or "\r" in text:
        text = text.replace("\n", " ").replace("\r", " ")
    return orjson.Fragment(text.encode("utf-8", "backslashreplace"))


def fix_surrogates(text: str) -> str:
    """JSON text with split surrogate pairs joined, and lone ones escaped."""
    if text.isascii():
        return text
    return join_surrogates(text).encode(errors="backslashreplace").decode()


def join_surrogates(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def is_plain_json(data: bytes | str) -> bool:
    """Checks a document without building it. False also for one that only the slow parser reads."""
    try:
        _skim(data)
    except (ValueError, RecursionError):
        return False
    return True


def is_object(text: str) -> bool:
    return text.lstrip().startswith("{") and is_json(text)


def is_json(text: str) -> bool:
    if is_plain_json(text):
        return True
    try:
        exact_decoder.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


class _TwoValues(Exception):
    """An object gives one key two values."""


def _distinct(pairs: list[tuple[str, Any]]) -> Json:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        last: dict[str, str] = {}
        for key, value in pairs:
            if value is not fields[key]:
                if key not in last:
                    last[key] = text_of(fields[key])
                if text_of(value) != last[key]:
                    raise _TwoValues
    return fields


_key_checker = json.JSONDecoder(object_pairs_hook=_distinct, parse_float=read_decimal)


def has_conflicting_keys(text: str) -> bool:
    """Whether JSON text gives a key two values, of which a parser would silently keep one."""
    try:
        _key_checker.decode(text)
    except _TwoValues:
        return True
    except (ValueError, RecursionError):
        pass
    return False


def too_deep(value: Any) -> bool:
    return count_values(value) is None


def count_values(value: Any) -> int | None:
    """How many values a parsed document holds. None if it is nested more than MAX_DEPTH deep."""
    level, values = [value], 0
    for _ in range(MAX_DEPTH + 1):
        values += len(level)
        if LongDecimal.made != LongDecimal.freed:  # the walk must not go on into its class
            level = [item for item in level if type(item) is not LongDecimal]
        # One C call lists the children of a whole level; a Python walk costs ten times as much.
        level = gc.get_referents(*level)
        if not level:
            return values
    return None


_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRUCTURE = re.compile(r'[{}\[\]"]')
_STRUCTURE_OR_PROSE = re.compile(r"[^\s:,0-9+\-.eEtrufalsn]")


class Scanner:
    """Finds where an object or array ends, looking at each character once."""

    __slots__ = ("_escaped", "_search", "depth", "in_string")

    def __init__(self, *, stop_at_prose: bool = False) -> None:
        self.depth = 0
        self.in_string = False
        self._escaped = False
        self._search = (_STRUCTURE_OR_PROSE if stop_at_prose else _STRUCTURE).search

    def scan(self, text: str, at: int = 0) -> int:
        """The offset after the value's end, or -1 if the text ran out first.

        With `stop_at_prose`, it stops before a character that JSON cannot hold; `depth` is
        then still above zero.
        """
        end = len(text)
        while at < end:
            if self.in_string:
                at = self._skip_string(text, at)
                continue
            found = self._search(text, at)
            if found is None:
                break
            char, at = found[0], found.end()
            if char == '"':
                self.in_string = True
            elif char in "{[":
                self.depth += 1
            elif char in "}]":
                self.depth -= 1
                if self.depth <= 0:
                    self.depth = 0
                    return at
            else:
                return at - 1
        return -1

    def _skip_string(self, text: str, at: int) -> int:
        body = _STRING_BODY.match(text, at + self._escaped)
        assert body is not None
        at = body.end()
        last = text[at : at + 1]
        self._escaped = last == "\\"
        self.in_string = last != '"'
        return at + 1
