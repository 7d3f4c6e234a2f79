"""`kustos approve`."""

import sys
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name
from kustos.cli.cluster.request_flags import wait_options
from kustos.cli.output import Failure, echo, one_line

if TYPE_CHECKING:
    from kustos.api.kustomization import Kustomization
    from kustos.cli.cluster.session import Session


@click.command("approve")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even on a terminal.")
@click.option("--dry-run", is_flag=True, help="Only show the objects.")
@wait_options
def command(target: ConnectionFlags, name: str, yes: bool, dry_run: bool, wait: bool, timeout: float) -> None:
    """Show the deletions that a prune limit holds, and approve that exact set, once.

    On a terminal it asks first. If the set has changed by the time of the run, the prune is held again.
    """
    from kustos.api.extensions import APPROVE_PRUNE
    from kustos.api.prune_record import approval_token, awaiting_approval
    from kustos.cli.cluster.requests import Runs

    ks = target.run(lambda session: session.kustomization(name))
    held = awaiting_approval(ks)
    if not held:
        raise Failure(f"Kustomization {ks.key} holds no prune, so there is nothing to approve")
    count = f"{len(held)} object{'s' if len(held) > 1 else ''}"
    echo(f"Kustomization {ks.key} is waiting to delete {count}:")
    echo("\n".join(f"  {click.style(one_line(name), fg='red')}" for name in sorted(map(str, held))))
    if dry_run:
        return
    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete {count}?", abort=True)

    async def approve_held(session: "Session") -> None:
        # A suspended Kustomization has no run to wait for.
        runs = Runs(session, timeout if wait and not ks.spec.suspend else None)

        async def approve(ks: "Kustomization") -> str:
            try:
                result = await runs.run(
                    ks, {}, {APPROVE_PRUNE: approval_token(ks.metadata.uid, (ref.id for ref in held))}
                )
            except Failure as failure:
                raise Failure(f"approved, but {failure.message}") from None
            return f"approved, and {'goes ahead once it is resumed' if ks.spec.suspend else result}"

        await runs.for_each([ks], approve)

    target.run(approve_held)
