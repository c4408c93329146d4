"""Turns `models` into checked RouteEntries."""

import graphlib
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from gateway.config import catalog
from gateway.config.document import Document, Path
from gateway.config.hints import did_you_mean
from gateway.config.providers import Provider, read_extra_body
from gateway.config.schema import File, Options, Parameters, Params, RouteSpec, Strategy, TargetSpec
from gateway.core.fields import present
from gateway.core.jsontext import Json

_MOST_LEVELS = 8  # of routes inside routes


class TargetEntry(Struct, frozen=True):
    """One of a route's targets, as the config has it."""

    to: str
    weight: float
    extra_body: Json
    is_route: bool  # `to` names another route, and not provider/model


class RouteEntry(Struct, frozen=True):
    """A name or pattern under `models`."""

    targets: list[TargetEntry]
    strategy: Strategy
    extra_body: Json
    own_options: dict[str, Any]  # those that it sets itself
    options: Options  # the same, over the defaults


def overridden(options: Options, changes: dict[str, Any]) -> Options:
    """Options with some set anew. `params` merges, one setting at a time."""
    old, new = options.params, changes.get("params")
    if old and new:
        merged = Params(default=_over(old.default, new.default), force=_over(old.force, new.force))
        changes = {**changes, "params": merged}
    return replace(options, **changes)


def _over(old: Parameters | None, new: Parameters | None) -> Parameters:
    return Parameters(**{**settings_in(old), **settings_in(new)})


def settings_in(parameters: Parameters | None) -> Json:
    """Those that are set, with `max_tokens` for either name of the cap."""
    settings = present(**asdict(parameters)) if parameters else {}
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    return settings


def check_options(document: Document, options: dict[str, Any], path: Path) -> None:
    for name in ("connect_timeout", "first_token_timeout", "idle_timeout", "keepalive", "deadline"):
        if options.get(name) == 0:
            document.report((*path, name), "must be above 0. For no limit, write `off`.")


def targets_given(route: str | list[str | TargetSpec] | RouteSpec) -> list[str | TargetSpec]:
    if isinstance(route, RouteSpec):
        return route.targets
    return [route] if isinstance(route, str) else route


def is_faulty_provider(document: Document, name: str) -> bool:
    """Whether it has an error of its own, which those who name it need not repeat."""
    misshapen = not isinstance((document.values or {}).get("providers") or {}, dict)
    return misshapen or not document.is_sound(("providers", name))


def read_routes(
    document: Document, file: File, defaults: Options, providers: dict[str, Provider]
) -> dict[str, RouteEntry]:
    models: dict[str, Any] = file.models or {}
    if file.models is None:
        for provider in reversed(providers.values()):
            models.update(dict.fromkeys(provider.preset.serves, f"{provider.name}/*"))
    names = [name for name in models if "*" not in name]
    routes = {}
    for name, spec in models.items():
        path: Path = ("models", name)
        targets, place, given = targets_given(spec), path, {}
        if isinstance(spec, RouteSpec):
            given = document.fields_of(document.values["models"][name], RouteSpec, path)
            place = (*path, "targets")
        check_options(document, given, path)
        if not targets:
            document.report(path, "has no target. Write provider/model.")
        own = {key: value for key, value in given.items() if key in Options.__struct_fields__}
        routes[name] = RouteEntry(
            targets=[
                _target(document, each, providers, names, (*place, at) if targets[1:] else place)
                for at, each in enumerate(targets)
            ],
            strategy=given.get("strategy", "ordered"),
            extra_body=read_extra_body(document, given.get("extra_body"), path),
            own_options=own,
            options=overridden(defaults, own),
        )
    _check_nesting(document, routes)
    return routes


def _target(
    document: Document,
    target: str | TargetSpec,
    providers: dict[str, Provider],
    routes: list[str],
    path: Path,
) -> TargetEntry:
    spec = TargetSpec(to=target) if isinstance(target, str) else target
    to = spec.to.strip()
    provider, _, model = to.partition("/")
    has_provider = bool(model) and (provider in providers or is_faulty_provider(document, provider))
    is_route = not has_provider and to in routes and (not model or to != path[1])
    if not is_route and not model:
        problem = "expected provider/model, provider/* to keep the name, or a route's name."
        document.report(path, problem)
    elif not is_route and not has_provider:
        hint = did_you_mean(provider, providers)
        if catalog.preset_name(provider):
            hint = f"Add `{provider}: {{}}` under providers."
        document.report(path, f"no provider is named '{provider}'. {hint}")
    return TargetEntry(to, spec.weight, read_extra_body(document, spec.extra_body, path), is_route)


def _check_nesting(document: Document, routes: dict[str, RouteEntry]) -> None:
    inner = {name: [t.to for t in route.targets if t.is_route] for name, route in routes.items()}
    levels: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(inner).static_order():
            levels[name] = 1 + max(map(levels.__getitem__, inner[name]), default=0)
            if levels[name] == _MOST_LEVELS + 1:
                document.report(("models", name), f"routes nest at most {_MOST_LEVELS} deep.")
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"these routes form a cycle: {' -> '.join(cycle)}. End it with provider/model."
        document.report(("models", cycle[0]), problem)
