"""Serves the page's files, and one WebSocket over which a browser hears of changes.

It holds the user's credentials, so it answers only to loopback names and its own origin. It writes only if
actions are allowed, and then only for a request that has the token from the printed address.
"""

import asyncio
import contextlib
import re
import secrets
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from kustos.actions.runs import ActionFailed
from kustos.api.meta import Json, Key
from kustos.diagnose.access import Access
from kustos.kube.errors import KubeError
from kustos.ui.actions import PLANNERS, Order, act, show_diff
from kustos.ui.board import Board
from kustos.ui.follower import Follower

HOST = "127.0.0.1"
BATCH_SECONDS = 0.25
STATUS_SECONDS = 1.0

_ASSETS = Path(__file__).with_name("assets")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Any port, since a tunnel may change it. It is the name that stops DNS rebinding.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@contextlib.asynccontextmanager
async def serve_page(
    access: Access,
    namespace: str = "",
    selector: str = "",
    port: int = 0,
    *,
    allow_actions: bool = False,
    notice: str = "",
    kubeconfig: Path | None = None,
) -> AsyncIterator[str]:
    """Yields the page's address.

    The page shows the `notice` under its header, and names the `kubeconfig` in each command that it offers.
    """
    board = Board(access.local, namespace, selector)
    token = secrets.token_urlsafe(24) if allow_actions else ""
    # Without these, a copied command would act on whichever cluster is current in the terminal.
    cluster = {"--kubeconfig": kubeconfig and kubeconfig.absolute(), "--context": access.local.config.context}
    flags = shlex.join(f"{flag}={value}" for flag, value in cluster.items() if value)
    page = _Page(access, board, token, {"notice": notice, "commandFlags": flags})
    app = web.Application(middlewares=[_own_origin_only])
    app.router.add_get("/live", page.live, allow_head=False)
    # A POST, because a browser names the origin of each one.
    app.router.add_post("/diff", page.diff)
    if allow_actions:
        app.router.add_post(f"/actions/{{verb:{'|'.join(PLANNERS)}}}", page.action)
    app.router.add_get("/{name:[a-z.]*}", page.asset)
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    watching = asyncio.create_task(board.run())
    try:
        await web.TCPSite(runner, HOST, port).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}/" + (f"?token={token}" if token else "")
    finally:
        await runner.cleanup()
        watching.cancel()
        await asyncio.wait([watching])


@web.middleware
async def _own_origin_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        raise web.HTTPForbidden(text="This page answers only to 127.0.0.1 and localhost.")
    # Browsers let any site open a WebSocket, and leave the refusing to the server.
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        raise web.HTTPForbidden(text="This page answers no other site.")
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


class _Page:
    def __init__(self, access: Access, board: Board, token: str, texts: Json) -> None:
        self._access = access
        self._board = board
        self._token = token
        config = access.local.config
        self._about = {"server": config.server, "cluster": config.context, "actions": bool(token), **texts}
        self._files = {path.name: path for path in _ASSETS.iterdir() if path.suffix in _TYPES}

    async def asset(self, request: web.Request) -> web.Response:
        path = self._files.get(request.match_info["name"] or "index.html")
        if path is None:
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    async def action(self, request: web.Request) -> web.Response:
        # Another site can send neither this header nor the token, which is in no cookie.
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {self._token}".encode()):
            return _json({"error": "the token is wrong; open the address that kustos ui printed"}, 403)
        return await _answer(request, lambda order: act(self._access, request.match_info["verb"], order))

    async def diff(self, request: web.Request) -> web.Response:
        return await _answer(request, lambda order: show_diff(self._access, order))

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        """Sends a browser its updates over a WebSocket.

        All that a browser says is which Kustomization it shows, as `namespace/name`, or nothing for none.
        """
        socket = web.WebSocketResponse(max_msg_size=1024, compress=False)
        await socket.prepare(request)
        try:
            async with asyncio.TaskGroup() as group:
                await self._converse(socket, group)
        except* ConnectionError:
            pass  # The tab was closed.
        return socket

    async def _converse(self, socket: web.WebSocketResponse, group: asyncio.TaskGroup) -> None:
        tasks = [group.create_task(self._send_rows(socket))]
        async for message in socket:
            if len(tasks) > 1:
                tasks.pop().cancel()
            if message.type is WSMsgType.TEXT and "/" in message.data:
                tasks.append(group.create_task(self._send_details(socket, Key(*message.data.split("/", 1)))))
        for task in tasks:
            task.cancel()

    async def _send_rows(self, socket: web.WebSocketResponse) -> None:
        """Sends the news, and the status even if there is none: the browser takes silence for a fault."""
        with self._board.subscribe() as subscription:
            while True:
                status = self._about | self._board.status
                await _send(socket, {"type": "rows", **self._board.take(subscription), "status": status})
                await asyncio.sleep(BATCH_SECONDS)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(STATUS_SECONDS):
                        await subscription.stale.wait()

    async def _send_details(self, socket: web.WebSocketResponse, key: Key) -> None:
        """Begins anew after the API server has been away, so that nothing waits on a dead connection."""
        async with asyncio.TaskGroup() as group:
            while True:
                following = group.create_task(self._follow(socket, key))
                await self._board.pulse.recovery()
                following.cancel()

    async def _follow(self, socket: web.WebSocketResponse, key: Key) -> None:
        async with contextlib.aclosing(Follower(self._access, key).details()) as details:
            async for detail in details:
                await _send(socket, {"type": "detail", "id": str(key), **detail})


async def _answer(request: web.Request, carry_out: Callable[[Order], Awaitable[Json]]) -> web.Response:
    try:
        order = msgspec.json.decode(await request.read(), type=Order)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return _json({"error": f"the request cannot be read: {error}"}, 400)
    try:
        return _json(await carry_out(order))
    except (ActionFailed, KubeError) as error:
        return _json({"error": str(error)}, 409)


def _json(value: Json, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


async def _send(socket: web.WebSocketResponse, message: Json) -> None:
    await socket.send_frame(msgspec.json.encode(message), WSMsgType.TEXT)
