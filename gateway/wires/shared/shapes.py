"""Accounts for every field of a request, so that none is skipped unseen.

A reader checks each object against its shape. A field is read, or is listed as one that another
wire can go without, or is essential: then only a provider of the client's own wire gets the
request. A field that is empty, null, false or zero asks for nothing. An unknown field of the body
that holds only numbers and switches has no room for content, and counts as a setting.
"""

from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt


class Shape:
    """The fields of one kind of object. Each list is a string of names."""

    __slots__ = ("_annotations", "_prefix", "_read", "_refused", "_settings")

    def __init__(
        self, kind: str, read: str, *, settings: str = "", annotations: str = "", refused: str = ""
    ) -> None:
        """`read` is translated, or is bookkeeping, such as an item's id and status.

        Another wire goes without `settings`, and without `annotations` on a turn. Both are counted.
        `refused` names the numbers and switches that are no mere settings, as they shape the reply.
        """
        self._prefix = f"{kind}." if kind else ""
        self._read = frozenset(read.split())
        self._settings = frozenset(settings.split())
        self._annotations = frozenset(annotations.split())
        self._refused = frozenset(refused.split())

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
            elif not self._prefix and name not in self._refused and _is_setting(name, value):
                prompt.untranslated.append(name[:64])
            else:
                prompt.essential.append(self._prefix + name[:64])


def _is_setting(name: str, value: object) -> bool:
    """Whether a field is a number or a switch, or an object of those. An id points to state."""
    if name == "id" or name.endswith(("_id", "Id")):
        return False
    if type(value) is dict:
        return all(_is_setting(*field) for field in value.items())
    return value is None or isinstance(value, int | float)
