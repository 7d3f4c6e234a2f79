"""`kustos resume`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options
from kustos.cli.cluster.request_flags import require_selection, selection_options, wait_options
from kustos.cli.output import Failure

if TYPE_CHECKING:
    from kustos.api.kustomization import Kustomization
    from kustos.cli.cluster.session import Session


@click.command("resume")
@selection_options
@cluster_options(many=True)
@wait_options
def command(target: ConnectionFlags, names: tuple[str, ...], everything: bool, wait: bool, timeout: float) -> None:
    """Reconcile suspended Kustomizations again, and wait for the result. Exits with 1 if a run fails."""
    require_selection(target, names, everything)
    from kustos.cli.cluster.requests import Runs
    from kustos.diagnose.summary import in_plan_mode

    async def resume_all(session: "Session") -> None:
        runs = Runs(session, timeout if wait else None)

        async def resume(ks: "Kustomization") -> str:
            if not ks.spec.suspend:
                return "was not suspended"
            # Upstream's controller knows no plan mode, and would apply.
            if in_plan_mode(ks):
                if names:
                    raise Failure("it is in plan mode; to apply, remove the annotation kustos/plan first")
                return "is in plan mode, and was left alone"
            try:
                return f"resumed, and {await runs.run(ks, {'suspend': None})}"
            except Failure as failure:
                raise Failure(f"resumed, but {failure.message}") from None

        await runs.for_selected(names, resume)

    target.run(resume_all)
