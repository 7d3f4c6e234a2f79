"""`kustos/plan`: what a suspended Kustomization would do at the source's revision."""

from collections import Counter
from dataclasses import dataclass

from kustos.api.errors import ApplyFailed, ReconcileError
from kustos.apply.change import Action
from kustos.apply.plan import Plan, plan
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.model import Outcome, ReconcileRequest, Suspended, Waiting
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.reconciler.policy import Policy
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.settings import Settings
from kustos.kube.errors import KubeError
from kustos.prune.decision import PruneDecision


@dataclass(frozen=True)
class Planner:
    source: SourcePhase
    render: RenderPhase
    prune: PrunePhase
    clusters: Clusters
    settings: Settings

    async def plan(self, request: ReconcileRequest, policy: Policy, report: Reporter) -> Outcome:
        """Dry-runs the revision and asks for the prune decision. It waits for no gate, and changes nothing."""
        try:
            return await self._plan(request, policy, report)
        except (ReconcileError, KubeError) as error:
            return Suspended(error=error)

    async def _plan(self, request: ReconcileRequest, policy: Policy, report: Reporter) -> Outcome:
        ks, revision = request.kustomization, await self.source.resolve(request)
        report.resolved(revision)
        desired = await self.render.build(request, revision)
        if isinstance(desired, Waiting):
            return desired
        report.rendered(desired)
        async with self.clusters.connect(ks, request.work) as cluster:
            for transform in policy.transforms:
                desired = await transform(desired, cluster)
            planned = await plan(cluster.client, desired.objects, self.settings.apply_options(ks, desired.masker))
            gathered, decision = await self.prune.inspect(request, cluster, revision, planned.listed)
        if errors := sorted([*planned.errors, *(each.message for each in gathered.stale.unreadable.values())]):
            raise ApplyFailed("\n".join([f"Revision {revision.name} would fail:", *errors]))
        return Suspended(_describe(revision.name, planned, decision))


def _describe(revision: str, planned: Plan, decision: PruneDecision) -> str:
    deletions = [each.ref for each in decision.eventually_deleted]
    counts = Counter(each.change.action for each in planned.changes)
    headline = (
        f"Plan for revision {revision}: {counts[Action.CREATED]} to create, "
        f"{counts[Action.CONFIGURED] + counts[Action.RECREATED]} to change, {len(deletions)} to prune"
    )
    if decision.awaiting_approval:
        headline += f"; the prune would be held, since {decision.held_because}"
    return "\n".join(
        [
            headline,
            *(f"{ref} would be deleted" for ref in deletions),
            *(f"{ref} would be kept: {reason}" for ref, reason in decision.held_back.items()),
            *(f"{each.change.ref} would be {each.change.action}" for each in planned.changes),
        ]
    )
