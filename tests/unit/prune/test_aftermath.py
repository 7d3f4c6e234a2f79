import pytest

from kustos.api.extensions import PruneLimit
from kustos.api.prune_record import Cause, Deferral, FilesSeen, PruneRecord, short_hash
from kustos.prune.aftermath import deferred_by_entry, next_baseline, next_record
from kustos.prune.decision import Defer, PruneDecision
from kustos.prune.facts import Claims, Guard
from kustos.prune.failures import Failure
from kustos.prune.gather import Gathered
from kustos.prune.stale import Stale
from tests.unit.prune.builders import OTHER, THIRD, candidate, commit, facts

A, B, C = map(candidate, "abc")
HASH_A, HASH_B, HASH_C = (short_hash(each.entry) for each in (A, B, C))
BOTH = tuple(sorted(short_hash(each.key) for each in (OTHER, THIRD)))


def deferred(cause, *candidates):
    return {each.entry: Defer(cause, "", "") for each in candidates}


def record_after(deferrals, before=None, position=None, **known):
    gathered = Gathered(facts(A, B, C, **known), Stale(), left_after=commit(5))
    return next_record(before or PruneRecord(), gathered, deferrals, position)


def test_every_entry_that_stays_has_a_cause_and_those_that_await_approval_come_last():
    stale = Stale(unreadable={"unread-2": Failure(""), "unread-1": Failure("")})
    gathered = Gathered(facts(guard=Guard(PruneLimit.parse("25%"), 4)), stale)
    decision = PruneDecision([C], {}, {B: Defer(Cause.TRANSFERRING, "", "")}, [A], 4, "the prune limit is 25%")
    result = deferred_by_entry(gathered, decision, {C.entry: Failure("")})
    assert [(entry, why.cause) for entry, why in result.items()] == [
        ("unread-1", Cause.UNREADABLE),
        ("unread-2", Cause.UNREADABLE),
        (C.entry, Cause.DELETE_FAILED),
        (B.entry, Cause.TRANSFERRING),
        (A.entry, Cause.AWAITING_APPROVAL),
    ]
    assert "25%" in result[A.entry].reason
    assert deferred_by_entry(Gathered(facts(), Stale()), PruneDecision([C]), {}) == {}


def test_a_clean_prune_leaves_only_its_position_and_the_files():
    files = FilesSeen("digest", commit(1), commit(6))
    before = PruneRecord(commit(5), files, (Deferral(Cause.TRANSFERRING, (HASH_A,)),), ("child",))
    assert record_after({}, before, commit(6)) == PruneRecord(commit(6), files)
    assert record_after({}, before, None) == PruneRecord(commit(5), files)


def test_objects_are_grouped_by_their_cause_and_by_all_who_may_want_them():
    claims = Claims({A.ref: [THIRD], B.ref: [OTHER, THIRD], C.ref: [OTHER]}, {A.ref: [OTHER, THIRD]})
    assert record_after(deferred(Cause.TRANSFERRING, A, B, C), claims=claims).deferrals == (
        Deferral(Cause.TRANSFERRING, (HASH_A, HASH_B), BOTH),
        Deferral(Cause.TRANSFERRING, (HASH_C,), (short_hash(OTHER.key),)),
    )


@pytest.mark.parametrize("cause", list(Cause))
@pytest.mark.parametrize(
    "earlier",
    [None, {"waiting_on": BOTH}, {}, {"undecided": True, "left_after": commit(2)}],
    ids=["new", "doubted", "judged harmless", "undecided"],
)
def test_only_a_reconciliation_that_has_the_answers_replaces_what_is_known_about_doubt(cause, earlier):
    before = PruneRecord(
        deferrals=() if earlier is None else (Deferral(Cause.UNREADABLE, (HASH_A, HASH_B), **earlier),)
    )
    known = {}
    if cause in (Cause.UNREADABLE, Cause.CLAIMS_UNKNOWN):
        known = {"undecided": True, "left_after": commit(5)} if earlier is None else earlier
    assert record_after(deferred(cause, A), before).deferrals == (Deferral(cause, (HASH_A,), **known),)


@pytest.mark.parametrize(("cause", "remembered"), [(Cause.NEEDED_BY_CHILD, ()), (Cause.CLAIMS_UNKNOWN, ("zzz",))])
def test_a_child_is_forgotten_only_when_it_is_known_to_need_nothing(cause, remembered):
    deferrals = deferred(Cause.NEEDED_BY_CHILD, A) | deferred(cause, B)
    record = record_after(deferrals, PruneRecord(children=("zzz",)), needed_by={A.ref: [THIRD, OTHER]})
    assert record.children == (*BOTH, *remembered)


@pytest.mark.parametrize(
    ("baseline", "deleted", "size", "expected"), [(10, 0, 30, 10), (10, 3, 30, 7), (10, 0, 4, 4), (3, 3, 30, 1)]
)
@pytest.mark.parametrize("cause", list(Cause))
def test_additions_dilute_a_share_only_once_every_deletion_has_met_the_limit(cause, baseline, deleted, size, expected):
    uncounted = cause in (Cause.AWAITING_APPROVAL, Cause.UNREADABLE, Cause.CLAIMS_UNKNOWN, Cause.SIBLING_BROKEN)
    deferrals = deferred(Cause.TRANSFERRING, A) | deferred(cause, B)
    assert next_baseline(baseline, deferrals, deleted=deleted, size=size) == (expected if uncounted else size)
    assert next_baseline(baseline, {}, deleted=deleted, size=size) == size
