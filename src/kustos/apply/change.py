"""What applying one object would do."""

import enum

from msgspec import Struct, field

from kustos.api.masking import Masker
from kustos.api.objects import DesiredObject
from kustos.api.refs import ObjectRef
from kustos.kube.resource import Resource


class Action(enum.StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    RECREATED = "recreated"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    DELETED = "deleted"

    @property
    def mutates(self) -> bool:
        return self not in (Action.UNCHANGED, Action.SKIPPED)


class ApplyOptions(Struct, frozen=True):
    force: bool = False
    override_managers: tuple[str, ...] = ()
    custom_stage_kinds: frozenset[tuple[str, str]] = frozenset()
    migrate_api_version: bool = False
    concurrency: int = 4
    # The render's secrets. A refusal is also cleared of their earlier values, which only the live object has.
    masker: Masker = field(default_factory=Masker)
    # Whether `concurrency` is only a starting point.
    adaptive: bool = False
    # Whether the objects are those of a kept revision.
    rolling_back: bool = False


class Change(Struct, frozen=True):
    """What a dry-run found for one object, and all that is needed to carry it out."""

    desired: DesiredObject
    # As the cluster knows it: a cluster-scoped object has no namespace here, whatever its file says.
    ref: ObjectRef
    action: Action
    # None where nothing will be sent.
    resource: Resource | None = None
    # What to send instead of the desired body, where ignore rules keep live values.
    body: bytes | None = None
    # Hand edits must be taken over first.
    takes_over: bool = False
    live_uid: str = ""
    # The field managers whose changes this one undoes.
    overrules: tuple[str, ...] = ()
    # The live object is being deleted, so it does not count as applied, whatever the action.
    terminating: bool = False

    @property
    def creates(self) -> bool:
        return self.action in (Action.CREATED, Action.RECREATED)

    @property
    def outcome(self) -> str:
        """What happened to the object, in upstream's words, which filters on alerts may match."""
        return str(Action.CREATED if self.action is Action.RECREATED else self.action)

    def __str__(self) -> str:
        return f"{self.ref} {self.outcome}"

    def __repr__(self) -> str:
        return f"Change({self})"  # The body may hold secrets.


def scoped(ref: ObjectRef, resource: Resource | None) -> ObjectRef:
    """Returns the reference without the namespace that the server drops from a cluster-scoped object."""
    return ref._replace(namespace="") if resource and ref.namespace and not resource.namespaced else ref
