"""What a child Kustomization needs in order to delete its own objects, once its parent deletes it."""

import math
from collections.abc import Iterator, Mapping

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json
from kustos.api.names import FINALIZER, READY, RECONCILING, Reason
from kustos.api.prune_record import Cause, deferred_entries, prune_record
from kustos.api.refs import NAMESPACE_KIND, ObjectRef
from kustos.apply.contents import Container, containers_of
from kustos.cache.kustomizations import LOCAL, cluster_of
from kustos.prune.bindings import role_of

# A child whose deletes are denied keeps its account and Namespace for this long. Then those go without it.
STUCK_CHILD_WAIT = 20.0

_FAILURES = {Cause.DELETE_FAILED, Cause.UNREADABLE}
# The child would leave these objects in place in the end, if its failures did not keep it from getting that far.
_PASSING = {Cause.TRANSFERRING, Cause.OUTSIDE_NAMESPACE, Cause.HAS_CONTENTS}


def has_work_left(child: Kustomization) -> bool:
    """Whether a child is going to delete objects before it goes."""
    return FINALIZER in child.metadata.finalizers and child.deletes_on_finalization


def is_stuck(child: Kustomization) -> bool:
    """Whether a deleted child has tried, and all that is left are deletes that the server denies."""
    return has_failed(child) and _causes(child) <= _FAILURES and not _meets_an_outage(child)


def patience_for(child: Kustomization) -> float:
    """Returns for how many seconds a parent keeps what a leaving child needs, from when that child came to fail."""
    if not child.is_deleting:
        return math.inf  # A rule may yet keep it, and it must then be able to go on.
    if not has_work_left(child):
        return 0
    if not (has_failed(child) and _causes(child) <= _FAILURES | _PASSING):
        return math.inf
    if _meets_an_outage(child):
        # An outage ends, but a remote cluster may be gone for good, and only time tells the two apart.
        return child.timeout if child.spec.kube_config else math.inf
    return child.timeout if Cause.HAS_CONTENTS in _causes(child) else STUCK_CHILD_WAIT


def _meets_an_outage(child: Kustomization) -> bool:
    """Whether a deleted child's last attempt ended in a server's failure, as opposed to its refusal."""
    return child.status.is_true(RECONCILING)


def _causes(child: Kustomization) -> set[Cause]:
    """Returns why a child's objects are deferred. Its own rights only wait for the others."""
    return {each.cause for each in prune_record(child).deferrals} - {Cause.OWN_RIGHTS}


def has_failed(child: Kustomization) -> bool:
    """Whether the last attempt of a deleted Kustomization has failed."""
    ready = child.status.condition(READY)
    failing = ready is not None and ready.reason in (Reason.PRUNE_FAILED, Reason.RECONCILIATION_FAILED)
    tried = failing and ready is not None and ready.observed_generation == child.metadata.generation
    return child.is_deleting and tried


def objects_needed_by(
    child: Kustomization, bindings: Mapping[ObjectRef, Json], default_account: str
) -> Iterator[ObjectRef]:
    """Yields a child's Namespace, kubeconfig and ServiceAccount, and those of `bindings` that give it rights."""
    namespace = child.key.namespace
    yield ObjectRef("", namespace, *NAMESPACE_KIND)
    if config := child.spec.kube_config:
        for kind, reference in (("Secret", config.secret_ref), ("ConfigMap", config.config_map_ref)):
            if reference:
                yield ObjectRef(namespace, reference.name, "", kind)
    if account := child.account(default_account):
        yield ObjectRef(namespace, account, "", "ServiceAccount")
        for ref, binding in bindings.items():
            if any(_is_account(each, ref.namespace, namespace, account) for each in binding.get("subjects") or ()):
                yield from (ref, role_of(ref, binding))


def keeps_a_container_of(keeper: Kustomization, user: Kustomization) -> bool:
    """Whether one Kustomization defers the deletion of a Namespace or a CRD that may hold another's objects."""
    used = list(objects_of(user))
    namespaces, groups = {ref.namespace for ref in used}, {ref.group for ref in used}
    kept = (ObjectRef.parse(each) for each, why in deferred_entries(keeper).items() if why.cause is Cause.HAS_CONTENTS)
    return any(
        ref.name in namespaces if ref.group_kind == NAMESPACE_KIND else ref.name.partition(".")[2] in groups
        for ref in kept
    )


def containers_used_by(child: Kustomization) -> set[Container]:
    """Returns the namespaces and kinds in which a child has objects in the controller's own cluster."""
    refs = objects_of(child) if cluster_of(child) == LOCAL else ()
    return {container for ref in refs for container in containers_of(ref)}


def objects_of(ks: Kustomization) -> Iterator[ObjectRef]:
    """Yields the objects of an inventory, less the entries that cannot be parsed."""
    for entry in ks.status.entries:
        try:
            yield ObjectRef.parse(entry.id)
        except ValueError:
            continue


def _is_account(subject: Json, binding_namespace: str, namespace: str, account: str) -> bool:
    kind, name = subject.get("kind"), subject.get("name")
    if kind == "ServiceAccount":
        return bool((subject.get("namespace") or binding_namespace, name) == (namespace, account))
    if kind == "Group":
        return name in (f"system:serviceaccounts:{namespace}", "system:serviceaccounts", "system:authenticated")
    return bool(name == f"system:serviceaccount:{namespace}:{account}")
