"""`kustos history`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.build_flags import build_options, builder_for
from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import Failure, Table, echo, echo_data, one_line

if TYPE_CHECKING:
    from kustos.actions.history import Row
    from kustos.cli.cluster.session import Session


@click.command("history")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@output_option("text", "json", "yaml")
@click.option("--diff", "revision", metavar="REV", help="Show what the change of this revision did, field by field.")
@build_options
def command(
    target: ConnectionFlags,
    name: str,
    output: str,
    revision: str | None,
    enable_helm: bool,
    plugins: dict[str, str],
    no_remote_bases: bool,
) -> None:
    """List the changes of what a Kustomization has applied, the newest first.

    A commit that changes none of its objects has no row. REV may be the start of a revision's hash.
    """
    from kustos.actions.history import diff_of, find_change, history
    from kustos.actions.runs import ActionFailed
    from kustos.diff.formats import format_changes

    async def show(session: "Session") -> None:
        ks = await session.kustomization(name)
        if revision is not None:
            try:
                with builder_for(enable_helm, plugins, no_remote_bases) as builder:
                    changes = await diff_of(session.client, ks, find_change(ks, revision), builder)
            except ActionFailed as failure:
                raise Failure(f"{ks.key}: {failure}") from None
            echo(format_changes(changes, output), nl=False)
            if not changes:
                echo("Both are built with today's spec and variables, so a change of those does not show.", err=True)
        elif output != "text":
            echo_data({"changes": await history(session.client, ks)}, output)
        elif rows := await history(session.client, ks):
            headers = ["TIME", "REVISION", "RESULT", "CREATED", "CHANGED", "DELETED", "NOTES"]
            Table(headers).print([_cells(row) for row in rows])
        else:
            echo(f"Kustomization {ks.key} has applied nothing yet.", err=True)

    target.run(show)


def _cells(row: "Row") -> list[str]:
    from kustos.diagnose.summary import short_revision

    counts = ["-" if each is None else str(each) for each in (row.created, row.changed, row.deleted)]
    notes = {"running": row.running, row.via: row.via != "source", "kept": row.kept}
    result = row.result.removeprefix("Reconciliation")
    texts = [one_line(each) for each in (row.time, short_revision(row.revision) or "-", result)]
    return [*texts, *counts, ",".join(note for note, holds in notes.items() if holds)]
