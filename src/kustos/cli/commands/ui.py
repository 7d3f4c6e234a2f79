"""`kustos ui`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.output import Failure, echo, log_warnings_only

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("ui")
@cluster_options(many=True)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The loopback port. By default, a free one.")
@click.option(
    "--allow-actions",
    is_flag=True,
    help="Let the page reconcile, suspend, resume, approve, roll back and unpin, as you. Its address then has a token.",
)
def command(target: ConnectionFlags, port: int, allow_actions: bool) -> None:
    """Serve a live status page on loopback, until Ctrl-C.

    It reads the cluster as you, and shows all namespaces unless -n names one. It is read-only by default.
    """
    import asyncio
    import os
    import signal

    from kustos.cli.cluster.session import about_the_kind
    from kustos.kube.errors import ApiError
    from kustos.kube.resource import KUSTOMIZATIONS
    from kustos.ui.server import serve_page

    log_warnings_only()
    namespace = "" if target.all_namespaces else target.namespace or ""

    async def serve(session: "Session") -> None:
        try:
            params = {"limit": "1", "labelSelector": target.selector}
            await session.client.request("GET", KUSTOMIZATIONS.path(namespace), params=params)
        except ApiError as error:
            if error.code == 403 and not namespace:
                raise Failure(f"{error}; name one namespace with -n") from None
            raise about_the_kind(error) from None
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        try:
            page = serve_page(
                session.access,
                namespace,
                target.selector,
                port,
                allow_actions=allow_actions,
                kubeconfig=target.kubeconfig,
            )
            async with page as address:
                echo(f"The status page is at {address} (Ctrl-C to stop)")
                await stopped.wait()
        except OSError as error:
            raise Failure(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None

    target.run(serve)
