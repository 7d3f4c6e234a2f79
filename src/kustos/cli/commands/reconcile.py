"""`kustos reconcile`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.cluster.request_flags import require_selection, selection_options, wait_options
from kustos.cli.output import Failure

if TYPE_CHECKING:
    from kustos.api.kustomization import Kustomization
    from kustos.cli.cluster.session import Session


@click.command("reconcile")
@selection_options
@cluster_options(many=True)
@click.option("--with-source", is_flag=True, help="Have the source fetched first.")
@wait_options
def command(
    target: ConnectionFlags, names: tuple[str, ...], everything: bool, with_source: bool, wait: bool, timeout: float
) -> None:
    """Run Kustomizations now, and wait for the result. Exits with 1 if a run fails."""
    require_selection(target, names, everything)
    from kustos.cli.cluster.requests import Runs
    from kustos.diagnose.advice import kustos_command
    from kustos.diagnose.summary import in_plan_mode

    async def reconcile_all(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)

        async def reconcile(ks: "Kustomization") -> str:
            if ks.spec.suspend and not in_plan_mode(ks):
                if names:
                    raise Failure(f"it is suspended; see {kustos_command('resume', ks.key)}")
                return "is suspended, and was left alone"
            if with_source:
                await runs.fetch_source(ks)
            return await runs.run(ks, {})

        await runs.for_selected(names, reconcile)

    target.run(reconcile_all)
