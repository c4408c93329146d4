"""Makes ids and tool names that a target accepts. A rewrite depends only on what it rewrites."""

import hashlib
import re
import secrets
from collections.abc import Collection

from gateway.core.prompt import BUILT_IN_NAMESPACE, MINTED_ID_PREFIX, Tool

# Codex's name for "no namespace".
_DEFAULT_NAMESPACE = "functions"
_LONGEST_NAME = 64


def digest(text: str, length: int) -> str:
    return hashlib.blake2s(text.encode(errors="replace")).hexdigest()[:length]


def mint_id() -> str:
    return MINTED_ID_PREFIX + secrets.token_hex(8)


def stable_id(seed: str, allowed: re.Pattern[str]) -> str:
    long_form = MINTED_ID_PREFIX + digest(seed, 16)
    return long_form if allowed.fullmatch(long_form) else digest(seed, 9)


class ToolNames:
    """The name under which a target knows each of the client's tools."""

    def __init__(self, tools: Collection[Tool], allowed: re.Pattern[str], flatten: bool) -> None:
        self._allowed = allowed
        self._flatten = flatten
        self._declared = {(tool.namespace, tool.name) for tool in tools} if flatten else set()

    def upstream(self, name: str, namespace: str = "") -> str:
        full, taken = name, False
        if self._flatten and namespace == BUILT_IN_NAMESPACE:
            taken = ("", name) in self._declared or (_DEFAULT_NAMESPACE, name) in self._declared
        elif self._flatten and namespace and namespace != _DEFAULT_NAMESPACE:
            full = f"{namespace}__{name}"
            taken = ("", full) in self._declared
        if self._allowed.fullmatch(full) and not taken:
            return full
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", full)
        if not re.match(r"[A-Za-z_]", readable):
            readable = "_" + readable
        return f"{readable[: _LONGEST_NAME - 9]}_{digest(f'{namespace} {name}', 8)}"
