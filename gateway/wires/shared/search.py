"""Reads and writes what the wires' web searches have in common, and other hosted tools' traces."""

from collections.abc import Collection
from typing import Any

from gateway.core.events import Source
from gateway.core.fields import objects, string
from gateway.core.jsontext import Json, text_of
from gateway.core.ledger import Ledger, Loss
from gateway.core.prompt import Text, WebSearch
from gateway.wires.shared import fields

_NO_SETTINGS = ("type", "name", "filters", "allowed_domains", "blocked_domains")
# A trace's bookkeeping, and what only its provider can read.
_UNREADABLE = frozenset(
    (
        *("id", "call_id", "tool_use_id", "container_id", "type", "caller", "cache_control"),
        *("encrypted_content", "encrypted_stdout", "thoughtSignature", "fingerprint"),
        "search_suggestions",
    )
)


def read_search(tool: Json, filters: Json) -> WebSearch:
    """A tool's options. `filters` is the object that lists its domains."""
    return WebSearch(
        allowed_domains=fields.strings(filters, "allowed_domains"),
        blocked_domains=fields.strings(filters, "blocked_domains"),
        settings={
            name: value
            for name, value in tool.items()
            if name not in _NO_SETTINGS and value not in (None, [], {})
        },
    )


def search_settings(search: WebSearch, taken: Collection[str], ledger: Ledger) -> Json:
    """The settings that a wire's tool takes. The others are counted."""
    for name in search.settings:
        if name not in taken:
            ledger.lose(Loss.SETTING_DROPPED, f"web_search.{name}")
    return {name: value for name, value in search.settings.items() if name in taken}


def sources_in(entries: Any) -> list[Source]:
    """The pages in a list of results, each once."""
    titles: dict[str, str] = {}
    for entry in objects(entries):
        if url := string(entry.get("url")):
            titles[url] = titles.get(url) or string(entry.get("title"))
    return [Source(url, title) for url, title in titles.items()]


def trace_as_text(kind: str, trace: Json) -> Text:
    """What a provider-run tool did, for a model that cannot be sent the trace itself."""
    return Text(f"[{kind}: {text_of(_readable(trace))}]\n\n")


def _readable(value: Any) -> Any:
    if type(value) is list:
        return list(map(_readable, value))
    if type(value) is not dict:
        return value
    if value.get("type") == "base64":
        return "(a file)"
    return {
        name: _readable(inner)
        for name, inner in value.items()
        if name not in _UNREADABLE and inner is not None
    }
