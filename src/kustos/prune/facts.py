"""Everything that the prune decision depends on, as values."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from kustos.api.extensions import Kinds, PruneLimit
from kustos.api.meta import Key
from kustos.api.objects import Mark
from kustos.api.refs import ObjectRef
from kustos.apply.contents import Container
from kustos.kube.resource import Resource


@dataclass(frozen=True, slots=True)
class Candidate:
    """An object that exists, is in the inventory, and is not in the render under the same name."""

    ref: ObjectRef
    # The Kustomization that its labels name.
    owner: Key | None
    marks: Mark = Mark.NONE
    terminating: bool = False
    # For a Namespace or a CRD, what goes with it.
    container: Container | None = None
    # Its id in the inventory, which may spell a cluster-scoped object with a namespace.
    entry: str = ""
    # These are empty in an offline diff, which has no live objects.
    resource: Resource | None = None
    uid: str = ""
    resource_version: str = ""
    created: str = ""


@dataclass(frozen=True, slots=True)
class Other:
    """Another Kustomization, as far as the decision cares."""

    key: Key
    # False where the deleting Kustomization's identity may not see it. Messages then leave its name out.
    visible: bool = True
    # False where it is suspended or has nothing left to do, so that waiting for it leads nowhere.
    active: bool = True
    # Whether the object in question is in its inventory already.
    tracks: bool = False

    def __str__(self) -> str:
        return f"Kustomization {self.key}" if self.visible else "a Kustomization of another tenant"


ByObject = Mapping[ObjectRef, Sequence[Other]]


@dataclass(frozen=True)
class Claims:
    """What other Kustomizations have to say about the candidates."""

    # Those that may read their source, render the object at its current revision, and could apply it.
    wanted_by: ByObject = field(default_factory=dict)
    # Those that cannot be rendered, and whose files changed while the object left.
    doubted_by: ByObject = field(default_factory=dict)
    # Objects that a newer revision or spec of this very Kustomization has.
    wanted_again: Set[ObjectRef] = frozenset()
    # Why there is no answer yet. Empty when there is one.
    unknown: str = ""


@dataclass(frozen=True)
class Contents:
    """What a Namespace or a CRD would take along, beside this Kustomization's own objects."""

    holders: Sequence[Other] = ()
    opted_out: Sequence[ObjectRef] = ()
    # Why the cluster could not be searched. Empty when it could.
    unknown: str = ""


@dataclass(frozen=True)
class Guard:
    """The prune limit, the protected kinds, and what has been approved."""

    limit: PruneLimit | None
    # The size of the inventory that a share is taken of.
    baseline: int
    # The Kustomization's UID and the value of `kustos/approve-prune`.
    uid: str = ""
    approval: str = ""
    # Objects that have passed the limit already, and were only kept for the sake of other deletions since.
    passed: Set[ObjectRef] = frozenset()
    protected: Kinds = ()


@dataclass(frozen=True)
class PruneFacts:
    owner: Key
    candidates: Sequence[Candidate]
    # What the source lists, skipped and ignored objects included. Empty for a deleted Kustomization.
    listed: Set[ObjectRef] = frozenset()
    # Candidates that the source lists under another API group, as their UIDs show.
    listed_elsewhere: Set[ObjectRef] = frozenset()
    # Why this Kustomization deletes nothing at all, such as `prune: false`. Empty if it does delete.
    disabled: str = ""
    # Stale inventory entries whose objects could not be read.
    unreadable: Sequence[ObjectRef] = ()
    # Set only where the objects are in the controller's own cluster.
    controller_namespace: str = ""
    confined_to: str = ""
    # Whether `listed` is of a kept revision, which a pin or an automatic rollback applies in place of the source's.
    rolling_back: bool = False
    # When the first of the changes began that the rollback undoes. Empty where that is not known.
    undone_since: str = ""
    # For a deleted Kustomization that its parent wants again: what it will apply once it has been created anew.
    successor_lists: Set[ObjectRef] = frozenset()
    claims: Claims = field(default_factory=Claims)
    contents: Mapping[ObjectRef, Contents] = field(default_factory=dict)
    # Child Kustomizations on their way out, which need an object in order to delete their own.
    needed_by: ByObject = field(default_factory=dict)
    # For a deleted Kustomization: the objects that give it the right to delete the others.
    own_rights: Set[ObjectRef] = frozenset()
    guard: Guard | None = None
