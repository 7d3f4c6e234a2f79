"""HTTP requests from the event loop."""

import asyncio
import base64
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import aiohttp
from aiohttp.client_proto import ResponseHandler
from multidict import CIMultiDict
from yarl import URL

from kustos import __version__
from kustos.network.proxy import is_socks, proxy_for
from kustos.network.tls import Tls, is_unverified, system_tls

T = TypeVar("T")

USER_AGENT = f"kustos/{__version__}"
KEEP_ALIVE = 60.0
MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_KEEP_THE_METHOD = (307, 308)
_LONGEST_HEADER = 64 << 10


class Opened(NamedTuple):
    """A connection on which nothing has been sent to the server yet."""

    transport: asyncio.Transport
    context: ssl.SSLContext | None
    # If so, the proxy reads each request, which must have the whole URL and `proxy_headers`.
    is_to_proxy: bool
    proxy_headers: Mapping[str, str]


class Session:
    """An aiohttp session that chooses the proxy for each URL, and verifies servers with a `Tls`.

    It keeps no cookies, and does not limit its connections: one slow server could use them up for all others.
    """

    def __init__(self, tls: Tls | None = None, *, proxy: URL | None = None, **options: Any) -> None:
        """Opens a session.

        The defaults are the system's authorities and the environment's proxy. `options` are aiohttp's.
        """
        self._tls = tls or system_tls()
        self._proxy_for: Callable[[URL], URL | None] = (lambda _url: proxy) if proxy else proxy_for
        options.setdefault("max_field_size", _LONGEST_HEADER)
        options["headers"] = {"User-Agent": USER_AGENT, **options.get("headers", {})}
        self._connector = _Connector(self._proxy_for)
        self._session = aiohttp.ClientSession(connector=self._connector, cookie_jar=aiohttp.DummyCookieJar(), **options)

    async def request(self, method: str, url: URL, **options: Any) -> aiohttp.ClientResponse:
        """Sends one request, and follows no redirect. Raises aiohttp's errors and NetworkConfigError."""
        return await self._by_route(
            url, options, lambda **routed: self._session.request(method, url, allow_redirects=False, **routed)
        )

    async def connect(self, url: URL, *, server_name: str | None, timeout: float) -> Opened:
        """Opens a connection that is the caller's to use and to close. Raises as `request` does."""

        async def attempt(**routed: Any) -> Opened:
            loop = asyncio.get_running_loop()
            request = aiohttp.ClientRequest("GET", url.origin(), loop=loop, server_hostname=server_name, **routed)
            transport = await self._connector.open(request, aiohttp.ClientTimeout(sock_connect=timeout))
            if url.scheme == "https":
                return Opened(transport, routed["ssl"], False, {})
            return Opened(transport, None, "proxy" in routed, routed.get("headers", {}))

        return await self._by_route(url, {}, attempt)

    async def tls_context(self) -> ssl.SSLContext:
        """Returns the TLS settings that a new connection tries first."""
        return self._tls.cached_context() or await asyncio.to_thread(self._tls.context)

    async def _by_route(self, url: URL, options: dict[str, Any], attempt: Callable[..., Awaitable[T]]) -> T:
        """Calls `attempt` with aiohttp's options for the proxy and TLS, again if other TLS settings may do better."""
        proxy = self._proxy_for(url)
        if proxy and not is_socks(proxy):
            _add_proxy(options, proxy, tunnel=url.scheme == "https")
        if url.scheme != "https" and not (proxy and proxy.scheme == "https"):
            return await attempt(**options)
        first = await self.tls_context()
        try:
            return await attempt(ssl=first, **options)
        except aiohttp.ClientConnectionError as error:
            if not _failed_verification(error):
                raise
            refusal = error
        # The handshake failed, so nothing was sent, and any request may be repeated.
        for context in await asyncio.to_thread(self._tls.alternatives, first):
            try:
                result = await attempt(ssl=context, **options)
            except aiohttp.ClientConnectionError as error:
                if _failed_verification(error):
                    continue
                raise
            self._tls.prefer(context)
            return result
        raise refusal

    async def follow(self, method: str, url: URL, data: bytes | None = None) -> aiohttp.ClientResponse:
        """Sends a request and follows redirects, each by its own proxy. The session's headers go to every host."""
        for _ in range(MOST_REDIRECTS + 1):
            response = await self.request(method, url, data=data)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.release()
            url = url.join(URL(response.headers["Location"], encoded=True))
            if response.status not in _KEEP_THE_METHOD:
                method, data = "GET", None
        raise aiohttp.TooManyRedirects(response.request_info, (), status=response.status, message="too many redirects")

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def basic_credentials(url: URL) -> str:
    """Returns the user and the password in a URL as the value of an Authorization header."""
    return "Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


def _add_proxy(options: dict[str, Any], proxy: URL, *, tunnel: bool) -> None:
    """Passes the proxy's password as a header, since aiohttp's errors can quote the proxy's URL."""
    options["proxy"] = proxy.with_user(None)
    if proxy.user or proxy.password:
        name = "proxy_headers" if tunnel else "headers"
        options[name] = CIMultiDict(options.get(name, ()))
        options[name]["Proxy-Authorization"] = basic_credentials(proxy)


def _failed_verification(error: aiohttp.ClientConnectionError) -> bool:
    # Behind an HTTPS proxy, asyncio in Python 3.11.7 fails while it reports the failure, and aiohttp wraps that.
    wrapped = type(error) is aiohttp.ClientConnectionError and is_unverified(error)
    return wrapped or isinstance(error, aiohttp.ClientConnectorCertificateError)


class _Connector(aiohttp.TCPConnector):
    """Adds SOCKS to aiohttp's proxies. The aiohttp-socks package would ignore a kubeconfig's `tls-server-name`."""

    def __init__(self, proxy_for: Callable[[URL], URL | None]) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE)
        self._proxy_for = proxy_for

    async def open(self, request: aiohttp.ClientRequest, timeout: aiohttp.ClientTimeout) -> asyncio.Transport:
        """Opens a connection that stays out of this connector's own pool."""
        if not self.closed:
            protocol = await self._create_connection(request, [], timeout)
            if protocol.transport and protocol.is_connected() and not self.closed:
                return protocol.transport
            protocol.abort()
        raise aiohttp.ClientConnectionError("the connection was closed")

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        proxy = self._proxy_for(req.url)
        if proxy is None or not is_socks(proxy):
            return await super()._create_connection(req, traces, timeout)

        from python_socks import ProxyError, ProxyType
        from python_socks.async_.asyncio import Proxy

        host = req.url.raw_host or ""
        context = req.ssl if req.is_ssl() and isinstance(req.ssl, ssl.SSLContext) else None
        socks = Proxy(ProxyType.SOCKS5, proxy.raw_host or "", proxy.port or 0, proxy.user, proxy.password, rdns=True)
        try:
            async with asyncio.timeout(timeout.sock_connect):
                _, protocol = await asyncio.get_running_loop().create_connection(
                    self._factory,
                    sock=await socks.connect(host, req.url.port or 0),
                    ssl=context,
                    server_hostname=(req.server_hostname or host).rstrip(".") if context else None,
                )
        except TimeoutError:
            raise
        except ssl.SSLError as error:
            kind = aiohttp.ClientConnectorCertificateError if is_unverified(error) else aiohttp.ClientConnectorSSLError
            raise kind(req.connection_key, error) from error
        except (OSError, ProxyError) as error:
            cause = OSError(None, f"the SOCKS proxy at {proxy.host}:{proxy.port} failed: {error}")
            raise aiohttp.ClientProxyConnectionError(req.connection_key, cause) from error
        return protocol
