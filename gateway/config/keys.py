"""Reads key files, and knows which of a provider's headers hold secrets."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

SECRET_HEADER = re.compile(
    r"auth|key|token|secret|cookie|pass(?!through)|pwd|credential|signature|jwt|bearer",
    re.IGNORECASE,
)
# Their values are public, and providers name them in errors and replies.
_PUBLIC_HEADER = re.compile(r"beta|version|agent|referer|title|accept|content|organization|project")
_SHORTEST_UNNAMED_SECRET = 16
_COMMENT = re.compile(r"(^|\s)#.*")
_WORD = re.compile(r"[^\s;,\"]+")


def read_key_file(path: Path) -> list[str]:
    """The keys in a file, one on each line. A `#` after white space or at the start is a comment."""
    data = path.read_bytes()
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    return [key for line in lines if (key := _COMMENT.sub("", line).strip())]


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The parts of configured headers that a provider must not be allowed to quote back.

    A header's name may not show that it holds a secret, so any long word in one counts too.
    """
    secrets: list[str] = []
    for name, value in headers.items():
        if SECRET_HEADER.search(name):
            secrets += [value, *_parts_of(value)]
        elif not _PUBLIC_HEADER.search(name):
            secrets += [part for part in _parts_of(value) if len(part) >= _SHORTEST_UNNAMED_SECRET]
    return list(dict.fromkeys(secrets))


def _parts_of(value: str) -> list[str]:
    """The token of `Bearer TOKEN`, or the values of `a=VALUE; b=VALUE`."""
    words = _WORD.findall(value)
    if len(words) > 1 and words[0].isalpha():
        del words[0]
    return [word.rstrip("=").partition("=")[2] or word for word in words]
