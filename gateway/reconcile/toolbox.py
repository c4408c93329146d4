"""What the reply stages know of a request: its tools, and the call ids already in use."""

import re
from bisect import bisect_left

import msgspec

from gateway.core.events import ToolKind
from gateway.core.jsontext import Json, as_json
from gateway.core.packed import Packed, pack
from gateway.core.schema.walk import required_of

# What servers leave around a name. None of it can hold an argument.
_NAME_NOISE = re.compile(
    r"""
      ^\s*(?:functions\.)?
    | (?: <\|(?:channel|constrain|start)\|>\s*\w*+(?:\ json)?  # harmony's header
        | <\|[^<>{}\s]*+>? | </?[\w:]++> | :\d++ | \(\) | \s
      )++$
    """,
    re.VERBOSE,
)
_NAMESPACE_JOINS = (".", "__", "", "/", ":", "::")
_LONGEST_NOISY_NAME = 512


class Declared(msgspec.Struct, gc=False):
    """A tool as the client named it."""

    name: str
    namespace: str = ""
    kind: ToolKind = "function"
    schema: Json | None = None
    sole: bool = False  # it is known that no other namespace has a tool of this name


class DeclaredTools(msgspec.Struct):
    """A request's tools and call ids, in the form that a capture stores."""

    tools: dict[str, Declared] = {}  # by the name that the upstream knows
    used_ids: set[str] = set()
    callable: bool = False  # tools are declared, and the client did not turn them off


class Toolbox:
    """Answers the reply stages' questions about the request's tools."""

    __slots__ = ("_contents", "_sorted_names", "_spellings", "callable")

    def __init__(self, contents: DeclaredTools) -> None:
        self._contents: DeclaredTools | Packed = contents
        self._spellings: dict[str, set[str]] | None = None
        self._sorted_names: list[str] | None = None
        self.callable = contents.callable

    @property
    def contents(self) -> DeclaredTools:
        if isinstance(self._contents, Packed):
            self._contents = msgspec.convert(self._contents.unpack(), DeclaredTools)
        return self._contents

    @property
    def tools(self) -> dict[str, Declared]:
        return self.contents.tools

    def shrink(self) -> Packed:
        """Packs the tools until a call needs them, to save memory for each open stream."""
        if isinstance(self._contents, DeclaredTools):
            self._contents = pack(as_json(self._contents))
        return self._contents

    def find(self, name: str) -> Declared | None:
        """The tool that a model meant by this name."""
        return self.tools.get(self.resolve(name) or name)

    def schema(self, name: str) -> Json:
        tool = self.find(name)
        return (tool and tool.schema) or {}

    def required(self, name: str) -> list[str]:
        return required_of(self.schema(name))

    def starts_a_name(self, prefix: str) -> bool:
        if self._sorted_names is None:
            self._sorted_names = sorted(self.tools)
        at = bisect_left(self._sorted_names, prefix)
        return at < len(self._sorted_names) and self._sorted_names[at].startswith(prefix)

    def resolve(self, name: str) -> str | None:
        """The declared name that a model meant, if exactly one fits.

        It may have added a prefix or a stray token, written the namespace in another way or not
        at all, or changed the letter case.
        """
        if name in self.tools:
            return name
        if not name or len(name) > _LONGEST_NOISY_NAME:
            return None
        cleaned = _NAME_NOISE.sub("", name)
        if cleaned in self.tools:
            return cleaned
        fitting = self._by_spelling().get(cleaned.lower(), set())
        if len(fitting) > 1:
            fitting = {key for key in fitting if cleaned in _spellings(key, self.tools[key])}
        return next(iter(fitting)) if len(fitting) == 1 else None

    def _by_spelling(self) -> dict[str, set[str]]:
        if self._spellings is None:
            self._spellings = {}
            for key, tool in self.tools.items():
                for spelling in _spellings(key, tool):
                    self._spellings.setdefault(spelling.lower(), set()).add(key)
        return self._spellings


def _spellings(key: str, tool: Declared) -> list[str]:
    joins = _NAMESPACE_JOINS if tool.namespace else ()
    return [key, tool.name, *(tool.namespace + join + tool.name for join in joins)]
