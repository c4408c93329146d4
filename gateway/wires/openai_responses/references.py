"""Reads and replaces `previous_response_id` and `item_reference`, for the response store."""

from collections.abc import Mapping

from gateway.core.errors import bad_request
from gateway.core.fields import objects, string, without
from gateway.core.jsontext import Json
from gateway.wires.openai_responses import ids
from gateway.wires.openai_responses.compaction import after_compaction
from gateway.wires.openai_responses.listed_items import page_of
from gateway.wires.openai_responses.write_reply import ResponsesWriter
from gateway.wires.writer import Writer


class ResponsesReferences:
    """This dialect's `References`."""

    def wants_stored(self, body: Json) -> bool:
        return body.get("store") is not False

    def previous_id(self, body: Json) -> str:
        return string(body.get("previous_response_id"))

    def items(self, body: Json) -> list[Json]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)

    def referenced_id(self, item: Json) -> str | None:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        return string(item.get("id")) if kind == "item_reference" else None

    def is_minted(self, known_id: str) -> bool:
        return ids.is_minted(known_id)

    def with_items(self, body: Json, items: list[Json]) -> Json:
        return {**without(body, "previous_response_id"), "input": items}

    def with_previous_id(self, body: Json, response_id: str) -> Json:
        return {**body, "previous_response_id": response_id}

    def storable(self, writer: Writer) -> ResponsesWriter:
        assert isinstance(writer, ResponsesWriter)
        return writer

    def as_history(self, items: list[Json]) -> list[Json]:
        return after_compaction(items)

    def self_contained(self, output: list[Json]) -> list[Json]:
        kept = [item for item in output if not _points_to_stored_reasoning(item)]
        # An item's id would tell OpenAI that its reasoning is missing.
        return output if len(kept) == len(output) else [without(item, "id") for item in kept]

    def refuse_stray_results(self, items: list[Json], latest: int) -> None:
        calls = {string(item.get("call_id")) for item in items if not _is_result(item)}
        for item in items[len(items) - latest :]:
            call_id = string(item.get("call_id"))
            if call_id and call_id not in calls:
                message = f"No tool call found for the output with call_id {call_id[:128]}."
                raise bad_request(message, "input")

    def page_of(self, response_id: str, items: list[Json], query: Mapping[str, str]) -> Json:
        return page_of(response_id, items, query)


def _is_result(item: Json) -> bool:
    return string(item.get("type")).endswith("_output")


def _points_to_stored_reasoning(item: Json) -> bool:
    is_bare = item.get("type") == "reasoning" and not (
        item.get("encrypted_content") or item.get("content")
    )
    return is_bare and not ids.is_minted(item.get("id"))
