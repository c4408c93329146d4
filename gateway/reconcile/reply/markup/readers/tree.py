"""Calls whose arguments are a tree of elements, each named for its key."""

from typing import Any

from gateway.core.jsontext import Json, text_of
from gateway.core.schema.walk import alternatives, types_of
from gateway.reconcile.reply.markup.cursor import Call, Cursor, NotMarkup, Reads
from gateway.reconcile.reply.markup.literals import Fields, array_text, object_text, put
from gateway.reconcile.reply.markup.readers.elements import KEY, header
from gateway.reconcile.reply.markup.values import arguments_of, parameters, typed

_DEEPEST = 64


def tree(cursor: Cursor, prefix: str) -> Reads[None]:
    """<invoke name="NAME"><KEY>VALUE</KEY></invoke>, with a prefix before every tag."""
    name, is_empty = yield from header(cursor, "<invoke", ">")
    schema, children = cursor.toolbox.schema(name), []
    if not is_empty:
        yield from cursor.arguments_begin(prefix)
        yield from cursor.expect(prefix)
        children = yield from _children(cursor, prefix, "invoke", schema, schema, 0)
    cursor.accept(Call(name, arguments_of(_fields(children), schema)))


def _fields(children: list[tuple[str, str]]) -> Fields:
    fields = Fields()
    for key, value in children:
        put(fields, key, value)
    return fields


def _children(
    cursor: Cursor, prefix: str, parent: str, node: Any, root: Json, depth: int
) -> Reads[list[tuple[str, str]]]:
    """The elements up to the parent's closing tag. The first one's prefix has been read."""
    if depth == _DEEPEST:
        raise NotMarkup("a value is nested too deeply")
    known, children = parameters(node, root), []
    items = {"anyOf": [option.get("items") for option in alternatives(node, root)]}
    while not (yield from cursor.skip(f"</{parent}>")):
        yield from cursor.expect("<")
        key = yield from cursor.word(KEY)
        if key.startswith("/"):
            raise NotMarkup(f"`</{parent}>` was expected")
        yield from cursor.expect(">")
        inner = known.get(key, items)
        children.append((key, (yield from _child(cursor, prefix, key, inner, root, depth))))
        yield from cursor.expect(prefix)
    return children


def _child(cursor: Cursor, prefix: str, key: str, node: Any, root: Json, depth: int) -> Reads[str]:
    text, types = (yield from cursor.until(prefix)), types_of(node, root)
    if text.strip():
        yield from cursor.expect(f"</{key}>")
        return typed(text, node, root)
    children = yield from _children(cursor, prefix, key, node, root, depth + 1)
    if not children and ("string" in types or not types & {"array", "object"}):
        return text_of(text)
    all_items = all(name == "item" for name, _ in children)
    if all_items and ("array" in types or "object" not in types):
        return array_text([value for _, value in children])
    return object_text(_fields(children))
