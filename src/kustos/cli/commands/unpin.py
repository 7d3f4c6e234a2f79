"""`kustos unpin`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.cluster.request_flags import require_selection, selection_options, wait_options

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("unpin")
@selection_options
@cluster_options(many=True)
@wait_options
def command(target: ConnectionFlags, names: tuple[str, ...], everything: bool, wait: bool, timeout: float) -> None:
    """Return pinned Kustomizations to their source, and wait for the result. Exits with 1 if that fails."""
    require_selection(target, names, everything)
    from kustos.actions.pins import unpin
    from kustos.cli.cluster.requests import Runs

    async def unpin_all(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)
        await runs.for_selected(names, lambda ks: unpin(runs, ks))

    target.run(unpin_all)
