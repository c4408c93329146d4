"""The HTTP client. It follows no redirect, keeps no cookie, and has no time limit of its own."""

import asyncio
import math
import os
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, Protocol
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from gateway.config.load import is_loopback
from gateway.config.providers import DEMO_URL, Provider
from gateway.core.errors import Fault, GatewayError, bad_reply
from gateway.server.credentials import Credentials
from gateway.server.demo import DemoReply
from gateway.server.scrub import scrub
from gateway.wires.errors import http_error

_LONGEST_ERROR_BODY = 2**18
_ERROR_BODY_SECONDS = 3
_END_OF_BODY_SECONDS = 1
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Reply(Protocol):
    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    async def read(self) -> bytes:
        """Whatever has arrived; empty at the end of the body."""

    def close(self, *, complete: bool = False) -> None: ...


class HttpReply:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._content = response.content
        self._broken = False
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    async def read(self) -> bytes:
        if not self._broken:
            try:
                return await self._content.readany()
            except _TRANSPORT_ERRORS:
                # aiohttp reports a broken connection ahead of the bytes that came before it,
                # and those may hold the end of the reply.
                self._broken = True
                self._content.set_exception(None)  # type: ignore[arg-type]
        if data := self._content.read_nowait():
            return data
        message = "The connection to the provider broke before its reply was complete."
        raise GatewayError(Fault.CONNECTION, 502, message, code="upstream_disconnected")

    def close(self, *, complete: bool = False) -> None:
        if complete and not self._content.is_eof():
            # The end of the body may be just behind the terminal event. If it comes, aiohttp
            # keeps the connection for the next request.
            asyncio.get_running_loop().call_later(_END_OF_BODY_SECONDS, self._response.close)
        else:
            self._response.close()


class Upstream:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            max_field_size=2**16,
        )
        self._credentials: dict[str, Credentials] = {}

    async def close(self) -> None:
        await self._session.close()

    def reconfigure(self) -> None:
        """A CA file may have changed."""
        _tls_context.cache_clear()

    def secrets_of(self, provider: Provider) -> list[str]:
        credentials = self._credentials.get(provider.preset.cloud)
        return provider.secrets + (credentials.secrets if credentials else [])

    async def send(
        self,
        provider: Provider,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes,
        connect_timeout: float,
    ) -> Reply:
        if url.startswith(DEMO_URL):
            return DemoReply(url, body)
        if provider.uses_vendor_credentials:
            cloud = provider.preset.cloud
            credentials = self._credentials.setdefault(cloud, Credentials(cloud))
            headers = {**headers, **await credentials.headers(provider, method, url, body)}
        address, settings = _connection(url, connect_timeout)
        try:
            response = await self._session.request(
                method,
                address,
                data=body or None,
                headers=headers,
                ssl=_tls_context(provider.ca_file)
                if address.scheme == "https" or settings["proxy"]
                else True,
                **settings,
            )
        except TimeoutError:
            message = f"Connecting to provider '{provider.name}' took over {connect_timeout:g} s."
            raise GatewayError(Fault.TIMEOUT, 504, message, code="connect_timeout") from None
        except _TRANSPORT_ERRORS as error:
            message = f"Provider '{provider.name}' could not be reached: {_cause(error)}."
            raise GatewayError(
                Fault.CONNECTION, 502, message, code="upstream_unreachable"
            ) from None
        return HttpReply(response)


@lru_cache(maxsize=256)
def _connection(url: str, connect_timeout: float) -> tuple[URL, dict[str, Any]]:
    # aiohttp's own `trust_env` would look the proxy up in a thread for each request.
    address = URL(url, encoded=True)
    host, proxies = address.host or "", getproxies()
    direct = is_loopback(host) or proxy_bypass(f"{host}:{address.port}")
    proxy = None if direct else proxies.get(address.scheme) or proxies.get("all")
    limit = None if math.isinf(connect_timeout) else connect_timeout
    return address, {
        "proxy": proxy if proxy is None or "://" in proxy else f"http://{proxy}",
        "timeout": aiohttp.ClientTimeout(total=None, connect=limit),
        "allow_redirects": False,
    }


@lru_cache(maxsize=64)
def _tls_context(ca_file: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def _cause(error: BaseException) -> str:
    """The exception's own text could hold a proxy's URL, password and all."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its TLS certificate is not trusted (see ca_file)"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name does not resolve"
    if isinstance(error, OSError) and error.errno and not isinstance(error, aiohttp.ClientSSLError):
        return os.strerror(error.errno)
    return type(error).__name__


async def read_all(reply: Reply, limit: int) -> bytes:
    """The body, or its first `limit` bytes."""
    pieces, size = [], 0
    while size < limit and (data := await reply.read()):
        pieces.append(data)
        size += len(data)
    return b"".join(pieces)[:limit]


async def read_failure(reply: Reply, secrets: list[str]) -> tuple[GatewayError, bytes]:
    """The error in a reply whose status is not a success, and its body."""
    if 300 <= reply.status < 400:
        message = f"The provider answered with a redirect ({reply.status}). Check its base_url."
        return bad_reply(message), b""
    try:
        async with asyncio.timeout(_ERROR_BODY_SECONDS):
            body = scrub(await read_all(reply, _LONGEST_ERROR_BODY), secrets)
    except (GatewayError, TimeoutError):
        body = b""
    error = http_error(reply.status, body, reply.headers.get("x-amzn-errortype", ""))
    hint = _retry_hint(reply.headers)
    error.retry_after = error.retry_after if hint is None else hint
    return error, body


def _retry_hint(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) * unit
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    try:
        return max(
            0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
