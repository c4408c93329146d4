"""Cloud credentials from each vendor's own library: cached, and refreshed off the event loop."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC
from typing import Any

from msgspec import Struct

from gateway.config.providers import Provider
from gateway.core.errors import Fault, GatewayError
from gateway.core.fields import without

_REFRESH_EARLY_SECONDS = 180
_LEAST_CACHE_SECONDS = 10
_AWS_CACHE_SECONDS = 60  # botocore itself refreshes what is about to expire


class _Grant(Struct, frozen=True):
    """A token, or AWS's keys, with the times at which it is due for renewal and runs out."""

    value: Any = None
    renew_at: float = 0
    expires_at: float = 0
    headers: dict[str, str] = {}  # those that go with it


Source = Callable[[], _Grant]  # it blocks


def _azure() -> Source:
    from azure.identity import DefaultAzureCredential

    credential = DefaultAzureCredential()

    def fetch() -> _Grant:
        token = credential.get_token("https://ai.azure.com/.default")
        return _Grant(token.token, token.expires_on - _REFRESH_EARLY_SECONDS, token.expires_on)

    return fetch


def _vertex() -> Source:
    import google.auth
    from google.auth.transport.requests import Request

    credential: Any = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])[0]

    def fetch() -> _Grant:
        credential.refresh(Request())
        expiry = credential.expiry.replace(tzinfo=UTC).timestamp() if credential.expiry else 0
        project = credential.quota_project_id
        headers = {"x-goog-user-project": project} if project else {}
        return _Grant(credential.token, expiry - _REFRESH_EARLY_SECONDS, expiry, headers)

    return fetch


def _bedrock() -> Source:
    import botocore.auth
    import botocore.session

    credential = botocore.session.get_session().get_credentials()
    if credential is None:
        raise LookupError("no AWS credentials were found")
    return lambda: _Grant(credential.get_frozen_credentials(), time.time() + _AWS_CACHE_SECONDS)


_SOURCES: dict[str, Callable[[], Source]] = {
    "azure": _azure,
    "vertex": _vertex,
    "bedrock": _bedrock,
}


class Credentials:
    """Signs requests for one cloud. Requests that arrive during a refresh all wait for that one."""

    def __init__(self, cloud: str) -> None:
        self._cloud = cloud
        self._source: Source | None = None
        self._grant = _Grant()
        self._good_until = 0.0
        self._refresh: asyncio.Future[None] | None = None

    @property
    def secrets(self) -> list[str]:
        value = self._grant.value
        return [value] if isinstance(value, str) else [part for part in value or () if part]

    async def headers(
        self, provider: Provider, method: str, url: str, body: bytes
    ) -> dict[str, str]:
        if time.time() >= self._good_until:
            if self._refresh is None or self._refresh.done():
                self._refresh = asyncio.ensure_future(asyncio.to_thread(self._fetch))
            await asyncio.shield(self._refresh)
        if self._cloud != "bedrock":
            beside = without(self._grant.headers, *provider.headers)  # the config's come first
            return {**beside, "authorization": f"Bearer {self._grant.value}"}
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, {"content-type": "application/json"}, body)
        SigV4Auth(self._grant.value, "bedrock", provider.region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def _fetch(self) -> None:
        try:
            self._source = self._source or _SOURCES[self._cloud]()
            self._grant = self._source()
        except Exception as error:  # each library has its own kinds
            if time.time() >= self._grant.expires_at:
                raise self._failure(error) from None
            # The token in hand serves until it expires, and renewal is tried again meanwhile.
            self._good_until = min(time.time() + _LEAST_CACHE_SECONDS, self._grant.expires_at)
        else:
            self._good_until = max(self._grant.renew_at, time.time() + _LEAST_CACHE_SECONDS)

    def _failure(self, error: Exception) -> GatewayError:
        first_line = str(error).partition("\n")[0][:200]
        cause = f"{type(error).__name__}: {first_line}"
        message = f"The gateway could not get {self._cloud} credentials ({cause})."
        return GatewayError(Fault.AUTH, 502, message, code="no_credentials")
