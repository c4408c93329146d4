"""Accounts for every field of a request, so that none is skipped unseen.

A reader checks each object against its shape. A field is read, or is listed as one that another
wire can go without, or is essential: then only a provider of the client's own wire gets the
request. A field that is empty, null, false or zero asks for nothing.
"""

from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt


class Shape:
    """The fields of one kind of object. Each list is a string of names."""

    __slots__ = ("_annotations", "_prefix", "_read", "_settings")

    def __init__(self, kind: str, read: str, *, settings: str = "", annotations: str = "") -> None:
        """`read` is translated, or is bookkeeping, such as an item's id and status.

        Another wire goes without `settings`, and without `annotations` on a turn. Both are counted.
        """
        self._prefix = f"{kind}." if kind else ""
        self._read = frozenset(read.split())
        self._settings = frozenset(settings.split())
        self._annotations = frozenset(annotations.split())

    def check(self, raw: Json, prompt: Prompt) -> None:
        """Notes on the prompt which of an object's fields were not read."""
        if self._read.issuperset(raw):
            return
        for name, value in raw.items():
            if not value or name in self._read:
                continue
            if name in self._settings:
                prompt.untranslated.append(self._prefix + name)
            elif name in self._annotations:
                prompt.untranslated_fields.append(self._prefix + name)
            else:
                prompt.essential.append(self._prefix + name[:64])
