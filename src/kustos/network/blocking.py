"""HTTP requests that block, for builds and for the cloud SDKs."""

import io
import os
import ssl
from collections.abc import Callable
from contextlib import closing
from typing import Any

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter
from yarl import URL

from kustos.network.proxy import is_socks, proxy_for
from kustos.network.tls import Tls, is_unverified, system_tls


def blocking_session(tls: Tls | None = None) -> requests.Session:
    """Returns a `requests` session that uses our trust and proxies, and speaks only HTTP and HTTPS."""
    session = requests.Session()
    adopt(session, tls)
    return session


def adopt(session: requests.Session, tls: Tls | None = None) -> None:
    """Makes a session that an SDK has created use our trust and proxies, and none of `requests`' own settings."""
    session.trust_env = False
    for prefix in ("http://", "https://"):
        session.mount(prefix, _Adapter(tls or system_tls()))


def bypass_proxy(session: requests.Session, host: str) -> None:
    """Sends the session's plain HTTP requests for this host directly, whatever the environment says."""
    session.mount(f"http://{host}/", HTTPAdapter())


def sdk_tls() -> Tls:
    """Returns the system's trust, with the bundle that Python's cloud SDKs are documented to read."""
    return system_tls(os.environ.get("REQUESTS_CA_BUNDLE", ""))


def botocore_sender(tls: Tls, timeout: float) -> Callable[..., Any]:
    """Returns a handler for botocore's `before-send` event, which sends the request in botocore's place."""
    from botocore.awsrequest import AWSResponse
    from botocore.exceptions import HTTPClientError

    def send(request: Any, **_: object) -> Any:
        prepared = requests.Request(request.method, request.url, dict(request.headers), data=request.body).prepare()
        try:
            reply = _Adapter(tls).send(prepared, timeout=timeout)
            body = urllib3.HTTPResponse(io.BytesIO(reply.content), preload_content=False)
        except requests.RequestException as error:
            raise HTTPClientError(error=error) from error  # botocore retries this kind.
        return AWSResponse(request.url, reply.status_code, reply.headers, body)

    return send


class _Adapter(BaseAdapter):
    """Sends each request on a connection of its own, since its callers make only one or two."""

    def __init__(self, tls: Tls) -> None:
        super().__init__()
        self._tls = tls

    def send(
        self, request: requests.PreparedRequest, stream: bool = False, timeout: Any = None, *_: Any, **_ignored: Any
    ) -> requests.Response:
        url = URL(request.url or "")
        proxy = proxy_for(url)
        # With "socks5h", the proxy resolves the name, as it does for Go under either scheme.
        proxies = {"all": str(proxy.with_scheme("socks5h") if is_socks(proxy) else proxy)} if proxy else {}

        def attempt(context: ssl.SSLContext | None) -> requests.Response:
            with closing(_WithContext(context)) as adapter:
                return adapter.send(request, stream=stream, timeout=timeout, proxies=proxies)

        if url.scheme != "https" and not (proxy and proxy.scheme == "https"):
            return attempt(None)
        first = self._tls.context()
        try:
            return attempt(first)
        except requests.ConnectionError as error:
            if not is_unverified(error):
                raise
            refusal = error
        for context in self._tls.alternatives(first):
            try:
                response = attempt(context)
            except requests.ConnectionError as error:
                if is_unverified(error):
                    continue
                raise
            self._tls.prefer(context)
            return response
        raise refusal

    def close(self) -> None:
        """Does nothing, since there is no pool to close."""


class _WithContext(HTTPAdapter):
    """Verifies the server, and an HTTPS proxy, with the given context alone."""

    def __init__(self, context: ssl.SSLContext | None) -> None:
        self._context = context
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=self._context)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.startswith("https:"):
            options["proxy_ssl_context"] = self._context
        return super().proxy_manager_for(proxy, **options, ssl_context=self._context)

    def cert_verify(self, *_: Any, **_ignored: Any) -> None:
        """Does nothing, where `requests` would add certifi's authorities to the context."""
