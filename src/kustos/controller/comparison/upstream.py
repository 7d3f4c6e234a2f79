"""Reads from a Kustomization's status how far the controller that runs it has come."""

import enum
from collections.abc import Hashable
from datetime import datetime

from kustos.api.duration import parse_duration
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, version_number
from kustos.api.names import READY, Reason

_AFTER_APPLYING = (Reason.HEALTH_CHECK_FAILED, Reason.PRUNE_FAILED)
# Upstream gives these before it notes which revision it is attempting.
_AT_ANY_REVISION = (
    Reason.ACCESS_DENIED,
    Reason.ARTIFACT_FAILED,
    Reason.FEATURE_GATE_DISABLED,
    Reason.INVALID_CEL_EXPRESSION,
)
# These are no verdict, so whatever upstream had applied before still stands.
_WAITING = (Reason.DEPENDENCY_NOT_READY, Reason.HEALTH_CHECK_CANCELED)


class Standing(enum.Enum):
    # It has no outcome for this revision and spec.
    BEHIND = enum.auto()
    # It failed before it had applied everything.
    FAILED = enum.auto()
    # It has applied the revision, and then failed to prune, found it unhealthy, or set out to reconcile it again.
    APPLIED = enum.auto()
    READY = enum.auto()

    @property
    def has_applied(self) -> bool:
        return self in (Standing.APPLIED, Standing.READY)


def standing_of(ks: Kustomization, revision: str) -> Standing:
    status, ready = ks.status, ks.status.condition(READY)
    if ready is None or ready.observed_generation != ks.metadata.generation or ks.is_deleting:
        return Standing.BEHIND
    if failure_reason(ks):
        attempted = status.last_attempted_revision == revision
        if attempted and ready.reason in _AFTER_APPLYING:
            return Standing.APPLIED
        return Standing.FAILED if attempted or ready.reason in _AT_ANY_REVISION else Standing.BEHIND
    if status.last_applied_revision != revision or status.observed_generation != ks.metadata.generation:
        return Standing.BEHIND
    if ready.status == "True":
        return Standing.READY
    succeeded = bool(status.history) and status.history[0].last_reconciled_status == Reason.RECONCILIATION_SUCCEEDED
    return Standing.APPLIED if succeeded and status.last_attempted_revision == revision else Standing.BEHIND


def failure_reason(ks: Kustomization) -> str:
    """Returns the reason for which it has failed. Its message is of no use, since upstream masks no secret in it."""
    ready = ks.status.condition(READY)
    return ready.reason if ready and ready.status == "False" and ready.reason not in _WAITING else ""


def outcome_of(ks: Kustomization) -> Hashable:
    """Returns a value that changes whenever upstream has come to another result, or has set out for one."""
    status, ready = ks.status, ks.status.condition(READY)
    return (
        *(ks.metadata.uid, ks.metadata.generation, ks.is_deleting),
        *(status.last_applied_revision, status.last_attempted_revision, status.entries),
        ready and (ready.status, ready.reason),
        status.history[0].digest if status.history else "",
    )


def last_run(ks: Kustomization) -> tuple[str, int]:
    """Returns a value that changes with each of upstream's reconciliations."""
    ready = ks.status.condition(READY)
    return ready.last_transition_time if ready else "", sum(each.total_reconciliations for each in ks.status.history)


def last_run_began(ks: Kustomization) -> float:
    """Returns the second in which upstream's last finished reconciliation began, or one before it."""
    ready, history = ks.status.condition(READY), ks.status.history
    ended = seconds_of(ready.last_transition_time) if ready else 0
    # A reconciliation that fails before it has built leaves no history.
    if history and failure_reason(ks) in ("", history[0].last_reconciled_status):
        return seconds_of(history[0].last_reconciled) - int(parse_duration(history[0].last_reconciled_duration))
    return ended


def is_written_after(metadata: Json, ks: Kustomization) -> bool:
    """Whether an object of the same cluster was written after a Kustomization's status."""
    return version_number(metadata["resourceVersion"]) > version_number(ks.metadata.resource_version)


def last_edit(metadata: Json) -> float:
    times = [metadata.get("creationTimestamp"), *(each.get("time") for each in metadata.get("managedFields") or ())]
    return max(map(seconds_of, filter(None, times)), default=0)


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
