"""Who may use the gateway."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping

from msgspec import Struct

from gateway.config.load import Config
from gateway.core.errors import Fault, GatewayError

_KEY_HEADERS = ("x-gateway-key", "x-api-key", "x-goog-api-key", "api-key")
_LOCAL_NAMES = ("localhost", "host.docker.internal")


class Caller(Struct, frozen=True):
    """The client that a request came from."""

    name: str  # of its key in the config
    key: str  # what `forward_client_key` sends on
    scope: str  # the key that its stored responses belong to


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()


class Access:
    """Checks a request's key or, with no keys configured, that no web page sent it."""

    def __init__(self, config: Config) -> None:
        # Digests are all of one length, so that comparing them tells nothing of a key's.
        self._digests = {name: _digest(key) for name, key in config.client_keys.items()}
        self._origins = config.cors_origins
        self._checks_host = config.listen.is_local and not config.listen.socket_path

    def admit(self, headers: Mapping[str, str], query: Mapping[str, str]) -> Caller:
        """The caller that a request's key names. Raises if there is none."""
        given = _keys_of(headers, query)
        if not self._digests:
            self._refuse_web_pages(headers)
            key = given[0] if given else ""
            return Caller("", key, key)
        names = {key: self._name_of(key) for key in given}
        own = [key for key in given if names[key]]
        if not own:
            problem = "is not one of this gateway's" if given else "is missing"
            raise GatewayError(Fault.AUTH, 401, f"The API key {problem}.", code="invalid_api_key")
        # No key of the gateway's own is ever passed on.
        return Caller(names[own[-1]], next((key for key in given if not names[key]), ""), own[-1])

    def _name_of(self, key: str) -> str:
        digest = _digest(key)
        matches = [
            name for name, known in self._digests.items() if hmac.compare_digest(digest, known)
        ]
        return matches[-1] if matches else ""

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
        if self._checks_host and not _is_local_name(headers.get("host", "localhost")):
            message = "The Host header is not a local name. To allow others, configure auth.keys."
            raise GatewayError(Fault.AUTH, 403, message, code="host_not_allowed")


def _keys_of(headers: Mapping[str, str], query: Mapping[str, str]) -> list[str]:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    keys = [bearer.strip()] if scheme.lower() == "bearer" else []
    keys += [headers[name] for name in _KEY_HEADERS if name in headers]
    keys.append(query.get("key", ""))
    return [key for key in keys if key]


def _is_local_name(host: str) -> bool:
    """DNS rebinding needs a name that the attacker owns, so any address is safe."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
    if name == "127.0.0.1" or name in _LOCAL_NAMES or name.endswith(".localhost"):
        return True
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
