"""The tags that stand around calls."""

from collections.abc import Mapping

from gateway.reconcile.reply.markup.cursor import Cursor, NotMarkup, Pair, Reader, Reads


def section(
    cursor: Cursor, pair: Pair, inner: Mapping[str, Reader], plain: Reader | None
) -> Reads[None]:
    """A wrapper around calls that have tags of their own, or else around what `plain` reads."""
    if not (yield from cursor.peek(*inner)):
        if plain:
            yield from plain(cursor)
        return
    earlier = cursor.last_call
    attempted = cursor.attempted
    while opening := (yield from cursor.skip(*inner)):
        cursor.attempted = attempted
        yield from inner[opening](cursor)
    if cursor.last_call is None or cursor.last_call is earlier:
        yield from cursor.skip(pair.closing)  # it stays text, with what it holds
        return
    try:
        yield from cursor.closing(pair.closing)
    except NotMarkup:
        cursor.last_call.pairs.append(pair)
        raise
    cursor.accept()


def unwrapped(cursor: Cursor, read: Reader, closings: tuple[str, ...]) -> Reads[None]:
    """A call whose wrapper has no opening tag. The closing one may still be there."""
    earlier = cursor.last_call
    yield from read(cursor)
    if cursor.last_call is not earlier and (yield from cursor.skip(*closings)):
        cursor.accept()
