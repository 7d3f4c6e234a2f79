"""One HTTP/1.1 connection, which carries one request after another. llhttp parses the responses."""

import asyncio
import zlib
from collections.abc import AsyncIterator

import httptools
from multidict import CIMultiDict

# A stream's socket is not read while its reader is this many bytes behind.
MOST_UNREAD = 1 << 20


class Unanswered(ConnectionError):
    """The connection ended before the first byte of a response."""


class Connection(asyncio.Protocol):
    """Takes a transport over. After `send`, the response is read with `head` and then `read` or `chunks`.

    Those raise OSError, and nothing else: TimeoutError at the deadline, and ConnectionError for a broken response.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self.status = 0
        self.headers: CIMultiDict[str] = CIMultiDict()
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        # Go's client accepts these, so a gateway that sends them works with upstream.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._body: list[bytes] = []
        self._gzip: zlib._Decompress | None = None
        self._unread = 0
        self._paused = False
        self._answered = self._complete = self._keeps_alive = True
        self._error: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._wants_all = True
        # One timer serves many waits, since making one costs as much as parsing a response.
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = 0.0
        transport.set_protocol(self)

    @property
    def is_reusable(self) -> bool:
        """Whether the last exchange has ended in order, so that another may follow."""
        return self._complete and self._keeps_alive and not self._transport.is_closing()

    def send(self, request: bytes) -> None:
        self.status, self.headers, self._body, self._unread = 0, CIMultiDict(), [], 0
        self._answered = self._complete = False
        self._transport.write(request)

    async def head(self, deadline: float) -> None:
        """Waits for the status and the headers. A deadline is by the event loop's clock."""
        while not self.status:
            await self._wait(deadline, for_all=False)

    async def read(self, deadline: float) -> bytes:
        """Waits for the whole response, and returns its body."""
        while not self._complete:
            await self._wait(deadline, for_all=True)
        body, self._body = self._body, []
        return b"".join(body)

    async def chunks(self, silence: float) -> AsyncIterator[bytes]:
        """Yields the body as it arrives. Each wait takes `silence` seconds at most."""
        while self._body or not self._complete:
            if self._body:
                body, self._body, self._unread = self._body, [], 0
                yield b"".join(body)
            else:
                await self._wait(self._loop.time() + silence, for_all=False)

    def close(self, error: OSError | None = None) -> None:
        """Ends the connection at once. A response that is not complete yet raises `error`."""
        self._error = self._error or error or ConnectionError("the connection was closed")
        if self._parser:
            self._parser = None  # It refers to this object, and the collector runs seldom.
            self._transport.abort()
            self._set_timer(None)
        self._wake()

    async def _wait(self, deadline: float, *, for_all: bool) -> None:
        if self._error:
            raise self._error
        self._wants_all, self._waiter = for_all, self._loop.create_future()
        if self._paused and not self._transport.is_closing():
            self._paused = False
            self._transport.resume_reading()
        if deadline < self._deadline or not self._timer:
            self._set_timer(deadline)
        self._deadline = deadline
        await self._waiter

    def _pause_if_behind(self) -> None:
        if self._unread > MOST_UNREAD and not (self._paused or self._complete or self._wants_all or self._error):
            self._paused = True
            self._transport.pause_reading()

    def _set_timer(self, deadline: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if deadline is None else self._loop.call_at(deadline, self._timer_ended, deadline)

    def _timer_ended(self, deadline: float) -> None:
        is_waiting = self._waiter is not None and not self._waiter.done()
        if is_waiting and deadline >= self._deadline:
            self.close(TimeoutError())
        else:
            self._set_timer(self._deadline if is_waiting else None)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # Called by the transport

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._answered = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            cause = "a change of protocol" if isinstance(error, httptools.HttpParserUpgrade) else error.__context__
            self.close(ConnectionError(f"the server's answer is not valid HTTP: {cause or error}"))
        if self._complete or not self._wants_all:
            self._wake()
        if self._unread > MOST_UNREAD and not self._wants_all:
            # Not at once: uvloop reads on in this turn, and at the end of a paused TLS connection, drops what it read.
            self._loop.call_soon(self._pause_if_behind)

    def connection_lost(self, exc: Exception | None) -> None:
        has_no_length = "Content-Length" not in self.headers and "Transfer-Encoding" not in self.headers
        if self.status and has_no_length and not (exc or self._error):
            self._complete = True
        cause = f": {exc}" if exc and str(exc) else ""
        if self._answered:
            self.close(ConnectionError(f"the server closed the connection in the middle of its answer{cause}"))
        else:
            self.close(Unanswered(f"the server closed the connection without an answer{cause}"))

    # Called by the parser

    def on_message_begin(self) -> None:
        if self._complete:
            raise ConnectionError("an answer to no request")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.add(name.decode("latin-1"), value.strip().decode(errors="replace"))

    def on_headers_complete(self) -> None:
        assert self._parser
        # The final response follows an interim one, such as 100 Continue.
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
            # A request that names no encoding allows any, and Go's client unpacks this one.
            is_packed = self.headers.get("Content-Encoding", "").lower() == "gzip"
            self._gzip = zlib.decompressobj(16 + zlib.MAX_WBITS) if is_packed else None
        else:
            self.headers.clear()

    def on_body(self, body: bytes) -> None:
        if self._gzip:
            body = self._gzip.decompress(body)
        self._body.append(body)
        self._unread += len(body)

    def on_message_complete(self) -> None:
        assert self._parser
        if self.status:
            self._complete = True
            # A server can refuse a request before it has read all of it. The transport does not count the rest that
            # waits below TLS or in the kernel, so the usual status for that is enough.
            is_cut_short = self.status == 413 or self._transport.get_write_buffer_size()
            self._keeps_alive = self._parser.should_keep_alive() and not is_cut_short
