"""Compares two parsed sets of arguments that may be views of one call."""

from typing import Any

from gateway.core.jsontext import Json, text_of


def extends(earlier: Any, later: Any, *, digits: bool = False) -> bool:
    """Whether `later` is `earlier`, or what it could have grown into as more text arrived.

    Keys, items and the ends of strings may be added. With `digits`, so may the ends of numbers.
    """
    waiting = [(earlier, later)]
    while waiting:
        old, new = waiting.pop()
        if type(old) is dict and type(new) is dict and old.keys() <= new.keys():
            waiting += [(value, new[key]) for key, value in old.items()]
        elif type(old) is list and type(new) is list and len(old) <= len(new):
            if old and text_of(old[:-1]) != text_of(new[: len(old) - 1]):
                return False
            waiting += zip(old[-1:], new[len(old) - 1 :], strict=False)
        elif not _scalar_extends(old, new, digits):
            return False
    return True


def _scalar_extends(old: Any, new: Any, digits: bool) -> bool:
    if type(old) is str:
        return type(new) is str and new.startswith(old)
    if type(old) is not type(new) and bool in (type(old), type(new)):
        return False
    if {type(old), type(new)} == {int, float} and old == new:
        return True
    return text_of(new).startswith(text_of(old)) if digits else text_of(new) == text_of(old)


def could_be_one_call(earlier: Json, later: Json) -> bool:
    """Whether two objects may be snapshots or halves of one: the keys that they share agree."""
    shared = earlier.keys() & later.keys()
    return all(extends(earlier[key], later[key], digits=True) for key in shared)
