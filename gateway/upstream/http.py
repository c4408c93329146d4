"""The HTTP client. It follows no redirect, keeps no cookie, and has no time limit of its own."""

import asyncio
import math
import os
import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from gateway.config.load import is_loopback
from gateway.config.providers import Provider
from gateway.core.errors import Fault, GatewayError
from gateway.upstream.credentials import Credentials
from gateway.upstream.transport import UpstreamRequest, UpstreamResponse

_END_OF_BODY_SECONDS = 1
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class HttpResponse:
    """An `UpstreamResponse` that aiohttp is reading."""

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


class HttpTransport:
    """The `Transport` that uses the network, with one pool of connections."""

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

    async def send(self, request: UpstreamRequest) -> UpstreamResponse:
        provider, headers = request.provider, request.headers
        if provider.uses_vendor_credentials:
            cloud = provider.preset.cloud
            credentials = self._credentials.setdefault(cloud, Credentials(cloud))
            signed = await credentials.headers(provider, request.method, request.url, request.body)
            headers = {**headers, **signed}
        address, settings = _connection(request.url, request.connect_timeout)
        uses_tls = address.scheme == "https" or settings["proxy"]
        try:
            response = await self._session.request(
                request.method,
                address,
                data=request.body or None,
                headers=headers,
                ssl=_tls_context(provider.ca_file) if uses_tls else True,
                **settings,
            )
        except TimeoutError:
            seconds = request.connect_timeout
            message = f"Connecting to provider '{provider.name}' took over {seconds:g} s."
            raise GatewayError(Fault.TIMEOUT, 504, message, code="connect_timeout") from None
        except _TRANSPORT_ERRORS as error:
            message = f"Provider '{provider.name}' could not be reached: {_cause(error)}."
            raise GatewayError(
                Fault.CONNECTION, 502, message, code="upstream_unreachable"
            ) from None
        return HttpResponse(response)


@lru_cache(maxsize=256)
def _connection(url: str, connect_timeout: float) -> tuple[URL, dict[str, Any]]:
    # aiohttp's own `trust_env` would look the proxy up in a thread for each request.
    address = URL(url, encoded=True)
    host, proxies = address.host or "", getproxies()
    direct = is_loopback(host) or proxy_bypass(f"{host}:{address.port}")
    proxy = None if direct else proxies.get(address.scheme) or proxies.get("all")
    if proxy and proxy.lower().startswith("socks"):
        message = (
            "A proxy variable names a SOCKS proxy, and the gateway speaks only to HTTP proxies."
        )
        raise GatewayError(Fault.CONNECTION, 502, message, code="upstream_unreachable")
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
