"""Reads and replaces `previous_response_id` and `item_reference`, for the response store."""

from gateway.core.fields import objects, string, without
from gateway.core.jsontext import Json
from gateway.wires.openai_responses import ids
from gateway.wires.openai_responses.write_reply import ResponsesWriter
from gateway.wires.shared.writer import Writer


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

    def stored_reply(self, writer: Writer) -> tuple[str, list[Json]]:
        assert isinstance(writer, ResponsesWriter)
        return string(writer.response["id"]), objects(writer.response.get("output"))
