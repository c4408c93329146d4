"""Calls whose arguments are a JSON object, with the tool's name inside or before it."""

import re

from gateway.core.fields import mapping, objects
from gateway.core.jsontext import Json, is_json, loads, text_of
from gateway.reconcile.reply.markup.cursor import TOKEN, Call, Cursor, NotMarkup, Reads
from gateway.reconcile.reply.markup.literals import (
    QUOTES,
    Fields,
    checked_arguments,
    json_arguments,
    key,
    literal,
    string,
)
from gateway.reconcile.reply.markup.values import ARGUMENT_KEYS, parameters

_CALL_TYPES = ('"function"', '"function_call"', '"tool_call"', '"tool_use"')
_CALL_ID = re.compile(r'"(?:[A-Za-z0-9]{9}|(?:call|toolu|chatcmpl)[_-].*)"')
_NAME_KEYS = ("name", "tool", "function", "tool_name")
_NAMED = re.compile(rf"""["'](?:{"|".join(_NAME_KEYS)})["']\s*:\s*["']([^"']{{1,256}})""")
_LETTER = re.compile(r"\s*\w")
# After an object that no tag closes, these show that it ended too early.
_LEFT_OVER = (",", "}", "{", '"', "'", ":")
_DEFINITION = (
    "it repeats the tool's definition, but a call has only `name` and `arguments`, "
    "which holds the values to use"
)


def named_object(cursor: Cursor, *, bare: bool = False) -> Reads[Call]:
    """{"name": …, "arguments": …}. With no marker before it, any other object is an answer."""
    fields = Fields()
    yield from _members(cursor, fields, bare)
    if "name" not in fields:
        raise NotMarkup("it has no `name`")
    name = loads(fields["name"])
    given = [field for field in ARGUMENT_KEYS if field in fields]
    if bare and not given:
        cursor.meant = False
        raise NotMarkup("it has no `arguments`")
    if len(given) > 1:
        raise NotMarkup("its arguments are given twice")
    arguments = fields[given[0]] if given else "{}"
    schema = cursor.toolbox.schema(name)
    if given == ["parameters"] and _is_schema(arguments, schema):
        raise NotMarkup(_DEFINITION)
    for field in fields.keys() & {"id", "type", "args", "input"}:
        is_own = field == "type" or (field == "id" and _CALL_ID.fullmatch(fields[field]))
        misplaced = field in parameters(schema, schema) and field not in loads(arguments)
        if (misplaced and not (given and is_own)) or (field == "id" and not (given or is_own)):
            raise NotMarkup(f"`{field}` stands outside its `arguments`")
    return Call(name, arguments)


def names_in(broken: str) -> list[str]:
    """What a broken call may mean as its tool's name. In sound JSON, one inside a value is none."""
    body = broken.strip().strip("`").removeprefix("json")
    if not is_json(body):
        return _NAMED.findall(broken)
    value = loads(body)
    calls = objects(value) or [mapping(value)]
    holders = [holder for call in calls for holder in (call, mapping(call.get("function")))]
    return [h[field] for h in holders for field in _NAME_KEYS if type(h.get(field)) is str]


def _is_schema(arguments: str, schema: Json) -> bool:
    """Whether arguments describe an object's properties, for a tool that takes no such thing."""
    given = loads(arguments)
    describes = given.get("type") == "object" and isinstance(given.get("properties"), dict)
    known = parameters(schema, schema)
    return describes and "properties" not in known and given["properties"].keys() <= known.keys()


def _members(cursor: Cursor, fields: Fields, bare: bool, nested: bool = False) -> Reads[None]:
    """Reads a call's object. Any key that is not known could be an argument out of place."""
    yield from cursor.expect("{")
    while not (yield from cursor.skip("}")):
        if not (yield from cursor.peek(*QUOTES, "name")):
            raise NotMarkup("it is not valid JSON")
        field = yield from key(cursor)
        yield from cursor.expect(":")
        if field in fields and field != "name":
            raise NotMarkup(f"`{field}` is given twice")
        fields.setdefault(field, "")
        if field == "name":
            first, name = cursor.name, (yield from _name(cursor))
            if fields[field] not in ("", name):
                cursor.name = first or cursor.name
                raise NotMarkup("`name` has two different values")
            fields[field] = name
        elif field in ARGUMENT_KEYS:
            cursor.meant = True
            fields[field] = yield from _arguments(cursor)
        elif field == "function" and (yield from cursor.peek("{")):  # as Chat Completions has it
            was_named = "name" in fields
            yield from _members(cursor, fields, bare, nested=True)
            if was_named and not fields.keys() & ARGUMENT_KEYS:
                raise NotMarkup(_DEFINITION)
        else:
            cursor.meant = not bare or any(given in fields for given in ARGUMENT_KEYS)
            if nested and field == "description":
                # With no marker it may be an answer, unless it began as a call does.
                cursor.meant = cursor.meant or next(iter(fields)) == "name"
                raise NotMarkup(_DEFINITION)
            if field in ("id", "type"):
                fields[field] = yield from literal(cursor)
            if field != "id" and fields[field] not in _CALL_TYPES:
                raise NotMarkup(f"`{field[:64]}` stands outside its `arguments`")
            cursor.meant = cursor.meant or "name" in fields
        if (yield from cursor.expect(",", "}")) == "}":
            break


def _name(cursor: Cursor) -> Reads[str]:
    name = yield from string(cursor, (yield from cursor.expect(*QUOTES)))
    if not _LETTER.match(name):  # a placeholder, such as "…"
        raise NotMarkup("a tool's name was expected")
    cursor.meant = True
    return text_of(cursor.declared(name))


def _arguments(cursor: Cursor) -> Reads[str]:
    if (yield from cursor.peek("{")):
        return (yield from json_arguments(cursor))
    if quote := (yield from cursor.skip(*QUOTES)):
        return checked_arguments((yield from string(cursor, quote)))
    return checked_arguments((yield from literal(cursor)))


def fenced_arguments(cursor: Cursor) -> Reads[str]:
    """A JSON object, which may stand in a code fence."""
    fenced = yield from cursor.skip("```")
    if fenced:
        yield from cursor.word(TOKEN)
    arguments = yield from json_arguments(cursor)
    if fenced:
        yield from cursor.expect("```")
    return arguments


def nothing_left_over(cursor: Cursor) -> Reads[None]:
    """Checks the end of a call that no tag closes. One spare brace at the very end is let pass."""
    if (yield from cursor.peek(*_LEFT_OVER)) and (yield from cursor.quote_ends()):
        return
    spare = yield from cursor.skip("}")
    if (spare and not (yield from cursor.at_end())) or (yield from cursor.peek(*_LEFT_OVER)):
        raise NotMarkup("more JSON follows the closing brace of its arguments")


def separated(cursor: Cursor, separators: tuple[str, ...], closing: str) -> Reads[None]:
    """NAME<sep>{…}<end>. DeepSeek V3 has function<sep>NAME, and then the JSON in a fence."""
    name = yield from cursor.name_ahead()
    is_type = name == "function"
    if not is_type:
        name = cursor.declared(name)
    if (yield from cursor.arguments_begin(*separators, "{")) != "{":
        yield from cursor.expect(*separators)
    if is_type:
        is_name = yield from cursor.peek("{")
        name = cursor.declared(name) if is_name else (yield from cursor.tool())
    arguments = yield from fenced_arguments(cursor)
    yield from cursor.closing(closing)
    cursor.accept(Call(name, arguments))
