"""What the reply stages know of a request: its tools, and the call ids already in use."""

import re
import zlib

import msgspec

from gateway.core.events import ToolKind
from gateway.core.jsontext import Json, dumps, loads
from gateway.core.schema import required_of

_NAME_NOISE = re.compile(r"^\s*(?:functions\.)?|(?:<\|.*|:\d+)?\s*$", re.DOTALL)
_LONGEST_NOISY_NAME = 512
_FEW = 4


class Declared(msgspec.Struct, gc=False):
    """A tool as the client named it."""

    name: str
    namespace: str = ""
    kind: ToolKind = "function"
    schema: Json | None = None


class DeclaredTools(msgspec.Struct):
    """A request's tools and call ids, in the form that a capture stores."""

    tools: dict[str, Declared] = {}  # by the name that the upstream knows
    used_ids: set[str] = set()
    callable: bool = False  # tools are declared, and the client did not turn them off


class Toolbox:
    """Answers the reply stages' questions about the request's tools."""

    __slots__ = ("_contents", "callable")

    def __init__(self, contents: DeclaredTools) -> None:
        self._contents: DeclaredTools | bytes = contents
        self.callable = contents.callable

    @property
    def contents(self) -> DeclaredTools:
        if isinstance(self._contents, bytes):
            self._contents = msgspec.convert(loads(zlib.decompress(self._contents)), DeclaredTools)
        return self._contents

    @property
    def tools(self) -> dict[str, Declared]:
        return self.contents.tools

    def shrink(self) -> None:
        """Compresses the tool schemas until a call needs them, to save memory for each open
        stream.
        """
        contents = self._contents
        if (
            isinstance(contents, DeclaredTools)
            and len(contents.tools) + len(contents.used_ids) > _FEW
        ):
            self._contents = zlib.compress(dumps(msgspec.to_builtins(contents)), 1)

    def schema(self, name: str) -> Json:
        tool = self.tools.get(name)
        return (tool and tool.schema) or {}

    def required(self, name: str) -> list[str]:
        return required_of(self.schema(name))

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
