"""Reads values in the notations of JSON, Python and Gemma, and gives them as JSON text.

Nothing is evaluated, and a number keeps the digits that it was written with.
"""

import ast
import json
import re
import warnings

from gateway.core.jsontext import join_surrogates, text_of
from gateway.reconcile.reply.calls.arguments import read_arguments
from gateway.reconcile.reply.markup.cursor import TOKEN, Cursor, NotMarkup, Reads

Fields = dict[str, str]  # each value is JSON text

QUOTES = ('"', "'")

_DEEPEST = 64
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_WORDS = {"true": "true", "false": "false", "null": "null"}
_WORDS |= {"True": "true", "False": "false", "None": "null"}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_STRUCTURE = re.compile(r"""[{}\[\]"'<`]""")
_STRING_BODY = {quote: re.compile(rf"(?:[^{quote}\\]++|\\.)*+", re.DOTALL) for quote in QUOTES}
_LINE_BREAK_OR_ESCAPE = re.compile(r"\\.|[\r\n]", re.DOTALL)
_ESCAPED_BREAKS = {"\n": "\\n", "\r": "\\r"}


def put(fields: Fields, key: str, value: str) -> None:
    if not key:
        raise NotMarkup("an argument has no name")
    if fields.setdefault(key, value) != value:
        raise NotMarkup(f"`{key[:64]}` is given twice")


def object_text(fields: Fields) -> str:
    return "{" + ",".join(f"{text_of(key)}:{value}" for key, value in fields.items()) + "}"


def array_text(items: list[str]) -> str:
    return f"[{','.join(items)}]"


def checked_arguments(text: str) -> str:
    """The one JSON object that the text holds, mended as a native call's would be."""
    reading = read_arguments([text])
    if reading is None or len(reading[0]) != 1:
        raise NotMarkup("its arguments are not one valid JSON object")
    return reading[0][0]


def json_arguments(cursor: Cursor) -> Reads[str]:
    """A JSON object. This only finds where it ends, and leaves its reading to the reconciler."""
    pieces, depth = [(yield from cursor.expect("{"))], 1
    while depth:
        found = _STRUCTURE.search(cursor.text, cursor.at)
        if found is None:
            pieces.append(cursor.take(len(cursor.text)))
            yield from cursor.more("the closing `}` of its arguments")
        elif found[0] in "<`":
            cursor.take(found.start())
            raise NotMarkup("its arguments are not valid JSON")
        else:
            pieces.append(cursor.take(found.end()))
            if found[0] in QUOTES:
                pieces.append((yield from _string_body(cursor, found[0])) + found[0])
            else:
                depth += 1 if found[0] in "{[" else -1
    return checked_arguments("".join(pieces))


def _string_body(cursor: Cursor, quote: str) -> Reads[str]:
    """The source up to the next quote that is not escaped, which is read too."""
    pieces = []
    while True:
        body = _STRING_BODY[quote].match(cursor.text, cursor.at)
        assert body is not None
        pieces.append(cursor.take(body.end()))
        if cursor.text.startswith(quote, cursor.at):
            cursor.take(cursor.at + 1)
            return "".join(pieces)
        yield from cursor.more("the closing quote of a string")


def string(cursor: Cursor, quote: str) -> Reads[str]:
    """The value of a string, after its opening quote. A model's own quotes have no escapes."""
    if quote not in QUOTES:
        return (yield from cursor.until(quote))
    body = yield from _string_body(cursor, quote)
    if body or (yield from cursor.ahead(1)) != quote:
        return _unescaped(body, quote)
    cursor.take(cursor.at + 1)  # three quotes
    pieces = [(yield from _string_body(cursor, quote))]
    while (yield from cursor.ahead(2)) != quote * 2:
        pieces.append((yield from _string_body(cursor, quote)))
    cursor.take(cursor.at + 2)
    return _unescaped(f"\\{quote}".join(pieces), quote)


def _unescaped(body: str, quote: str) -> str:
    if "\\" not in body:
        return body
    source = quote + body + quote
    try:
        return str(json.loads(source, strict=False))
    except ValueError:
        source = _LINE_BREAK_OR_ESCAPE.sub(lambda at: _ESCAPED_BREAKS.get(at[0], at[0]), source)
    try:
        with warnings.catch_warnings(action="ignore"):  # an unknown escape keeps its backslash
            return join_surrogates(ast.literal_eval(source))
    except (SyntaxError, ValueError):
        raise NotMarkup("a string has an invalid escape") from None


def literal(cursor: Cursor, quotes: tuple[str, ...] = QUOTES, depth: int = 0) -> Reads[str]:
    """A string, a number, a constant, or a list or mapping of them."""
    start = yield from cursor.skip(*quotes, *_CLOSERS)
    if start is None:
        word = yield from cursor.word(TOKEN)
        if word not in _WORDS and not _NUMBER.fullmatch(word):
            raise NotMarkup("a value is not a plain literal")
        return _WORDS.get(word, word)
    if start in quotes:
        return text_of((yield from string(cursor, start)))
    if depth == _DEEPEST:
        raise NotMarkup("a value is nested too deeply")
    end = _CLOSERS[start]
    if start == "{":
        return object_text((yield from members(cursor, end, quotes, depth + 1)))
    items: list[str] = []
    while not (yield from cursor.skip(end)):
        items.append((yield from literal(cursor, quotes, depth + 1)))
        if (yield from cursor.expect(",", end)) == end:
            if start == "(" and len(items) == 1:  # only brackets, and no tuple
                return items[0]
            break
    return array_text(items)


def key(cursor: Cursor, quotes: tuple[str, ...] = QUOTES) -> Reads[str]:
    """A member's name, in quotes or bare."""
    quote = yield from cursor.skip(*quotes)
    return (yield from string(cursor, quote) if quote else cursor.word(TOKEN))


def members(
    cursor: Cursor, end: str, quotes: tuple[str, ...] = QUOTES, depth: int = 0
) -> Reads[Fields]:
    """`key: value` or `key=value`, with commas between, up to the closing bracket."""
    fields = Fields()
    while not (yield from cursor.skip(end)):
        name = yield from key(cursor, quotes)
        if not (yield from cursor.skip(":", "=")):
            raise NotMarkup("each argument needs a name and a value")
        put(fields, name, (yield from literal(cursor, quotes, depth)))
        if (yield from cursor.expect(",", end)) == end:
            break
    return fields
