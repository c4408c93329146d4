"""Calls that put each argument between tags of its own, as bare text."""

import re

from msgspec import Struct

from gateway.core.jsontext import Json, text_of
from gateway.reconcile.reply.markup.cursor import (
    TOKEN,
    Call,
    Cursor,
    NotMarkup,
    Pair,
    Reads,
)
from gateway.reconcile.reply.markup.literals import (
    QUOTES,
    Fields,
    json_arguments,
    put,
)
from gateway.reconcile.reply.markup.readers.json_calls import fenced_arguments
from gateway.reconcile.reply.markup.readers.lists import enclosed, keyword_arguments
from gateway.reconcile.reply.markup.values import arguments_of, as_json, parameters, typed, unpadded

KEY = re.compile(r"[^<>\"'\n]*")
_ANY_PREFIX = r"<(?:[｜|]{1,2}DSML[｜|]{1,2} ?|\w{1,16}:)?"


class Tags(Struct, frozen=True):
    """The tags of <call name="NAME"><parameter name="KEY">VALUE</parameter></call>."""

    call: str  # if it ends in `=`, as `parameter` then does, the name follows with no attribute
    call_end: str
    parameter: str
    parameter_end: str
    tag_end: str = ">"
    padded: bool = False  # a line break on each side of a value is no part of it
    cdata: bool = False

    @property
    def pair(self) -> Pair:
        """A parameter's tags. Its opening is known in any spelling, unless it closes itself."""
        word = re.findall(r"\w+", self.parameter)[-1]
        opening = _ANY_PREFIX + word if self.tag_end == ">" else re.escape(self.parameter)
        return Pair(opening + r"\b(?![^<>]{0,256}/>)", self.parameter_end)


class PairTags(Struct, frozen=True):
    """The tags of NAME<sep><key>KEY</key><value>VALUE</value>. `spelling` has {} for the word."""

    spelling: str = "{}"

    def tag(self, word: str, slash: str = "") -> str:
        return f"<{slash}{self.spelling.format(word)}>"

    @property
    def pair(self) -> Pair:
        key_end, value = re.escape(self.tag("arg_key", "/")), re.escape(self.tag("arg_value"))
        return Pair(rf"{key_end}(?:\s*{value})?|{value}", self.tag("arg_value", "/"))


def _value(cursor: Cursor, pair: Pair, followers: tuple[str, ...]) -> Reads[str]:
    """Text up to the closing tag that is its own. Tags inside it must come in pairs."""
    pieces, depth = [], 0
    while True:
        pieces.append((yield from cursor.until(pair.closing)))
        depth += len(re.findall(pair.opening, pieces[-1]))
        if depth:
            depth -= 1
        elif (yield from cursor.peek(*followers)):
            return pair.closing.join(pieces)
        elif (yield from cursor.ahead(1)) in "\r\n" or (yield from cursor.peek("<")):
            # It reads as the value's end, so what follows may be an argument that lost its tag.
            raise NotMarkup(f"`{followers[0]}` or `{followers[1]}` was expected after a value")


def _check_not_nested(text: str, pair: Pair, call: str, known: Json) -> None:
    """Another of the tool's parameters may stand in a value only as part of a quoted call."""
    outside = text.partition(call)[0]
    names = re.findall(rf"""(?:{pair.opening})(?:=|\s+\w+=)["']?([\w.-]+)""", outside)
    names += re.findall(r"arg_key[^<>]{0,16}>\s*([\w.-]+)", outside)
    if swallowed := next((name for name in names if name in known), None):
        raise NotMarkup(f"`{swallowed}` stands inside the value before it")


def _attributes(cursor: Cursor, opening: str, *ends: str) -> Reads[dict[str, str]]:
    """A tag's attributes, up to its end. The one that holds the name is given as `name`."""
    found = {"name": (yield from _attribute_value(cursor))} if opening.endswith("=") else {}
    while not (yield from cursor.peek(*ends)):
        attribute = yield from cursor.word(TOKEN)
        yield from cursor.expect("=")
        attribute = "name" if attribute in ("tool", "key") else attribute
        put(found, attribute, (yield from _attribute_value(cursor)))
    return found


def _attribute_value(cursor: Cursor) -> Reads[str]:
    quote = yield from cursor.skip(*QUOTES)
    value = yield from cursor.word(KEY)
    if quote:
        yield from cursor.expect(quote)
    return value


def header(cursor: Cursor, opening: str, end: str) -> Reads[tuple[str, bool]]:
    """The tool that a call's opening tag names, and whether the tag closes itself."""
    attributes = yield from _attributes(cursor, opening, end, "/>")
    name = cursor.declared(attributes.get("name", ""))
    if extra := attributes.keys() - {"name", "id", "index"}:
        cursor.meant = True
        raise NotMarkup(f"`{min(extra)}` is written as an attribute")
    return name, (yield from cursor.expect(end, "/>")) == "/>"


def element(cursor: Cursor, tags: Tags, outer: tuple[str, ...] = ()) -> Reads[None]:
    """One call. A wrapper's closing tag, one of `outer`, ends it as its own would."""
    name, is_empty = yield from header(cursor, tags.call, tags.tag_end)
    if is_empty:
        arguments = "{}"
    elif (yield from cursor.arguments_begin(tags.parameter, tags.call_end, "{")) == "{":
        arguments = yield from json_arguments(cursor)
        if not (yield from cursor.peek(*outer)):
            yield from cursor.closing(tags.call_end)
    else:
        schema, fields = cursor.toolbox.schema(name), Fields()
        known = parameters(schema, schema)
        followers = (tags.parameter, tags.call_end, *outer)
        while (yield from cursor.skip(tags.parameter)):
            put(fields, *(yield from _parameter(cursor, tags, followers, known, schema)))
        if not (yield from cursor.peek(*outer)):
            yield from cursor.expect(tags.call_end)
        arguments = arguments_of(fields, schema)
    while (yield from cursor.skip(tags.call_end)):
        pass
    if (yield from cursor.peek(tags.parameter)):
        raise NotMarkup("an argument follows its closing tag")
    cursor.accept(Call(name, arguments), pair=tags.pair)


def _parameter(
    cursor: Cursor, tags: Tags, followers: tuple[str, ...], known: Json, schema: Json
) -> Reads[tuple[str, str]]:
    attributes = yield from _attributes(cursor, tags.parameter, tags.tag_end)
    yield from cursor.expect(tags.tag_end)
    key = attributes.get("name", "")
    if extra := attributes.keys() - {"name", "string", "type"}:
        raise NotMarkup(f"`{min(extra)}` is written as an attribute")
    if tags.cdata and (yield from cursor.skip("<![CDATA[")):
        text = yield from cursor.until("]]>")
        yield from cursor.expect(tags.parameter_end)
    else:
        text = yield from _value(cursor, tags.pair, followers)
        _check_not_nested(text, tags.pair, tags.call, known)
    if tags.padded:
        line_break = "\r\n" if text.startswith("\r\n") else "\n"
        text = text.removeprefix(line_break).removesuffix(line_break)
    stated = attributes.get("string", attributes.get("type"))
    if stated is None:
        return key, typed(text, known.get(key), schema)
    if stated in ("true", "string"):
        return key, text_of(unpadded(text, known.get(key), schema))
    value = as_json(text)
    if value is None:
        raise NotMarkup(f"the value of `{key}` is not valid JSON")
    return key, value


def named(cursor: Cursor, tags: PairTags, closings: tuple[str, ...]) -> Reads[None]:
    """What a wrapper holds with no tag of its own: a list of calls, or a name and its pairs."""
    if (yield from cursor.peek("{", "[", "```json", "```\n")):
        yield from enclosed(cursor, closings)
        return
    name = yield from cursor.tool()
    if (yield from cursor.ahead(1)) == "(":
        cursor.meant = True
        yield from enclosed(cursor, closings, Call(name, (yield from keyword_arguments(cursor))))
        return
    key_tag, separator = tags.tag("arg_key"), tags.tag("tool_sep")
    yield from cursor.arguments_begin(key_tag, separator, "{", "```json", *closings)
    yield from cursor.skip(separator)
    if (yield from cursor.peek("{", "```json")):
        arguments = yield from fenced_arguments(cursor)
        yield from cursor.closing(*closings)
    else:
        schema, fields = cursor.toolbox.schema(name), Fields()
        known = parameters(schema, schema)
        while (yield from cursor.expect(key_tag, *closings)) == key_tag:
            key = yield from cursor.word(KEY)
            yield from cursor.expect(tags.tag("arg_key", "/"))
            opened = yield from cursor.skip(tags.tag("arg_value"))
            text = yield from _value(cursor, tags.pair, (key_tag, *closings))
            _check_not_nested(text, tags.pair, tags.tag("tool_call"), known)
            if not opened and text.lstrip().startswith("<"):
                raise NotMarkup(f"`{tags.tag('arg_value')}` was expected")
            put(fields, key, typed(text if opened else text.strip("\r\n"), known.get(key), schema))
        arguments = arguments_of(fields, schema)
    if (yield from cursor.peek(key_tag)):
        raise NotMarkup("an argument follows its closing tag")
    cursor.accept(Call(name, arguments), pair=tags.pair)
