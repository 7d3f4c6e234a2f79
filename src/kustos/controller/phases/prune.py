"""Prunes what the inventory has and the render has not: gathers the facts, decides, and carries the decision out."""

import contextlib
import math
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, replace

import msgspec

from kustos.api.errors import ApprovalRequired
from kustos.api.extensions import APPROVE_PRUNE
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.objects import owner_of
from kustos.api.prune_record import Cause, PruneRecord, approval_message, prune_record
from kustos.api.refs import ObjectRef
from kustos.api.tracing import traced
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.wakeups import WakeOn
from kustos.controller.claims.lookahead import ClaimLookahead
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import DesiredState, Pruned, ReconcileRequest, SourceRevision
from kustos.controller.reporting.reporter import QUIET_DEFERRALS, Reporter
from kustos.kube.errors import KubeError
from kustos.prune.aftermath import deferred_by_entry, next_baseline, next_record
from kustos.prune.children import patience_for
from kustos.prune.decision import Defer, PruneDecision
from kustos.prune.execute import Deletions, delete, opt_out, relabel
from kustos.prune.failures import as_error
from kustos.prune.gather import FactFinder, Gathered, baseline_of
from kustos.prune.outlook import Outlook
from kustos.prune.rules import decide
from kustos.scheduler import Priority, Scheduler, WorkItem

RELEASE_AFTER = 0.5


@dataclass(frozen=True)
class _WithoutWorker:
    """Lets a reconciliation give up its worker while the look-ahead renders other Kustomizations."""

    lookahead: ClaimLookahead
    work: WorkItem

    @traced("look-ahead")
    async def outlook(self, ks: Kustomization, refs: Collection[ObjectRef], powerless: Set[Key]) -> Outlook:
        async with self.work.release_worker(after=RELEASE_AFTER, peer=("look-ahead", ks.source_key)):
            return await self.lookahead.outlook(ks, refs, powerless)


class PrunePhase:
    def __init__(self, finder: FactFinder, lookahead: ClaimLookahead, peers: Peers, scheduler: Scheduler) -> None:
        self._finder = finder
        self._lookahead = lookahead
        self._peers = peers
        self._scheduler = scheduler

    async def inspect(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        revision: SourceRevision | None,
        listed: Mapping[ObjectRef, str],
    ) -> tuple[Gathered, PruneDecision]:
        """Returns the facts and the decision, and changes nothing. A deleted Kustomization has no revision."""
        ks, deadlines = request.kustomization, request.state.deadlines
        gathered = await self._finder.gather(
            ks,
            cluster.client,
            _WithoutWorker(self._lookahead, request.work),
            listed,
            artifact=(revision.in_place_of or revision.artifact) if revision else None,
            kept=revision.kept if revision else "",
            waited=deadlines.waited_for_children(),
        )
        deadlines.wait_for_children(each.metadata.uid for each in gathered.leaving if patience_for(each) < math.inf)
        decision = decide(gathered.facts)
        if _is_held_on_its_way_out(ks, decision) and (successor := await self._lookahead.successor_lists(ks)):
            # The commit that deleted it has been reverted.
            gathered = replace(gathered, facts=replace(gathered.facts, successor_lists=successor))
            decision = decide(gathered.facts)
        return gathered, decision

    @traced("prune")
    async def run(
        self,
        request: ReconcileRequest,
        cluster: ClusterConnection,
        desired: DesiredState | None,
        listed: Mapping[ObjectRef, str],
        report: Reporter,
    ) -> Pruned:
        """Deletes what may be deleted. The inventory that it leaves has `listed`, and whatever is still to go."""
        ks, revision = request.kustomization, desired.revision if desired else None
        position, masker = revision.position if revision else None, request.state.secrets.masker(ks)
        gathered, decision = await self.inspect(request, cluster, revision, listed)
        facts, record = gathered.facts, prune_record(ks)
        wake_on = self._wake_on(ks, decision)
        approval = ks.metadata.annotation(APPROVE_PRUNE)
        if approval and not facts.claims.unknown:
            await report.spend(APPROVE_PRUNE, approval)  # Before it is used, and also one that fits nothing.

        if kept := [each for each, why in decision.release.items() if why.mark]:
            await opt_out(await report.write_ahead(cluster.client, {}), kept, self._finder.options.concurrency)

        deletions = Deletions(decision.delete)
        if any(not each.terminating for each in decision.delete):
            # The objects are still to be judged by the old position, should this reconciliation end here.
            report.inventory.decided(next_record(record, gathered, deferred_by_entry(gathered, decision, {}), None))
            writer = await report.write_ahead(cluster.client, {})
            deletions = await delete(writer, decision.delete, facts, masker, self._finder.options.concurrency)

        deferred = deferred_by_entry(gathered, decision, deletions.failures)
        versions = ks.status.versions if deferred else {}
        inventory = {ref.id: version for ref, version in listed.items()} | {each: versions[each] for each in deferred}
        record = self._with_baseline(
            ks, next_record(record, gathered, deferred, position), deferred, deletions, inventory
        )
        await self._hand_over(request, cluster, decision, report)
        self._nudge_new_owners(request, decision)
        if any(not each.terminating for each in deletions.deleted):
            self._nudge_failing_children(gathered)
        return Pruned(
            decision,
            inventory,
            record,
            deletions.deleted,
            deferred,
            frozenset(each.entry for each, why in decision.defer.items() if self._is_routine(why)),
            _warnings(gathered, decision),
            wake_on,
            _error(ks, gathered, decision, deletions),
            _patience_left(gathered, request.state.deadlines.waited_for_children()),
            facts.own_rights,
        )

    def _with_baseline(
        self,
        ks: Kustomization,
        record: PruneRecord,
        deferred: Mapping[str, Defer],
        deletions: Deletions,
        inventory: Collection[str],
    ) -> PruneRecord:
        limit, baseline = self._finder.options.limit_for(ks), 0
        if limit and limit.percent:
            baseline = next_baseline(
                baseline_of(ks, record), deferred, deleted=len(deletions.deleted), size=len(inventory)
            )
        return msgspec.structs.replace(record, baseline=baseline)

    def _wake_on(self, ks: Kustomization, decision: PruneDecision) -> WakeOn | None:
        kustomizations = self._peers.kustomizations
        keys: set[Key] = {other.key for why in decision.defer.values() for other in why.waiting_on}
        if _is_held_on_its_way_out(ks, decision) and (parent := owner_of(ks.metadata.labels)):
            keys.add(parent)
        return WakeOn({key: kustomizations.get(key) for key in sorted(keys)}) if keys else None

    async def _hand_over(
        self, request: ReconcileRequest, cluster: ClusterConnection, decision: PruneDecision, report: Reporter
    ) -> None:
        """Gives an object the labels of a new owner that tracks it and has not written it, as with `IfNotPresent`."""
        if not request.state.retry.deferrals:
            return  # The new owner is nudged first.
        writer = None
        for candidate, why in decision.defer.items():
            if why.cause is Cause.TRANSFERRING and (owner := why.waiting_on[0]).tracks and self._is_idle(owner.key):
                writer = writer or await report.write_ahead(cluster.client, {})
                with contextlib.suppress(KubeError):  # It stays deferred.
                    await relabel(writer, candidate, owner.key)

    def _is_idle(self, key: Key) -> bool:
        ks = self._peers.kustomizations.get(key)
        return ks is not None and ks.is_ready and not ks.spec.suspend and not self._peers.is_busy(ks)

    def _nudge_new_owners(self, request: ReconcileRequest, decision: PruneDecision) -> None:
        """Triggers each new owner that is idle, since only its reconciliation puts its labels on the object.

        A deleted Kustomization also triggers one that is failing or waiting, which then takes the inventory entry.
        """
        owners = [why.waiting_on[0] for why in decision.defer.values() if why.cause is Cause.TRANSFERRING]
        # Those that are neither suspended nor track the object already.
        awaited = {each.key for each in owners if each.active and request.kustomization.is_deleting}
        for key in sorted({each.key for each in owners}):
            idle = self._is_idle(key) and request.state.retry.deferrals < QUIET_DEFERRALS
            if self._peers.is_in_shard(key) and (idle or (key in awaited and not self._scheduler.is_due(key))):
                self._scheduler.trigger(key, Priority.CHANGE, "ownership transfer")

    def _nudge_failing_children(self, gathered: Gathered) -> None:
        """Has each child that is between two retries look whether its account or kubeconfig has gone."""
        for child in gathered.leaving:
            if patience_for(child) < math.inf and self._peers.is_in_shard(child.key):
                self._scheduler.trigger(child.key, Priority.CHANGE, "its parent has pruned")

    def _is_routine(self, why: Defer) -> bool:
        """Whether work that is under way is going to end a deferral."""
        if why.cause in (Cause.TRANSFERRING, Cause.CLAIMS_UNKNOWN) or why.cause.only_orders:
            return True
        others = (self._peers.kustomizations.get(each.key) for each in why.waiting_on)
        return any(each is None or self._peers.is_busy(each) for each in others)


def _patience_left(gathered: Gathered, waited: Mapping[str, float]) -> float:
    """Returns the seconds until the wait for a failing child is over."""
    needy = {each.key for others in gathered.facts.needed_by.values() for each in others}
    left = (patience_for(each) - waited.get(each.metadata.uid, 0) for each in gathered.leaving if each.key in needy)
    return max(min(left, default=math.inf), 0)


def _is_held_on_its_way_out(ks: Kustomization, decision: PruneDecision) -> bool:
    """Whether a deleted Kustomization waits for a person, who may well answer by reverting the commit."""
    if not ks.is_deleting:
        return False
    # The revert may have mended the sibling too, so an earlier doubt counts as well.
    causes = {why.cause for why in decision.defer.values()} | {each.cause for each in prune_record(ks).deferrals}
    return bool(decision.awaiting_approval) or Cause.SIBLING_BROKEN in causes


def _warnings(gathered: Gathered, decision: PruneDecision) -> list[str]:
    given_up = {each.ref: why.reason for each, why in decision.release.items() if why.warn}
    given_up |= dict.fromkeys(gathered.stale.lost_namespace, "its namespace is gone")
    return [f"{ref} is not deleted, and is no longer tracked: {reason}" for ref, reason in given_up.items()]


def _error(ks: Kustomization, gathered: Gathered, decision: PruneDecision, deletions: Deletions) -> Exception | None:
    unreadable = gathered.stale.unreadable
    if decision.awaiting_approval:
        refs = [each.ref for each in decision.awaiting_approval]
        return ApprovalRequired(approval_message(ks, refs, decision.out_of, decision.held_because, len(unreadable)))
    return as_error([*unreadable.values(), *deletions.failures.values()])
