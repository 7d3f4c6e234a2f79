"""Prunes what the inventory has and the render has not, as far as holds and the prune limit allow."""

from collections.abc import Sequence
from typing import NamedTuple

import structlog

from kustos.api.errors import PruneFailed
from kustos.api.extensions import APPROVE_PRUNE, PruneLimit
from kustos.api.held_prune import approval_token, held_message, held_out_of
from kustos.api.names import Reason
from kustos.api.refs import NAMESPACE_KIND, ObjectRef
from kustos.apply.prune import Candidate, Pruner
from kustos.apply.step import Step
from kustos.controller.catalog import LOCAL
from kustos.controller.holds import Hold, find_holds
from kustos.controller.run import Run
from kustos.controller.targets import Target
from kustos.scheduler import Priority

# A hold by someone who is still at work is reported only if it outlasts this many runs.
QUIET_DEFERRALS = 4

_log = structlog.get_logger()


class PruneHeld(PruneFailed):
    """Waits for a person, so no early retry helps."""


class Pruned(NamedTuple):
    deleted: list[Candidate]
    holds: dict[ObjectRef, Hold]


async def prune(run: Run, target: Target, steps: Sequence[Step], *, enabled: bool) -> Pruned:
    """Leaves in the draft inventory what `steps` apply, and whatever is still to be deleted."""
    wanted = {step.ref.id: step.desired.version for step in steps}
    inventory = run.status.inventory
    stale = {entry: version for entry, version in inventory.items() if entry not in wanted} if enabled else {}

    def keep(*entries: str) -> None:
        run.status.set_inventory(wanted | {entry: stale[entry] for entry in entries})

    pruner = Pruner(target.client, run.ks.key, run.settings.concurrent_ssa)
    result = pruner.result
    candidates = await pruner.examine(stale, wanted)
    candidates = [each for each in candidates if not _is_own_namespace(run, target, each)]
    holds = await find_holds(run, candidates, [step.ref for step in steps]) if candidates else {}
    _defer(run, holds)
    deferred = [each.id for each in candidates if each.ref in holds]
    doomed = [each for each in candidates if each.ref not in holds]
    # Those that need approval come last in the inventory. One that is going anyway needs none.
    doomed.sort(key=lambda each: not each.terminating)
    try:
        await _enforce_limit(run, [each for each in doomed if not each.terminating], len(result.failures))
    except PruneHeld:
        keep(*result.failures, *deferred, *(each.id for each in doomed))
        raise

    if doomed:
        if not run.ks.metadata.deletion_timestamp:
            await run.begin_mutation()
        # This very run may have applied a new spec to its own Kustomization.
        run.require_current_spec()
        await pruner.delete(doomed)
    keep(*result.failures, *deferred)
    for ref, reason in result.released.items():
        _log.info(run.masker.mask(f"{ref} is not pruned: {reason}"))
    if lines := "\n".join(f"{each.ref} deleted" for each in result.deleted):
        _log.info(run.masker.mask(f"garbage collection completed: {lines}"))
        run.event(Reason.PROGRESSING, lines)
    if result.failures:
        messages, causes = zip(*sorted(result.failures.values(), key=lambda each: each[0]), strict=True)
        raise PruneFailed("delete failed, errors: " + "\n".join(messages)) from causes[0]
    size = len(wanted) + len(deferred)
    run.memo.settled_size = min(run.memo.settled_size or size, size) if holds else size
    return Pruned(result.deleted, holds)


def _is_own_namespace(run: Run, target: Target, candidate: Candidate) -> bool:
    ref = candidate.ref
    own = target.cluster == LOCAL and ref.group_kind == NAMESPACE_KIND and ref.name == run.settings.runtime_namespace
    if own:
        run.warn(Reason.PRUNE_REFUSED, [f"{ref} is kept and no longer tracked: the controller itself runs there"])
    return own


def _defer(run: Run, holds: dict[ObjectRef, Hold]) -> None:
    services, memo = run.services, run.memo
    memo.deferrals = memo.deferrals + 1 if holds else 0
    memo.held_for = {ref: hold.blocker or memo.held_for.get(ref) for ref, hold in holds.items()}
    blockers = {hold.blocker: services.catalog.get(hold.blocker) for hold in holds.values() if hold.blocker}
    busy = {key for key, other in blockers.items() if other is None or services.is_busy(other)}
    if blockers:
        services.wakeups.wait(run.ks.key, blockers, Priority.CHANGE)
    heirs = {hold.blocker for hold in holds.values() if hold.is_handover}
    for key, other in blockers.items():
        # An idle heir puts its labels on the object only by running.
        idle = other and other.is_ready and key not in busy and key in services.memos
        if idle and key in heirs and memo.deferrals <= QUIET_DEFERRALS:
            services.scheduler.trigger(key, Priority.CHANGE)
    lasting = memo.deferrals > QUIET_DEFERRALS
    lines = {ref: f"{ref} is not pruned yet: {hold.reason}" for ref, hold in holds.items()}
    if memo.deferrals == 1:
        _log.info(run.masker.mask("\n".join(lines.values())))
    routine = {ref for ref, hold in holds.items() if hold.is_handover or hold.is_passing or hold.blocker in busy}
    worrying = [lines[ref] for ref in holds if lasting or ref not in routine]
    if worrying or not holds:
        run.warn(Reason.PRUNE_DEFERRED, worrying)


async def _enforce_limit(run: Run, doomed: list[Candidate], unread: int) -> None:
    """What could not be read counts too, or a large prune could slip through in parts."""
    ks = run.ks
    refs = [ObjectRef.parse(each.id) for each in doomed]  # As `approve` will find them in the inventory.
    approval = run.extensions.approve_prune
    if approval:
        # Spent before use, and dropped when it fits nothing, so that it can never serve twice.
        await run.status.remove_annotation(APPROVE_PRUNE, approval)
    count = len(refs) + unread
    if refs and (limit := exceeded_limit(run, count)) and approval != approval_token(ks.metadata.uid, refs):
        raise PruneHeld(held_message(ks, refs, _out_of(run, count), limit, unread))


def exceeded_limit(run: Run, deletions: int) -> PruneLimit | None:
    limit = run.extensions.prune_limit or run.settings.prune_limit
    return limit if limit and not limit.allows(deletions, _out_of(run, deletions)) else None


def _out_of(run: Run, deletions: int) -> int:
    """A share is of the inventory as it was, or a revision's own additions would dilute it."""
    return max(held_out_of(run.ks) or run.memo.settled_size or len(run.ks.status.entries), deletions)
