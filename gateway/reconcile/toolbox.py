"""What the reply stages know of a request: its tools, and the call ids already in use."""

import re
import zlib
from typing import Any

import msgspec

from gateway.core.jsontext import Json, dumps, loads

_NAME_NOISE = re.compile(r"^\s*(?:functions\.)?|(?:<\|.*|:\d+)?\s*$", re.DOTALL)
_LONGEST_NOISY_NAME = 512
_FEW = 4


class Declared(msgspec.Struct, gc=False):
    """A tool as the client named it."""

    name: str
    namespace: str = ""
    kind: str = "function"
    schema: Json | None = None


class Contents(msgspec.Struct):
    tools: dict[str, Declared] = {}  # by the name that the upstream knows
    used_ids: set[str] = set()
    callable: bool = False  # tools are declared, and the client did not turn them off


class Toolbox:
    __slots__ = ("_contents", "callable")

    def __init__(self, contents: Contents) -> None:
        self._contents: Contents | bytes = contents
        self.callable = contents.callable

    @property
    def contents(self) -> Contents:
        if isinstance(self._contents, bytes):
            self._contents = msgspec.convert(loads(zlib.decompress(self._contents)), Contents)
        return self._contents

    @property
    def tools(self) -> dict[str, Declared]:
        return self.contents.tools

    def shrink(self) -> None:
        """An agent's schemas outweigh the rest of a stream, which needs them only for a call."""
        contents = self._contents
        if isinstance(contents, Contents) and len(contents.tools) + len(contents.used_ids) > _FEW:
            self._contents = zlib.compress(dumps(msgspec.to_builtins(contents)), 1)

    def schema(self, name: str) -> Json:
        tool = self.tools.get(name)
        return (tool and tool.schema) or {}

    def required(self, name: str) -> list[Any]:
        names = self.schema(name).get("required")
        return [key for key in names if isinstance(key, str)] if isinstance(names, list) else []

    def starts_a_name(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self.tools)

    def resolve(self, name: str) -> str | None:
        """The declared name that a model meant, if it only added a prefix or a stray token."""
        if name in self.tools:
            return name
        if len(name) > _LONGEST_NOISY_NAME:
            return None
        cleaned = _NAME_NOISE.sub("", name)
        return cleaned if cleaned in self.tools else None
