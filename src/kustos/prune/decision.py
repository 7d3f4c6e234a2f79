"""What the prune decision says about each candidate."""

import enum
from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from kustos.api.prune_record import Cause
from kustos.api.refs import ObjectRef
from kustos.prune.facts import Candidate, Other


class Patience(enum.IntEnum):
    """How long a deleted Kustomization waits for a deferral to end, before it leaves the object in place and goes."""

    NONE = enum.auto()
    BRIEF = enum.auto()
    TIMEOUT = enum.auto()
    UNLIMITED = enum.auto()


class Release(Struct, frozen=True):
    """The object stays, and leaves the inventory."""

    reason: str
    # True where the user meant the object to go, and must hear that it cannot.
    warn: bool = False
    # False where the object is not left behind at all: the source still lists it, or it is someone else's.
    left_behind: bool = True
    # True where the object is to be marked `prune: disabled`, so that no Namespace or CRD takes it along later.
    mark: bool = False


class Defer(Struct, frozen=True):
    """The object stays, and so does its inventory entry, until the cause ends."""

    cause: Cause
    reason: str
    # Completes the sentence "This ends when ...".
    ends_when: str
    waiting_on: Sequence[Other] = ()
    patience: Patience = Patience.UNLIMITED

    def describe(self, subject: object) -> str:
        return f"{subject} is not pruned yet: {self.reason}. This ends when {self.ends_when}."


class PruneDecision(Struct, frozen=True):
    """The verdicts of one prune. Each candidate is in exactly one of the first four fields."""

    delete: Sequence[Candidate] = ()
    release: Mapping[Candidate, Release] = field(default_factory=dict)
    defer: Mapping[Candidate, Defer] = field(default_factory=dict)
    awaiting_approval: Sequence[Candidate] = ()
    # For a prune that awaits approval: the size of the inventory that its share was taken of.
    out_of: int = 0
    # Completes the sentence "The prune is held, since ...".
    held_because: str = ""

    @property
    def eventually_deleted(self) -> list[Candidate]:
        """What a plan or a diff lists as deletions: also those that wait for approval, or for a child to finish."""
        later = (each for each, why in self.defer.items() if why.cause.only_orders)
        return [each for each in (*self.delete, *self.awaiting_approval, *later) if not each.terminating]

    @property
    def kept(self) -> dict[ObjectRef, str]:
        """The reason for each object that has left the source, and is not going to be deleted."""
        released = {each.ref: why.reason for each, why in self.release.items() if why.left_behind}
        deferred = {each.ref: why.reason for each, why in self.defer.items() if not why.cause.only_orders}
        return released | deferred

    @property
    def held_back(self) -> dict[ObjectRef, str]:
        """The part of `kept` that the user has not asked for by an opt-out or by `prune: false`."""
        asked_for = {each.ref for each, why in self.release.items() if not why.warn}
        return {ref: reason for ref, reason in self.kept.items() if ref not in asked_for}
