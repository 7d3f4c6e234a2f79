"""The path of a commit: source, gates, render, apply, prune, health."""

import math
from dataclasses import dataclass, replace

from kustos.api.duration import format_duration
from kustos.api.errors import HealthCheckFailed
from kustos.api.names import Reason
from kustos.apply.change import Action
from kustos.controller.cache.peers import Peers
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.controller.model import (
    ChangeSet,
    DesiredState,
    Failed,
    Outcome,
    Pruned,
    ReconcileRequest,
    Succeeded,
    Waiting,
)
from kustos.controller.phases.apply import ApplyPhase
from kustos.controller.phases.health import HealthPhase
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.phases.termination import TerminationPhase
from kustos.controller.reconciler.policy import Policy
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.reporting.retry import follow_up
from kustos.controller.slots import ApplyMode

# A health wait keeps a deferred deletion waiting no longer than this.
LONGEST_HEALTH_STRETCH = 20.0


@dataclass(frozen=True)
class Reconciler:
    source: SourcePhase
    render: RenderPhase
    apply: ApplyPhase
    prune: PrunePhase
    termination: TerminationPhase
    health: HealthPhase
    clusters: Clusters
    peers: Peers

    async def reconcile(self, request: ReconcileRequest, policy: Policy, report: Reporter) -> Outcome:
        """Brings the cluster to the source's revision. Only `report` writes status and Events."""
        revision = await self.source.resolve(request)
        report.resolved(revision)
        for gate in policy.gates:
            if waiting := await gate(request, revision):
                return waiting

        report.attempting()
        async with report.showing_if_slow():
            desired = await self.render.build(request, revision)
        if isinstance(desired, Waiting):
            return desired
        report.rendered(desired)
        async with self.clusters.connect(request.kustomization, request.work) as cluster:
            for transform in policy.transforms:
                desired = await transform(desired, cluster)
                report.rendered(desired)
            return await self.sync(request, policy, cluster, desired, report)

    async def sync(
        self,
        request: ReconcileRequest,
        policy: Policy,
        cluster: ClusterConnection,
        desired: DesiredState,
        report: Reporter,
    ) -> Outcome:
        """Applies, prunes, and then waits for health."""
        async with request.state.writing:
            only_look = policy.drift.before_apply(request, cluster, desired) is ApplyMode.ONLY_LOOK
            write_ahead = None if only_look else report.write_ahead
            changes = await self.apply.run(request, cluster, desired, policy.health_rules, write_ahead)
            report.applied(changes)
            policy.drift.after_apply(request, changes, report)
            if changes.error:
                return Failed(changes.error)
            pruned = None
            if changes.complete:
                report.warn(Reason.OWNERSHIP_CONFLICT, self._conflicting_owners(request, cluster, changes))
                pruned = await self.prune.run(request, cluster, desired, changes.listed, report)
                report.pruned(pruned)
        report.only_waits()
        if pruned and pruned.error:
            return Failed(pruned.error, pruned)
        if not only_look and (waiting := self.termination.wait_for(request, changes, pruned)):
            return waiting
        assert pruned
        return await self._check_health(request, policy, cluster, desired, changes, pruned, report)

    async def _check_health(
        self,
        request: ReconcileRequest,
        policy: Policy,
        cluster: ClusterConnection,
        desired: DesiredState,
        changes: ChangeSet,
        pruned: Pruned,
        report: Reporter,
    ) -> Outcome:
        targets = await self.health.targets(request, cluster, changes, policy.health_selectors)
        if not targets:
            report.checked_health(None)
            return Succeeded(changes, pruned, self.apply.resumption.seal(request, desired, changes))
        pause_after = math.inf
        if pruned.decision.defer:
            pause_after = min(follow_up(request.state.retry.deferrals, pruned), LONGEST_HEALTH_STRETCH)
        health = await self.health.wait(
            request, cluster, desired, changes, policy.health_rules, targets, report, pause_after=pause_after
        )
        if isinstance(health, Waiting):
            return replace(health, pruned=pruned)
        report.checked_health(health)
        if health.problem:
            message = f"health check failed after {format_duration(health.seconds)}: {health.problem}"
            return Failed(HealthCheckFailed(message), pruned)
        return Succeeded(changes, pruned, self.apply.resumption.seal(request, desired, changes))

    def _conflicting_owners(
        self, request: ReconcileRequest, cluster: ClusterConnection, changes: ChangeSet
    ) -> list[str]:
        """Names the objects that another Kustomization applies too, as opposed to those that it is letting go of."""
        return [
            f"{change.ref} is applied by both Kustomization {request.key} and Kustomization {other.key}"
            for change in changes.entries
            if change.action is not Action.SKIPPED
            for other in self.peers.kustomizations.claimants_of(cluster.name, change.ref.id)
            if other.key != request.key and self.peers.keeps_applying(other, change.ref)
        ]
