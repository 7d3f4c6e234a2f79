"""HTTP to one API server: connections, credentials, deadlines and retries."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
from prometheus_client import Counter
from yarl import URL

from kustos.api import tracing
from kustos.api.backoff import backoff
from kustos.api.errors import describe
from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.errors import ApiError, Unreachable, WriteRefused
from kustos.kube.pace import Pace
from kustos.kube.server_warnings import log_warnings
from kustos.network import NetworkConfigError
from kustos.network.proxy import parse_proxy
from kustos.network.session import Session

REQUEST_TIMEOUT = 65.0  # Just past the server's own, whose error says more.
CONNECT_TIMEOUT = 10.0
ATTEMPTS = 5
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 10.0

_REQUESTS = Counter("rest_client_requests_total", "Requests to API servers.", ["code", "host", "method"])
# These are questions about the caller. They are sent as a POST, and the server stores nothing.
_SELF_REVIEWS = (
    "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    "/apis/authentication.k8s.io/v1/selfsubjectreviews",
)
_SHED = (429, 502, 503)
_NETWORK_ERRORS = (aiohttp.ClientError, OSError, TimeoutError, NetworkConfigError)


class Request(NamedTuple):
    method: str
    path: str
    params: Mapping[str, str] | None = None
    body: bytes | None = None
    headers: Headers = ()
    timeout: float = REQUEST_TIMEOUT
    attempts: int = ATTEMPTS

    @property
    def changes_nothing(self) -> bool:
        """Whether it is a read or a dry-run. No DELETE is, since its body can overrule its query."""
        if self.method == "GET" or (self.method == "POST" and self.path in _SELF_REVIEWS):
            return True
        return self.method in ("POST", "PATCH") and (self.params or {}).get("dryRun") == "All"


class Response(NamedTuple):
    code: int
    body: bytes
    etag: str


class Transport:
    def __init__(self, config: ClusterConfig, most_in_flight: int = 0, pace: Pace | None = None) -> None:
        """Prepares the connection to one cluster.

        `most_in_flight` bounds requests, but not watches, for callers that nothing else bounds.
        """
        self.config = config
        self._pace = pace or Pace()
        self._admission = asyncio.Semaphore(most_in_flight) if most_in_flight else contextlib.nullcontext()
        self._server = str(URL(config.server)).rstrip("/")
        url = URL(self._server)
        self.host = f"{url.host}:{url.port}"
        self._session = Session(
            config.tls,
            proxy=parse_proxy(config.proxy, "the proxy") if config.proxy else None,
            # Compression costs the server more than it saves inside a cluster.
            skip_auto_headers=["Accept-Encoding"],
            # Each warning is a header. They can be longer and more numerous than aiohttp allows by default.
            max_field_size=1 << 20,
            max_headers=4096,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, request: Request) -> Response:
        """Retries what the server shed, and broken connections where a repeat is harmless."""
        attempt = 0
        while True:
            pause = backoff(attempt, FIRST_PAUSE, LONGEST_PAUSE)
            attempt += 1
            last = attempt >= request.attempts
            try:
                timeout = aiohttp.ClientTimeout(total=request.timeout, sock_connect=CONNECT_TIMEOUT)
                with tracing.span(request.method, request=True) as span:
                    if span.recording:
                        span.set(_span_attributes(request, self.host))
                    async with self._admission:
                        started = asyncio.get_running_loop().time()
                        async with await self._open(request, timeout) as reply:
                            body = await reply.read()
                    self._pace.record(started, reply.status)
                    span.set({"http.response.status_code": reply.status})
                    if reply.status >= 400 and reply.status != 404:
                        span.fail(str(reply.status))
            except _NETWORK_ERRORS as error:
                unsent = isinstance(error, aiohttp.ClientConnectorError)
                hopeless = isinstance(error, TimeoutError | aiohttp.ClientSSLError | NetworkConfigError)
                if last or hopeless or (request.method == "POST" and not unsent):
                    raise self._unreachable(request, error) from error
            else:
                if reply.status < 300 or reply.status == 304:
                    return Response(reply.status, body, reply.headers.get("ETag", ""))
                refusal = self._refusal(reply.status, body)
                retry_after = reply.headers.get("Retry-After", "")
                if last or not (reply.status in _SHED or retry_after):
                    raise refusal
                if retry_after.isdecimal():
                    pause = float(retry_after)
            await asyncio.sleep(min(pause, LONGEST_PAUSE) * random.uniform(1, 1.3))

    @contextlib.asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the lines of a long response. `request.timeout` bounds each silence."""
        try:
            timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=request.timeout)
            async with asyncio.timeout(request.timeout):
                reply = await self._open(request, timeout)
            async with reply:
                if reply.status >= 300:
                    raise self._refusal(reply.status, await reply.read())
                yield _lines(reply.content)
        except _NETWORK_ERRORS as error:
            raise self._unreachable(request, error) from error

    async def download(self, path: str) -> aiohttp.ClientResponse:
        """Returns the response to a GET unread, whatever its status. The caller bounds its time, and closes it."""
        return await self._open(Request("GET", path), aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT))

    async def _open(self, request: Request, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        if self.config.read_only and not request.changes_nothing:
            raise WriteRefused(f"{request.method} {request.path} was not sent, since it is no read or dry-run")
        headers = await self.config.headers()
        if any(name == "Impersonate-User" for name, _ in request.headers):
            # A tenant gains no group from the identity that the kubeconfig impersonates.
            headers = [pair for pair in headers if not pair[0].lower().startswith("impersonate-")]
        query = f"?{urlencode(request.params)}" if request.params else ""
        reply = await self._session.request(
            request.method,
            URL(f"{self._server}{request.path}{query}", encoded=True),
            data=request.body,
            headers=[*headers, *request.headers],
            timeout=timeout,
            server_hostname=self.config.server_name,
        )
        _REQUESTS.labels(reply.status, self.host, request.method).inc()
        log_warnings(self.host, reply.headers.getall("Warning", ()), request.body)
        if reply.status == 401 and self.config.on_unauthorized:
            self.config.on_unauthorized()
        return reply

    def _refusal(self, code: int, body: bytes) -> ApiError:
        return ApiError(code, body, self.config.credential_hint if code in (401, 403) else "")

    def _unreachable(self, request: Request, error: Exception) -> Unreachable:
        _REQUESTS.labels("<error>", self.host, request.method).inc()
        # This error's text holds the URL, which for a proxy may hold a password.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else describe(error)
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, aiohttp.ClientConnectorCertificateError) and self.config.trust_hint:
            cause += f" ({self.config.trust_hint})"
        return Unreachable(
            f"{request.method} {request.path} on {self.host}: {cause}", timed_out=isinstance(error, TimeoutError)
        )


def _span_attributes(request: Request, host: str) -> tracing.Attributes:
    """Describes a request without the names in its path, which may have come from a Secret."""
    parts = request.path.split("/")
    # After /api/v1 or /apis/GROUP/VERSION, resources and names alternate.
    first = 3 if parts[1] == "api" else 4
    for index in range(first + 1, len(parts), 2):
        parts[index] = "{namespace}" if parts[index - 1] == "namespaces" and index + 1 < len(parts) else "{name}"
    dry_run = "dryRun" in (request.params or ())
    return {
        "http.request.method": request.method,
        "url.template": "/".join(parts),
        "server.address": host,
        "kustos.dry_run": dry_run,
    }


async def _lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Yields a response's lines. aiohttp's own line reader refuses lines as long as an object can be."""
    pending: list[bytes] = []
    async for chunk in content.iter_any():
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*pending, line]) if pending else line
            pending = []
        if rest:
            pending.append(rest)
