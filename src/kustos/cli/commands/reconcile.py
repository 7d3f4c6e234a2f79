"""`kustos reconcile`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.cluster.request_flags import require_selection, selection_options, wait_options

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("reconcile")
@selection_options
@cluster_options(many=True)
@click.option("--with-source", is_flag=True, help="Have the source fetched first.")
@click.option("--ignore-window", is_flag=True, help="Let the source's present revision through a closed window.")
@wait_options
def command(
    target: ConnectionFlags,
    names: tuple[str, ...],
    everything: bool,
    with_source: bool,
    ignore_window: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Reconcile Kustomizations now, and wait for the result.

    Exits with 1 if a reconciliation fails, or if a window or a pin keeps it from applying the source.
    """
    require_selection(target, names, everything)
    from kustos.actions.verbs import reconcile
    from kustos.cli.cluster.requests import Runs

    async def reconcile_all(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)
        await runs.for_selected(
            names,
            lambda ks: reconcile(runs, ks, with_source=with_source, ignore_window=ignore_window, named=bool(names)),
        )

    target.run(reconcile_all)
