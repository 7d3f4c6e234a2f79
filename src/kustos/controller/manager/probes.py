"""`/healthz` and `/readyz`.

They are served from a thread. The stock Deployment gives a probe one second, and a busy event loop is no reason to
restart the pod; a loop that has stopped altogether is.
"""

import asyncio
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

ANSWER_TIMEOUT = 0.3
STUCK_AFTER = 120.0


class Check:
    """A question for the event loop, asked from another thread. While the loop is busy its last answer stands."""

    def __init__(self, question: Callable[[], bool], stuck_after: float = STUCK_AFTER) -> None:
        self._loop = asyncio.get_running_loop()
        self._question = question
        self._stuck_after = stuck_after
        self._answer = question()
        self._answered = threading.Event()
        self._answered.set()
        self._asked_at = 0.0

    def passes(self) -> bool:
        if self._answered.is_set():
            self._asked_at = time.monotonic()
            self._answered.clear()
            self._loop.call_soon_threadsafe(self._ask)
        if not self._answered.wait(ANSWER_TIMEOUT) and time.monotonic() - self._asked_at > self._stuck_after:
            return False
        return self._answer

    def _ask(self) -> None:
        self._answer = self._question()
        self._answered.set()


@contextmanager
def serve_probes(listener: socket.socket, *, healthy: Check, ready: Check) -> Iterator[None]:
    checks = {"/healthz": healthy, "/readyz": ready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            # Upstream names its one check `ping`, and serves it by that name too.
            check = checks.get(urlsplit(self.path).path.removesuffix("/").removesuffix("/ping"))
            if check is None:
                status, body = HTTPStatus.NOT_FOUND, b"not found"
            elif check.passes():
                status, body = HTTPStatus.OK, b"ok"
            else:
                status, body = HTTPStatus.INTERNAL_SERVER_ERROR, b"check failed"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """Logs nothing, because standard error carries JSON lines alone."""

    with _Server(listener.getsockname()[:2], Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=(0.1,), name="probes", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stays silent: the prober has hung up, or the event loop has closed."""
