"""The ways in which models write a call as text. FORMATS, at the end, maps markers to readers.

A reader starts just after its marker. It calls `accept` for each stretch that is surely markup;
whatever it read after that stays text.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from gateway.core.jsontext import Json, exact_decoder, is_object, loads, text_of
from gateway.core.schema import properties_of
from gateway.reconcile.reply.calls.arguments import read_arguments
from gateway.reconcile.reply.markup.cursor import Cursor, NotMarkup, Reads
from gateway.reconcile.reply.markup.values import typed

Parsed = tuple[str, str]  # name, arguments

_KEY = re.compile(r"[^<>\"\n]*")
_TOKEN = re.compile(r"\s*[\w.+-]*")
_DEEPEST_VALUE = 64


def _arguments(text: str) -> str:
    reading = read_arguments([text])
    if reading is None or len(reading[0]) != 1:
        raise NotMarkup
    return reading[0][0]


def _json_arguments(cursor: Cursor, name: str) -> Reads[Parsed]:
    return name, _arguments((yield from cursor.json()))


def _json_call(cursor: Cursor) -> Reads[Parsed]:
    """{"name": …, "arguments": …}. A name that comes first is checked at once."""
    opened = yield from cursor.expect("{")
    if (yield from cursor.skip('"name"')):
        yield from cursor.expect(":")
        yield from cursor.expect('"')
        opened = f'{{"name":"{(yield from cursor.tool())}'
    call = loads(_arguments((yield from cursor.json(opened))))
    keys = call.keys() - {"name", "id", "type"}
    # Any other key could be an argument out of place, which must not be dropped.
    if not isinstance(call.get("name"), str) or keys not in (set(), {"arguments"}, {"parameters"}):
        raise NotMarkup
    arguments = call[keys.pop()] if keys else {}
    text = arguments if isinstance(arguments, str) else text_of(arguments)
    return cursor.declared(call["name"]), _arguments(text)


def _object_text(fields: Json) -> str:
    text = text_of(fields)
    if not is_object(text):
        raise NotMarkup
    return text


def _put(fields: Json, key: str, value: Any) -> None:
    if not key or fields.setdefault(key, value) != value:
        raise NotMarkup


def _value(cursor: Cursor, closing: str, *followers: str) -> Reads[str]:
    """Text up to a closing tag that markup follows. Any other is part of the value."""
    pieces = [(yield from cursor.until(closing))]
    while not (yield from cursor.peek(*followers)):
        pieces.append((yield from cursor.until(closing)))
    return closing.join(pieces)


def _check_unclosed(cursor: Cursor, fields: Json, schema: Json, opening: str) -> None:
    """A value in which a known parameter or tool opens has lost its closing tag."""
    known = properties_of(schema).keys() | cursor.toolbox.tools.keys()
    for value in fields.values():
        if isinstance(value, str) and known.intersection(
            re.findall(opening + r"([\w.:-]+)", value)
        ):
            raise NotMarkup


def _section(
    cursor: Cursor, opening: str, read: Callable[[Cursor], Reads[Parsed]], closing: str
) -> Reads[None]:
    """A wrapper around one or more calls."""
    yield from cursor.expect(opening)
    cursor.accept((yield from read(cursor)))
    while (yield from cursor.skip(opening)):
        cursor.accept((yield from read(cursor)))
    yield from cursor.closing(closing)
    cursor.accept()


def _function(cursor: Cursor) -> Reads[Parsed]:
    """After `<function=`. Llama: NAME>{…}</function>. Qwen3-Coder: NAME><parameter=KEY>…"""
    name = yield from cursor.tool()
    yield from cursor.expect(">")
    if (yield from cursor.peek("{")):
        call = yield from _json_arguments(cursor, name)
        yield from cursor.closing("</function>")
        return call
    schema, fields = cursor.toolbox.schema(name), Json()
    while (yield from cursor.expect("<parameter=", "</function>")) != "</function>":
        key = yield from cursor.word(_KEY)
        yield from cursor.expect(">")
        text = yield from _value(cursor, "</parameter>", "<parameter=", "</function>")
        _put(fields, key, typed(text.removeprefix("\n").removesuffix("\n"), key, schema))
    _check_unclosed(cursor, fields, schema, "<(?:parameter|function)=")
    return name, _object_text(fields)


def _bare_function(cursor: Cursor) -> Reads[None]:
    cursor.accept((yield from _function(cursor)))
    if (yield from cursor.skip("</tool_call>")):  # Qwen3-Coder at times omits only the opening
        cursor.accept()


def _glm(cursor: Cursor) -> Reads[Parsed]:
    """NAME<arg_key>KEY</arg_key><arg_value>…</arg_value></tool_call>"""
    name = yield from cursor.tool()
    schema, fields = cursor.toolbox.schema(name), Json()
    while (yield from cursor.expect("<arg_key>", "</tool_call>")) != "</tool_call>":
        key = yield from cursor.word(_KEY)
        yield from cursor.expect("</arg_key>")
        yield from cursor.expect("<arg_value>")
        text = yield from _value(cursor, "</arg_value>", "<arg_key>", "</tool_call>")
        _put(fields, key, typed(text, key, schema))
    _check_unclosed(cursor, fields, schema, r"<(?:arg_key|tool_call)>\s*")
    return name, _object_text(fields)


def _tool_call_tag(cursor: Cursor) -> Reads[None]:
    """Hermes, Qwen3-Coder and GLM share the tag <tool_call>."""
    start = yield from cursor.peek("{", "<function=")
    if start == "{":
        calls = [(yield from _json_call(cursor))]
        while (yield from cursor.peek("{")):
            calls.append((yield from _json_call(cursor)))
        yield from cursor.closing("</tool_call>")
        cursor.accept(*calls)
    elif start:
        yield from _section(cursor, "<function=", _function, "</tool_call>")
    else:
        cursor.accept((yield from _glm(cursor)))


def _python_tag(cursor: Cursor) -> Reads[None]:
    """Llama: JSON calls, with semicolons between them."""
    cursor.accept((yield from _json_call(cursor)))
    while (yield from cursor.skip(";")):
        cursor.accept((yield from _json_call(cursor)))
    if (yield from cursor.skip("<|eom_id|>", "<|eot_id|>")):
        cursor.accept()


def _mistral(cursor: Cursor) -> Reads[None]:
    """[{…}, {…}], or NAME[ARGS]{…} with an optional [CALL_ID], or NAME{…}."""
    if (yield from cursor.skip("[")):
        cursor.accept((yield from _json_call(cursor)))
        while (yield from cursor.skip(",")):
            cursor.accept((yield from _json_call(cursor)))
        yield from cursor.closing("]")
        cursor.accept()
    elif (yield from cursor.peek("{")):
        cursor.accept((yield from _json_call(cursor)))
    else:
        name = yield from cursor.tool()
        if (yield from cursor.skip("[CALL_ID]")):
            yield from cursor.word(_TOKEN)
        yield from cursor.skip("[ARGS]")
        cursor.accept((yield from _json_arguments(cursor, name)))


def _deepseek(cursor: Cursor) -> Reads[Parsed]:
    """V3: function<sep>NAME ```json {…} ```. V3.1: NAME<sep>{…}."""
    name = yield from cursor.word(_TOKEN)
    yield from cursor.expect("<｜tool▁sep｜>")
    if (yield from cursor.peek("{")):
        call = yield from _json_arguments(cursor, cursor.declared(name))
    else:
        name = yield from cursor.tool()
        yield from cursor.expect("```json")
        call = yield from _json_arguments(cursor, name)
        yield from cursor.expect("```")
    yield from cursor.closing("<｜tool▁call▁end｜>")
    return call


def _invoke(cursor: Cursor, prefix: str) -> Reads[Parsed]:
    """MiniMax and DSML: name="NAME"><parameter name="KEY">…</parameter></invoke>"""
    opening, closing = f"<{prefix}parameter", f"</{prefix}invoke>"
    name = cursor.declared((yield from _name_attribute(cursor)))
    yield from cursor.expect(">")
    if (yield from cursor.peek("{")):
        call = yield from _json_arguments(cursor, name)
        yield from cursor.expect(closing)
        return call
    schema, fields = cursor.toolbox.schema(name), Json()
    while (yield from cursor.expect(opening, closing)) != closing:
        key = yield from _name_attribute(cursor)
        marked = yield from cursor.skip('string="true"', 'string="false"')
        yield from cursor.expect(">")
        text = yield from _value(cursor, f"</{prefix}parameter>", opening, closing)
        if marked is None:
            _put(fields, key, typed(text, key, schema))
        else:
            _put(fields, key, text if "true" in marked else _json_value(text))
    _check_unclosed(cursor, fields, schema, f'<{prefix}(?:parameter|invoke) name="?')
    return name, _object_text(fields)


def _name_attribute(cursor: Cursor) -> Reads[str]:
    yield from cursor.expect("name=")
    quote = yield from cursor.skip('"')
    name = yield from cursor.word(_KEY)
    if quote:
        yield from cursor.expect('"')
    return name


def _json_value(text: str) -> Any:
    try:
        return exact_decoder.decode(text)
    except (ValueError, RecursionError):
        raise NotMarkup from None


def _invokes(prefix: str, closing: str) -> Callable[[Cursor], Reads[None]]:
    read = partial(_invoke, prefix=prefix)
    return partial(_section, opening=f"<{prefix}invoke", read=read, closing=closing)


def _kimi(cursor: Cursor) -> Reads[Parsed]:
    """functions.NAME:0<|tool_call_argument_begin|>{…}<|tool_call_end|>"""
    name = yield from cursor.tool()
    yield from cursor.expect("<|tool_call_argument_begin|>")
    call = yield from _json_arguments(cursor, name)
    yield from cursor.closing("<|tool_call_end|>")
    return call


def _gemma(cursor: Cursor, quote: str, closing: str) -> Reads[None]:
    """call:NAME{key:value,…}, with bare keys and its own string quotes."""
    yield from cursor.expect("call:")
    name = yield from cursor.tool()
    if not (yield from cursor.peek("{")):
        raise NotMarkup
    fields = yield from _gemma_value(cursor, quote, _DEEPEST_VALUE)
    yield from cursor.closing(closing)
    cursor.accept((name, _object_text(fields)))


def _gemma_value(cursor: Cursor, quote: str, depth: int) -> Reads[Any]:
    start = yield from cursor.skip(quote, "{", "[")
    if start is None:
        return _json_value((yield from cursor.word(_TOKEN)))
    if start == quote:
        return (yield from cursor.until(quote))
    if depth == 0:
        raise NotMarkup
    end = "}" if start == "{" else "]"
    fields, items = Json(), []
    separator = yield from cursor.skip(end)
    while separator != end:
        if start == "[":
            items.append((yield from _gemma_value(cursor, quote, depth - 1)))
        else:
            quoted = yield from cursor.skip(quote)
            key = yield from (cursor.until(quote) if quoted else cursor.word(_TOKEN))
            yield from cursor.expect(":")
            _put(fields, key, (yield from _gemma_value(cursor, quote, depth - 1)))
        separator = yield from cursor.expect(",", end)
    return items if start == "[" else fields


def _harmony(cursor: Cursor, in_channel: bool) -> Reads[None]:
    """gpt-oss: a header that names a channel and perhaps a recipient, then <|message|>."""
    channel = (yield from cursor.word(_TOKEN)) if in_channel else ""
    name = ""
    fields = ("<|message|>", "to=", "<|channel|>", "<|constrain|>", "json", "code")
    for _ in fields:
        field = yield from cursor.expect(*fields)
        if field == "<|message|>":
            break
        if field == "to=":
            name = yield from cursor.tool()
        elif field == "<|channel|>":
            channel = yield from cursor.word(_TOKEN)
        elif field == "<|constrain|>":
            yield from cursor.word(_TOKEN)
    else:
        raise NotMarkup
    if name:
        call = yield from _json_arguments(cursor, name)
        if not (yield from cursor.skip("<|end|>")):
            yield from cursor.closing("<|call|>")
        cursor.accept(call, channel="between")
    elif cursor.between_messages and channel in ("analysis", "commentary", "final"):
        cursor.accept(channel="reasoning" if channel == "analysis" else "text")


def _harmony_end(cursor: Cursor) -> Reads[None]:
    if cursor.channel in ("reasoning", "text"):
        cursor.accept(channel="between")
    yield from ()


FORMATS: dict[str, Callable[[Cursor], Reads[None]]] = {
    "<tool_call>": _tool_call_tag,
    "<function=": _bare_function,
    "<|python_tag|>": _python_tag,
    "[TOOL_CALLS]": _mistral,
    "<｜tool▁calls▁begin｜>": partial(
        _section, opening="<｜tool▁call▁begin｜>", read=_deepseek, closing="<｜tool▁calls▁end｜>"
    ),
    "<｜DSML｜function_calls>": _invokes("｜DSML｜", "</｜DSML｜function_calls>"),
    "<｜DSML｜tool_calls>": _invokes("｜DSML｜", "</｜DSML｜tool_calls>"),
    "<minimax:tool_call>": _invokes("", "</minimax:tool_call>"),
    "<|tool_calls_section_begin|>": partial(
        _section, opening="<|tool_call_begin|>", read=_kimi, closing="<|tool_calls_section_end|>"
    ),
    "<|tool_call>": partial(_gemma, quote='<|"|>', closing="<tool_call|>"),
    "<start_function_call>": partial(_gemma, quote="<escape>", closing="<end_function_call>"),
    "<|start|>assistant": partial(_harmony, in_channel=False),
    "<|channel|>": partial(_harmony, in_channel=True),
    "<|end|>": _harmony_end,
    "<|return|>": _harmony_end,
}
