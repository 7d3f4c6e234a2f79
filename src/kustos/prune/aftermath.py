"""What a prune leaves in status: the entries that stay in the inventory, and the record of why."""

from collections import defaultdict
from collections.abc import Mapping

import msgspec

from kustos.api.prune_record import Cause, Deferral, Position, PruneRecord, short_hash
from kustos.prune.decision import Defer, PruneDecision
from kustos.prune.failures import Failure
from kustos.prune.gather import Gathered

# While one of these lasts, the deletions that a revision asks for have not all met the prune limit.
_NOT_YET_COUNTED = {Cause.AWAITING_APPROVAL, Cause.UNREADABLE, Cause.CLAIMS_UNKNOWN, Cause.SIBLING_BROKEN}
_RETRIED = "a retry succeeds"


def deferred_by_entry(gathered: Gathered, decision: PruneDecision, failures: Mapping[str, Failure]) -> dict[str, Defer]:
    """Returns why each stale entry stays in the inventory. Those that await approval come last, as in format 1."""
    deferred = {
        entry: Defer(cause, reason, _RETRIED)
        for cause, reason, failed in (
            (Cause.UNREADABLE, "it could not be read", gathered.stale.unreadable),
            (Cause.DELETE_FAILED, "its deletion failed", failures),
        )
        for entry in sorted(failed)
    }
    deferred |= {each.entry: why for each, why in decision.defer.items()}
    if decision.awaiting_approval:
        ends = "`kustos approve` allows it, or the source has it again"
        held = Defer(Cause.AWAITING_APPROVAL, f"it awaits approval, since {decision.held_because}", ends)
        deferred |= {each.entry: held for each in decision.awaiting_approval}
    return deferred


def next_record(
    record: PruneRecord, gathered: Gathered, deferred: Mapping[str, Defer], position: Position | None
) -> PruneRecord:
    """Returns the record after a prune at `position`, which is None for a deleted Kustomization."""
    earlier, facts = record.by_object(), gathered.facts
    # New owners are remembered like broken siblings: one that breaks before it has applied raises doubt too.
    claimants = {
        each.entry: (*facts.claims.wanted_by.get(each.ref, ()), *facts.claims.doubted_by.get(each.ref, ()))
        for each in facts.candidates
    }
    groups: defaultdict[Deferral, list[str]] = defaultdict(list)
    for entry, why in deferred.items():
        name = short_hash(entry)
        if not why.cause.is_undecided:
            group = Deferral(why.cause, (), tuple(sorted({short_hash(each.key) for each in claimants.get(entry, ())})))
        elif name in earlier:
            group = msgspec.structs.replace(earlier[name], cause=why.cause, objects=())
        else:
            group = Deferral(why.cause, (), undecided=True, left_after=gathered.left_after)
        groups[group].append(name)
    children = {short_hash(each.key) for others in facts.needed_by.values() for each in others}
    if any(why.cause.is_undecided for why in deferred.values()):
        children.update(record.children)
    return msgspec.structs.replace(
        record,
        applied=position or record.applied,
        deferrals=tuple(msgspec.structs.replace(group, objects=tuple(names)) for group, names in groups.items()),
        children=tuple(sorted(children)),
    )


def next_baseline(baseline: int, deferred: Mapping[str, Defer], *, deleted: int, size: int) -> int:
    """Returns what a share is taken of, after a prune that leaves `size` entries in the inventory.

    It is that size, except while deletions have yet to meet the limit. A revision's additions would dilute them.
    """
    if any(why.cause in _NOT_YET_COUNTED for why in deferred.values()):
        return max(min(baseline - deleted, size), 1)
    return size
