"""Which deletions wait for a person: those over a prune limit, and those of a protected kind."""

import re
from collections.abc import Sequence

from msgspec import Struct

from kustos.api.extensions import PROTECT, is_one_of
from kustos.api.prune_record import KEEP_PREFIX, approval_token
from kustos.api.refs import ObjectRef
from kustos.apply.contents import containers_of
from kustos.prune.facts import Candidate, Guard, PruneFacts

# Kustomize's hash of a generated object's content has these characters only.
_GENERATED_NAME = re.compile(r"(.+)-[2456789bcdfghkmt]{10}")


class Hold(Struct, frozen=True):
    candidates: Sequence[Candidate] = ()
    # Completes the sentence "The prune is held, since ...".
    because: str = ""
    # The size of the inventory that they are a share of.
    out_of: int = 0
    # Whether a person has answered that they are to stay.
    keep: bool = False


def hold_for_approval(going: Sequence[Candidate], facts: PruneFacts) -> Hold:
    """Returns those of the deletions that need an approval, and have none."""
    guard = facts.guard
    if guard is None:
        return Hold()
    unjudged = [each for each in going if not each.terminating and each.ref not in guard.passed]
    protected = _protected(unjudged, guard)
    successors = {_generator_of(ref) for ref in facts.listed} - {None} if unjudged else set()
    counted = [each for each in unjudged if each in protected or _generator_of(each.ref) not in successors]
    # What could not be read counts too, or a large prune could slip through in parts.
    count = len(counted) + len(facts.unreadable)
    out_of = max(guard.baseline, count)
    if guard.limit and not guard.limit.allows(count, out_of):
        held, because = counted, f"the prune limit is {guard.limit}"
    else:
        kinds = sorted({each.ref.kind for each in protected if is_one_of(each.ref, guard.protected)})
        held, because = [each for each in counted if each in protected], f"{PROTECT} covers {', '.join(kinds)}"
    token = approval_token(guard.uid, (each.ref.id for each in held))
    if not held or guard.approval == token:
        return Hold()
    return Hold(held, because, out_of, keep=guard.approval == KEEP_PREFIX + token)


def _protected(candidates: Sequence[Candidate], guard: Guard) -> set[Candidate]:
    """Returns those of a protected kind, and the Namespaces and CRDs that would take one of them along."""
    named = {each for each in candidates if is_one_of(each.ref, guard.protected)}
    containers = {container for each in named for container in containers_of(each.ref)}
    return named | {each for each in candidates if each.container in containers}


def _generator_of(ref: ObjectRef) -> ObjectRef | None:
    """For a generated ConfigMap or Secret, returns the name that it shares with its successors."""
    is_generated = ref.group_kind in (("", "ConfigMap"), ("", "Secret")) and _GENERATED_NAME.fullmatch(ref.name)
    return ref._replace(name=is_generated[1]) if is_generated else None
