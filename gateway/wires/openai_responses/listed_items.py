"""Writes a request's input as the API gives it back: each item whole, and with an id."""

import hashlib
from collections.abc import Mapping

from gateway.core.errors import bad_request
from gateway.core.fields import objects, string
from gateway.core.jsontext import Json

_PAGE, _LARGEST_PAGE = 20, 100
_PART_DEFAULTS: dict[str, Json] = {
    "output_text": {"annotations": [], "logprobs": []},
    "input_image": {"detail": "auto"},
}


def listed(response_id: str, items: list[Json]) -> list[Json]:
    """An item with no id, or with another's, gets one that is the same each time."""
    whole, taken = [], set()
    for position, item in enumerate(items):
        item_id = string(item.get("id"))
        if not item_id or item_id in taken:
            seed = f"{response_id} {position}".encode(errors="replace")
            prefix = "msg" if "role" in item else "item"
            item_id = f"{prefix}_gw{hashlib.blake2s(seed, digest_size=16).hexdigest()}"
        taken.add(item_id)
        whole.append({**_completed(item), "id": item_id})
    return whole


def _completed(item: Json) -> Json:
    item = {**item, "status": item.get("status") or "completed"}
    if "role" not in item or "content" not in item:
        return item
    content = item["content"]
    if isinstance(content, str):
        kind = "output_text" if item["role"] == "assistant" else "input_text"
        content = [{"type": kind, "text": content}]
    parts = [_PART_DEFAULTS.get(string(part.get("type")), {}) | part for part in objects(content)]
    return {**item, "type": item.get("type") or "message", "content": parts}


def page_of(response_id: str, items: list[Json], query: Mapping[str, str]) -> Json:
    order, limit = query.get("order", "desc"), query.get("limit", str(_PAGE))
    if order not in ("asc", "desc"):
        raise bad_request("'order' must be asc or desc.", "order")
    if not (limit.isdecimal() and len(limit) <= 3 and 1 <= int(limit) <= _LARGEST_PAGE):
        raise bad_request(f"'limit' must be from 1 to {_LARGEST_PAGE}.", "limit")
    rest = listed(response_id, items)[:: 1 if order == "asc" else -1]
    if after := query.get("after"):
        ids = [item["id"] for item in rest]
        if after not in ids:
            raise bad_request(f"Item with id '{after[:128]}' not found.", "after", status=404)
        rest = rest[ids.index(after) + 1 :]
    page = rest[: int(limit)]
    return {
        "object": "list",
        "data": page,
        "first_id": page[0]["id"] if page else "",
        "last_id": page[-1]["id"] if page else "",
        "has_more": len(rest) > len(page),
    }
