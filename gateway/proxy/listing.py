"""The models that clients can ask for: the configured ones, and what providers list."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from functools import lru_cache, partial

from gateway.config import catalog
from gateway.config.providers import Provider
from gateway.config.schema import Options
from gateway.core.errors import GatewayError, bad_reply, bad_request
from gateway.core.jsontext import loads
from gateway.pipeline.endings import Complete
from gateway.proxy.exchange import Attempt, Exchange, Operation
from gateway.proxy.internal_requests import InternalRequest, one_try
from gateway.proxy.sending import send
from gateway.proxy.servers import settle_wire, window_limit
from gateway.routing.learned import LearnedQuirks
from gateway.routing.table import Route, RouteTable, Target
from gateway.upstream.transport import read_all
from gateway.wires.interface import ModelInfo
from gateway.wires.model_lists import read_models

_FRESH_SECONDS = 300
_RETRY_SECONDS = 15
_LOOK_AGAIN_SECONDS = 5
_TIMEOUT_SECONDS = 3
_LONGEST_LIST = 2**24


class ModelLists:
    """Keeps each provider's list of models, and asks for it again when it is stale."""

    def __init__(self, table: RouteTable) -> None:
        self._table = table
        self._lists: dict[str, dict[str, ModelInfo]] = {}
        self._stale_at: dict[str, float] = {}
        self._refreshing = asyncio.Lock()
        self._may_look_again_at = 0.0  # for a name that no local server has

    async def route_for(self, name: str, exchange: Exchange) -> Route:
        """The route for a name that a client asks for. Raises if there is none."""
        config, table = exchange.config, self._table
        name = config.only_model or name
        if config.local_servers and (not table.has(name) or _is_also_local(name)):
            name = await self._at_local_server(name, exchange) or name
        return table.find(name, exchange.caller.client)

    async def _at_local_server(self, name: str, exchange: Exchange) -> str | None:
        """provider/model, if a local server lists this name. Raises if several do."""
        servers = exchange.config.local_servers
        await self._refresh_stale(servers, exchange)
        found = self._listed_at(servers, name)
        if not found and not self._table.has(name) and self._may_look_again_at <= time.monotonic():
            # The model may just have been pulled, or its server started.
            self._may_look_again_at = time.monotonic() + _LOOK_AGAIN_SECONDS
            self._stale_at.update((server.name, 0) for server in servers)
            await self._refresh_stale(servers, exchange)
            found = self._listed_at(servers, name)
        if len(found) > 1:
            message = f"Several local servers have '{name}'. Ask for one of: {', '.join(found)}."
            raise bad_request(message, "model", status=404, code="model_not_found")
        return found[0] if found else None

    def _listed_at(self, servers: list[Provider], name: str) -> list[str]:
        found = {s.name: listed_as(name, self._lists.get(s.name, ())) for s in servers}
        return [f"{server}/{model}" for server, model in found.items() if model]

    async def all(self, exchange: Exchange) -> list[ModelInfo]:
        """Those that the caller may ask for."""
        table, may_ask_for = self._table, exchange.caller.client.may_ask_for
        if only_model := exchange.config.only_model:
            return [await self.one(only_model, exchange)] if may_ask_for(only_model) else []
        names, listings = list(filter(may_ask_for, table.names)), table.listings()
        behind_names = [target.provider for name in names for target in table.find(name).targets]
        await self._refresh_stale([*behind_names, *(p for p, _ in listings)], exchange)
        for provider, prefix in listings:
            for model in self._lists.get(provider.name, ()):
                spellings = filter(may_ask_for, (prefix + model, f"{provider.name}/{model}"))
                names += [n for n in spellings if table.leads_to(n, provider, model)][:1]
        routes = {name: table.find(name) for name in names}
        limits = await _window_limits(routes.values(), exchange)
        return [
            self._described(name, route, limits, exchange.learned) for name, route in routes.items()
        ]

    async def one(self, name: str, exchange: Exchange) -> ModelInfo:
        route = await self.route_for(name, exchange)
        await self._refresh_stale([target.provider for target in route.targets], exchange)
        limits = await _window_limits([route], exchange)
        return self._described(name, route, limits, exchange.learned)

    def _described(
        self, name: str, route: Route, limits: dict[Target, int | None], learned: LearnedQuirks
    ) -> ModelInfo:
        """A route's limits are the smallest that are known, so that its fallbacks fit too."""
        windows, caps = [], []
        for target in route.targets:
            listed = self._lists.get(target.provider.name, {}).get(target.model, ModelInfo(name))
            windows.append(
                limits.get(target) or target.quirks.context_window or listed.context_window
            )
            caps.append(target.quirks.max_output_tokens or listed.max_output_tokens)
        window, cap = (min(filter(None, each), default=None) for each in (windows, caps))
        sees, reasons = zip(*map(partial(_abilities, learned), route.targets), strict=True)
        return ModelInfo(name, window, cap, sees=any(sees), reasons=any(reasons))

    async def _refresh_stale(self, providers: list[Provider], exchange: Exchange) -> None:
        async with self._refreshing:
            now = time.monotonic()
            stale = {p for p in providers if has_list(p) and self._stale_at.get(p.name, 0) <= now}
            await asyncio.gather(*(self._refresh(provider, exchange) for provider in stale))

    async def _refresh(self, provider: Provider, exchange: Exchange) -> None:
        """Asks one provider. If it is down, its last list stays."""
        wait, found = _RETRY_SECONDS, dict[str, ModelInfo]()
        await settle_wire(exchange, provider)
        asking = InternalRequest(exchange.config, exchange.transport, exchange.via)
        with contextlib.suppress(GatewayError):
            await asking.run(partial(ListModels, provider, found), _TIMEOUT_SECONDS)
            wait, self._lists[provider.name] = _FRESH_SECONDS, found
        self._stale_at[provider.name] = time.monotonic() + wait


def has_list(provider: Provider) -> bool:
    # Clouds list their catalogues, not what this account can call.
    is_asked = not provider.preset.cloud and not provider.forward_client_key
    return is_asked and bool(provider.wire.models_path)


async def _window_limits(routes: Iterable[Route], exchange: Exchange) -> dict[Target, int | None]:
    """For the targets whose windows the gateway sizes."""
    targets = [t for route in routes for t in route.targets if t.provider.model_server]
    limits = await asyncio.gather(*(window_limit(exchange, target) for target in targets))
    return dict(zip(targets, limits, strict=True))


def _abilities(learned: LearnedQuirks, target: Target) -> tuple[bool, bool]:
    """Whether a model sees images, and whether it reasons: by its server's word, or its quirks."""
    facts = learned.served(target).facts if target.provider.model_server else None
    if facts and facts.abilities is not None:
        return "vision" in facts.abilities, "thinking" in facts.abilities
    return target.quirks.images, bool(target.quirks.efforts or target.quirks.thinking)


@lru_cache(maxsize=256)
def _is_also_local(name: str) -> bool:
    """Whether it is an open model's name, though it looks like one of a hosted provider's."""
    patterns = (pattern for preset in catalog.presets().values() for pattern in preset.also_local)
    return any(catalog.matches(pattern, name) for pattern in patterns)


def listed_as(model: str, listed: Iterable[str]) -> str | None:
    """A model's name in a provider's list. Ollama takes any case, and no tag for `latest`."""
    spellings = (model.lower(), f"{model.lower()}:latest")
    return next((name for name in listed if name.lower() in spellings), None)


class ListModels(Operation):
    """The operation that asks a provider for its models, and adds them to `found`."""

    name = "list_models"
    failures_count = False

    def __init__(self, provider: Provider, found: dict[str, ModelInfo], exchange: Exchange) -> None:
        super().__init__(exchange, one_try(Target.of(provider), Options()))
        self._found = found

    async def _run(self, attempt: Attempt) -> Complete:
        wire = attempt.target.provider.wire
        response = await send(self.exchange, attempt, wire, wire.models_path, b"", method="GET")
        try:
            with contextlib.closing(response):
                listed = loads(await read_all(response, _LONGEST_LIST))
        except ValueError:
            raise bad_reply("The provider's list of models is not JSON.") from None
        self._found.update((model.name, model) for model in read_models(listed))
        return Complete()
