"""`kustos suspend`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.cluster.request_flags import require_selection, selection_options

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("suspend")
@selection_options
@cluster_options(many=True)
def command(target: ConnectionFlags, names: tuple[str, ...], everything: bool) -> None:
    """Stop reconciling Kustomizations. Their objects stay as they are."""
    require_selection(target, names, everything)
    from kustos.actions.verbs import suspend
    from kustos.cli.cluster.requests import Runs

    async def suspend_all(session: "Session") -> None:
        runs = Runs(session)
        await runs.for_selected(names, lambda ks: suspend(runs, ks))

    target.run(suspend_all)
