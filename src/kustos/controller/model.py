"""The values of one reconciliation. Each is frozen, and is returned by exactly one phase."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence, Set

from msgspec import Struct, field

from kustos.api.extensions import extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.names import Reason
from kustos.api.objects import DesiredObject
from kustos.api.prune_record import Position, PruneRecord
from kustos.api.refs import ObjectRef
from kustos.api.sources import Artifact
from kustos.apply.change import Change
from kustos.controller.cache.state import ObjectState
from kustos.controller.cache.wakeups import WakeOn
from kustos.health import HealthStatus
from kustos.prune.decision import Defer, PruneDecision
from kustos.prune.facts import Candidate
from kustos.scheduler import Priority, Requeue, WorkItem
from kustos.tree import Observations

AT_ONCE = Requeue(0, Priority.CHANGE)


class ReconcileRequest(Struct, frozen=True):
    # As it was when the reconciliation began.
    kustomization: Kustomization
    # The reconciliation's place in the scheduler, through which it gives up its worker while it waits.
    work: WorkItem
    state: ObjectState
    # Whether other Kustomizations use its source.
    shares_source: bool = False

    @property
    def key(self) -> Key:
        return self.kustomization.key

    @property
    def forced(self) -> bool:
        """Whether a person asked for it, in which case no cache is used."""
        return self.kustomization.has_pending_request

    @property
    def needs_positions(self) -> bool:
        """Whether a sibling or an extension may ask at which point of its source it stands, so that status must say."""
        return self.shares_source or bool(extension_settings(self.kustomization))


class SourceRevision(Struct, frozen=True):
    source_uid: str
    artifact: Artifact
    position: Position
    # Whether its name differs from the last applied revision's.
    is_new: bool
    # For a kept revision: its id, and the source's artifact that it is applied in place of.
    kept: str = ""
    in_place_of: Artifact | None = None

    @property
    def name(self) -> str:
        return self.artifact.revision


class DesiredState(Struct, frozen=True):
    revision: SourceRevision
    objects: Sequence[DesiredObject]
    # Of the objects, and of the files that they were built from.
    digest: str
    files_digest: str
    masker: Masker
    warnings: Sequence[str]
    # Of the objects before any transform. The change log knows a render by it.
    render_digest: str
    # The paths that the render read. None where a program may have read any.
    reads: Observations | None = None


class Observation(Struct, frozen=True):
    """An object's health, as of one version of it."""

    status: HealthStatus
    resource_version: str = ""
    # Whether it has the owner label, by which the shared watches select.
    labelled: bool = False
    # Whether an outage kept it from being read.
    unread: bool = False


class ChangeSet(Struct, frozen=True):
    """What an apply found and did. After an error it holds the part that was done."""

    # A change for each object that was dry-run or is known to be unchanged, in the order of applying.
    entries: Sequence[Change] = ()
    # Those of them that were carried out.
    applied: Sequence[Change] = ()
    # Taken from the server's own replies, which saves the health check a read of each.
    health: Mapping[ObjectRef, Observation] = field(default_factory=dict)
    # Whether every stage was gone through.
    complete: bool = False
    error: Exception | None = None

    @property
    def listed(self) -> dict[ObjectRef, str]:
        """The API version of each object."""
        return {each.ref: each.desired.version for each in self.entries}

    @property
    def terminating(self) -> list[Change]:
        return [each for each in self.entries if each.terminating]


class Pruned(Struct, frozen=True):
    """What a prune did, and what it leaves in status."""

    decision: PruneDecision
    # API versions by id.
    inventory: Mapping[str, str]
    record: PruneRecord
    deleted: Sequence[Candidate] = ()
    # Why each stale entry is still in the inventory.
    deferred: Mapping[str, Defer] = field(default_factory=dict)
    # Entries whose deferral is the normal course of a move, and deserves a warning only if it lasts.
    routine: frozenset[str] = frozenset()
    # A line for each object that was meant to go, and is given up.
    warnings: Sequence[str] = ()
    wake_on: WakeOn | None = None
    error: Exception | None = None
    # The seconds after which time alone ends one of the deferrals.
    expires_in: float = math.inf
    # For a deleted Kustomization: the objects that give it the right to delete and read the others.
    own_rights: Set[ObjectRef] = frozenset()


class Health(Struct, frozen=True):
    """The result of a health check."""

    seconds: float
    # Names each unhealthy object. Empty if there is none.
    problem: str = ""
    # Whether those objects merely could not be read.
    inconclusive: bool = False


class Succeeded(Struct, frozen=True):
    """The revision is applied, pruned as far as it may be, and healthy."""

    changes: ChangeSet
    pruned: Pruned
    # What the next process needs in order to skip the objects that are verified.
    seal: str = ""


class Failed(Struct, frozen=True):
    error: Exception
    pruned: Pruned | None = None
    # When to go on, where the next reconciliation may do something else, and so need not wait for `retryInterval`.
    again: Requeue | None = None


class Waiting(Struct, frozen=True):
    """The outcome when nothing is wrong, but something else must happen first.

    With no reason, status does not show it.
    """

    requeue: Requeue
    reason: Reason | None = None
    message: str = ""
    # Whether a Ready Kustomization stays so.
    stays_ready: bool = False
    # Whether the wait has lasted long enough for an alert.
    overdue: bool = False
    wake_on: WakeOn | None = None
    # Awaited once status shows the wait. It holds no worker, and its result replaces `requeue`.
    until: Callable[[], Awaitable[Requeue]] | None = None
    pruned: Pruned | None = None


class Suspended(Struct, frozen=True):
    """The outcome for a suspended Kustomization.

    In plan mode, `plan` says what would have been applied, or `error` why that is not known.
    """

    plan: str = ""
    error: Exception | None = None


class Finalized(Struct, frozen=True):
    """A deleted Kustomization has nothing left to do."""


Outcome = Succeeded | Failed | Waiting | Suspended | Finalized


class Superseded(Exception):
    """The Kustomization has changed since the reconciliation began, so it must begin again."""


class Gone(Exception):
    """The Kustomization was deleted, or recreated, during the reconciliation."""
