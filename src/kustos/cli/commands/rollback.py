"""`kustos rollback`."""

import sys
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.build_flags import build_options, builder_for
from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name
from kustos.cli.cluster.request_flags import wait_options
from kustos.cli.output import Failure, echo, one_line

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("rollback")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@click.option("--to", metavar="REV", help="The revision to go back to, if not that of the previous healthy change.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--dry-run", is_flag=True, help="Only show the diff.")
@wait_options
@build_options
def command(
    target: ConnectionFlags,
    name: str,
    to: str | None,
    yes: bool,
    dry_run: bool,
    wait: bool,
    timeout: float,
    enable_helm: bool,
    plugins: dict[str, str],
    no_remote_bases: bool,
) -> None:
    """Show the diff, and pin a Kustomization to its previous healthy change, until `kustos unpin`.

    It needs kept revisions. It asks first, so without a terminal it needs --yes.
    """
    from kustos.actions.pins import rollback, rollback_diff, rollback_target, rollback_warnings
    from kustos.actions.runs import ActionFailed
    from kustos.cli.cluster.requests import Runs
    from kustos.diagnose.summary import short_revision
    from kustos.diff.formats import format_changes

    ks = target.run(lambda session: session.kustomization(name))
    try:
        change = rollback_target(ks, to)
    except ActionFailed as failure:
        raise Failure(f"{ks.key}: {failure}") from None
    revision = one_line(short_revision(change.revision))
    echo(f"Going back to revision {revision}, of {one_line(change.time)}:")
    for warning in rollback_warnings(ks, change):
        echo(f"warning: {one_line(warning)}", err=True)
    try:
        with builder_for(enable_helm, plugins, no_remote_bases) as builder:
            changes = target.run(lambda session: rollback_diff(session.client, ks, change, builder))
        echo(format_changes(changes, "text"), nl=False)
    except ActionFailed as failure:
        # The controller may well be able to build what this user or this machine cannot.
        echo(f"warning: the diff cannot be shown: {one_line(str(failure))}", err=True)
    if dry_run:
        return
    if not yes:
        if not sys.stdin.isatty():
            raise Failure("nothing was changed, since there is no terminal to ask on; add --yes")
        click.confirm(f"Pin {ks.key} to {revision}?", abort=True)

    async def pin(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)
        await runs.for_each([ks], lambda ks: rollback(runs, ks, change))

    target.run(pin)
