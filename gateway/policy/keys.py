"""Who may use the gateway, and for which models."""

import ipaddress
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from gateway.config.clients import ANYONE, Client
from gateway.config.key_hashes import digest, fingerprint
from gateway.config.settings import Config
from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import objects
from gateway.core.jsontext import Json

KEY_HEADERS = ("x-gateway-key", "x-api-key", "x-goog-api-key", "api-key")
_LOCAL_NAMES = ("localhost", "host.docker.internal")
# Fields by which a provider, or a proxy in its place, lets a request choose a model or a fallback.
# Some servers ignore a name's letter case, and a form writes a list as `models[]`.
_MODEL_FIELD = re.compile(
    r"(models?|model_?(id|name|list)|\w*fallbacks|deployment_?id|engine|preset|user_config)(\[.*)?",
    re.IGNORECASE,
)
_MOST_LISTED = 50
_SHORTEST_SECRET, _LONGEST_HEADER = 6, 128


class Caller(Struct, frozen=True):
    """The client that a request came from."""

    name: str  # of its key in the config
    key: str  # what `forward_client_key` sends on
    scope: str  # the key that its stored responses belong to
    client: Client = ANYONE  # what the config allows it


class Access:
    """Checks a request's key or, with no keys configured, that no web page sent it."""

    def __init__(self, config: Config) -> None:
        self._needs_key = bool(config.clients)
        # By digest, so that the time that a look-up takes tells nothing of a key.
        self._clients = {
            known: client for client in config.clients.values() for known in client.digests
        }
        self._origins = config.cors_origins
        self._checks_host = config.listen.is_local and not config.listen.socket_path

    def admit(self, headers: Mapping[str, str], query: Mapping[str, str]) -> Caller:
        """The caller that a request's key names. Raises if there is none."""
        given = keys_of(headers, query)
        if not self._needs_key:
            self._refuse_web_pages(headers)
            key = given[0] if given else ""
            return Caller("", key, key)
        clients = {key: self._clients.get(digest(key)) for key in given}
        # No key of the gateway's own is ever passed on.
        foreign = next((key for key in given if not clients[key]), "")
        for key in reversed(given):
            if client := clients[key]:
                if client.has_expired:
                    raise _expired(client)
                return Caller(client.name, foreign, key, client)
        problem = "is not one of this gateway's" if given else "is missing"
        raise GatewayError(Fault.AUTH, 401, f"The API key {problem}.", code="invalid_api_key")

    def describe_refused(self, headers: Mapping[str, str], query: Mapping[str, str]) -> Json:
        """What the log says of a caller that was not admitted. It holds no key."""
        given, fields = keys_of(headers, query), dict[str, object]()
        for field, header in (("user_agent", "user-agent"), ("forwarded_for", "x-forwarded-for")):
            if text := headers.get(header):
                for key in (key for key in given if len(key) >= _SHORTEST_SECRET):
                    text = text.replace(key, "…")
                fields[field] = text[:_LONGEST_HEADER]
        if given and self._needs_key:
            key = next((key for key in reversed(given) if digest(key) in self._clients), given[-1])
            fields["key_fingerprint"] = fingerprint(key)
            if client := self._clients.get(digest(key)):
                fields["client"] = client.name
        return fields

    def allows_origin(self, origin: str) -> bool:
        return origin in self._origins or "*" in self._origins

    def _refuse_web_pages(self, headers: Mapping[str, str]) -> None:
        origin = headers.get("origin")
        if origin is None:
            foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        else:
            foreign = not self.allows_origin(origin)
        if foreign:
            message = "Web pages may call this gateway only from the origins in cors_origins."
            raise GatewayError(Fault.AUTH, 403, message, code="origin_not_allowed")
        if self._checks_host and not is_local_name(headers.get("host", "localhost")):
            message = "The Host header is not a local name. To allow others, configure auth.keys."
            raise GatewayError(Fault.AUTH, 403, message, code="host_not_allowed")


def _expired(client: Client) -> GatewayError:
    when = time.strftime("%FT%TZ", time.gmtime(max(0, client.expires)))
    return GatewayError(Fault.AUTH, 401, f"The API key expired at {when}.", code="expired_api_key")


def permit_model(client: Client, model: str, status: int = 403) -> None:
    """Refuses a name that is not on the client's list, whether or not it has a route."""
    if not client.may_ask_for(model):
        listed = ", ".join((client.models or ())[:_MOST_LISTED]) or "none"
        message = f"This key may not use the model '{model[:200]}'. Its models: {listed}."
        raise GatewayError(Fault.AUTH, status, message, param="model", code="model_not_allowed")


def permit_passthrough(client: Client) -> None:
    if not client.passthrough:
        message = "This key may not use routes that name no model. That needs `passthrough: true`."
        raise GatewayError(Fault.AUTH, 403, message, code="passthrough_not_allowed")


def permit_other_models(
    client: Client, fields: Iterable[tuple[str, object]], providers: list[str]
) -> None:
    """Refuses fields that would have one of these providers run a model that is off the list.

    Such a name reaches the provider as it is, so the list must have it as PROVIDER/NAME.
    """
    for field, value in fields:
        for model in _names_in(value) if _MODEL_FIELD.fullmatch(field) else ():
            if not all(client.may_ask_for(f"{provider}/{model}") for provider in providers):
                message = (
                    f"This key may not use the model '{model[:200]}', named in '{field[:64]}'."
                )
                raise GatewayError(Fault.AUTH, 403, message, code="model_not_allowed")


def fields_of(body: Json, routed_by: str = "") -> Iterator[tuple[str, object]]:
    """A body's fields but the one that was routed by, and those of its tools, which may name a model."""
    yield from ((field, value) for field, value in body.items() if field != routed_by)
    for holder in (body, *objects(body.get("input"))):
        for tool in objects(holder.get("tools")):
            yield from tool.items()
    if isinstance(nested := body.get("extra_body"), dict):  # a proxy merges it into the body
        yield from fields_of(nested)


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = value["model"] if isinstance(value.get("model"), str) else list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _names_in(item)
    elif value:
        yield str(value)


def keys_of(headers: Mapping[str, str], query: Mapping[str, str]) -> list[str]:
    given = (bearer_of(headers), *map(headers.get, KEY_HEADERS), query.get("key"))
    return list(filter(None, given))


def bearer_of(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


@lru_cache(maxsize=16)
def is_local_name(host: str) -> bool:
    """DNS rebinding needs a name that the attacker owns, so any address is safe."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
    if name == "127.0.0.1" or name in _LOCAL_NAMES or name.endswith(".localhost"):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
