"""The endpoint that reads, lists or deletes a stored response, for its owner."""

from urllib.parse import quote

from msgspec.structs import replace

from gateway.config.providers import Provider
from gateway.core.errors import Fault, GatewayError, bad_request
from gateway.core.jsontext import Json, dumps
from gateway.endpoints.forward.operation import forward
from gateway.endpoints.prompts import account_name, provider_of, stored_responses
from gateway.pipeline.endings import Complete
from gateway.proxy.answers import answer
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.runtime import Setup
from gateway.proxy.sending import NO_SUCH_ROUTE, send
from gateway.routing.table import Route, Target
from gateway.store.response_entry import ProviderCopy
from gateway.store.responses import Found, StoredResponses, no_such_response
from gateway.wires import WIRES


async def serve_stored(
    response_id: str, action: str, exchange: Exchange, setup: Setup
) -> Operation | None:
    """`action` is the rest of the path. What the gateway does not hold may be a provider's."""
    request, caller = exchange.request, exchange.caller
    references, passthrough = request.dialect.references, exchange.config.passthrough_provider
    assert references is not None
    exchange.observer.record.dialect = "openai-other"
    stored = stored_responses(exchange)
    found = await stored.find(response_id)
    if found is None:
        if passthrough is None or references.is_minted(response_id):
            raise no_such_response(response_id)
        return await forward(exchange, setup)

    maker = provider_of(found.copy.account)
    is_shared = passthrough is not None and passthrough.name == maker and caller.client.passthrough
    if request.method == "DELETE":
        is_own = found.copy.id and await stored.owners.are_current({response_id: found.copy})
        if is_own and (keeper := _keeper_of(found.copy, exchange)):
            return _DeleteCopy(keeper, found, stored, exchange)
        if is_shared and not found.copy.id and not references.is_minted(response_id):
            await stored.delete(found.response)
            return await forward(exchange, setup)
        await _delete(found, stored)
        await answer(exchange, _deleted(found))
    elif is_shared and (_is_live(found, action, exchange) or _asks_for_more(exchange)):
        return await forward(exchange, setup)
    elif _is_live(found, action, exchange):
        message = (
            "This gateway has no background mode, so it cannot poll, resume or cancel a response. "
            "A provider that has one must be the `passthrough_provider`."
        )
        raise bad_request(message, code="unsupported_background")
    elif action == "input_items":
        items = await stored.input_of(response_id)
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


async def _delete(found: Found, stored: StoredResponses) -> None:
    await stored.delete(found.response)
    if found.copy.account:
        await stored.owners.mark_deleted([found.response["id"]])


def _deleted(found: Found) -> Json:
    return {"id": found.response["id"], "object": "response", "deleted": True}


def _keeper_of(copy: ProviderCopy, exchange: Exchange) -> Provider | None:
    """The provider that keeps a copy, with only the key that made it. None if the config has lost it."""
    provider = exchange.config.providers.get(provider_of(copy.account))
    if provider is None or exchange.request.dialect.name not in provider.base_urls:
        return None
    keys = [key for key in provider.keys or ("",) if account_name(provider, key) == copy.account]
    return replace(provider, keys=tuple(filter(None, keys))) if keys else None


class _DeleteCopy(Operation):
    """Deletes a provider's copy of a response, and then the gateway's own."""

    name = "passthrough"
    failures_count = False

    def __init__(
        self, keeper: Provider, found: Found, stored: StoredResponses, exchange: Exchange
    ) -> None:
        route = Route("passthrough", [Target.of(keeper)], exchange.config.defaults)
        super().__init__(exchange, route)
        self._found = found
        self._stored = stored

    async def _run(self, attempt: Attempt) -> Complete:
        exchange, wire = self.exchange, WIRES[self.exchange.request.dialect.name]
        path, refusal = f"/responses/{quote(self._found.copy.id, safe='')}", None
        try:
            (await send(exchange, attempt, wire, path, b"", method="DELETE")).close(complete=True)
        except GatewayError as error:
            if error.upstream_status not in NO_SUCH_ROUTE:
                if error.fault not in (Fault.AUTH, Fault.BAD_REQUEST):
                    raise  # nothing is deleted, so that the client can try again
                refusal = error.changed(body=None)
        await _delete(self._found, self._stored)
        if refusal:
            left = f"The gateway's copy is deleted, but not that of '{attempt.target.name}'."
            raise refusal.changed(message=f"{left} {refusal.message}")
        return Complete(last=dumps(_deleted(self._found)))
