"""The prune decision: may this object be deleted?

The rules are tried in order for each candidate, and the first that has a reason to keep it wins. No rule can add a
deletion. docs/deletion.md explains each of them with an example.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

from kustos.api.extensions import LIMIT_TO_NAMESPACE
from kustos.api.kustomization import Kustomization
from kustos.api.objects import OPTED_OUT
from kustos.api.prune_record import Cause
from kustos.api.refs import CRD_KIND, KUSTOMIZATION_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.contents import containers_of
from kustos.prune.approval import hold_for_approval
from kustos.prune.decision import Defer, Patience, PruneDecision, Release
from kustos.prune.facts import Candidate, Contents, Other, PruneFacts

Rule = Callable[[Candidate, PruneFacts], Release | Defer | None]

# The API server refuses to delete these.
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public")
_KEPT_ON_REQUEST = Release("`kustos approve --keep` has left it running", mark=True)
_DATA_KINDS = (("", "PersistentVolumeClaim"), ("", "PersistentVolume"), NAMESPACE_KIND, CRD_KIND, KUSTOMIZATION_KIND)
# How far the API server's clock may be behind the controller's.
_CLOCK_SKEW = timedelta(seconds=5)


def why_disabled(ks: Kustomization, *, deleted: bool) -> str:
    """Returns why a Kustomization deletes nothing, for `PruneFacts.disabled`. Empty if it does delete."""
    if deleted:
        return "" if ks.deletes_on_finalization else f"deleting Kustomization {ks.key} orphans its objects"
    return "" if ks.spec.prune else f"Kustomization {ks.key} has prune off"


def still_listed(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps what the source lists under another spelling: in a second API group, or with a namespace too many."""
    if candidate.ref in facts.listed or candidate.ref in facts.listed_elsewhere:
        return Release("the source still lists it", left_behind=False)
    return None


def not_ours(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps what does not carry this Kustomization's owner labels."""
    if candidate.owner == facts.owner:
        return None
    owner = candidate.owner
    reason = f"it now belongs to Kustomization {owner}" if owner else "it does not carry our labels"
    return Release(reason, left_behind=False)


def opted_out(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps what is marked `prune: disabled`, `reconcile: disabled` or `ssa: ignore`."""
    return Release(f"{candidate.ref} opts out of pruning") if candidate.marks & OPTED_OUT else None


def pruning_disabled(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps everything under `prune: false`, or a deletion policy that orphans."""
    return Release(facts.disabled) if facts.disabled else None


def undeletable_namespace(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps Kubernetes' own namespaces, and the one that the controller runs in."""
    if candidate.ref.group_kind != NAMESPACE_KIND:
        return None
    if candidate.ref.name in _SYSTEM_NAMESPACES:
        return Release("Kubernetes does not allow deleting it", warn=True)
    if candidate.ref.name == facts.controller_namespace:
        return Release("the controller itself runs there", warn=True)
    return None


def outside_confinement(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps what lies outside the namespace that the Kustomization is limited to."""
    if not facts.confined_to or candidate.ref.namespace == facts.confined_to:
        return None
    reason = f"it is outside the namespace that {LIMIT_TO_NAMESPACE} allows"
    return Defer(Cause.OUTSIDE_NAMESPACE, reason, "that annotation is removed", patience=Patience.NONE)


def restored_in_source(candidate: Candidate, facts: PruneFacts) -> Release | None:
    """Keeps the objects of a deleted Kustomization that is about to be created again."""
    if candidate.ref in facts.successor_lists:
        return Release("its Kustomization is back in the source, and will take it over", left_behind=False)
    return None


def wanted_again(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps what a revision or spec that arrived during this reconciliation has again."""
    if candidate.ref in facts.claims.wanted_again:
        reason = "a newer revision or spec of this Kustomization has it"
        return Defer(Cause.CLAIMS_UNKNOWN, reason, "that has been applied")
    return None


def wanted_by_another(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps what another Kustomization really wants, until that one's labels are on it."""
    if not (others := facts.claims.wanted_by.get(candidate.ref)):
        return None
    ends = "that Kustomization has applied it, or no longer lists it"
    reason = f"{others[0]} {'has it in its inventory' if others[0].tracks else 'is about to take it over'}"
    return Defer(Cause.TRANSFERRING, reason, ends, others, _patience_for(others))


def broken_sibling(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps what may have moved into a Kustomization that cannot be rendered."""
    if not (others := facts.claims.doubted_by.get(candidate.ref)):
        return None
    reason = f"it may have moved to {others[0]}, which cannot be built"
    return Defer(Cause.SIBLING_BROKEN, reason, "that Kustomization builds again, or is deleted", others)


def claims_unknown(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps everything until it is known what the other Kustomizations want."""
    if facts.claims.unknown:
        return Defer(Cause.CLAIMS_UNKNOWN, facts.claims.unknown, "it is known whether another Kustomization wants it")
    return None


def holds_data(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps what a rollback would delete, if it may hold data or was running before the release."""
    if facts.rolling_back and candidate.ref.group_kind in _DATA_KINDS:
        reason = "it may hold data, which a rollback never deletes"
    elif _is_older(candidate.created, facts.undone_since):
        reason = "it is older than the release that is undone, which only took it over"
    else:
        return None
    return Defer(Cause.HOLDS_DATA, reason, "the source is applied again, or the object is deleted by hand")


def has_contents(candidate: Candidate, facts: PruneFacts) -> Defer | None:
    """Keeps a Namespace or a CRD that would take along others' objects, or one that has opted out."""
    contents = facts.contents.get(candidate.ref, Contents())
    if contents.opted_out:
        reason = f"{contents.opted_out[0]} would go with it, and opts out of pruning"
        return Defer(Cause.HAS_CONTENTS, reason, "that object is deleted, or opts in", patience=Patience.NONE)
    if others := contents.holders:
        reason = f"{others[0]} still has objects in it"
        return Defer(Cause.HAS_CONTENTS, reason, "those objects are pruned", others, _patience_for(others))
    if contents.unknown:
        reason = f"it cannot be searched for objects that opt out of pruning ({contents.unknown})"
        return Defer(Cause.HAS_CONTENTS, reason, "the search succeeds", patience=Patience.TIMEOUT)
    return None


# These need nothing but the object itself, and are final.
RELEASING_RULES: tuple[Rule, ...] = (still_listed, not_ours, opted_out, pruning_disabled, undeletable_namespace)
# An object that is being deleted already is past the help of these.
DEFERRING_RULES: tuple[Rule, ...] = (
    outside_confinement,
    restored_in_source,
    wanted_again,
    wanted_by_another,
    broken_sibling,
    claims_unknown,
    holds_data,
    has_contents,
)


def is_released(candidate: Candidate, facts: PruneFacts) -> bool:
    """Whether the object stays whatever other Kustomizations want, which saves asking them."""
    return any(rule(candidate, facts) for rule in RELEASING_RULES)


def decide(facts: PruneFacts) -> PruneDecision:
    """Returns what is to happen to each candidate."""
    verdicts = {each: _first_verdict(each, facts) for each in facts.candidates}
    verdicts |= _own_contents(verdicts, facts)
    release = {each: verdict for each, verdict in verdicts.items() if isinstance(verdict, Release)}
    defer = {each: verdict for each, verdict in verdicts.items() if isinstance(verdict, Defer)}
    going = [each for each, verdict in verdicts.items() if verdict is None]
    hold = hold_for_approval(going, facts)
    held = set(hold.candidates)
    defer |= _needed_by_children((each for each in going if each not in held), facts)
    going = [each for each in going if each not in held and each not in defer]
    if defer or facts.unreadable or (held and not hold.keep) or any(each.ref not in facts.own_rights for each in going):
        defer |= _needed_by_itself(going, facts)
        going = [each for each in going if each not in defer]
    if hold.keep:
        return PruneDecision(going, release | dict.fromkeys(hold.candidates, _KEPT_ON_REQUEST), defer)
    return PruneDecision(going, release, defer, list(hold.candidates), hold.out_of, hold.because)


def _first_verdict(candidate: Candidate, facts: PruneFacts) -> Release | Defer | None:
    rules = RELEASING_RULES if candidate.terminating else RELEASING_RULES + DEFERRING_RULES
    return next((verdict for rule in rules if (verdict := rule(candidate, facts))), None)


def _own_contents(verdicts: dict[Candidate, Release | Defer | None], facts: PruneFacts) -> dict[Candidate, Defer]:
    """Keeps a Namespace or a CRD that would take along an object which this very decision keeps."""
    containers = [each for each in verdicts if each.container and not each.terminating and verdicts[each] is None]
    if not containers:
        return {}
    # One that is not ours any more is for its new owner to protect.
    kept = [
        each.ref for each, verdict in verdicts.items() if verdict and not each.terminating and each.owner == facts.owner
    ]
    inside: dict[object, ObjectRef] = {
        container: ref
        for ref in sorted((*facts.listed, *facts.successor_lists, *facts.unreadable, *kept), reverse=True)
        for container in containers_of(ref)
    }
    return {
        each: Defer(
            Cause.HAS_CONTENTS,
            f"{inside[each.container]} would go with it, and must stay",
            "that object is deleted",
            patience=Patience.NONE,
        )
        for each in containers
        if each.container in inside
    }


def _needed_by_children(going: Iterable[Candidate], facts: PruneFacts) -> dict[Candidate, Defer]:
    """Keeps the account, RBAC, kubeconfig and Namespace of a child Kustomization until the child has gone."""
    return {
        each: Defer(
            Cause.NEEDED_BY_CHILD,
            f"{others[0]} still needs it",
            "that Kustomization is gone",
            others,
        )
        for each in going
        if (others := facts.needed_by.get(each.ref)) and not each.terminating
    }


def _needed_by_itself(going: Iterable[Candidate], facts: PruneFacts) -> dict[Candidate, Defer]:
    """Keeps the account and RBAC of a deleted Kustomization until they are all that it has left."""
    reason, ends = "this Kustomization needs it to delete the rest", "nothing else is left"
    needed = (each for each in going if each.ref in facts.own_rights and not each.terminating)
    return dict.fromkeys(needed, Defer(Cause.OWN_RIGHTS, reason, ends, patience=Patience.NONE))


def _is_older(created: str, than: str) -> bool:
    return bool(created and than) and datetime.fromisoformat(created) + _CLOCK_SKEW < datetime.fromisoformat(than)


def _patience_for(others: Sequence[Other]) -> Patience:
    return Patience.TIMEOUT if any(each.active for each in others) else Patience.BRIEF
