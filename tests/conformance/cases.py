"""Loads the model-labelled cases. README.md describes their format."""

import base64
from pathlib import Path
from typing import Any, Literal

import msgspec

FOLDER = Path(__file__).with_name("cases")


class _Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Refuses an unknown field, so that a misspelt one cannot turn a check off."""


class Response(_Strict):
    """What the provider sends."""

    status: int
    content_type: str
    body: str = ""
    body_base64: str = ""
    abort: bool = False

    @property
    def data(self):
        return self.body.encode() or base64.b64decode(self.body_base64)


class ExpectedCall(_Strict):
    name: str
    arguments: dict[str, Any]
    id: str | None = None


class Expected(_Strict):
    """What the client must end up with."""

    text: str = ""
    reasoning: str = ""
    tool_calls: list[ExpectedCall] = []
    finish: Literal["stop", "tool_calls", "length", "content_filter"] | None = None
    usage: dict[Literal["input", "output"], int] | None = None
    signatures: list[str] = []
    or_error: bool = False
    error: bool = False
    message: str = ""

    def __post_init__(self):
        if self.error == bool(self.finish):
            raise ValueError("expect needs either finish or error")


class _Case(_Strict, kw_only=True):
    about: str
    wire: str
    reports: list[str] = []


class ReplyCase(_Case):
    response: Response
    expect: Expected
    tools: list[dict[str, Any]] = []
    tool_choice: Literal["auto", "none"] = "auto"
    tags: list[str] = []


class RequestCase(_Case):
    request: dict[str, Any]
    must_reach: list[str] = []
    needs_rewriting: bool = False


def load(folder, kind):
    """The cases under a folder, by their paths without the suffix."""
    cases = {}
    for path in sorted(folder.rglob("*.json")):
        try:
            case = msgspec.json.decode(path.read_bytes(), type=kind)
        except msgspec.DecodeError as error:
            raise ValueError(f"{path}: {error}") from None
        cases[path.relative_to(folder).with_suffix("").as_posix()] = case
    if not cases:
        raise ValueError(f"{folder} holds no cases")
    return cases


REPLIES = load(FOLDER / "replies", ReplyCase)
REQUESTS = load(FOLDER / "requests", RequestCase)
