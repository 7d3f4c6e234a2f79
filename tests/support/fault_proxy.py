"""A loopback proxy in front of a real API server, which records requests and spoils them to order.

A fault takes fields of `Request` to match, each a value or a predicate:

    with proxy.refuse(409, plural="kustomizations", subresource="status", times=3) as fault:
        ...
        fault.wait_hit()
"""

import asyncio
import contextlib
import json
import math
import os
import signal
import ssl
import threading
import time
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from kustos.localcluster.process import free_port
from tests.support.waiting import eventually

HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding", "content-encoding"}
REASONS = {403: "Forbidden", 409: "Conflict", 410: "Expired", 429: "TooManyRequests", 504: "Timeout"}
VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass
class Request:
    verb: str
    path: str
    plural: str
    namespace: str
    name: str
    subresource: str
    query: dict
    body: bytes = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    # The server's own answer; 0 where the request has not reached it.
    status: int = 0

    @classmethod
    def parse(cls, method, path, query, body):
        parts = path.strip("/").split("/")
        parts, namespace = parts[2 if parts[0] == "api" else 3 :], ""
        if len(parts) > 2 and parts[0] == "namespaces":
            namespace, parts = parts[1], parts[2:]
        plural, name, subresource = [*parts, "", "", ""][:3]
        read = "watch" if query.get("watch") == "true" else "list" if plural and not name else "get"
        return cls(VERBS.get(method, read), path, plural, namespace, name, subresource, dict(query), body)

    @property
    def dry_run(self):
        return "dryRun" in self.query

    @property
    def mutates(self):
        """Events and leases are not part of the state that a controller manages."""
        return self.verb in VERBS.values() and not self.dry_run and self.plural not in ("events", "leases")

    def matches(self, fields):
        return all(
            wanted(getattr(self, name)) if callable(wanted) else wanted == getattr(self, name)
            for name, wanted in fields.items()
        )


class Fault:
    """In force from its making until it is lifted, or has struck `times` times."""

    def __init__(self, action, argument, fields, times=math.inf):
        self.action, self.argument, self.fields, self.times = action, argument, fields, times
        self.hits = 0
        self.lifted = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lift()

    def lift(self):
        self.lifted = True

    def strikes(self, request):
        if self.lifted or self.hits >= self.times or not request.matches(self.fields):
            return False
        self.hits += 1
        return True

    def wait_hit(self, count=1):
        eventually(lambda: self.hits >= count, what=f"{count} times '{self.action}' of {self.fields}")

    async def until_lifted(self):
        while not self.lifted:
            await asyncio.sleep(0.1)


class Cut(Fault):
    """Lets `count` mutating requests through. The last one gets no reply, and nothing after it arrives."""

    def __init__(self, count, then, fields):
        super().__init__("cut", count, fields)
        self.then = then
        self.passed = 0
        self.done = False

    def strikes(self, request):
        return (request.mutates or self.passed >= self.argument) and super().strikes(request)


@dataclass(eq=False)
class _Watch:
    request: Request
    response: web.StreamResponse
    upstream: aiohttp.ClientResponse
    frozen: bool = False


class FaultProxy:
    def __init__(self, plane, folder):
        self.requests = []
        self._plane = plane
        self._routes = {}
        self._faults = []
        self._watches = set()
        self._port = free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self.kubeconfig = folder / f"proxy-{self._port}.kubeconfig"
        self.kubeconfig.write_text(plane.kubeconfig_text(token=plane.controller_token, server=self.server))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self.reset()
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def seen(self, since=0.0, **fields):
        """`since` is a time on the monotonic clock."""
        return [each for each in list(self.requests) if each.at >= since and each.matches(fields)]

    def route(self, plane):
        """Sends the requests with that plane's token there, as a gateway to several clusters does."""
        self._routes[f"Bearer {plane.token}"] = plane.server, ssl.create_default_context(cafile=plane.ca_file)

    def refuse(self, status, *, times=math.inf, **fields):
        return self._add(Fault("refuse", status, fields, times))

    def delay(self, *, times=math.inf, **fields):
        """Holds requests, and sends them on when the fault is lifted."""
        return self._add(Fault("delay", None, fields, times))

    def hang(self, *, times=math.inf, **fields):
        """Requests never arrive, and get no answer."""
        return self._add(Fault("hang", None, fields, times))

    def lose_reply(self, *, times=math.inf, **fields):
        """Requests take effect, and then their connections break."""
        return self._add(Fault("lose reply", None, fields, times))

    def lose_events(self, **fields):
        """Watches drop events, and carry on."""
        return self._add(Fault("lose event", None, {"verb": "watch", **fields}))

    def cut_after(self, count, then=lambda: None, **fields):
        return self._add(Cut(count, then, fields))

    def kill_after(self, count, controller, **fields):
        """SIGKILL once that many mutating requests have taken effect."""
        pid = controller.pid
        return self.cut_after(count, lambda: os.kill(pid, signal.SIGKILL), **fields)

    def freeze_watches(self, **fields):
        """The open watches stay open, and say nothing more."""
        for watch in self.open_watches(**fields):
            watch.frozen = True

    def expire_watches(self, **fields):
        """Ends the open watches with a 410."""

        async def expire(watch):
            watch.frozen = True
            if watch.upstream.content_type == "application/json":
                with contextlib.suppress(ConnectionError):
                    await watch.response.write(json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
            watch.upstream.close()

        for watch in self.open_watches(**fields):
            self._call(expire(watch))

    def open_watches(self, **fields):
        """Waits until there is one."""
        return eventually(
            lambda: [each for each in list(self._watches) if each.request.matches(fields) and not each.frozen],
            what=f"a watch of {fields}",
        )

    def reset(self):
        for fault in self._faults:
            fault.lift()
        self._faults, self.requests = [], []
        for watch in list(self._watches):
            if watch.frozen:
                self._loop.call_soon_threadsafe(watch.upstream.close)

    def _add(self, fault):
        self._faults.append(fault)
        return fault

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context(cafile=self._plane.ca_file)),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._plane.ca_file, self._plane.folder / "server.key")
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, incoming):
        request = Request.parse(incoming.method, incoming.path, incoming.query, await incoming.content.read())
        self.requests.append(request)
        fault = next((each for each in self._faults if each.action != "lose event" and each.strikes(request)), None)
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            if (response := await self._answer(incoming, request, fault)) is not None:
                return response
        if incoming.transport:
            incoming.transport.abort()
        return web.Response(status=502)

    async def _answer(self, incoming, request, fault):
        """None breaks the connection."""
        match fault and fault.action:
            case "refuse":
                headers = {"Retry-After": "1"} if fault.argument == 429 else {}
                return web.json_response(_status(fault.argument), status=fault.argument, headers=headers)
            case "hang":
                return await fault.until_lifted()
            case "delay":
                await fault.until_lifted()
            case "lose reply":
                await self._forward(incoming, request)
                return None
            case "cut":
                fault.passed += 1
                if fault.passed == fault.argument:
                    await self._forward(incoming, request)
                    fault.then()
                    fault.done = True
                if fault.passed >= fault.argument:
                    return await fault.until_lifted()
        return await self._forward(incoming, request)

    async def _forward(self, incoming, request):
        server, tls = self._routes.get(incoming.headers.get("Authorization"), (self._plane.server, True))
        url = URL(server + incoming.raw_path, encoded=True)
        async with self._session.request(
            incoming.method, url, headers=_end_to_end(incoming.headers), data=request.body or None, ssl=tls
        ) as upstream:
            request.status, headers = upstream.status, _end_to_end(upstream.headers)
            if request.verb != "watch" or upstream.status != 200:
                return web.Response(status=upstream.status, headers=headers, body=await upstream.read())
            watch = _Watch(request, web.StreamResponse(headers=headers), upstream)
            await watch.response.prepare(incoming)
            self._watches.add(watch)
            try:
                await self._relay(watch)
            finally:
                self._watches.discard(watch)
            return watch.response

    async def _relay(self, watch):
        pending = b""
        async for chunk in watch.upstream.content.iter_any():
            if watch.upstream.content_type == "application/json":
                *lines, pending = (pending + chunk).split(b"\n")
                chunk = b"".join(line + b"\n" for line in lines if not self._loses(watch.request, line))
            if chunk and not watch.frozen:
                await watch.response.write(chunk)

    def _loses(self, request, line):
        return not line.startswith(b'{"type":"BOOKMARK"') and any(
            each.action == "lose event" and each.strikes(request) for each in self._faults
        )


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_HEADERS]


def _status(code):
    failure = {"status": "Failure", "message": f"injected fault {code}", "reason": REASONS.get(code, ""), "code": code}
    return {"apiVersion": "v1", "kind": "Status", "metadata": {}, **failure}
