"""What the reply stages know of a request: its tools, and the call ids already in use."""

import re
from typing import Any

from msgspec import Struct

from gateway.core.jsontext import Json, dumps, loads
from gateway.core.prompt import Tool

_NAME_NOISE = re.compile(r"^\s*(?:functions\.)?|(?:<\|.*|:\d+)?\s*$", re.DOTALL)
_LONGEST_NOISY_NAME = 512


class Declared(Struct, gc=False):
    """A tool as the client named it."""

    name: str
    namespace: str = ""
    kind: str = "function"
    schema: Json | bytes | None = None


class Toolbox(Struct):
    tools: dict[str, Declared] = {}  # by the name that the upstream knows
    used_ids: set[str] = set()
    callable: bool = False  # tools are declared, and the client did not turn them off

    def declare(self, upstream_name: str, tool: Tool) -> None:
        self.tools[upstream_name] = Declared(tool.name, tool.namespace, tool.kind, tool.schema)

    def shrink(self) -> None:
        """Parsed schemas are large, and a long stream seldom needs one."""
        for tool in self.tools.values():
            if isinstance(tool.schema, dict):
                tool.schema = dumps(tool.schema)

    def schema(self, name: str) -> Json:
        tool = self.tools.get(name)
        if tool is None or tool.schema is None:
            return {}
        if isinstance(tool.schema, bytes):
            tool.schema = dict(loads(tool.schema))
        return tool.schema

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
