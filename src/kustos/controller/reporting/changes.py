"""The draft of a Kustomization's change log, which is saved with each write of its status."""

from typing import Any

from msgspec.structs import replace

from kustos.api.change_log import ChangeLog, Counts, Entry, Rejection, Via, change_log
from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.extensions import pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import timestamp
from kustos.api.names import Reason
from kustos.controller.model import ChangeSet, DesiredState, Failed, Outcome, Pruned, Succeeded, Waiting


class ChangeRecorder:
    def __init__(self, ks: Kustomization, clock: Clock) -> None:
        self.log: ChangeLog = change_log(ks)
        self._pin = pin_of(ks)
        self._clock = clock
        # Whether the newest entry is what this reconciliation is applying.
        self._open = False

    def saw_source(self, revision: str) -> None:
        self.log = self.log.seeing(revision)

    def begin(self, desired: DesiredState) -> None:
        """Notes what is about to be applied. It gets an entry, unless it is what was applied last."""
        log, newest, kept = self.log, self.log.newest, desired.revision.kept
        via = Via.SOURCE if not kept else Via.PIN if kept == self._pin else Via.ROLLBACK
        if via is not Via.ROLLBACK:
            log = replace(log, rejected=None)
        is_same = newest and (newest.digest, newest.via) == (desired.render_digest, via) and kept in ("", newest.kept)
        if not is_same:
            origin = log.origin_of(kept) if kept else None
            entry = Entry(
                timestamp(self._clock.wall()),
                desired.revision.name,
                desired.render_digest,
                str(Reason.PROGRESSING),
                via,
                counts=Counts(),
                files=origin.files if origin else desired.files_digest,
                kept=kept,
                ordinal=origin.ordinal if origin else 0 if kept else log.seen,
            )
            log = replace(log, entries=(entry, *log.entries))
        self.log, self._open = log, True

    def keeps(self, kept: str, files_digest: str, namespace: str) -> None:
        """Notes that the files of the newest entry are stored."""
        self._update(kept=kept, files=files_digest)
        self.log = replace(self.log, namespace=namespace)

    def trim(self, keep: int) -> None:
        self.log = self.log.trimmed(keep, [self._pin, self.log.rejected.target if self.log.rejected else ""])

    def reject(self, rejection: Rejection) -> None:
        self.log = replace(self.log, rejected=rejection)

    def about_to_write(self) -> None:
        self._update(applied=True)

    def applied(self, changes: ChangeSet) -> None:
        """Counts what an apply did, unless it merely corrected a drift."""
        if not self.log.entries[0].healthy:
            created = sum(not each.live_uid and each.creates for each in changes.applied)
            self._count(Counts(created, len(changes.applied) - created))
        if changes.complete:
            self._update(applied=True)

    def pruned(self, pruned: Pruned) -> None:
        self._count(Counts(deleted=len(pruned.deleted)))

    def end(self, outcome: Outcome) -> None:
        """Notes the result of what `begin` named. Any later outcome is not about that entry."""
        match outcome:
            case Succeeded():
                self._update(result=str(Reason.RECONCILIATION_SUCCEEDED), healthy=True)
            case Failed(error=error):
                reason = error.reason if isinstance(error, ReconcileError) else Reason.RECONCILIATION_FAILED
                self._update(result=str(reason))
            case Waiting(reason=Reason.AWAITING_TERMINATION):
                self._update(result=str(Reason.AWAITING_TERMINATION))
        self._open = False

    def _count(self, more: Counts) -> None:
        if self._open and (counts := self.log.entries[0].counts) is not None:
            self._update(counts=counts + more)

    def _update(self, **fields: Any) -> None:
        if self._open:
            newest, *older = self.log.entries
            self.log = replace(self.log, entries=(replace(newest, **fields), *older))
