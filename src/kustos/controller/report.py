"""The one place where the end of a run becomes status, an event, a log line and the time of the next run."""

import random

import structlog

from kustos.api.duration import format_duration
from kustos.api.errors import (
    ArtifactMissing,
    DependencyNotReady,
    InvalidExpression,
    ReconcileError,
    SourceMissing,
    Stalled,
    describe,
)
from kustos.api.held_prune import SETTLED_SIZE
from kustos.api.names import EVENT_COMMIT_STATUS, READY, RECONCILING, STALLED, Reason
from kustos.controller.pruning import PruneHeld
from kustos.controller.run import Run
from kustos.controller.status import NotSaved, fit
from kustos.kube.errors import KubeError
from kustos.scheduler import PARK, Next, Priority

_FAILURE = "failure"
_log = structlog.get_logger()


async def report_success(run: Run) -> Next:
    ks, artifact, memo = run.ks, run.artifact, run.memo
    run.status.remove(RECONCILING, STALLED)
    run.status.set(READY, True, Reason.RECONCILIATION_SUCCEEDED, f"Applied revision: {artifact.revision}")
    run.status.update(
        observed_generation=ks.metadata.generation,
        last_applied_revision=artifact.revision,
        last_applied_origin_revision=artifact.origin_revision,
    )
    _record(run, Reason.RECONCILIATION_SUCCEEDED)
    await acknowledge(run)
    memo.close(_FAILURE)
    memo.applied_artifact = artifact.digest
    memo.quick_retries = 0

    following = after_interval(run)
    follow_up = 2.0 ** min(memo.deferrals - 1, 30)
    if memo.deferrals and follow_up < following.delay:
        following = Next(follow_up, Priority.CHANGE)
        if ks.is_ready and not (run.mutated or run.is_new_revision or run.requested):
            return following  # Only a further look at a deferred delete.
    message = f"Reconciliation finished in {format_duration(run.elapsed)}, next run in {format_duration(ks.interval)}"
    _log.info(message, revision=artifact.revision)
    run.event(Reason.RECONCILIATION_SUCCEEDED, message, metadata={EVENT_COMMIT_STATUS: "update"})
    return following


async def report_failure(run: Run, error: Exception) -> Next:
    ks, status = run.ks, run.status
    reason = error.reason if isinstance(error, ReconcileError) else Reason.RECONCILIATION_FAILED
    message = failure_message(run, error)
    status.remove(RECONCILING, STALLED)
    status.set(READY, False, reason, message)
    if isinstance(error, Stalled):
        status.set(STALLED, True, reason, message)
        status.update(observed_generation=ks.metadata.generation)
    elif run.attempting:
        status.set(RECONCILING, True, Reason.PROGRESSING_WITH_RETRY, run.progress_message("Reconciling"))
    _record(run, reason)
    await acknowledge(run)

    is_news = run.memo.is_news(_FAILURE, message)
    if isinstance(error, DependencyNotReady | ArtifactMissing | SourceMissing):
        delay = ks.retry_interval if isinstance(error, SourceMissing) else run.settings.requeue_dependency
        if is_news:
            _log.info(message)
        if is_news and isinstance(error, DependencyNotReady):
            run.event(reason, f"Dependencies do not meet ready condition: {message}")
        return _after(delay)

    first_of_its_kind = not run.memo.quick_retries
    following = _retry_after(run, error)
    outlook = "" if following == PARK else f", next try in {format_duration(round(following.delay, 3))}"
    _log.error(
        f"Reconciliation failed after {format_duration(run.elapsed)}{outlook}",
        error=fit(message),
        revision=run.artifact.revision,
        exc_info=None if isinstance(error, ReconcileError | KubeError) else error,
    )
    # Early retries are silent, so that alerts never come more often than retryInterval.
    if first_of_its_kind or not run.memo.quick_retries or following.delay >= _longest_retry(run):
        run.event(reason, fit(message), error=True)
    return following


def failure_message(run: Run, error: Exception) -> str:
    message = describe(error)
    if isinstance(error, InvalidExpression):
        message = f"Reconciliation failed terminally due to configuration error: {message}"
    elif not isinstance(error, ReconcileError | KubeError):
        message = f"internal error: {type(error).__name__}: {message}"
    return run.masker.mask(message)


async def acknowledge(run: Run) -> None:
    """The run's last write, which tells `flux reconcile` that its request is done."""
    if run.ks.requested_at:
        run.status.update(last_handled_reconcile_at=run.ks.requested_at)
    await run.status.save()


def after_interval(run: Run) -> Next:
    jitter = run.settings.interval_jitter
    return _after(run.ks.interval * random.uniform(1 - jitter, 1 + jitter))


def back_off(run: Run) -> Next:
    """For trouble that is likely to pass."""
    delay = run.settings.min_retry_delay * 2 ** min(run.memo.quick_retries, 30)
    run.memo.quick_retries += 1
    return Next(min(delay, _longest_retry(run)), min(run.turn.priority, Priority.REVISION))


def _longest_retry(run: Run) -> float:
    return min(run.settings.max_retry_delay, run.ks.retry_interval or run.settings.max_retry_delay)


def _retry_after(run: Run, error: Exception) -> Next:
    cause = error if isinstance(error, KubeError) else error.__cause__
    passing = isinstance(cause, KubeError) and cause.transient and not run.ks.spec.kube_config
    passing |= isinstance(error, NotSaved)
    if passing or (run.ks.metadata.deletion_timestamp and not isinstance(error, PruneHeld | Stalled)):
        return back_off(run)
    run.memo.quick_retries = 0
    return PARK if isinstance(error, Stalled) else _after(run.ks.retry_interval)


def _after(delay: float) -> Next:
    return Next(delay) if delay > 0 else PARK


def _record(run: Run, reason: str) -> None:
    if run.render_digest:
        metadata = {"revision": run.artifact.revision}
        if run.artifact.origin_revision:
            metadata["originRevision"] = run.artifact.origin_revision
        limit = run.extensions.prune_limit or run.settings.prune_limit
        if limit and limit.percent and run.memo.settled_size:
            metadata[SETTLED_SIZE] = str(run.memo.settled_size)  # For the next process.
        run.status.record(run.render_digest, reason, run.elapsed, metadata)
