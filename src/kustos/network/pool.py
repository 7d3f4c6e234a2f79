"""Connections to one server that are kept open, for a caller that sends very many requests.

aiohttp opens each connection, with the proxy and the trust that `Session` chooses. Its handling of a request is left
out, since that costs about four times the CPU.
"""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from yarl import URL

from kustos.network import NetworkConfigError
from kustos.network.connection import Connection, Unanswered
from kustos.network.session import KEEP_ALIVE, USER_AGENT, Session, basic_credentials

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_IDEMPOTENT = ("GET", "PUT", "DELETE")


class _Route(NamedTuple):
    """What a connection's requests begin with, and the TLS settings that it was opened with."""

    prefix: str
    headers: Sequence[str]
    context: object


class Pool:
    """The caller takes a connection with `send`, and must give it back with `release`.

    The connection that was used last is used first. So those that only a burst needed are closed after a minute, and
    with them their TLS buffers, which grow to the largest message and never shrink.
    """

    def __init__(self, session: Session, url: URL, *, server_name: str | None, connect_timeout: float) -> None:
        """`url` may have a path, which is put before that of each request, and a user."""
        self._session = session
        self._url = url
        self._server_name = server_name
        self._connect_timeout = connect_timeout
        self._open: dict[Connection, _Route] = {}
        # Each with the time at which it is closed.
        self._idle: list[tuple[Connection, float]] = []
        self._sweep: asyncio.TimerHandle | None = None

    async def send(
        self, method: str, target: str, headers: Sequence[tuple[str, str]], body: bytes | None, deadline: float
    ) -> Connection:
        """Sends a request, and waits for the head of its response. `target` is the encoded path and query.

        Raises OSError, NetworkConfigError, or if no connection can be made, aiohttp's errors.
        """
        lines = [f"{name}: {value}" for name, value in headers]
        if (self._url.user or self._url.password) and not any(name == "Authorization" for name, _ in headers):
            lines.append(f"Authorization: {basic_credentials(self._url)}")
        if " " in target or _CONTROL.search(target + "".join(lines)):
            raise NetworkConfigError("the request's path or one of its headers has a character that HTTP forbids")
        if body is not None or method != "GET":
            lines.append(f"Content-Length: {len(body or b'')}")
        while True:
            reused = await self._take_idle()
            connection = reused or await self._connect(deadline)
            route = self._open[connection]
            head = "\r\n".join((f"{method} {route.prefix}{target} HTTP/1.1", *route.headers, *lines, "\r\n"))
            try:
                connection.send(head.encode(errors="replace") + (body or b""))
                await connection.head(deadline)
                return connection
            except BaseException as error:
                self._drop(connection)
                # The server may have closed an idle connection just as it was taken.
                if not (reused and isinstance(error, Unanswered) and method in _IDEMPOTENT):
                    raise

    def release(self, connection: Connection) -> None:
        """Keeps a connection for another request, or closes it if its response was not read to the end."""
        if not connection.is_reusable:
            self._drop(connection)
            return
        loop = asyncio.get_running_loop()
        self._idle.append((connection, loop.time() + KEEP_ALIVE))
        self._sweep = self._sweep or loop.call_later(KEEP_ALIVE, self._close_expired)

    def close(self) -> None:
        """Closes every connection, also those in use."""
        if self._sweep:
            self._sweep.cancel()
        self._idle.clear()
        for connection in list(self._open):
            self._drop(connection)

    async def _take_idle(self) -> Connection | None:
        context = await self._session.tls_context() if self._url.scheme == "https" else None
        while self._idle:
            connection, _ = self._idle.pop()
            # Other TLS settings mean that a certificate or an authority has been replaced.
            if connection.is_reusable and self._open[connection].context is context:
                return connection
            self._drop(connection)
        return None

    async def _connect(self, deadline: float) -> Connection:
        url = self._url
        async with asyncio.timeout_at(deadline):
            opened = await self._session.connect(url, server_name=self._server_name, timeout=self._connect_timeout)
        headers = {"Host": url.host_port_subcomponent, "User-Agent": USER_AGENT, **opened.proxy_headers}
        prefix = (str(url.origin()) if opened.is_to_proxy else "") + url.raw_path.rstrip("/")
        connection = Connection(opened.transport)
        self._open[connection] = _Route(prefix, [f"{name}: {value}" for name, value in headers.items()], opened.context)
        return connection

    def _drop(self, connection: Connection) -> None:
        self._open.pop(connection, None)
        connection.close()

    def _close_expired(self) -> None:
        loop = asyncio.get_running_loop()
        while self._idle and self._idle[0][1] <= loop.time():
            self._drop(self._idle.pop(0)[0])
        self._sweep = loop.call_at(self._idle[0][1], self._close_expired) if self._idle else None
