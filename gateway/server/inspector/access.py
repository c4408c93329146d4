"""Who may open the inspector. It shows every client's prompts, so no client's key will do."""

import hmac
from collections.abc import Mapping

from gateway.core.errors import Fault, GatewayError
from gateway.policy.keys import is_local_name


def refuse_other_sites(headers: Mapping[str, str], key: str | None, *, is_page: bool) -> None:
    """Refuses every other origin, those of `cors_origins` too. A link may lead to the page."""
    site, origin, host = headers.get("sec-fetch-site"), headers.get("origin"), headers.get("host")
    # Behind a reverse proxy the Host may differ, but the browser knows its own origin.
    is_own = site == "same-origin" or origin in (None, f"http://{host}", f"https://{host}")
    follows_link = is_page and headers.get("sec-fetch-dest") == "document"
    if not is_own or (site in ("cross-site", "same-site") and not follows_link):
        message = "Only the inspector's own page may call it."
        raise GatewayError(Fault.AUTH, 403, message, code="origin_not_allowed")
    if not key and not is_local_name(host or "localhost"):
        message = "The Host header is not a local name. To allow others, set inspector.key."
        raise GatewayError(Fault.AUTH, 403, message, code="host_not_allowed")


def demand_key(headers: Mapping[str, str], key: str | None) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    given = given.strip() if scheme.lower() == "bearer" else ""
    if key and not hmac.compare_digest(given.encode(errors="replace"), key.encode()):
        message = "This needs the inspector's own key, which is inspector.key in the config."
        raise GatewayError(Fault.AUTH, 401, message, code="invalid_api_key")
