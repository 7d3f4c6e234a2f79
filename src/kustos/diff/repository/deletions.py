"""Which of the objects that a branch removes would stay in the cluster, by the controller's own prune decision."""

import contextlib
from collections import defaultdict

from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.objects import OPTED_OUT, DesiredObject
from kustos.api.refs import CRD_KIND, ObjectRef
from kustos.apply.contents import Container, container_of, containers_of
from kustos.diff.repository.walk import Unit
from kustos.prune.facts import Candidate, Contents, Guard, Other, PruneFacts
from kustos.prune.rules import decide, why_disabled

# The cluster, as a Unit names it, and an object in it.
Located = tuple[str, ObjectRef]

FLUX_NAMESPACE = "flux-system"
LEFT_BEHIND = "removed from the repository but left in the cluster"


def deletion_notes(base: list[Unit], head: list[Unit]) -> dict[Located, str]:
    """Returns a note for each removed object that would be kept, or held for approval.

    The base's render stands in for the inventories and the live objects.
    """
    current = {unit.place: unit for unit in head}
    rendered = {(unit.target_cluster, each.ref) for unit in head for each in unit.objects}
    containers = _Containers(base, head)
    kept: dict[Located, str] = {}
    notes: dict[Located, str] = {}
    for unit in sorted(base, key=lambda each: len(list(each.lineage()))):  # Parents first.
        cluster, successor = unit.target_cluster, current.get(unit.place)
        ks = (successor or unit).kustomization
        # The entry folder's Kustomization is not known to be deleted when it is no longer found.
        deleted = successor is None and unit.parent is not None
        disabled = why_disabled(ks, deleted=deleted)
        if deleted:
            still_there = f"{unit.title} is ignored, and stays" if (unit.cluster, ks.ref) in rendered else ""
            disabled = kept.get((unit.cluster, ks.ref)) or still_there or disabled
        candidates = [offline_candidate(each, ks) for each in unit.objects if (cluster, each.ref) not in rendered]
        facts = PruneFacts(
            ks.key,
            candidates,
            listed={each.ref for each in successor.objects} if successor else frozenset(),
            disabled=disabled,
            controller_namespace="" if cluster else FLUX_NAMESPACE,
            contents={each.ref: containers.contents(unit, each.container) for each in candidates if each.container},
            guard=offline_guard(ks, len(unit.objects)),
        )
        decision = decide(facts)
        kept |= {(cluster, ref): reason for ref, reason in decision.kept.items()}
        if successor and ks.spec.suspend:
            notes |= {(cluster, each.ref): f"only once {unit.title} is resumed" for each in candidates}
        held = f"held for approval, since {decision.held_because}"
        notes |= {(cluster, each.ref): held for each in decision.awaiting_approval}
    return notes | {key: f"{LEFT_BEHIND}: {why}" for key, why in kept.items()}


class _Containers:
    def __init__(self, base: list[Unit], head: list[Unit]) -> None:
        self._holders: defaultdict[tuple[str, Container], dict[Unit, None]] = defaultdict(dict)
        self._opted_out: defaultdict[tuple[str, Container], list[ObjectRef]] = defaultdict(list)
        for unit in head:
            for container in {container for each in unit.objects for container in containers_of(each.ref)}:
                self._holders[unit.target_cluster, container][unit] = None
        for unit in base:
            for ref in (each.ref for each in unit.objects if each.marks & OPTED_OUT):
                for container in containers_of(ref):
                    self._opted_out[unit.target_cluster, container].append(ref)

    def contents(self, unit: Unit, container: Container) -> Contents:
        key = unit.target_cluster, container
        holders = [Other(each.kustomization.key) for each in self._holders[key] if each.place != unit.place]
        return Contents(holders, self._opted_out[key])


def offline_candidate(obj: DesiredObject, ks: Kustomization) -> Candidate:
    container = container_of(obj.ref, obj.decode() if obj.ref.group_kind == CRD_KIND else {})
    return Candidate(obj.ref, ks.key, obj.marks, container=container)


def offline_guard(ks: Kustomization, size: int) -> Guard | None:
    with contextlib.suppress(InvalidAnnotation):  # The render has reported it.
        extensions = extensions_of(ks)
        return Guard(extensions.prune_limit, size, protected=extensions.protect)
    return None
