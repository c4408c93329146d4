"""The model names that clients can ask for: the configured ones, and what providers list."""

import asyncio
import contextlib
import time
from functools import partial

from gateway.config.providers import Provider
from gateway.config.schema import Options
from gateway.core.errors import GatewayError, bad_reply
from gateway.core.fields import mapping, objects, string
from gateway.core.jsontext import loads
from gateway.core.quirks import Quirks
from gateway.proxy.errands import Errand, one_try
from gateway.proxy.exchange import ANSWERED, Attempt, Exchange, Operation, Outcome
from gateway.proxy.sending import send
from gateway.routing.balance import Conversation
from gateway.routing.table import RouteTable, Target
from gateway.upstream.transport import read_all
from gateway.wires import WIRES

_FRESH_SECONDS = 300
_RETRY_SECONDS = 15
_TIMEOUT_SECONDS = 3
_LONGEST_LIST = 2**24


class ModelLists:
    """Keeps each provider's list of models, and asks for it again when it is stale."""

    def __init__(self, table: RouteTable) -> None:
        self._table = table
        self._lists: dict[str, list[str]] = {}
        self._stale_at: dict[str, float] = {}
        self._refreshing = asyncio.Lock()

    async def names(self, exchange: Exchange) -> list[str]:
        """Those that the caller may ask for."""
        listings, may_ask_for = self._table.listings(), exchange.caller.client.may_ask_for
        async with self._refreshing:
            now = time.monotonic()
            stale = [p for p, _ in listings if self._stale_at.get(p.name, 0) <= now]
            await asyncio.gather(*(self._refresh(p, exchange) for p in stale if _has_list(p)))
        names = list(filter(may_ask_for, self._table.names))
        for provider, prefix in listings:
            for model in self._lists.get(provider.name, ()):
                spellings = filter(may_ask_for, (prefix + model, f"{provider.name}/{model}"))
                names += [n for n in spellings if self._table.leads_to(n, provider, model)][:1]
        return list(dict.fromkeys(names))

    async def _refresh(self, provider: Provider, exchange: Exchange) -> None:
        """Asks one provider. If it is down, its last list stays."""
        wait, found = _RETRY_SECONDS, list[str]()
        errand = Errand(exchange.config, exchange.transport, exchange.via)
        with contextlib.suppress(GatewayError):
            await errand.run(partial(ListModels, provider, found), _TIMEOUT_SECONDS)
            wait, self._lists[provider.name] = _FRESH_SECONDS, found
        self._stale_at[provider.name] = time.monotonic() + wait


def _has_list(provider: Provider) -> bool:
    # Clouds list their catalogues, not what this account can call.
    wire = WIRES[next(iter(provider.base_urls))]
    return bool(wire.models_path) and not provider.preset.cloud and not provider.forward_client_key


class ListModels(Operation):
    """The operation that asks a provider for its models, and adds their names to `found`."""

    name = "list_models"
    failures_count = False

    def __init__(self, provider: Provider, found: list[str], exchange: Exchange) -> None:
        self.route = one_try(Target(provider, "", provider.name, Quirks()), Options())
        self.conversation = Conversation(b"")
        self._found = found
        self._exchange = exchange

    async def run(self, attempt: Attempt) -> Outcome:
        wire = WIRES[next(iter(attempt.target.provider.base_urls))]
        response = await send(self._exchange, attempt, wire, wire.models_path, b"", method="GET")
        try:
            listed = loads(await read_all(response, _LONGEST_LIST))
        except ValueError:
            raise bad_reply("The provider's list of models is not JSON.") from None
        finally:
            response.close()
        holder = mapping(listed)
        entries = objects(listed) or objects(holder.get("data") or holder.get("models"))
        names = (string(entry.get("id") or entry.get("name")) for entry in entries)
        self._found += [name.removeprefix("models/") for name in names if name]
        return ANSWERED
