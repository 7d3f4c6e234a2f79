"""What a Kustomization's status remembers for deciding deletions, so that a restart changes no decision.

Flux's CRD has no field for it, so the record is JSON under one key of the newest history entry's metadata. Objects
and other Kustomizations appear in it as short hashes: that keeps it small beside a large inventory, and names no other
tenant. docs/deletion.md describes the format.
"""

import functools
import hashlib
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key, Model, version_number
from kustos.api.names import READY, Reason
from kustos.api.refs import ObjectRef
from kustos.api.sources import Source

RECORD_KEY = "kustos/prune"
BASELINE_KEY = "pruneLimitOutOf"
# Before an approval token, it answers that the objects are to stay.
KEEP_PREFIX = "keep-"

_FORMAT_1_HEADLINE = re.compile(r"pruning (\d+) of (\d+) objects is held, .*? \(set ([0-9a-f]+)\)")


class Cause(StrEnum):
    """Why a deletion is deferred. Each is also a reason of the PruneDeferred condition, the most urgent first."""

    AWAITING_APPROVAL = "AwaitingApproval"
    DELETE_FAILED = "DeleteFailed"
    UNREADABLE = "Unreadable"
    SIBLING_BROKEN = "SiblingBroken"
    OUTSIDE_NAMESPACE = "OutsideNamespace"
    HOLDS_DATA = "HoldsData"
    HAS_CONTENTS = "HasContents"
    NEEDED_BY_CHILD = "NeededByChild"
    TRANSFERRING = "Transferring"
    CLAIMS_UNKNOWN = "ClaimsUnknown"
    OWN_RIGHTS = "OwnRights"

    @property
    def is_undecided(self) -> bool:
        """Whether this cause kept a reconciliation from finding out who else may want the object."""
        return self in (Cause.UNREADABLE, Cause.CLAIMS_UNKNOWN)

    @property
    def only_orders(self) -> bool:
        """Whether every rule lets the object go, and it is kept only for as long as other deletions need it."""
        return self in (Cause.NEEDED_BY_CHILD, Cause.OWN_RIGHTS)


@functools.lru_cache(64)
def short_hash(name: str | Key) -> str:
    return hashlib.sha256(str(name).encode()).hexdigest()[:12]


class Position(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A point in a source's history: hashes of an artifact's revision and digest, and the source's resourceVersion."""

    revision: str
    # These two are empty where only `lastAppliedRevision` is known, as in a status that upstream wrote.
    digest: str = ""
    version: int = 0

    @classmethod
    def of(cls, source: Source) -> Self:
        artifact = source.status.artifact
        assert artifact
        version = version_number(source.metadata.resource_version)
        return cls(short_hash(artifact.revision), short_hash(artifact.digest), version)

    def is_same_artifact(self, other: "Position") -> bool:
        return self.revision == other.revision and (self.digest == other.digest or not (self.digest and other.digest))

    def is_after(self, other: "Position") -> bool:
        return self.version > other.version and not self.is_same_artifact(other)


class FilesSeen(Model, frozen=True):
    """A digest of the files that a Kustomization builds, and the span over which it has seen them unchanged."""

    digest: str
    first: Position
    last: Position


class Deferral(Model, frozen=True):
    """Inventory entries whose deletion is deferred for one cause."""

    cause: Cause
    objects: tuple[str, ...]
    # The Kustomizations that want the objects, or may.
    waiting_on: tuple[str, ...] = ()
    # True until it has been judged whether a broken sibling may have gained the objects.
    undecided: bool = False
    # While undecided: the last position at which the source had the objects. None if that is not known.
    left_after: Position | None = None


class PruneRecord(Model, frozen=True):
    # The position whose objects were last applied in full.
    applied: Position | None = None
    files: FilesSeen | None = None
    deferrals: tuple[Deferral, ...] = ()
    # Deleted child Kustomizations that still need some of the deferred objects.
    children: tuple[str, ...] = ()
    # The size of the inventory before additions that are not pruned yet. Stored apart, under BASELINE_KEY.
    baseline: int = 0

    def by_object(self) -> dict[str, Deferral]:
        """Returns each deferral under the short hash of each of its inventory ids."""
        return {name: each for each in self.deferrals for name in each.objects}

    def seeing(self, files_digest: str, position: Position) -> Self:
        """Returns the record with a note that the Kustomization's files have this digest at this position."""
        first = self.files.first if self.files and self.files.digest == files_digest else position
        last = self.files.last if self.files and self.files.last.is_same_artifact(position) else position
        return msgspec.structs.replace(self, files=FilesSeen(files_digest, first, last))

    def as_metadata(self) -> dict[str, str]:
        """Returns the keys to put into the newest history entry's metadata."""
        encoded = msgspec.json.encode(msgspec.structs.replace(self, baseline=0)).decode()
        metadata = {} if encoded == "{}" else {RECORD_KEY: encoded}
        return metadata | ({BASELINE_KEY: str(self.baseline)} if self.baseline else {})


_decode = msgspec.json.Decoder(PruneRecord).decode


def prune_record(ks: Kustomization) -> PruneRecord:
    """Reads the record from status. A status that upstream or format 1 wrote gives as much as it can tell."""
    metadata = (ks.status.history[0].metadata if ks.status.history else None) or {}
    try:
        record = _decode(metadata[RECORD_KEY])
    except (KeyError, msgspec.DecodeError):
        record = _from_format_1(ks)
    if not record.baseline and re.fullmatch("[0-9]{1,9}", metadata.get(BASELINE_KEY, "")):
        return msgspec.structs.replace(record, baseline=int(metadata[BASELINE_KEY]))
    return record


def _from_format_1(ks: Kustomization) -> PruneRecord:
    """Reads the first format, which kept a held prune as the Ready message, with the objects last in the inventory."""
    ready = ks.status.condition(READY)
    headline = _FORMAT_1_HEADLINE.match(ready.message) if ready and ready.reason == Reason.PRUNE_FAILED else None
    if headline is None:
        return PruneRecord()
    held = [entry.id for entry in ks.status.entries[-int(headline[1]) :]]
    if approval_token(ks.metadata.uid, held) != headline[3]:
        return PruneRecord(baseline=int(headline[2]))
    deferral = Deferral(Cause.AWAITING_APPROVAL, tuple(map(short_hash, held)))
    return PruneRecord(deferrals=(deferral,), baseline=int(headline[2]))


def deferred_entries(ks: Kustomization) -> dict[str, Deferral]:
    """Returns the deferral of each inventory id whose deletion is deferred."""
    deferred = prune_record(ks).by_object()
    ids = [entry.id for entry in ks.status.entries] if deferred else []
    return {each: deferred[short_hash(each)] for each in ids if short_hash(each) in deferred}


def awaiting_approval(ks: Kustomization) -> list[ObjectRef]:
    """Returns the objects that a prune limit or `kustos/protect` holds."""
    deferred = deferred_entries(ks)
    return [ObjectRef.parse(each) for each in deferred if deferred[each].cause is Cause.AWAITING_APPROVAL]


def approval_token(uid: str, ids: Iterable[str]) -> str:
    """Names one exact set of deletions by one Kustomization."""
    return hashlib.sha256("\n".join([uid, *sorted(set(ids))]).encode()).hexdigest()[:16]


def approval_message(ks: Kustomization, refs: Sequence[ObjectRef], out_of: int, because: str, unread: int) -> str:
    """Returns the Ready message of a prune that awaits approval. Format 1 parses its first line, so that must stay."""
    command = f"kustos approve {ks.metadata.name} -n {ks.metadata.namespace}"
    headline = (
        f"pruning {len(refs)} of {out_of} objects is held, since {because}; "
        f"`{command}` allows it (set {approval_token(ks.metadata.uid, (ref.id for ref in refs))})"
    )
    if unread:
        headline += f". {unread} more could not be read, and count towards the limit"
    return "\n".join([headline, *map(str, refs)])
