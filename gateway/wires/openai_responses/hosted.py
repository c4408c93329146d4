"""Reads and writes the tool and the items of web search, and the items of generated images."""

from gateway.core.events import MediaOutput, Search
from gateway.core.fields import mapping, objects, present, string
from gateway.core.jsontext import Json, is_object, loads
from gateway.core.ledger import Ledger
from gateway.core.prompt import WebSearch
from gateway.wires.openai_responses.ids import mint
from gateway.wires.shared.search import search_settings, sources_in

SEARCH_ITEM, IMAGE_ITEM = "web_search_call", "image_generation_call"
SOURCES = "web_search_call.action.sources"  # in `include`


def write_search_tool(search: WebSearch, ledger: Ledger) -> Json:
    taken = ("user_location", "search_context_size", "external_web_access")
    filters = {"allowed_domains": search.allowed_domains} if search.allowed_domains else None
    return present(type="web_search", filters=filters) | search_settings(search, taken, ledger)


def read_search_item(item: Json) -> Search:
    """A step of a search. One that opens a page has that page as its only source."""
    action, arguments = mapping(item.get("action")), string(item.get("arguments"))
    asked = action or (loads(arguments) if is_object(arguments) else {})  # xAI sends `arguments`
    listed = asked.get("queries")
    queries = listed if type(listed) is list and listed else [asked.get("query")]
    pages = [*objects(item.get("results")), *objects(action.get("sources")), asked]
    own: Json = {name: item[name] for name in ("type", "id", "status", "action") if name in item}
    return Search(
        list(filter(None, map(string, queries))),
        sources_in(pages),
        failed=item.get("status") == "failed",
        state=[own] if action else [],
    )


def write_search_item(search: Search) -> Json:
    sources = [{"type": "url", "url": source.url} for source in search.sources]
    query = search.queries[0] if search.queries else ""
    action = {"type": "search", "query": query, "queries": search.queries, "sources": sources}
    status = "failed" if search.failed else "completed"
    return {"id": mint("ws"), "type": SEARCH_ITEM, "status": status, "action": action}


def read_image_item(item: Json) -> MediaOutput | None:
    form = string(item.get("output_format")) or "png"
    data = string(item.get("result"))
    return (
        MediaOutput("image/svg+xml" if form == "svg" else f"image/{form}", data) if data else None
    )


def write_image_item(image: MediaOutput) -> Json:
    form = image.mime.removeprefix("image/").removesuffix("+xml")
    item = {"id": mint("ig"), "type": IMAGE_ITEM, "status": "completed"}
    return {**item, "output_format": form, "result": image.data}
