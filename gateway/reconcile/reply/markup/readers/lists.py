"""Runs of calls in JSON or in Python's notation, with or without brackets around them."""

from gateway.reconcile.reply.markup.cursor import TOKEN, Call, Cursor, NotMarkup, Reads
from gateway.reconcile.reply.markup.literals import (
    QUOTES,
    checked_arguments,
    json_arguments,
    members,
    object_text,
)
from gateway.reconcile.reply.markup.readers.json_calls import named_object, nothing_left_over

_LLAMA_ENDS = ("<|eom_id|>", "<|eot_id|>")


def keyword_arguments(cursor: Cursor, quotes: tuple[str, ...] = QUOTES) -> Reads[str]:
    """(key=value, …) or {key:value, …}"""
    end = ")" if (yield from cursor.expect("(", "{")) == "(" else "}"
    return checked_arguments(object_text((yield from members(cursor, end, quotes))))


def _call(cursor: Cursor) -> Reads[Call]:
    if (yield from cursor.peek("{")):
        return (yield from named_object(cursor))
    name = yield from cursor.tool()
    yield from cursor.arguments_begin("(")
    return Call(name, (yield from keyword_arguments(cursor)))


def _array(cursor: Cursor) -> Reads[list[Call]]:
    """After `[`. A call is accepted as soon as the next begins, so that a cut spares it."""
    calls = [(yield from _call(cursor))]
    while True:
        if (yield from cursor.follows(',{"name"')):
            attempted = cursor.attempted
            cursor.accept(*calls)
            cursor.attempted = attempted
            calls = []
        if not (yield from cursor.skip(",")) or (yield from cursor.peek("]")):
            yield from cursor.closing("]")
            return calls
        calls.append((yield from _call(cursor)))


def enclosed(cursor: Cursor, closings: tuple[str, ...], first: Call | None = None) -> Reads[None]:
    """One or more calls, and then a closing tag. `first` has been read already."""
    fenced = not first and (yield from cursor.skip("```json", "```\n"))
    if not first and (yield from cursor.skip("[")):
        calls = yield from _array(cursor)
    else:
        calls = [first or (yield from _call(cursor))]
        yield from cursor.skip("}")  # a spare brace, if no key follows it
        if (yield from cursor.in_sentence()) and not (yield from cursor.peek(",", ";")):
            cursor.meant = "\n" in cursor.taken()
            raise NotMarkup(f"`{closings[0]}` was expected")
        while True:
            yield from cursor.skip(",", ";")
            if (yield from cursor.peek("<", "]", "`")) or (yield from cursor.at_end()):
                break
            calls.append((yield from _next_call(cursor, closings[0])))
    if fenced:
        yield from cursor.expect("```")
    yield from cursor.closing(*closings)
    cursor.accept(*calls)


def _next_call(cursor: Cursor, closing: str) -> Reads[Call]:
    """A further call. Prose in its place must not pass for the name of an undeclared tool."""
    if (yield from cursor.peek("{")):
        return (yield from named_object(cursor))
    name = yield from cursor.name_ahead()
    if (yield from cursor.ahead(1)) != "(":
        raise NotMarkup(f"`{closing}` was expected")
    return Call(cursor.declared(name), (yield from keyword_arguments(cursor)))


def python_tag(cursor: Cursor) -> Reads[None]:
    """Llama: calls with semicolons between them, or a list of calls. No tag need close them."""
    if (yield from cursor.skip("[")):
        calls = yield from _array(cursor)
    else:
        calls = [(yield from _call(cursor))]
        while (yield from cursor.follows(";{")) or (yield from cursor.follows('{"name"')):
            cursor.accept(*calls)
            yield from cursor.skip(";")
            calls = [(yield from named_object(cursor))]
        yield from cursor.skip(";")
    yield from nothing_left_over(cursor)
    yield from cursor.skip(*_LLAMA_ENDS)
    cursor.accept(*calls)


def mistral(cursor: Cursor) -> Reads[None]:
    """[{…}, {…}], or NAME[ARGS]{…} with an optional [CALL_ID], or NAME{…}."""
    if (yield from cursor.skip("[")):
        calls = yield from _array(cursor)
    elif (yield from cursor.peek("{")):
        calls = [(yield from named_object(cursor))]
    else:
        name = yield from cursor.tool()
        yield from cursor.arguments_begin("[CALL_ID]", "[ARGS]", "{")
        if (yield from cursor.skip("[CALL_ID]")):
            yield from cursor.word(TOKEN)
        yield from cursor.skip("[ARGS]")
        calls = [Call(name, (yield from json_arguments(cursor)))]
    yield from nothing_left_over(cursor)
    cursor.accept(*calls)


def gemma(cursor: Cursor, quote: str, closing: str) -> Reads[None]:
    """call:NAME{key:value,…}, once or more, with bare keys and its own string quotes."""
    if (yield from cursor.peek("{", "[")):  # Granite has the same tag around JSON
        yield from enclosed(cursor, (closing,))
        return
    calls: list[Call] = []
    while (yield from cursor.skip("call:")):
        name = yield from cursor.tool()
        yield from cursor.arguments_begin("{", "(")
        calls.append(Call(name, (yield from keyword_arguments(cursor, (quote, *QUOTES)))))
        yield from cursor.skip(",", ";")
    if calls:
        yield from cursor.closing(closing)
        cursor.accept(*calls)


def bare_json(cursor: Cursor) -> Reads[None]:
    """A reply that is nothing but JSON calls: one, a list, or several lines, fenced or not."""
    calls: list[Call] = []
    while not (calls and (yield from cursor.at_end())):
        fenced = yield from cursor.skip("```")
        if fenced and (yield from cursor.word(TOKEN)).lower() not in ("", "json", "jsonl"):
            cursor.meant = False
            raise NotMarkup("the reply holds more than calls")
        calls += yield from _bare_run(cursor, after_calls=bool(calls))
        if fenced:
            yield from cursor.closing("```")
    cursor.take(len(cursor.text))
    cursor.accept(*calls, bare=True)


def _bare_run(cursor: Cursor, after_calls: bool) -> Reads[list[Call]]:
    listed = yield from cursor.skip("[")
    if not (yield from cursor.peek("{")):
        cursor.meant = after_calls and bool((yield from cursor.peek(",", "}", '"')))
        raise NotMarkup("more JSON follows its closing brace")
    calls = []
    while (yield from cursor.peek("{")):
        calls.append((yield from named_object(cursor, bare=True)))
        if listed or (yield from cursor.follows(",{")):
            yield from cursor.skip(",")
        yield from cursor.skip(";")
    if listed:
        yield from cursor.expect("]")
    return calls
