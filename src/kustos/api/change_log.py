"""What a Kustomization's status remembers of the changes that it has applied.

Upstream's `status.history` names the latest revision of each render, so a commit that touches nothing overwrites the
one that mattered. Flux's CRD has no other field for it, so the log is JSON under one key of the newest history entry's
metadata, beside the prune record. docs/history.md describes the format.
"""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import dropwhile, takewhile
from typing import Self

import msgspec

from kustos.api.kustomization import HISTORY_SIZE, Kustomization, Snapshot
from kustos.api.meta import Model
from kustos.api.names import Reason

LOG_KEY = "kustos/changes"
FEWEST_ENTRIES = 10
KEPT_ID = re.compile("[0-9a-f]{32}")


class Via(StrEnum):
    """What brought a change about."""

    SOURCE = "source"
    PIN = "pin"
    ROLLBACK = "rollback"


class Counts(Model, frozen=True):
    created: int = 0
    changed: int = 0
    deleted: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.created + other.created, self.changed + other.changed, self.deleted + other.deleted)


class Entry(Model, frozen=True):
    """One render, from the moment when it replaced another."""

    time: str
    # The revision that introduced it. For a pin or a rollback, the one that was gone back to.
    revision: str
    # Of the rendered objects.
    digest: str
    # The reason of Ready that its latest reconciliation came to.
    result: str
    via: Via = Via.SOURCE
    # False while nothing of it has reached the cluster, as after a failed dry-run.
    applied: bool = False
    # Whether it has ever been applied in full and found healthy.
    healthy: bool = False
    # None where upstream or an earlier release applied it.
    counts: Counts | None = None
    # The digest of the files that it was built from, and the id under which they are kept, if they are.
    files: str = ""
    kept: str = ""
    # The log's count of the source's revisions when `revision` arrived.
    ordinal: int = 0

    @property
    def failed(self) -> bool:
        return self.result not in (Reason.RECONCILIATION_SUCCEEDED, Reason.PROGRESSING, Reason.AWAITING_TERMINATION)


class Rejection(Model, frozen=True):
    """A render that failed under `kustos/rollback: on-failure`, and is not to be tried again."""

    digest: str
    revision: str
    # The Ready message of the failure, with secrets masked.
    cause: str
    # The id of the kept revision that is applied in its place.
    target: str


class ChangeLog(Model, frozen=True):
    # The newest first.
    entries: tuple[Entry, ...] = ()
    # The source's latest revision, and how many revisions the controller has seen it have.
    source: str = ""
    seen: int = 0
    # Where the kept revisions are.
    namespace: str = ""
    rejected: Rejection | None = None

    @property
    def newest(self) -> Entry | None:
        return self.entries[0] if self.entries else None

    @property
    def present(self) -> Entry | None:
        """The change that introduced what is in the cluster now."""
        applied = [each for each in self.entries if each.applied]
        same = list(takewhile(lambda each: each.digest == applied[0].digest, applied))
        return same[-1] if same else None

    @property
    def last_healthy(self) -> Entry | None:
        return next((each for each in self.entries if each.healthy), None)

    @property
    def kept_ids(self) -> set[str]:
        return {each.kept for each in self.entries if each.kept}

    def origin_of(self, kept: str) -> Entry | None:
        """Returns the change that brought a kept revision from the source, or else its oldest return."""
        having = [each for each in self.entries if each.kept == kept]
        return next((each for each in having if each.via is Via.SOURCE), having[-1] if having else None)

    def successor_of(self, kept: str) -> Entry | None:
        """Returns the first of the changes that a return to this kept revision undoes."""
        since = dropwhile(lambda each: each.kept == kept, self.entries)
        undone = list(takewhile(lambda each: each.kept != kept or not (each.healthy or each.via is Via.SOURCE), since))
        return undone[-1] if undone else None

    def seeing(self, revision: str) -> Self:
        """Returns the log with a note that the source is at this revision."""
        return self if revision == self.source else msgspec.structs.replace(self, source=revision, seen=self.seen + 1)

    def trimmed(self, keep: int, needed: Iterable[str]) -> Self:
        """Returns the log without its oldest entries, and with only `keep` kept revisions.

        Beyond that it spares the `needed` ones, and the last healthy change, which a run of failures would push out.
        """
        healthy = self.last_healthy
        ids = list(dict.fromkeys(each.kept for each in self.entries if each.kept))[:keep]
        spared = {*ids, *needed, healthy.kept if healthy and keep else ""}
        entries: list[Entry] = []
        for index, entry in enumerate(self.entries):
            kept = entry.kept if entry.kept in spared else ""
            if index < FEWEST_ENTRIES or entry is healthy or (kept and all(each.kept != kept for each in entries)):
                entries.append(msgspec.structs.replace(entry, kept=kept))
        return msgspec.structs.replace(self, entries=tuple(entries))

    def adds_to(self, history: Sequence[Snapshot]) -> bool:
        """Whether it tells more than upstream's history does, apart from the counts, which are in Events too."""

        def outline(entries: Sequence[Entry]) -> list[object]:
            return [(each.revision, each.digest, each.result, each.applied, each.healthy) for each in entries]

        derived = _from_upstream_history(history)
        return bool(self.kept_ids) or outline(self.entries[:HISTORY_SIZE]) != outline(derived.entries)

    def as_metadata(self) -> dict[str, str]:
        """Returns the key to put into the newest history entry's metadata."""
        return {LOG_KEY: msgspec.json.encode(self).decode()} if self.entries else {}


_decode = msgspec.json.Decoder(ChangeLog).decode


def stored_log(ks: Kustomization) -> str:
    """Returns the log as it is stored, which is enough to tell whether it has changed."""
    return ((ks.status.history[0].metadata if ks.status.history else None) or {}).get(LOG_KEY, "")


def change_log(ks: Kustomization) -> ChangeLog:
    """Reads the log from status. A status that upstream or an earlier release wrote gives as much as it can tell."""
    try:
        return _decode(stored_log(ks))
    except msgspec.DecodeError:
        return _from_upstream_history(ks.status.history)


def _from_upstream_history(history: Sequence[Snapshot]) -> ChangeLog:
    entries: list[Entry] = []
    for snapshot in reversed(history):
        revision, result = (snapshot.metadata or {}).get("revision", ""), snapshot.last_reconciled_status
        healthy = result == Reason.RECONCILIATION_SUCCEEDED
        applied = healthy or result in (Reason.HEALTH_CHECK_FAILED, Reason.PRUNE_FAILED)
        if entries and (last := entries[-1]).digest == snapshot.digest:
            entries[-1] = msgspec.structs.replace(
                last, result=result, applied=applied or last.applied, healthy=healthy or last.healthy
            )
        elif snapshot.digest:
            entries.append(
                Entry(snapshot.first_reconciled, revision, snapshot.digest, result, Via.SOURCE, applied, healthy)
            )
    return ChangeLog(tuple(reversed(entries)))
