"""Each rule of the prune decision, and their order."""

from dataclasses import replace

import pytest

from kustos.api.extensions import PruneLimit, parse_kinds
from kustos.api.meta import Key
from kustos.api.objects import Mark
from kustos.api.prune_record import KEEP_PREFIX, Cause, approval_token
from kustos.prune.decision import Patience
from kustos.prune.facts import Claims, Contents, Guard, Other
from kustos.prune.rules import decide, is_released, why_disabled
from tests.unit.prune.builders import OTHER, THIRD, candidate, crd, facts, kustomization, namespace, ref

A, B, C = map(candidate, "abc")
SHOP = namespace("shop")
DATA = [
    *(candidate(ref("data", kind=kind)) for kind in ("PersistentVolumeClaim", "PersistentVolume")),
    candidate(kustomization("child").ref),
]
IDLE = replace(OTHER, active=False)
TRACKER = replace(IDLE, tracks=True)


def verdict(subject, *more, **known):
    """What becomes of the first candidate: "delete", "approval", a release's kind or a deferral's cause."""
    decision = decide(facts(subject, *more, **known))
    everything = [*decision.delete, *decision.release, *decision.defer, *decision.awaiting_approval]
    assert sorted(each.ref for each in everything) == sorted(each.ref for each in (subject, *more))
    if release := decision.release.get(subject):
        assert release.reason
        return "warn" if release.warn else "leave" if release.left_behind else "let go"
    if defer := decision.defer.get(subject):
        assert defer.reason and defer.ends_when
        return defer.cause
    return "delete" if subject in decision.delete else "approval"


def guard(limit, baseline=10, **fields):
    return Guard(PruneLimit.parse(limit), baseline, "uid", **fields)


def token(*candidates):
    return approval_token("uid", [each.ref.id for each in candidates])


@pytest.mark.parametrize(
    ("subject", "known", "expected"),
    [
        (A, {}, "delete"),
        (A, {"listed": {A.ref}}, "let go"),
        (A, {"listed_elsewhere": {A.ref}}, "let go"),
        (A, {"listed": {B.ref}, "listed_elsewhere": {C.ref}}, "delete"),
        (candidate("a", Key("team", "app")), {}, "delete"),
        (candidate("a", None), {}, "let go"),
        (candidate("a", Key("team", "other")), {}, "let go"),
        (candidate("a", Key("another", "app")), {}, "let go"),
        (candidate("a", marks=Mark.KEEP), {}, "leave"),
        (candidate("a", marks=Mark.IGNORE | Mark.FORCE), {}, "leave"),
        (candidate("a", marks=Mark.IF_NOT_PRESENT | Mark.MERGE | Mark.FORCE | Mark.NO_FORCE), {}, "delete"),
        (A, {"disabled": "prune is off"}, "leave"),
        (namespace("default"), {}, "warn"),
        (namespace("kube-system"), {}, "warn"),
        (namespace("kube-public"), {}, "warn"),
        (namespace("flux"), {"controller_namespace": "FLUX".lower()}, "warn"),
        (namespace("apps"), {"controller_namespace": "flux"}, "delete"),
        (SHOP, {"controller_namespace": "flux"}, "delete"),
        (candidate("default"), {}, "delete"),
        (candidate(ref("default", kind="Namespace", group="example.com")), {}, "delete"),
    ],
)
def test_the_rules_that_release(subject, known, expected):
    assert verdict(subject, **known) == expected
    assert is_released(subject, facts(**known)) == (expected != "delete")
    assert verdict(replace(subject, terminating=True), **known) == expected


@pytest.mark.parametrize(
    ("subject", "known", "expected"),
    [
        (A, {"confined_to": "TEAM".lower()}, "delete"),
        (A, {"confined_to": "apps"}, Cause.OUTSIDE_NAMESPACE),
        (A, {"confined_to": "web"}, Cause.OUTSIDE_NAMESPACE),
        (namespace("team"), {"confined_to": "team"}, Cause.OUTSIDE_NAMESPACE),
        (A, {"successor_lists": {A.ref}}, "let go"),
        (A, {"successor_lists": {B.ref}}, "delete"),
        (A, {"claims": Claims(wanted_again={A.ref})}, Cause.CLAIMS_UNKNOWN),
        (A, {"claims": Claims(wanted_by={A.ref: [OTHER]})}, Cause.TRANSFERRING),
        (A, {"claims": Claims(doubted_by={A.ref: [OTHER]})}, Cause.SIBLING_BROKEN),
        (A, {"claims": Claims({B.ref: [OTHER], A.ref: []}, {B.ref: [OTHER], A.ref: []}, {B.ref})}, "delete"),
        (A, {"claims": Claims(unknown="still rendering")}, Cause.CLAIMS_UNKNOWN),
        (SHOP, {"contents": {SHOP.ref: Contents()}}, "delete"),
        (SHOP, {"contents": {SHOP.ref: Contents(opted_out=[A.ref])}}, Cause.HAS_CONTENTS),
        (SHOP, {"contents": {SHOP.ref: Contents(holders=[OTHER])}}, Cause.HAS_CONTENTS),
        (SHOP, {"contents": {SHOP.ref: Contents(unknown="no answer")}}, Cause.HAS_CONTENTS),
        (SHOP, {"listed": {ref("a", "shop")}}, Cause.HAS_CONTENTS),
        (A, {"rolling_back": True}, "delete"),
        *((each, {"rolling_back": True}, Cause.HOLDS_DATA) for each in (SHOP, crd("example.com", "Widget"), *DATA)),
        *((each, {}, "delete") for each in DATA),
        (A, {"guard": guard("0")}, "approval"),
        (A, {"needed_by": {A.ref: [OTHER]}}, Cause.NEEDED_BY_CHILD),
        (A, {"needed_by": {B.ref: [OTHER]}}, "delete"),
    ],
)
def test_the_rules_that_cannot_help_a_terminating_object(subject, known, expected):
    assert verdict(subject, **known) == expected
    assert not is_released(subject, facts(**known))
    assert verdict(replace(subject, terminating=True), **known) == "delete"


@pytest.mark.parametrize(
    ("created", "released", "expected"),
    [
        ("2026-01-01T11:59:54Z", "2026-01-01T12:00:00Z", Cause.HOLDS_DATA),
        ("2026-01-01T11:59:55Z", "2026-01-01T12:00:00Z", "delete"),  # The server's clock may be this far behind.
        ("2026-01-01T12:00:01Z", "2026-01-01T12:00:00Z", "delete"),
        ("2026-01-01T11:00:00Z", "", "delete"),
        ("", "2026-01-01T12:00:00Z", "delete"),
    ],
)
def test_a_rollback_keeps_what_is_older_than_the_release(created, released, expected):
    assert verdict(candidate("a", created=created), rolling_back=True, undone_since=released) == expected


@pytest.mark.parametrize(
    ("others", "known", "kept"),
    [
        ([], {}, False),
        ([B], {}, True),
        ([replace(B, terminating=True)], {}, True),
        ([], {"unreadable": [B.ref]}, True),
        ([B], {"claims": Claims({B.ref: [IDLE]})}, True),
        ([B], {"claims": Claims(doubted_by={B.ref: [OTHER]})}, True),
        ([SHOP], {"contents": {SHOP.ref: Contents(opted_out=[B.ref])}}, True),
        ([B], {"needed_by": {B.ref: [OTHER]}}, True),
        ([B], {"guard": guard("0", passed={A.ref, C.ref})}, True),
        # These leave the inventory at once.
        ([B], {"guard": guard("0", passed={A.ref, C.ref}, approval=KEEP_PREFIX + token(B))}, False),
        ([replace(B, owner=None)], {}, False),
    ],
)
def test_its_own_rights_stay_while_anything_else_is_left(others, known, kept):
    rights = {A.ref, C.ref}
    assert verdict(A, C, *others, own_rights=rights, **known) == (Cause.OWN_RIGHTS if kept else "delete")
    assert verdict(A, C, *others, **known) == "delete"
    assert verdict(replace(A, terminating=True), C, *others, own_rights=rights, **known) == "delete"


def test_keeping_the_held_objects_leaves_the_other_deferrals():
    known = {"claims": Claims({B.ref: [OTHER]}), "guard": guard("0", approval=KEEP_PREFIX + token(A))}
    assert (verdict(A, B, **known), verdict(B, A, **known)) == ("leave", Cause.TRANSFERRING)


def test_a_held_prune_names_its_guard():
    kinds = parse_kinds("Secret, ConfigMap")
    both = A, candidate(ref("b", kind="Secret"))
    assert decide(facts(*both, guard=guard("1", protected=kinds))).held_because == "the prune limit is 1"
    assert decide(facts(*both, guard=guard("2", protected=kinds))).held_because.endswith("covers ConfigMap, Secret")


def test_the_first_reason_wins():
    """Every rule has a reason at first, and they are taken away one by one."""
    subject, others = namespace("shop", owner=None, marks=Mark.KEEP), {SHOP.ref: [OTHER]}
    claims = Claims(others, others, {SHOP.ref}, "still rendering")
    known = {
        "listed": {SHOP.ref},
        "disabled": "prune is off",
        "controller_namespace": "shop",
        "confined_to": "team",
        "successor_lists": {SHOP.ref},
        "contents": {SHOP.ref: Contents([OTHER], [A.ref], "no answer")},
        "guard": guard("0"),
        "needed_by": others,
    }
    steps = [
        ("still lists it", {"listed": set()}),
        ("does not carry our labels", replace(SHOP, marks=Mark.KEEP)),
        ("Namespace/shop opts out", SHOP),
        ("prune is off", {"disabled": ""}),
        ("the controller itself", {"controller_namespace": ""}),
        ("outside the namespace", {"confined_to": ""}),
        ("back in the source", {"successor_lists": set()}),
        ("a newer revision", {"claims": replace(claims, wanted_again=set())}),
        ("about to take it over", {"claims": Claims({}, others, unknown="still rendering")}),
        ("cannot be built", {"claims": Claims(unknown="still rendering")}),
        ("still rendering", {"claims": Claims()}),
        ("ConfigMap/team/a would go with it", {"contents": {SHOP.ref: Contents([OTHER], [], "no answer")}}),
        ("still has objects in it", {"contents": {SHOP.ref: Contents(unknown="no answer")}}),
        ("no answer", {"contents": {}}),
        ("approval", {"guard": None}),
        ("needs it", {"needed_by": {}}),
    ]
    known["claims"] = claims
    for words, change in steps:
        decision = decide(facts(subject, **known))
        why = decision.release.get(subject) or decision.defer.get(subject)
        assert not decision.delete
        assert words in (why.reason if why else "approval")
        subject, known = (subject, known | change) if isinstance(change, dict) else (change, known)
    assert decide(facts(subject, **known)).delete == [subject]


@pytest.mark.parametrize(
    ("known", "names", "waiting_on", "patience"),
    [
        ({"confined_to": "team"}, "kustos/limit-to-namespace", (), Patience.NONE),
        ({"claims": Claims({SHOP.ref: [OTHER, THIRD]})}, "team/other", [OTHER, THIRD], Patience.TIMEOUT),
        ({"claims": Claims({SHOP.ref: [IDLE, THIRD]})}, "team/other", [IDLE, THIRD], Patience.TIMEOUT),
        ({"claims": Claims({SHOP.ref: [TRACKER, THIRD]})}, "in its inventory", [TRACKER, THIRD], Patience.TIMEOUT),
        ({"claims": Claims({SHOP.ref: [IDLE]})}, "team/other", [IDLE], Patience.BRIEF),
        ({"claims": Claims({}, {SHOP.ref: [IDLE, THIRD]})}, "team/other", [IDLE, THIRD], Patience.UNLIMITED),
        ({"claims": Claims(wanted_again={SHOP.ref})}, "newer", (), Patience.UNLIMITED),
        ({"claims": Claims(unknown="still rendering")}, "still rendering", (), Patience.UNLIMITED),
        ({"contents": {SHOP.ref: Contents(opted_out=[A.ref, B.ref])}}, "ConfigMap/team/a", (), Patience.NONE),
        ({"contents": {SHOP.ref: Contents([OTHER, THIRD])}}, "team/other", [OTHER, THIRD], Patience.TIMEOUT),
        ({"contents": {SHOP.ref: Contents([IDLE])}}, "team/other", [IDLE], Patience.BRIEF),
        ({"contents": {SHOP.ref: Contents(unknown="no answer")}}, "no answer", (), Patience.TIMEOUT),
        ({"listed": {ref("b", "shop"), ref("a", "shop")}}, "ConfigMap/shop/a", (), Patience.NONE),
        ({"needed_by": {SHOP.ref: [OTHER, THIRD]}}, "team/other", [OTHER, THIRD], Patience.UNLIMITED),
    ],
)
def test_a_deferral_names_its_cause_and_says_how_long_a_finalization_waits(known, names, waiting_on, patience):
    why = decide(facts(SHOP, **known)).defer[SHOP]
    assert names in why.reason
    assert (why.waiting_on, why.patience) == (waiting_on, patience)


def test_a_release_names_the_new_owner():
    taken = candidate("a", OTHER.key)
    assert "team/other" in decide(facts(taken)).release[taken].reason


def test_no_reason_names_a_kustomization_of_another_tenant():
    hidden = {SHOP.ref: [Other(Key("rival", "secret-project"), visible=False)]}
    for known in (
        {"claims": Claims(wanted_by=hidden)},
        {"claims": Claims(doubted_by=hidden)},
        {"contents": {SHOP.ref: Contents(hidden[SHOP.ref])}},
        {"needed_by": hidden},
    ):
        line = decide(facts(SHOP, **known)).defer[SHOP].describe(SHOP.ref)
        assert ("another tenant" in line, "rival" in line, "secret-project" in line) == (True, False, False)


class TestOwnContents:
    INSIDE = ref("a", "shop")
    WIDGET = ref("w", kind="Widget", group="example.com")

    @pytest.mark.parametrize(
        ("inside", "known", "stays"),
        [
            ([candidate(INSIDE)], {}, False),
            ([], {"listed": {INSIDE}}, True),
            ([], {"listed": {A.ref}}, False),
            ([], {"successor_lists": {INSIDE}}, True),
            ([], {"unreadable": [INSIDE]}, True),
            ([candidate(INSIDE, marks=Mark.KEEP)], {}, True),
            ([candidate(INSIDE, Key("team", "app"), marks=Mark.KEEP)], {}, True),
            ([candidate(INSIDE)], {"claims": Claims({INSIDE: [OTHER]})}, True),
            ([candidate(INSIDE, marks=Mark.KEEP, terminating=True)], {}, False),
            ([candidate(INSIDE, OTHER.key)], {}, False),
            ([candidate(INSIDE, Key("another", "app"))], {}, False),
        ],
    )
    def test_a_namespace_stays_for_what_this_decision_keeps(self, inside, known, stays):
        assert verdict(SHOP, *inside, **known) == (Cause.HAS_CONTENTS if stays else "delete")

    def test_a_crd_stays_for_objects_of_its_own_kind_alone(self):
        assert verdict(crd("example.com", "Widget"), listed={self.WIDGET}) == Cause.HAS_CONTENTS
        assert verdict(crd("example.com", "Gadget"), listed={self.WIDGET}) == "delete"
        assert verdict(crd("example.org", "Widget"), listed={self.WIDGET}) == "delete"

    def test_an_earlier_verdict_stands(self):
        assert verdict(namespace("shop", marks=Mark.KEEP), listed={self.INSIDE}) == "leave"


class TestPruneLimit:
    @pytest.mark.parametrize(
        ("limit", "baseline", "unreadable", "out_of"),
        [
            ("2", 10, 0, 0),
            ("1", 10, 0, 10),
            ("20%", 10, 0, 0),
            ("19%", 10, 0, 10),
            ("3", 10, 2, 10),
            ("4", 10, 2, 0),
            ("5", 10, 3, 0),
            ("100%", 1, 0, 0),
            ("99%", 1, 1, 3),
        ],
    )
    def test_all_or_nothing_is_held(self, limit, baseline, unreadable, out_of):
        unread = [ref(f"unread-{number}") for number in range(unreadable)]
        decision = decide(facts(A, B, guard=guard(limit, baseline), unreadable=unread))
        expected = ([], [A, B]) if out_of else ([A, B], [])
        assert (decision.delete, list(decision.awaiting_approval), decision.out_of) == (*expected, out_of)

    @pytest.mark.parametrize(
        ("approval", "expected"),
        [
            (token(B, A), "delete"),
            (token(A), "approval"),
            (token(A, B, C), "approval"),
            (approval_token("an earlier namesake", [A.ref.id, B.ref.id]), "approval"),
            ("", "approval"),
            ("z", "approval"),
        ],
    )
    def test_an_approval_is_for_one_exact_set(self, approval, expected):
        assert verdict(A, B, guard=guard("1", approval=approval)) == expected

    def test_only_new_deletions_count(self):
        more = B, C, candidate("kept", marks=Mark.KEEP), candidate("going", terminating=True)
        assert verdict(A, *more, guard=guard("1", passed={B.ref}), claims=Claims({C.ref: [OTHER]})) == "delete"

    def test_what_has_passed_the_limit_goes_on_beside_a_held_prune(self):
        known = {"guard": guard("0", passed={B.ref, C.ref}), "needed_by": {A.ref: [OTHER], C.ref: [OTHER]}}
        doubted = candidate("doubted")
        decision = decide(facts(A, B, C, doubted, claims=Claims({}, {doubted.ref: [OTHER]}), **known))
        assert (decision.awaiting_approval, decision.delete, set(decision.defer)) == ([A], [B], {C, doubted})


def test_what_a_preview_lists():
    kept, taken, going = candidate("kept", marks=Mark.KEEP), candidate("t", None), candidate("g", terminating=True)
    system, again = namespace("default"), candidate("again")
    claims = Claims({C.ref: [OTHER]}, wanted_again={again.ref})
    decision = decide(facts(A, B, C, kept, taken, going, system, again, needed_by={B.ref: [OTHER]}, claims=claims))
    assert decision.eventually_deleted == [A, B]
    assert set(decision.held_back) == {C.ref, system.ref, again.ref}
    assert set(decision.kept) == {*decision.held_back, kept.ref}


def test_only_what_a_person_keeps_is_marked():
    opted_out = candidate("opted-out", marks=Mark.KEEP)
    decision = decide(facts(A, opted_out, guard=guard("0", approval=KEEP_PREFIX + token(A))))
    assert {each: why.mark for each, why in decision.release.items()} == {A: True, opted_out: False}
    assert decision.out_of == 0


@pytest.mark.parametrize(
    ("spec", "prunes", "finalizes"),
    [
        ({}, True, True),
        ({"prune": False}, False, False),
        ({"deletionPolicy": "Orphan"}, True, False),
        ({"prune": False, "deletionPolicy": "Delete"}, False, True),
        ({"prune": False, "deletionPolicy": "WaitForTermination"}, False, True),
        ({"suspend": True, "deletionPolicy": "Delete"}, True, False),
    ],
)
def test_when_pruning_is_off(spec, prunes, finalizes):
    ks = kustomization("app", **spec)
    assert (not why_disabled(ks, deleted=False), not why_disabled(ks, deleted=True)) == (prunes, finalizes)
