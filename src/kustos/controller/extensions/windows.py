"""`kustos/windows`: a change in the source is applied only at certain times."""

from dataclasses import dataclass
from datetime import UTC, datetime

from kustos.api.clock import Clock
from kustos.api.names import Reason
from kustos.api.prune_record import prune_record
from kustos.api.windows import Windows
from kustos.controller.model import ReconcileRequest, SourceRevision, Waiting
from kustos.scheduler import Priority, Requeue

# The wall clock can jump, so a long wait is taken in steps.
LONGEST_STEP = 600.0


@dataclass(frozen=True)
class WindowGate:
    windows: Windows
    clock: Clock

    async def __call__(self, request: ReconcileRequest, revision: SourceRevision) -> Waiting | None:
        """Holds a new artifact, also one of the same revision, while every window is closed. Ready stays as it was."""
        applied = prune_record(request.kustomization).applied
        is_new = revision.is_new or (applied is not None and not applied.is_same_artifact(revision.position))
        now = datetime.fromtimestamp(self.clock.wall(), UTC)
        if not is_new or (until := self.windows.closed_until(now)) is None:
            return None
        message = f"Revision {revision.name} waits for the next window, at {until.isoformat()}"
        requeue = Requeue(min((until - now).total_seconds(), LONGEST_STEP), Priority.CHANGE)
        return Waiting(requeue, Reason.OUTSIDE_WINDOW, message, stays_ready=True)
