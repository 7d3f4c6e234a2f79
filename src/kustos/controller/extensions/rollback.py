"""`kustos/rollback: on-failure`: goes back to the last healthy change when a new render fails.

The failure and the rejection of its render are stored in one write. From then on, each reconciliation applies the
earlier revision in its place. So the way back is the same after a crash as without one.
"""

import copy
from dataclasses import dataclass

from msgspec.structs import replace

from kustos.api.change_log import ChangeLog, Rejection, Via
from kustos.api.errors import (
    ApplyFailed,
    HealthCheckFailed,
    ReconcileError,
    RollbackFailed,
    RolledBack,
    describe,
)
from kustos.api.extensions import APPROVE_PRUNE
from kustos.controller.model import DesiredState, Failed, Outcome, ReconcileRequest, SourceRevision, Succeeded
from kustos.controller.phases.kept import KeptPhase
from kustos.controller.reporting import messages
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.slots import Fallback
from kustos.kube.errors import KubeError
from kustos.scheduler import Priority, Requeue

LONGEST_CAUSE = 2000


async def reject_on_failure(
    request: ReconcileRequest, desired: DesiredState, outcome: Outcome, report: Reporter
) -> Outcome:
    """Rejects a render that has never been healthy, if it is itself to blame for a failure."""
    if not isinstance(outcome, Failed) or desired.revision.kept:
        return outcome
    error, log = outcome.error, report.changes.log
    entry, target = log.entries[0], log.last_healthy
    if not isinstance(error, ApplyFailed | HealthCheckFailed) or error.transient or error.inconclusive or entry.healthy:
        return outcome
    if target is None:
        obstacle = "no earlier change has been healthy"
    elif not target.kept:
        obstacle = f"the files of the last healthy revision, {target.revision}, are not kept"
    elif target.files == desired.files_digest or target.digest == entry.digest:
        obstacle = f"its files build the same as those of the last healthy revision, {target.revision}"
    else:
        cause = desired.masker.mask(messages.failure(error))
        cause = cause if len(cause) <= LONGEST_CAUSE else f"{cause[:LONGEST_CAUSE]}..."
        report.changes.reject(Rejection(entry.digest, entry.revision, cause, target.kept))
        # A later commit has overtaken its health check. Where commits are known by their origin, its own is lost.
        if entry.revision != desired.revision.name and not desired.revision.artifact.origin_revision:
            report.blame(entry.revision, error.reason, cause)
        return replace(outcome, again=Requeue(0, Priority.REQUEST))
    explained = copy.copy(error)
    explained.args = (f"{describe(error)}\nThere is nothing to roll back to: {obstacle}",)
    return replace(outcome, error=explained)


@dataclass(frozen=True)
class WayBack(Fallback):
    """Stands by a rejection even once the annotation is gone, which the way back itself may have removed."""

    rejection: Rejection
    kept: KeptPhase

    def replaces(self, request: ReconcileRequest, desired: DesiredState, log: ChangeLog) -> bool:
        # `kustos approve` asks for a run too, but for the prune of the way back.
        if request.forced and not request.kustomization.metadata.annotation(APPROVE_PRUNE):
            return False
        if desired.render_digest == self.rejection.digest:
            return True
        # A program may render the same files differently each time.
        tried = next((each for each in log.entries if each.via is Via.SOURCE), None)
        return desired.reads is None and tried is not None and tried.files == desired.files_digest

    def is_needed_meanwhile(self, revision: SourceRevision | None, log: ChangeLog) -> bool:
        newest = log.entries[0]
        is_back = newest.via is Via.ROLLBACK and newest.healthy
        return not is_back or (revision is not None and revision.name == self.rejection.revision)

    async def build(self, request: ReconcileRequest, revision: SourceRevision | None) -> DesiredState:
        return await self.kept.build(request, self.rejection.target, revision)

    def conclude(self, outcome: Outcome, log: ChangeLog) -> Outcome:
        origin, rejection = log.origin_of(self.rejection.target), self.rejection
        target = f"revision {origin.revision}" if origin else "the last healthy revision"
        failure = f"revision {rejection.revision} failed: {rejection.cause}"
        match outcome:
            case Succeeded(pruned=pruned):
                return Failed(RolledBack(f"Rolled back to {target}, since {failure}"), pruned)
            case Failed(error=error):
                transient = isinstance(error, ReconcileError | KubeError) and error.transient
                message = f"The rollback to {target} failed: {messages.failure(error)}\nIt was begun since {failure}"
                return replace(outcome, error=RollbackFailed(message, transient=transient))
        return outcome
