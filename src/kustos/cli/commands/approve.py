"""`kustos approve`."""

import sys
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name
from kustos.cli.cluster.request_flags import wait_options
from kustos.cli.output import Failure, echo, one_line

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("approve")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even on a terminal.")
@click.option("--dry-run", is_flag=True, help="Only show the objects.")
@click.option("--keep", is_flag=True, help="Leave the objects running, and only drop them from the inventory.")
@wait_options
def command(
    target: ConnectionFlags, name: str, yes: bool, dry_run: bool, keep: bool, wait: bool, timeout: float
) -> None:
    """Show the deletions that a prune limit or `kustos/protect` holds, and approve that exact set, once.

    On a terminal it asks first. If the set has changed by the next reconciliation, the prune is held again.
    """
    from kustos.actions.runs import ActionFailed
    from kustos.actions.verbs import approve, held_objects
    from kustos.cli.cluster.requests import Runs

    ks = target.run(lambda session: session.kustomization(name))
    try:
        held = held_objects(ks)
    except ActionFailed as failure:
        raise Failure(str(failure)) from None
    count = f"{len(held)} object{'s' if len(held) > 1 else ''}"
    echo(f"Kustomization {ks.key} is waiting to delete {count}:")
    echo("\n".join(f"  {click.style(one_line(name), fg='red')}" for name in sorted(map(str, held))))
    if dry_run:
        return
    if not yes and sys.stdin.isatty():
        click.confirm(f"Keep {count}, no longer tracked?" if keep else f"Delete {count}?", abort=True)

    async def approve_held(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)
        await runs.for_each([ks], lambda ks: approve(runs, ks, held, keep=keep))

    target.run(approve_held)
