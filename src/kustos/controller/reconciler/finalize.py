"""The reconciliation of a deleted Kustomization: it deletes its objects, and then lets go of its finalizer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from kustos.api.errors import ReconcileError
from kustos.api.extensions import PROTECT, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.names import FINALIZER, READY, RECONCILING, Reason
from kustos.api.prune_record import Cause, deferred_entries
from kustos.api.refs import describe_entry
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.state import Wait
from kustos.controller.cache.wakeups import WakeOn
from kustos.controller.extensions.wait_for import RequireKinds
from kustos.controller.inputs.clusters import ClusterConnection, Clusters
from kustos.controller.model import Failed, Finalized, Outcome, Pruned, ReconcileRequest, Waiting
from kustos.controller.phases.dependencies import cycle_through
from kustos.controller.phases.prune import PrunePhase
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.reporting.retry import follow_up
from kustos.controller.waiting.health_waiter import Waiters
from kustos.prune.children import has_failed, keeps_a_container_of
from kustos.prune.decision import Patience
from kustos.prune.execute import relabel
from kustos.prune.facts import Candidate
from kustos.scheduler import Priority, Requeue

# Deletions that belong together arrive one by one.
STRAGGLER_WAIT = 2.0
# For a parent that is still pruning, or for a Kustomization that is not at work on what this one leaves.
BRIEF_WAIT = 15.0
# For a kubeconfig that is being replaced.
KUBECONFIG_WAIT = 20.0

_KEPT_FOR_OTHERS = (Cause.TRANSFERRING, Cause.HAS_CONTENTS)


@dataclass(frozen=True)
class Finalizer:
    prune: PrunePhase
    clusters: Clusters
    peers: Peers
    waiters: Waiters
    default_account: str

    async def finalize(self, request: ReconcileRequest, report: Reporter) -> Outcome:
        """Deletes what nobody else wants. What is not known yet delays it, and is never a reason to leave."""
        ks = request.kustomization
        if FINALIZER not in ks.metadata.finalizers or not (ks.deletes_on_finalization and ks.status.entries):
            return Finalized()
        deadlines = request.state.deadlines
        if waiting := self._wait_for_dependants(ks, deadlines.waited(Wait.FINALIZATION)):
            return waiting
        if problem := await self.clusters.missing_account(ks):
            return _abandon(ks, problem, report)
        if problem := await self.clusters.missing_kubeconfig(ks):
            if (remaining := KUBECONFIG_WAIT - deadlines.waited(Wait.KUBECONFIG)) <= 0:
                return _abandon(ks, problem, report)
            return Failed(ReconcileError(problem), again=Requeue(remaining, Priority.CHANGE))
        deadlines.clear(Wait.KUBECONFIG)

        async with self.clusters.connect(ks, request.work) as cluster:
            await RequireKinds(extensions_of(ks).protect, PROTECT).check_inventory(ks, cluster)
            async with request.state.writing:
                pruned = await self.prune.run(request, cluster, None, {}, report)
            report.pruned(pruned)
            # They are waited for at the end, since one may not be able to go before a deferral has ended.
            awaited = _awaited(ks, pruned)
            report.inventory.add(_entries(ks, awaited))
            if pruned.error:
                return Failed(pruned.error, pruned)
            if (remaining := self._patience_left(request, pruned)) > 0:
                _withdraw_failure(ks, report)
                await report.save()
                delay = min(remaining, follow_up(request.state.retry.deferrals, pruned))
                return Waiting(Requeue(delay, Priority.CHANGE), pruned=pruned)
            await self._leave(cluster, pruned, report)
            rights = [each for each, why in pruned.decision.defer.items() if why.cause is Cause.OWN_RIGHTS]
            if awaited:
                if rights:
                    await _track_only(ks, [*awaited, *rights], report)
                await self._wait_for_termination(request, cluster, awaited, report)
        if not rights:
            return Finalized()
        # The next reconciliation finds nothing else, and decides about these on fresh facts.
        await _track_only(ks, rights, report)
        return Waiting(Requeue(0, Priority.CHANGE))

    def _wait_for_dependants(self, ks: Kustomization, waited: float) -> Waiting | None:
        """Lets the Kustomizations that depend on this one, and are deleted with it, delete their objects first."""
        kustomizations = self.peers.kustomizations
        dependants = [each for each in kustomizations.dependants_of(ks.key) if not _has_done_its_part(each)]
        if waited >= BRIEF_WAIT:
            # Any tenant can write `dependsOn`, and must not be able to hold up another's deletion that way.
            dependants = [each for each in dependants if not self._is_of_another_tenant(each, ks)]
            # One that waits for these objects in turn would otherwise give up its Namespace in the end.
            dependants = [each for each in dependants if not (_only_keeps(each) and keeps_a_container_of(each, ks))]
        if not dependants or waited >= ks.timeout or cycle_through(kustomizations, ks.key):
            return None
        wake_on = WakeOn({each.key: each for each in dependants}, any_change=True)
        deleted = sorted(str(each.key) for each in dependants if each.is_deleting)
        if deleted and waited >= BRIEF_WAIT:
            message = (
                f"Its objects are not pruned yet: Kustomization {deleted[0]} depends on it, and is being deleted too."
                " This ends when that one has deleted its own objects, or after spec.timeout."
            )
            requeue = Requeue(ks.timeout - waited, Priority.CHANGE)
            return Waiting(requeue, Reason.PRUNE_DEFERRED, message, wake_on=wake_on)
        if deleted:
            delay = min(ks.timeout, BRIEF_WAIT) - waited
        elif waited < STRAGGLER_WAIT or (waited < BRIEF_WAIT and self.peers.has_busy_ancestor(ks)):
            delay = STRAGGLER_WAIT
        else:
            return None
        return Waiting(Requeue(delay, Priority.CHANGE), wake_on=wake_on)

    def _is_of_another_tenant(self, dependant: Kustomization, ks: Kustomization) -> bool:
        return dependant.key.namespace != ks.key.namespace and bool(dependant.account(self.default_account))

    async def _wait_for_termination(
        self, request: ReconcileRequest, cluster: ClusterConnection, awaited: Iterable[Candidate], report: Reporter
    ) -> None:
        report.only_waits()
        deleted = {each.ref: each.resource.version for each in awaited if each.resource}
        if lingering := await self.waiters.until_gone(request, cluster, deleted, request.kustomization.timeout):
            report.alert(
                Reason.PRUNE_FAILED, f"failed to wait for resources termination: {', '.join(map(str, lingering))}"
            )

    def _patience_left(self, request: ReconcileRequest, pruned: Pruned) -> float:
        """Returns for how much longer the deferred deletions are worth waiting for."""
        patience = max((each.patience for each in pruned.deferred.values()), default=Patience.NONE)
        seconds = {
            Patience.BRIEF: BRIEF_WAIT,
            Patience.TIMEOUT: request.kustomization.timeout,
            Patience.UNLIMITED: math.inf,
        }
        if patience not in seconds or patience is Patience.UNLIMITED:
            return seconds.get(patience, 0)
        return seconds[patience] - request.state.deadlines.waited(Wait.DEFERRALS, patience)

    async def _leave(self, cluster: ClusterConnection, pruned: Pruned, report: Reporter) -> None:
        """Names what stays. An object that its new owner tracks already gets that owner's labels."""
        for candidate, why in pruned.decision.defer.items():
            trackers = {each.key for each in self.peers.kustomizations.claimants_of(cluster.name, candidate.ref.id)}
            owner = next((each.key for each in why.waiting_on if each.key in trackers), None)
            if owner and why.cause is Cause.TRANSFERRING:
                await relabel(await report.write_ahead(cluster.client, {}), candidate, owner)
        left = {each: why for each, why in pruned.decision.defer.items() if why.cause is not Cause.OWN_RIGHTS}
        lines = [f"{each.ref} is left in place: {why.reason}" for each, why in left.items()]
        if lines:
            report.warn(Reason.PRUNE_REFUSED, lines)


def _has_done_its_part(dependant: Kustomization) -> bool:
    """Whether a dependant is gone, or has nothing left but objects that it is keeping for someone else."""
    if FINALIZER not in dependant.metadata.finalizers:
        return True
    kept = [each for each in deferred_entries(dependant).values() if each.cause in _KEPT_FOR_OTHERS]
    return dependant.is_deleting and len(kept) == len(dependant.status.entries)


def _only_keeps(ks: Kustomization) -> bool:
    """Whether a Kustomization is deleted, and defers nothing but its own rights and what it keeps for someone else."""
    causes = {each.cause for each in deferred_entries(ks).values()}
    return ks.is_deleting and causes <= {*_KEPT_FOR_OTHERS, Cause.OWN_RIGHTS}


def _awaited(ks: Kustomization, pruned: Pruned) -> list[Candidate]:
    """Returns the deleted objects whose end is waited for. Once its own rights are gone, it could not see theirs."""
    is_patient = ks.spec.deletion_policy == "WaitForTermination"
    return [each for each in pruned.deleted if is_patient and each.ref not in pruned.own_rights]


def _entries(ks: Kustomization, objects: Iterable[Candidate]) -> dict[str, str]:
    versions = ks.status.versions
    return {each.entry: versions[each.entry] for each in objects}


async def _track_only(ks: Kustomization, objects: Iterable[Candidate], report: Reporter) -> None:
    report.inventory.reset(_entries(ks, objects))
    _withdraw_failure(ks, report)
    await report.save()


def _withdraw_failure(ks: Kustomization, report: Reporter) -> None:
    """Takes an earlier attempt's failure out of status, or a parent would give up on a child that merely waits."""
    if has_failed(ks):
        report.remove_conditions(RECONCILING)
        report.condition(READY, False, Reason.PRUNE_DEFERRED, "Some of its objects are not pruned yet")


def _abandon(ks: Kustomization, cause: str, report: Reporter) -> Finalized:
    report.alert(
        Reason.PRUNE_FAILED, "\n".join([f"unable to prune objects: {cause}", *map(describe_entry, ks.status.versions)])
    )
    return Finalized()
