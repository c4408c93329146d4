"""Tokens that divide a reply into messages: harmony's channels, and a tool's imagined result."""

from gateway.reconcile.reply.markup.cursor import TOKEN, Call, Cursor, NotMarkup, Reads
from gateway.reconcile.reply.markup.literals import json_arguments

_FIELDS = ("<|message|>", "to=", "<|channel|>", "<|constrain|>", "json", "code")
_HEADERS = ("<|start|>", "<|channel|>")


def harmony(cursor: Cursor, after: str, calls: bool) -> Reads[None]:
    """A header that names a channel and perhaps a recipient. `after` is the field already read."""
    channel = name = ""
    field = after
    for _ in _FIELDS:
        if field == "<|message|>":
            break
        if field == "to=":
            cursor.stays_text = cursor.stays_text or not calls
            name = yield from cursor.tool()
        elif field == "<|channel|>":
            channel = yield from cursor.word(TOKEN)
        elif field == "<|constrain|>":
            yield from cursor.word(TOKEN)
        field = yield from cursor.expect(*_FIELDS)
    else:
        raise NotMarkup("`<|message|>` was expected")
    if name:
        yield from _call(cursor, name)
    elif channel in ("analysis", "commentary", "final"):
        # A message may lack its end token. In an answer, a header without its role is a mention.
        follows_one = cursor.channel == "reasoning" or (cursor.channel and not after)
        if cursor.between_messages or follows_one:
            cursor.accept(channel="reasoning" if channel == "analysis" else "text")


def _call(cursor: Cursor, name: str) -> Reads[None]:
    yield from cursor.arguments_begin("{")
    call = Call(name, (yield from json_arguments(cursor)))
    if not (yield from cursor.peek(*_HEADERS)):
        yield from cursor.closing("<|call|>", "<|end|>", "<|return|>")
    is_draft = cursor.channel == "reasoning" and not (
        (yield from cursor.peek(*_HEADERS)) or (yield from cursor.at_end())
    )
    cursor.accept(call, channel="" if is_draft else "between")


def answer_begins(cursor: Cursor) -> Reads[None]:
    if cursor.between_messages:
        cursor.accept(channel="text")
    yield from ()


def message_ends(cursor: Cursor) -> Reads[None]:
    if cursor.channel in ("reasoning", "text"):
        cursor.accept(channel="between")
    yield from ()


def last_token(cursor: Cursor) -> Reads[None]:
    """Ends a reply that was written in messages or held calls."""
    if cursor.channel or cursor.last_call:
        cursor.accept()
    yield from ()


def imagined_result(cursor: Cursor) -> Reads[None]:
    """The model goes on as if a tool had answered. Its later calls rest on what it made up."""
    if cursor.lead.is_quote:
        return
    if cursor.last_call or not (yield from cursor.in_sentence()):
        cursor.calls_count = False
