"""The endpoint that reads, lists or deletes a stored response, for its owner."""

from gateway.core.errors import bad_request
from gateway.proxy.answers import answer
from gateway.proxy.exchange import Exchange, Operation
from gateway.proxy.forward import forward
from gateway.proxy.prompts import provider_of
from gateway.proxy.runtime import Setup
from gateway.store.responses import Found, StoredResponses, no_such_response


async def serve_stored(
    response_id: str, action: str, exchange: Exchange, setup: Setup
) -> Operation | None:
    """`action` is the rest of the path. What the gateway does not hold may be a provider's."""
    request, caller = exchange.request, exchange.caller
    references, passthrough = request.dialect.references, exchange.config.passthrough_provider
    assert references is not None
    exchange.observer.record.dialect = "openai-other"
    stored = StoredResponses(setup.store, caller.name, caller.scope, references)
    found = await stored.find(response_id)
    if found is None:
        if passthrough is None or references.is_minted(response_id):
            raise no_such_response(response_id)
        return await forward(exchange, setup)

    keeper = provider_of(found.account)
    is_shared = passthrough is not None and passthrough.name == keeper and caller.client.passthrough
    if request.method == "DELETE":
        await stored.delete(found)
        if is_shared:
            return await forward(exchange, setup)
        if found.account:
            await stored.owners.mark_deleted([response_id])
        await answer(exchange, {"id": response_id, "object": "response", "deleted": True})
    elif is_shared and (_is_live(found, action, exchange) or _asks_for_more(exchange)):
        return await forward(exchange, setup)
    elif _is_live(found, action, exchange):
        message = (
            "This gateway has no background mode, so it cannot poll, resume or cancel a response. "
            "A provider that has one must be the `passthrough_provider`."
        )
        raise bad_request(message, code="unsupported_background")
    elif action == "input_items":
        items = await stored.input_of(response_id, exchange.config.limits.request_bytes)
        await answer(exchange, references.page_of(response_id, items, request.query))
    else:
        await answer(exchange, found.response)
    return None


def _is_live(found: Found, action: str, exchange: Exchange) -> bool:
    """Whether a request needs a response that is still being made."""
    is_open = found.response.get("status") in ("queued", "in_progress") and not action
    return is_open or action == "cancel" or exchange.request.query.get("stream") == "true"


def _asks_for_more(exchange: Exchange) -> bool:
    return any(name.startswith("include") for name in exchange.request.query)
