"""Finds the signs of what kind of failure an error is: its codes, and the provider's own words.

Errors often quote the request, and a prompt may hold any words, so a quotation is never a sign.
"""

import re
import tomllib
from importlib.resources import files

from msgspec import Struct

from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import Json

_DATA = tomllib.loads(files(__package__).joinpath("error_wordings.toml").read_text("utf-8"))
STATUS_BY_NAME: dict[str, int] = _DATA["statuses"]

_CODE_FIELDS = ("code", "type", "status", "__type", "reason", "error_code")
# A host passes on the error of the provider behind it as text, in JSON or as Python prints it.
_INNER_MESSAGE = re.compile(
    r"""(["'](message|msg|error|detail)\\?["']: ?|(Error|Exception)(: |\())\\?["']"""
)
_INNER_CODE = re.compile(r"""["'](?:code|type|status|reason)\\?["']: ?\\?["'](\w+)""")
# One quoted word is usually a field's name, so only a quotation with a space in it is an echo.
_QUOTATION = r"""(?<![^\s:=(\[{,\\])["'`](?:[^\s"'`]|\b'\b)*\s"""
_ECHO = re.compile("|".join([_QUOTATION, *_DATA["echo_starts"]]), re.IGNORECASE)


class Signs(Struct, frozen=True):
    """What an error says of itself."""

    codes: frozenset[str]
    words: str

    def show(self, kind: str) -> bool:
        """Whether they are those of a table in error_wordings.toml."""
        known = _DATA[kind]
        return not self.codes.isdisjoint(known["codes"]) or any(
            re.search(wording, self.words, re.IGNORECASE) for wording in known.get("wordings", ())
        )


def before_echo(message: str) -> str:
    """A message up to where it may begin to quote the request."""
    echo = _ECHO.search(_INNER_MESSAGE.sub(lambda found: " " * len(found[0]), message))
    return message[: echo.start()] if echo else message


def signs_of(error: Json, message: str, header_type: str) -> Signs:
    own = _INNER_MESSAGE.sub(" ", before_echo(message))
    holders = [error, mapping(error.get("details")), *objects(error.get("details"))]
    given = [holder.get(name) for holder in holders for name in _CODE_FIELDS]
    codes = [str(code) for code in given if isinstance(code, str | int)]
    codes += [header_type, *_INNER_CODE.findall(own)]
    return Signs(frozenset(map(str.lower, codes)), f"{own}\n{string(error.get('param'))}")
