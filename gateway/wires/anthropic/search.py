"""Reads and writes the tool, the blocks and the citations of Claude's web search.

Claude refuses results and citations that it has not sealed. Those that the gateway writes can be
told by their ids and their empty seals, and never go back to a provider as they are.
"""

import secrets

from gateway.core.events import Citation, Search, Source
from gateway.core.fields import mapping, objects, present, string, without
from gateway.core.jsontext import Json
from gateway.core.ledger import Ledger
from gateway.core.prompt import WEB_SEARCH, WebSearch
from gateway.wires.shared.search import search_settings, sources_in

RESULT = "web_search_tool_result"
_MINTED_ID_PREFIX = "srvtoolu_gw_"


def write_tool(search: WebSearch, ledger: Ledger) -> Json:
    domains = present(
        allowed_domains=search.allowed_domains or None,
        blocked_domains=search.blocked_domains or None,
    )
    settings = search_settings(search, ("user_location", "max_uses"), ledger)
    if mapping(settings.get("user_location")).keys() <= {"type"}:  # Claude wants a place in it
        settings.pop("user_location", None)
    return {"type": "web_search_20250305", "name": WEB_SEARCH, **domains, **settings}


def is_use(block: Json) -> bool:
    return block.get("type") == "server_tool_use" and block.get("name") == WEB_SEARCH


def is_minted(block: Json) -> bool:
    return string(block.get("id") or block.get("tool_use_id")).startswith(_MINTED_ID_PREFIX)


def read_blocks(use: Json, result: Json) -> Search:
    """`use` is empty if it came in an earlier reply."""
    query, content = string(mapping(use.get("input")).get("query")), result.get("content")
    # A search that Claude's own code ran cannot go back without the blocks of that code.
    is_direct = bool(use) and mapping(use.get("caller")).get("type") in (None, "direct")
    return Search(
        [query] if query else [],
        sources_in(content),
        failed=type(content) is not list,
        state=[use, result] if is_direct else [],
    )


def write_blocks(search: Search) -> tuple[Json, Json]:
    use_id = _MINTED_ID_PREFIX + secrets.token_hex(10)
    query = {"query": "; ".join(search.queries)}
    results = [
        {"type": "web_search_result", **_page(source), "encrypted_content": "", "page_age": None}
        for source in search.sources
    ]
    error = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    return (
        {"type": "server_tool_use", "id": use_id, "name": WEB_SEARCH, "input": query},
        {"type": RESULT, "tool_use_id": use_id, "content": error if search.failed else results},
    )


def read_citation(citation: Json, start: int, end: int) -> Citation | None:
    """None if it cites no page, but a document of the request."""
    url = string(citation.get("url")) or string(citation.get("source"))
    source = Source(url, string(citation.get("title")))
    return Citation(source, start, end, string(citation.get("cited_text"))) if url else None


def write_citation(citation: Citation) -> Json:
    quoted = {"cited_text": citation.quote, "encrypted_index": ""}
    return {"type": "web_search_result_location", **_page(citation.source), **quoted}


def without_minted_citations(block: Json) -> Json:
    """The same text block, if it has none."""
    given = objects(block.get("citations"))
    kept = [citation for citation in given if citation.get("encrypted_index") != ""]
    if len(kept) == len(given):
        return block
    return {**block, "citations": kept} if kept else without(block, "citations")


def _page(source: Source) -> Json:
    return {"url": source.url, "title": source.title or source.url}
