"""The path of a commit: source, gates, render, apply, prune, health."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactError, HealthCheckFailed, ReconcileError
from kustos.api.masking import Masker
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
    SourceRevision,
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
from kustos.controller.slots import ApplyMode, Fallback
from kustos.kube.errors import KubeError
from kustos.scheduler import Requeue

# A health wait keeps a deferred deletion waiting no longer than this.
LONGEST_HEALTH_STRETCH = 20.0
# For a gate that would otherwise watch for the end of its wait.
RECHECK = Requeue(30.0)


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
        if policy.override:
            report.attempting()
            return await self.sync(request, policy, await policy.override(request, report), report)
        fallback = policy.fallback
        try:
            revision = await self.source.resolve(request)
        except ArtifactError as error:
            if fallback and fallback.is_needed_meanwhile(None, report.changes.log):
                return await self._fall_back(request, policy, fallback, None, Failed(error), report)
            raise
        report.resolved(revision)
        found, log = await self._build_if_allowed(request, policy, revision, report), report.changes.log
        if isinstance(found, DesiredState):
            if fallback and fallback.replaces(request, found, log):
                return await self._fall_back(request, policy, fallback, revision, found, report)
            return await self.sync(request, policy, found, report)
        if fallback and fallback.is_needed_meanwhile(revision, log):
            return await self._fall_back(request, policy, fallback, revision, found, report)
        return found

    async def _build_if_allowed(
        self, request: ReconcileRequest, policy: Policy, revision: SourceRevision, report: Reporter
    ) -> DesiredState | Waiting | Failed:
        try:
            for gate in policy.gates:
                if waiting := await gate(request, revision):
                    return waiting
            report.attempting()
            async with report.showing_if_slow():
                return await self.render.build(request, revision)
        except ReconcileError as error:
            return Failed(error)

    async def sync(self, request: ReconcileRequest, policy: Policy, desired: DesiredState, report: Reporter) -> Outcome:
        """Brings the cluster to one render, be it the source's or a kept revision's, and notes that in the log."""
        report.rendered(desired)
        async with self.clusters.connect(request.kustomization, request.work) as cluster:
            for transform in policy.transforms:
                desired = await transform(desired, cluster)
                report.rendered(desired)
            report.changes.begin(desired)
            for observer in policy.observers:
                await observer(request, desired, report)
            report.changes.trim(policy.revisions_to_keep)
            outcome = await self._converge(request, policy, cluster, desired, report)
        report.changes.end(outcome)
        report.changes.trim(policy.revisions_to_keep)
        for sink in policy.sinks:
            outcome = await sink(request, desired, outcome, report)
        return outcome

    async def _fall_back(
        self,
        request: ReconcileRequest,
        policy: Policy,
        fallback: Fallback,
        revision: SourceRevision | None,
        instead_of: DesiredState | Waiting | Failed,
        report: Reporter,
    ) -> Outcome:
        """Applies the fallback's objects in place of a render or its lack. The outcome is still about `revision`."""
        report.attempting()
        rejected = instead_of if isinstance(instead_of, DesiredState) else None
        # The live objects may still hold the secrets of the render that failed.
        masker, warnings = (rejected.masker, rejected.warnings) if rejected else (Masker(), ())
        try:
            earlier = await fallback.build(request, revision)
            masker |= earlier.masker
            outcome = await self.sync(request, policy, replace(earlier, masker=masker, warnings=warnings), report)
        except (ReconcileError, KubeError) as error:
            report.changes.end(outcome := Failed(error))
        if revision:
            report.resolved(revision)
        outcome = fallback.conclude(outcome, report.changes.log)
        if isinstance(instead_of, DesiredState):
            report.rendered(replace(instead_of, masker=masker))
        elif not fallback.is_needed_meanwhile(revision, report.changes.log):
            return instead_of
        elif isinstance(outcome, Failed) and isinstance(instead_of, Waiting):
            # The wait must still end on time, for a revision that may be the fix.
            return replace(outcome, again=RECHECK if instead_of.until else instead_of.requeue)
        return outcome

    async def _converge(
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
            return Succeeded(changes, pruned, self.apply.resumption.seal(request, cluster, desired, changes))
        pause_after, began = math.inf, report.elapsed
        if pruned.decision.defer:
            pause_after = min(follow_up(request.state.retry.deferrals, pruned), LONGEST_HEALTH_STRETCH)
        health = await self.health.wait(
            request, cluster, desired, changes, policy.health_rules, targets, report, pause_after=pause_after
        )
        pruned = replace(pruned, expires_in=max(pruned.expires_in - (report.elapsed - began), 0))
        if isinstance(health, Waiting):
            return replace(health, pruned=pruned)
        report.checked_health(health)
        if health.problem:
            message = f"health check failed after {format_duration(health.seconds)}: {health.problem}"
            return Failed(HealthCheckFailed(message, inconclusive=health.inconclusive), pruned)
        return Succeeded(changes, pruned, self.apply.resumption.seal(request, cluster, desired, changes))

    def _conflicting_owners(
        self, request: ReconcileRequest, cluster: ClusterConnection, changes: ChangeSet
    ) -> list[str]:
        """Names the objects that another Kustomization applies too, as opposed to those that it is letting go of."""
        return [
            f"{change.ref} is applied by both Kustomization {request.key} and Kustomization {other.key}"
            for change in changes.entries
            if change.action is not Action.SKIPPED
            for other in self.peers.kustomizations.claimants_of(cluster.name, change.ref.id)
            if other.metadata.uid != request.state.uid and self.peers.keeps_applying(other, change.ref)
        ]
