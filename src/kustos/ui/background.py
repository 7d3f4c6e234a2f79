"""The page on a thread of its own, for a program that has no event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from kustos.diagnose.access import Access
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig
from kustos.ui.server import serve_page


@contextlib.contextmanager
def page_in_background(
    config: ClusterConfig, *, allow_actions: bool = False, notice: str = "", kubeconfig: Path | None = None
) -> Iterator[str]:
    """Yields the address of a page that shows all namespaces."""
    address: Future[str] = Future()
    stop: Future[None] = Future()

    async def serve() -> None:
        try:
            async with (
                Cluster(config) as cluster,
                Access(cluster) as access,
                serve_page(access, allow_actions=allow_actions, notice=notice, kubeconfig=kubeconfig) as url,
            ):
                address.set_result(url)
                await asyncio.wrap_future(stop)
        except Exception as error:
            if address.done():
                raise
            address.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="status-page", daemon=True)
    thread.start()
    try:
        yield address.result()
    finally:
        stop.set_result(None)
        thread.join()
