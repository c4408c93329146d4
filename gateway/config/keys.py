"""Reads key files, and knows which of a provider's headers hold secrets."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

SECRET_HEADER = re.compile(
    r"auth|key|token|secret|cookie|pass(?!through)|pwd|credential|signature|jwt|bearer",
    re.IGNORECASE,
)
_SHORTEST_UNNAMED_SECRET = 16
_COMMENT = re.compile(r"(^|\s)#.*")
_WORD = re.compile(r"[^\s;,\"]+")


def read_key_file(path: Path) -> list[str]:
    """The keys in a file, one on each line. A `#` after white space or at the start is a comment."""
    data = path.read_bytes()
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    return [key for line in lines if (key := _COMMENT.sub("", line).strip())]


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The values of the headers that are secret by their name, whole and in parts."""
    values = [value for name, value in headers.items() if SECRET_HEADER.search(name)]
    return list(dict.fromkeys(part for value in values for part in (value, *_parts_of(value))))


def possible_secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The long words of any header. Beta flags are left, as adapting looks for them in errors."""
    values = [value for name, value in headers.items() if not name.endswith("-beta")]
    words = [word for value in values for word in _parts_of(value)]
    return [word for word in words if len(word) >= _SHORTEST_UNNAMED_SECRET]


def _parts_of(value: str) -> list[str]:
    """The token of `Bearer TOKEN`, or the values of `a=VALUE; b=VALUE`."""
    words = _WORD.findall(value)
    if len(words) > 1 and words[0].isalpha():
        del words[0]
    return [word.rstrip("=").partition("=")[2] or word for word in words]
