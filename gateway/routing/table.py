"""The route table: an exact name wins, then patterns in order, then provider/model."""

import re
from functools import cache, lru_cache

from msgspec import Struct
from msgspec.structs import replace

from gateway.config import catalog
from gateway.config.clients import ANYONE, Client
from gateway.config.providers import Provider
from gateway.config.routes import overridden
from gateway.config.schema import Options, Strategy
from gateway.config.settings import Config
from gateway.core.errors import GatewayError, bad_request
from gateway.core.fields import merged
from gateway.core.jsontext import Json
from gateway.core.prompt import Prompt
from gateway.core.quirks import Quirks
from gateway.reconcile.request.needs import shortfall
from gateway.wires import WIRES

_LONGEST_NAME = 512
_MOST_LISTED = 50
_FROM_THE_NAME = re.compile(r"\*|\$([1-9])")


class Target(Struct, eq=False):
    """One model at one provider."""

    provider: Provider
    model: str
    name: str  # provider/model
    quirks: Quirks
    weight: float = 1
    wildcard: bool = False  # the model's name came from the client
    extra_body: Json = {}
    options: Options | None = None  # if it comes from a route inside the one that was asked for

    @classmethod
    def of(cls, provider: Provider) -> "Target":
        """For a request that names no model."""
        return cls(provider, "", provider.name, Quirks())

    def wire_for(self, prompt: Prompt) -> str:
        """The one that the model needs, or else the one that carries most of the request."""
        wires = self.provider.base_urls
        if len(wires) == 1:
            return next(iter(wires))
        for pattern, wire in self.provider.preset.wire_by_model.items():
            if wire in wires and catalog.matches(pattern, self.model):
                return wire
        if self.quirks.only_wire in wires:
            return self.quirks.only_wire
        if prompt.choices > 1:
            for name, known in WIRES.items():
                if known.has_choices and name in wires:
                    return name
        for_tools = self.quirks.tools_wire if prompt.tools or prompt.search else None
        if prompt.dialect in wires and for_tools in (None, prompt.dialect):
            return prompt.dialect

        def rank(wire: str) -> tuple[int, bool, int, bool]:
            deciding, tuning = shortfall(prompt, self.quirks, wire, WIRES[wire].rules)
            return deciding, wire != for_tools, tuning, wire != prompt.dialect

        return min(wires, key=rank)


class Route(Struct, eq=False):
    """The targets and the options for a model name."""

    label: str  # the configured name or pattern, never the client's text
    targets: list[Target]
    options: Options
    strategy: Strategy = "ordered"
    members: "list[Target | Route]" = []  # what the strategy orders, if some are routes
    weight: float = 1  # as a member of another

    @property
    def name(self) -> str:
        return self.label

    @property
    def providers(self) -> list[str]:
        return [target.provider.name for target in self.targets]

    @property
    def stores_signatures(self) -> bool:
        if not self.members:
            return self.options.signatures == "store"
        return any((t.options or self.options).signatures == "store" for t in self.targets)

    def for_target(self, target: Target) -> "Route":
        """This route, with the options that hold for one of its targets."""
        return replace(self, options=target.options) if target.options else self


class RouteTable:
    """Finds the route for a name, and remembers its latest answers."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._patterns = [name for name in config.routes if "*" in name]
        self.names = [name for name in config.routes if "*" not in name]
        self._named = cache(self._find)  # for the names that the config has
        self._remembered = lru_cache(maxsize=1024)(self._find)

    def find(self, name: str, client: Client = ANYONE) -> Route:
        """Raises if there is none, with the names that this client could use."""
        config = self._config
        if route := (self._named if name in config.routes else self._remembered)(name):
            return route
        names = [*config.routes, *(f"{provider}/MODEL" for provider in config.providers)]
        known = list(filter(client.may_ask_for, names))
        listed = ", ".join(known[:_MOST_LISTED]) + (", …" if len(known) > _MOST_LISTED else "")
        message = f"The model '{name}' is not known here. Known models: {listed or 'none'}."
        raise bad_request(message + self._hint(name), "model", status=404, code="model_not_found")

    def _find(self, name: str) -> Route | None:
        if len(name) > _LONGEST_NAME or not name.isprintable() or not name.strip(". "):
            raise bad_request("'model' is not a usable model name.", "model")
        config = self._config
        matching = (pattern for pattern in self._patterns if catalog.matches(pattern, name))
        label = name if name in config.routes and "*" not in name else next(matching, None)
        if label is not None:
            return self._route(label, name, set())
        provider, _, model = name.partition("/")
        if model.strip(". ") and provider in config.providers:
            target = self._target(config.providers[provider], model, wildcard=True)
            return Route(f"{provider}/*", [target], config.defaults)
        return None

    def has(self, name: str) -> bool:
        return self._remembered(name) is not None

    def _hint(self, name: str) -> str:
        for maker, preset in catalog.presets().items():
            known = any(
                catalog.matches(pattern, name) for pattern in (*preset.serves, f"{maker}/*")
            )
            if known and preset.key and maker not in self._config.providers:
                return f" The provider '{maker}' is not set up; its key is {preset.key[0]}."
        return " No local server that is running lists it." if self._config.local_servers else ""

    def leads_to(self, name: str, provider: Provider, model: str) -> bool:
        try:
            route = self._find(name)
        except GatewayError:
            return False
        targets = route.targets if route else []
        return any(d.provider is provider and d.model == model for d in targets)

    def _route(self, label: str, name: str, included: set[str]) -> Route:
        """Builds a route for a requested name. `included` has the inner routes seen so far."""
        entry = self._config.routes[label]
        route = Route(label, [], entry.options, entry.strategy)
        members: list[Target | Route] = []
        for given in entry.targets:
            member: Target | Route
            if not given.is_route:
                member = self._named_target(given.to, label, name)
                targets = [member]
            elif given.to in included:
                continue
            else:
                included.add(given.to)
                member = self._route(given.to, given.to, included)
                targets = member.targets
                for target in targets:
                    target.options = overridden(target.options or member.options, entry.own_options)
            for target in targets:
                target.extra_body = merged(target.extra_body, entry.extra_body)
                target.extra_body = merged(target.extra_body, given.extra_body)
            member.weight = given.weight
            members.append(member)
            route.targets += targets
        if any(isinstance(member, Route) for member in members):
            route.members = members
        return route

    def _named_target(self, to: str, label: str, name: str) -> Target:
        """Fills in * with the requested name, and $1 to $9 with what the label's stars matched."""
        provider, _, template = to.partition("/")
        parts = [name, *(catalog.matched_parts(label, name) or ())]

        def part(found: re.Match[str]) -> str:
            number = int(found[1] or 0)
            return parts[number] if number < len(parts) else found[0]

        model = _FROM_THE_NAME.sub(part, template)
        if not model.strip(". "):
            raise bad_request("'model' is not a usable model name.", "model")
        wildcard = "*" in label and _FROM_THE_NAME.search(template) is not None
        return self._target(self._config.providers[provider], model, wildcard)

    def _target(self, provider: Provider, model: str, wildcard: bool) -> Target:
        name = f"{provider.name}/{model}"
        own = [
            quirks
            for pattern, quirks in self._config.model_quirks.items()
            if catalog.matches(pattern, model) or catalog.matches(pattern, name)
        ]
        host = provider.preset.name or provider.wire.name
        layers = (provider.preset.quirks, catalog.model_quirks(model, host), provider.quirks, *own)
        quirks = catalog.combine(*layers)
        return Target(
            provider, model, name, quirks, wildcard=wildcard, extra_body=provider.extra_body
        )

    def passthrough(self, repeatable: bool) -> Route | None:
        """Files and batches belong to one account, and making one twice is not harmless."""
        provider, options = self._config.passthrough_provider, self._config.defaults
        if provider is None:
            return None
        target = Target.of(replace(provider, keys=provider.keys[:1]))
        return Route(
            "passthrough", [target], options if repeatable else replace(options, retries=0)
        )

    def fixed_targets(self) -> list[tuple[str, str]]:
        """The providers and models that the config names outright."""
        pairs = (pair for label in self._config.routes for pair in self._templates(label))
        return [(provider, model) for provider, model in pairs if not _FROM_THE_NAME.search(model)]

    def fixed_targets_by_route(self) -> dict[str, list[tuple[str, str]]]:
        """Likewise for each route, with those of the routes inside it."""
        routes = [self._route(label, label, set()) for label in self._config.routes]
        return {
            route.label: [(t.provider.name, t.model) for t in route.targets if not t.wildcard]
            for route in filter(None, (*routes, self.passthrough(repeatable=True)))
        }

    def listings(self) -> list[tuple[Provider, str]]:
        """Providers whose own models can be asked for, each with the prefix that a name needs."""
        prefixes: dict[str, str] = {}
        for pattern in self._patterns:
            for provider, model in self._templates(pattern):
                if model == "*":
                    prefixes[provider] = ""
                elif model == "$1":
                    prefixes.setdefault(provider, pattern.partition("*")[0])
        exact = {provider for name in self.names for provider, _ in self._templates(name)}
        return [
            (provider, prefixes.get(name, f"{name}/"))
            for name, provider in self._config.providers.items()
            if name in prefixes or name not in exact
        ]

    def _templates(self, label: str) -> list[tuple[str, str]]:
        """The provider and the model of a route's own targets, as they are written."""
        targets = self._config.routes[label].targets
        return [target.to.partition("/")[::2] for target in targets if not target.is_route]
