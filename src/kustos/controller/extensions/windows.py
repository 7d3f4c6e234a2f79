"""`kustos/windows`: a change in the source is applied only at certain times."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime

from kustos.api.change_log import change_log
from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.extensions import IGNORE_WINDOW
from kustos.api.names import HEALTHY, Reason
from kustos.api.prune_record import Cause, prune_record
from kustos.api.windows import Windows
from kustos.controller.model import DesiredState, Outcome, ReconcileRequest, SourceRevision, Succeeded, Waiting
from kustos.controller.phases.render import RenderPhase
from kustos.controller.reporting.reporter import Reporter
from kustos.scheduler import Priority, Requeue

# The wall clock can jump, so a long wait is taken in steps.
LONGEST_STEP = 600.0
# A revision can end these deferrals, and so delete objects, although it leaves the render as it is.
_ENDED_BY_A_REVISION = (Cause.HOLDS_DATA, Cause.SIBLING_BROKEN, Cause.TRANSFERRING)


@dataclass(frozen=True)
class WindowGate:
    windows: Windows
    # The revision that is let through.
    exempt: str
    render: RenderPhase
    clock: Clock

    async def __call__(self, request: ReconcileRequest, revision: SourceRevision) -> Waiting | None:
        """Holds a new artifact, also one of the same revision, while every window is closed. Ready stays as it was."""
        record = prune_record(request.kustomization)
        applied = record.applied
        is_new = revision.is_new or (applied is not None and not applied.is_same_artifact(revision.position))
        now = datetime.fromtimestamp(self.clock.wall(), UTC)
        if not is_new or revision.name == self.exempt or (until := self.windows.closed_until(now)) is None:
            return None
        # A revision that changes no object has nothing to wait for, and dependants wait for it to be applied.
        last = change_log(request.kustomization).newest
        would_prune = any(each.cause in _ENDED_BY_A_REVISION for each in record.deferrals)
        # Nor need the health check of what is applied already, whose verdict a rollback may depend on.
        health = request.kustomization.status.condition(HEALTHY)
        awaits_health = health is not None and health.status == "Unknown"
        if last and (last.healthy or awaits_health) and not last.failed and not would_prune:
            with contextlib.suppress(ReconcileError):
                desired = await self.render.build(request, revision)
                if isinstance(desired, Waiting):
                    return desired
                if desired.render_digest == last.digest:
                    return None
        message = f"Revision {revision.name} waits for the next window, at {until.isoformat()}"
        requeue = Requeue(min((until - now).total_seconds(), LONGEST_STEP), Priority.CHANGE)
        return Waiting(requeue, Reason.OUTSIDE_WINDOW, message, stays_ready=True)


async def spend_exemption(
    request: ReconcileRequest, desired: DesiredState, outcome: Outcome, report: Reporter
) -> Outcome:
    """Removes `kustos/ignore-window` once a revision of the source has succeeded, so that it serves no later return."""
    if isinstance(outcome, Succeeded) and not desired.revision.kept:
        await report.save()  # First, or after a crash the revision would wait again.
        await report.spend(IGNORE_WINDOW, request.kustomization.metadata.annotation(IGNORE_WINDOW) or "")
    return outcome
