"""HTTP to one API server: connections, credentials, deadlines and retries."""

import asyncio
import contextlib
import functools
import random
import re
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
from multidict import MultiMapping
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
from kustos.network.connection import Connection
from kustos.network.pool import Pool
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
            skip_auto_headers=["Accept-Encoding"],
        )
        self._pool = Pool(self._session, url, server_name=config.server_name, connect_timeout=CONNECT_TIMEOUT)

    async def close(self) -> None:
        self._pool.close()
        await self._session.close()

    async def send(self, request: Request) -> Response:
        """Retries what the server shed, and broken connections where a repeat is harmless."""
        attempt = 0
        while True:
            attempt += 1
            last, retry_after = attempt >= request.attempts, ""
            try:
                with tracing.span(request.method, request=True) as span:
                    if span.recording:
                        span.set(_span_attributes(request, self.host))
                    status, headers, body = await self._exchange(request)
                    span.set({"http.response.status_code": status})
                    if status >= 400 and status != 404:
                        span.fail(str(status))
            except _NETWORK_ERRORS as error:
                unsent = isinstance(error, aiohttp.ClientConnectorError)
                hopeless = isinstance(error, TimeoutError | aiohttp.ClientSSLError | NetworkConfigError)
                if last or hopeless or (request.method == "POST" and not (unsent or request.changes_nothing)):
                    raise self._unreachable(request, error) from error
            else:
                if status < 300 or status == 304:
                    return Response(status, body, headers.get("ETag", ""))
                retry_after = headers.get("Retry-After", "")
                if last or not (status in _SHED or retry_after):
                    raise self._refusal(status, body)
            pause = float(retry_after) if retry_after.isdecimal() else backoff(attempt - 1, FIRST_PAUSE, LONGEST_PAUSE)
            await asyncio.sleep(min(pause, LONGEST_PAUSE) * random.uniform(1, 1.3))

    @contextlib.asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yields the lines of a long response. `request.timeout` bounds each silence."""
        try:
            async with asyncio.timeout(request.timeout):
                headers = await self._headers_for(request)
            deadline = asyncio.get_running_loop().time() + request.timeout
            reply = await self._open(request, headers, deadline)
            try:
                if reply.status >= 300:
                    raise self._refusal(reply.status, await reply.read(deadline))
                yield _lines(reply.chunks(request.timeout))
            finally:
                self._pool.release(reply)
        except _NETWORK_ERRORS as error:
            raise self._unreachable(request, error) from error

    async def download(self, path: str) -> aiohttp.ClientResponse:
        """Returns the response to a GET unread, whatever its status. The caller bounds its time, and closes it."""
        request = Request("GET", path)
        reply = await self._session.request(
            request.method,
            URL(f"{self._server}{path}", encoded=True),
            headers=await self._headers_for(request),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            server_hostname=self.config.server_name,
        )
        self._note(request, reply.status, reply.headers)
        return reply

    async def _exchange(self, request: Request) -> tuple[int, MultiMapping[str], bytes]:
        async with self._admission:
            headers = await self._headers_for(request)
            started = asyncio.get_running_loop().time()
            reply = await self._open(request, headers, started + request.timeout)
            try:
                body = await reply.read(started + request.timeout)
            finally:
                self._pool.release(reply)
        self._pace.record(started, reply.status)
        return reply.status, reply.headers, body

    async def _headers_for(self, request: Request) -> Headers:
        """Returns all of a request's headers. Raises WriteRefused if it may not be sent."""
        if self.config.read_only and not request.changes_nothing:
            raise WriteRefused(f"{request.method} {request.path} was not sent, since it is no read or dry-run")
        headers = await self.config.headers()
        if any(name == "Impersonate-User" for name, _ in request.headers):
            # A tenant gains no group from the identity that the kubeconfig impersonates.
            headers = [pair for pair in headers if not pair[0].lower().startswith("impersonate-")]
        return [*headers, *request.headers]

    async def _open(self, request: Request, headers: Headers, deadline: float) -> Connection:
        # It asks for no compression, which costs the server more than it saves inside a cluster.
        query = _query(*request.params.items()) if request.params else ""
        reply = await self._pool.send(request.method, request.path + query, headers, request.body, deadline)
        try:
            self._note(request, reply.status, reply.headers)
        except BaseException:
            self._pool.release(reply)
            raise
        return reply

    def _note(self, request: Request, status: int, headers: MultiMapping[str]) -> None:
        _counter(status, self.host, request.method).inc()
        if warnings := headers.getall("Warning", ()):
            log_warnings(self.host, warnings, request.body)
        if status == 401 and self.config.on_unauthorized:
            self.config.on_unauthorized()

    def _refusal(self, code: int, body: bytes) -> ApiError:
        return ApiError(code, body, self.config.credential_hint if code in (401, 403) else "")

    def _unreachable(self, request: Request, error: Exception) -> Unreachable:
        _REQUESTS.labels("<error>", self.host, request.method).inc()
        # This error's text holds the URL, which for a proxy may hold a password.
        cause = error.message if isinstance(error, aiohttp.ClientResponseError) else describe(error)
        cause = re.sub(r" ssl:<[^>]*>", "", cause)  # aiohttp quotes the address of a Python object.
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, aiohttp.ClientConnectorCertificateError) and self.config.trust_hint:
            cause += f" ({self.config.trust_hint})"
        return Unreachable(
            f"{request.method} {request.path} on {self.host}: {cause}", timed_out=isinstance(error, TimeoutError)
        )


@functools.lru_cache(256)
def _counter(status: int, host: str, method: str) -> Counter:
    return _REQUESTS.labels(status, host, method)


@functools.lru_cache(32)
def _query(*params: tuple[str, str]) -> str:
    return f"?{urlencode(params)}"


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


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    pending: list[bytes] = []
    async for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*pending, line]) if pending else line
            pending = []
        if rest:
            pending.append(rest)
