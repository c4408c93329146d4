"""The ways in which models write a call as text, as rows of data. `readers/` has the grammars."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gateway.reconcile.reply.markup.cursor import Pair, Reader
from gateway.reconcile.reply.markup.readers import channels, emulated, lists
from gateway.reconcile.reply.markup.readers.elements import PairTags, Tags, element, named
from gateway.reconcile.reply.markup.readers.json_calls import separated
from gateway.reconcile.reply.markup.readers.tree import tree
from gateway.reconcile.reply.markup.readers.wrappers import section, unwrapped


class Format(NamedTuple):
    """What follows a marker."""

    read: Reader
    closing: str = ""  # where a broken call ends; with none, it is at the end of the reply


Formats = dict[str, Format]

_QWEN = Tags("<function=", "</function>", "<parameter=", "</parameter>", padded=True)
_MINICPM = Tags("<function ", "</function>", "<param ", "</param>", cdata=True)
_MINIMAX_M3 = "]<]minimax[>["


def _invoke(prefix: str = "") -> Tags:
    call, parameter = f"{prefix}invoke", f"{prefix}parameter"
    return Tags(f"<{call} ", f"</{call}>", f"<{parameter}", f"</{parameter}>")


def _section(
    opening: str, closing: str, inner: dict[str, Reader], plain: Reader | None = None
) -> Formats:
    pair = Pair(re.escape(opening), closing)
    return {opening: Format(partial(section, pair=pair, inner=inner, plain=plain), closing)}


def _wrapper(opening: str, closing: str, spelling: str = "{}", holds: str = "") -> Formats:
    """A tag around calls in any common notation. It `holds` the singular tag, if it is plural."""
    pairs = PairTags(spelling)
    inner: dict[str, Reader] = {
        tags.call: partial(element, tags=tags, outer=(closing,))
        for tags in (_QWEN, _MINICPM, _invoke())
    }
    if holds:
        inner[pairs.tag(holds)] = _tag(holds, spelling)[pairs.tag(holds)].read
    closings = (closing, pairs.tag("end_of_tool_call"))
    return _section(opening, closing, inner, partial(named, tags=pairs, closings=closings))


def _tag(word: str, spelling: str = "{}", holds: str = "") -> Formats:
    tags = PairTags(spelling)
    return _wrapper(tags.tag(word), tags.tag(word, "/"), spelling, holds)


def _elements(tags: Tags, wrappers: dict[str, str], outer: tuple[str, ...] = ()) -> Formats:
    """A call that may stand alone, and its own wrappers. `outer` closes those that it shares."""
    closings = (*wrappers.values(), *outer)
    read = partial(element, tags=tags, outer=closings)
    rows = {tags.call: Format(partial(unwrapped, read=read, closings=closings), tags.call_end)}
    for opening, closing in wrappers.items():
        rows |= _section(opening, closing, {tags.call: read})
    return rows


def _prefixed_invoke(prefix: str) -> Formats:
    words = ("function_calls", "tool_calls", "calls")
    return _elements(_invoke(prefix), {f"<{prefix}{w}>": f"</{prefix}{w}>" for w in words})


def _kimi_k3(space: str) -> Formats:
    def closing(word: str) -> str:
        return f"<|close|>{space}{word}{space}<|sep|>"

    opening = f"<|open|>{space}"
    tags = Tags(
        f"{opening}call ", closing("call"), f"{opening}argument", closing("argument"), "<|sep|>"
    )
    return _elements(tags, {f"{opening}tools{space}<|sep|>": closing("tools")})


def _tokens(spell: Callable[[str], str], *wrappers: str) -> Formats:
    """DeepSeek's and Kimi K2's special tokens, in one spelling."""
    opening, closing = spell("tool_call_begin"), spell("tool_call_end")
    separators = (spell("tool_sep"), spell("tool_call_argument_begin"))
    read = partial(separated, separators=separators, closing=closing)
    ends = tuple(spell(f"{wrapper}_end") for wrapper in wrappers)
    rows = {opening: Format(partial(unwrapped, read=read, closings=ends), closing)}
    for wrapper, end in zip(wrappers, ends, strict=True):
        rows |= _section(spell(f"{wrapper}_begin"), end, {opening: read})
    return rows


def _gemma(opening: str, closing: str, quote: str) -> Formats:
    return {opening: Format(partial(lists.gemma, quote=quote, closing=closing), closing)}


def _minimax_m3() -> Formats:
    call, closing = f"{_MINIMAX_M3}<invoke ", f"{_MINIMAX_M3}</tool_call>"
    read = partial(tree, prefix=_MINIMAX_M3)
    plain = partial(lists.enclosed, closings=(closing,))
    alone = Format(partial(unwrapped, read=read, closings=(closing,)), f"{_MINIMAX_M3}</invoke>")
    return {call: alone} | _section(f"{_MINIMAX_M3}<tool_call>", closing, {call: read}, plain)


def _channels(calls: bool) -> Formats:
    harmony = partial(channels.harmony, calls=calls)
    return {
        "<|start|>assistant": Format(partial(harmony, after=""), "<|call|>"),
        "<|channel|>": Format(partial(harmony, after="<|channel|>"), "<|call|>"),
        "<|end|>": Format(channels.message_ends),
        "<|return|>": Format(channels.message_ends),
        "<|open|>response<|sep|>": Format(channels.answer_begins),
        "<|close|>response<|sep|>": Format(channels.message_ends),
        "<|close|>message<|sep|>": Format(channels.last_token),
    }


_RESULTS = (
    "<tool_response>",
    "<|tool_response>",
    "<tool_result>",
    "<function_results>",
    "<start_function_response>",
    "[TOOL_RESULTS]",
    "<｜tool▁outputs▁begin｜>",
    "<｜tool▁output▁begin｜>",
    "<|observation|>",
    "<|start|>functions.",
)

FORMATS: Formats = {
    **_tag("tool_call"),
    **_tag("tool_calls", holds="tool_call"),
    **_tag("function_calls"),
    **_tag("TOOLCALL"),
    **_tag("tool_call", "longcat_{}"),
    **_tag("tool_call", "minimax:{}"),
    **_tag("tool_call", "seed:{}"),
    **_wrapper("<|tool_call_start|>", "<|tool_call_end|>"),
    **_wrapper("<|python_start|>", "<|python_end|>"),
    **_elements(_QWEN, {}, outer=("</tool_call>",)),
    **_elements(_MINICPM, {}),
    **_elements(_invoke(), {}, outer=("</function_calls>", "</minimax:tool_call>", "</tool_call>")),
    **_prefixed_invoke("｜DSML｜"),
    **_minimax_m3(),
    **_kimi_k3(""),
    **_tokens(lambda word: f"<｜{word.replace('_', '▁')}｜>", "tool_calls"),
    **_tokens(lambda word: f"<|{word}|>", "tool_calls", "tool_calls_section"),
    **_gemma("<|tool_call>", "<tool_call|>", '<|"|>'),
    **_gemma("<start_function_call>", "<end_function_call>", "<escape>"),
    "<|python_tag|>": Format(lists.python_tag),
    "[TOOL_CALLS]": Format(lists.mistral),
    **_channels(calls=True),
    **dict.fromkeys(_RESULTS, Format(channels.imagined_result)),
}

# Formats from above, as other versions of a model or other tokenizers spell them.
RESPELLED: Formats = {
    **_tag("tool_call", "{}:opensource"),
    **_tag("tool_calls", "{}:opensource", holds="tool_call"),
    **_prefixed_invoke("antml:"),
    **_kimi_k3(" "),
    **_tokens(lambda word: f"<|{word.replace('_', '▁')}|>", "tool_calls"),
}
for _bars in ("｜", "｜｜", "|", "||"):
    RESPELLED |= _prefixed_invoke(f"{_bars}DSML{_bars}") | _prefixed_invoke(f"{_bars}DSML{_bars} ")

# Those in which a call can begin.
CALL_FORMATS = {
    marker: form
    for marker, form in (RESPELLED | FORMATS).items()
    if form.read
    not in (
        channels.imagined_result,
        channels.message_ends,
        channels.answer_begins,
        channels.last_token,
    )
}

# For a reply in which calls are not looked for.
CHANNELS = _channels(calls=False)

# These count only as a reply's first text, and their readers start before them.
RECIPIENT_FIRST: Formats = {
    "to=functions.": Format(partial(channels.harmony, after="", calls=True), "<|call|>")
}
BARE_JSON: Formats = dict.fromkeys(("{", "[", "```"), Format(lists.bare_json))
EMULATED_FIRST: Formats = {
    "```": Format(partial(emulated.fenced_reply, read=FORMATS[emulated.MARKER].read), "```")
}
