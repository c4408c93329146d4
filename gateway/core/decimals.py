"""Keeps the digits of a JSON number that a float cannot hold."""

from decimal import Decimal, InvalidOperation
from typing import Any, ClassVar

_SURELY_EXACT = 16  # a float holds any 15 digits
# The fields under which a wire has a call or a result as an object, and not as text.
_CALL_FIELDS = frozenset(
    ("functionCall", "function_call", "functionResponse", "function_response", "tool_calls")
)


class LongDecimal(float):
    """A float that remembers how it was written. `jsontext.dumps` writes that text.

    These are rare, so the code that must look for them first asks the two counts.
    """

    __slots__ = ("text",)
    text: str
    made: ClassVar[int] = 0
    freed: ClassVar[int] = 0

    def __new__(cls, text: str) -> "LongDecimal":
        number = super().__new__(cls, text)
        number.text = text
        cls.made += 1
        return number

    def __del__(self) -> None:
        type(self).freed += 1

    def __repr__(self) -> str:
        return self.text


def read_decimal(text: str) -> float:
    """A plain float if that has the same value when it is written again, else a LongDecimal."""
    number = float(text)
    if len(text) < _SURELY_EXACT and "e" not in text and "E" not in text:
        return number
    written = repr(number)
    try:
        if written == text or Decimal(written) == Decimal(text):
            return number
    except InvalidOperation:  # the exponent is too large even for a Decimal
        pass
    return LongDecimal(text)


def round_outside_calls(body: Any) -> None:
    """Makes plain floats of a body's long decimals, except in calls and their results.

    Some clients write 0.7 as 0.69999999999999996, and settings and schemas need real floats.
    """
    waiting = [(body, False)]
    while waiting:
        node, in_schema = waiting.pop()
        if type(node) is dict:
            if not in_schema and str(node.get("type")).endswith(("tool_use", "_call")):
                continue
            keys: Any = node.keys() if in_schema else node.keys() - _CALL_FIELDS
        else:
            keys = range(len(node)) if type(node) is list else ()
        for key in keys:
            if type(node[key]) is LongDecimal:
                node[key] = float(node[key])
            else:
                waiting.append((node[key], in_schema or key == "properties"))
