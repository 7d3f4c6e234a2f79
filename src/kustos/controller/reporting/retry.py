"""When to reconcile again, as a pure function of how a reconciliation ended."""

import math

from msgspec import Struct
from msgspec.structs import replace

from kustos.api.backoff import backoff
from kustos.api.errors import ApprovalRequired, ArtifactMissing, ReconcileError, SourceMissing, Stalled
from kustos.api.kustomization import Kustomization
from kustos.api.prune_record import Cause
from kustos.controller.cache.state import RetryState
from kustos.controller.model import Failed, Finalized, Outcome, Pruned, Succeeded, Suspended, Waiting
from kustos.controller.settings import Settings
from kustos.kube.errors import KubeError, Unreachable
from kustos.scheduler import NO_REQUEUE, Priority, Requeue

# Some causes of a deferral end with no event that the controller hears, such as an opt-out that is removed.
LONGEST_FOLLOW_UP = 300.0
LONGEST_FOLLOW_UP_WHILE_UNKNOWN = 5.0


class Retry(Struct, frozen=True):
    requeue: Requeue
    state: RetryState
    # The label `result` of controller-runtime's metrics. Empty where the reconciliation is not counted.
    result: str
    # True for an early retry or a further look at a deferred deletion. Those repeat no Event, so that the same
    # alert never comes more often than `retryInterval`.
    quiet: bool = False


def next_retry(
    outcome: Outcome, ks: Kustomization, state: RetryState, settings: Settings, priority: Priority, jitter: float
) -> Retry:
    """Returns when to reconcile again.

    `priority` is that of the reconciliation that ended, and `jitter` a random number between -1 and 1.
    """
    interval = _after(ks.interval * (1 + jitter * settings.interval_jitter))
    match outcome:
        case Finalized() | Suspended(plan="", error=None):
            return Retry(NO_REQUEUE, RetryState(), "success")
        case Suspended(error=error):
            return Retry(_after(ks.retry_interval) if error else interval, RetryState(), "success")
        case Waiting(requeue=requeue, reason=reason, pruned=pruned):
            counted = replace(state, deferrals=_deferrals(state, pruned)) if pruned else state
            return Retry(requeue, counted, "requeue_after" if reason else "")
        case Succeeded(pruned=pruned):
            state = RetryState(deferrals=_deferrals(state, pruned))
            if state.deferrals and (delay := follow_up(state.deferrals - 1, pruned)) < interval.delay:
                return Retry(Requeue(delay, Priority.CHANGE), state, "requeue_after", quiet=True)
            return Retry(interval, state, "requeue_after")
        case Failed():
            retry = _after_failure(outcome, ks, state, settings, priority)
            delay = _follow_up_of_failure(state.deferrals, outcome.pruned) if outcome.pruned else math.inf
            if delay < retry.requeue.delay:
                return replace(retry, requeue=Requeue(delay, Priority.CHANGE), quiet=True)
            return retry


def after_interruption(state: RetryState, *, while_rendering: bool) -> Retry:
    """Returns the retry for a reconciliation that gave way to a newer one."""
    interruptions = state.interruptions + 1 if while_rendering else 0
    return Retry(Requeue(0, Priority.CHANGE), replace(state, interruptions=interruptions), "requeue")


def follow_up(attempt: int, pruned: Pruned) -> float:
    """Returns the seconds after which a deferred deletion is looked at again, if nothing wakes it before."""
    longest = LONGEST_FOLLOW_UP_WHILE_UNKNOWN if _is_undecided(pruned) else LONGEST_FOLLOW_UP
    return min(backoff(attempt, 1, longest), pruned.expires_in)


def _follow_up_of_failure(attempt: int, pruned: Pruned) -> float:
    """Returns the same for a Kustomization that has failed. It looks seldom, since each look repeats the failure."""
    if _is_undecided(pruned):
        return follow_up(attempt, pruned)
    return min(LONGEST_FOLLOW_UP, pruned.expires_in) if pruned.decision.defer else math.inf


def _after_failure(
    failed: Failed, ks: Kustomization, state: RetryState, settings: Settings, priority: Priority
) -> Retry:
    error, pruned = failed.error, failed.pruned
    calm = RetryState(deferrals=_deferrals(state, pruned) if pruned else state.deferrals)
    if failed.again and not _is_transient(error, ks):
        return Retry(failed.again, calm, "requeue_after")
    if isinstance(error, Stalled):
        return Retry(NO_REQUEUE, calm, "error")
    if isinstance(error, ArtifactMissing):
        return Retry(_after(settings.requeue_dependency), calm, "requeue_after")
    if isinstance(error, SourceMissing):
        return Retry(_after(ks.retry_interval), calm, "requeue_after")
    if _is_transient(error, ks) or (ks.is_deleting and not isinstance(error, ApprovalRequired)):
        longest = min(settings.max_retry_delay, ks.retry_interval or settings.max_retry_delay)
        delay = backoff(state.failures, settings.min_retry_delay, longest)
        requeue = Requeue(delay, min(priority, Priority.REVISION))
        return Retry(
            requeue, replace(calm, failures=state.failures + 1), "error", quiet=state.failures > 0 and delay < longest
        )
    requeue = _after(ks.retry_interval)
    return Retry(requeue, calm, "error" if requeue == NO_REQUEUE else "requeue_after")


def _is_transient(error: Exception, ks: Kustomization) -> bool:
    if not (isinstance(error, ReconcileError | KubeError) and error.transient):
        return False
    # A remote cluster that does not answer is seldom back in a moment, and each try costs a time-out.
    return not (ks.spec.kube_config and isinstance(error, Unreachable))


def _deferrals(state: RetryState, pruned: Pruned) -> int:
    return state.deferrals + 1 if pruned.decision.defer else 0


def _is_undecided(pruned: Pruned) -> bool:
    return any(each.cause is Cause.CLAIMS_UNKNOWN for each in pruned.deferred.values())


def _after(delay: float) -> Requeue:
    return Requeue(delay) if delay > 0 else NO_REQUEUE
