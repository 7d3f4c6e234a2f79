"""What the scheduler runs: one reconciliation, from a key to the time of the next one."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from kustos.api import tracing
from kustos.api.clock import Clock
from kustos.api.errors import ArtifactError, InvalidAnnotation, InventoryTooLarge, ReconcileError
from kustos.api.extensions import extensions_of
from kustos.api.masking import masking_with
from kustos.api.meta import Key
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.state import ObjectState
from kustos.controller.cache.wakeups import WakeOn, Wakeups
from kustos.controller.model import (
    AT_ONCE,
    Failed,
    Gone,
    Outcome,
    ReconcileRequest,
    Succeeded,
    Superseded,
    Suspended,
    Waiting,
)
from kustos.controller.reconciler.finalize import Finalizer
from kustos.controller.reconciler.mend import Mender
from kustos.controller.reconciler.plan import Planner
from kustos.controller.reconciler.policy import Policies, withdrawn_conditions
from kustos.controller.reconciler.reconcile import Reconciler
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.reporting.retry import Retry, after_interruption, next_retry
from kustos.controller.reporting.status import KustomizationWriter
from kustos.controller.settings import Settings
from kustos.controller.telemetry import logs, metrics
from kustos.credentials import Credentials
from kustos.events import Recorder
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.prune.neighbours import entries_left_to
from kustos.scheduler import NO_REQUEUE, Interrupted, Requeue, WorkItem


@dataclass(frozen=True)
class Worker:
    client: Client
    kustomizations: KustomizationCache
    states: Mapping[Key, ObjectState]
    wakeups: Wakeups
    credentials: Credentials
    policies: Policies
    reconciler: Reconciler
    planner: Planner
    mender: Mender
    finalizer: Finalizer
    recorder: Recorder
    settings: Settings
    clock: Clock

    async def reconcile_key(self, work: WorkItem) -> Requeue:
        """Reconciles one Kustomization, reports the outcome, and returns when to do so again."""
        key = work.key
        ks, state = self.kustomizations.get(key), self.states.get(key)
        if ks is None or state is None:
            return NO_REQUEUE
        metrics.observe_queue_wait(work.waited)
        if not state.retry.deferrals:  # A new owner may take an object after this reconciliation has read it.
            self.wakeups.cancel(key)
        request = ReconcileRequest(ks, work, state, bool(self.kustomizations.other_users_of_source(ks, at_most=1)))
        if request.forced:
            state.verified.invalidate()  # Here, so that it holds even if this one ends before it applies.
        writer = KustomizationWriter(self.client, self.kustomizations.store, ks)
        report = Reporter(request, writer, self.recorder, self.settings, self.clock)
        with (
            logs.reconciliation_context(key.name, key.namespace),
            masking_with(lambda: state.secrets.masker(ks)),
            metrics.reconciliation_in_progress(),
            tracing.trace("reconcile", _why_it_began(request), queued=work.waited) as span,
        ):
            try:
                outcome = await self._outcome_of(request, report)
                _note_outcome(span, outcome, report)
                retry = await self._conclude(request, outcome, report)
            except Gone:
                return NO_REQUEUE
            except Superseded:
                return AT_ONCE
            except Interrupted:
                retry = after_interruption(state.retry, while_rendering=not report.has_rendered)
            except (KubeError, ReconcileError) as error:
                report.not_saved(error)
                retry = self._retry(request, Failed(KubeError(str(error), transient=True)))
            finally:
                report.close()
        state.retry = retry.state
        if retry.result and self.states.get(key) is state:
            metrics.record_reconciliation(key.name, key.namespace, report.elapsed, retry.result)
        return retry.requeue

    async def _outcome_of(self, request: ReconcileRequest, report: Reporter) -> Outcome:
        ks = request.kustomization
        try:
            if ks.is_deleting:
                return await self.finalizer.finalize(request, report)
            await report.add_finalizer()
            try:
                extensions = extensions_of(ks)
            except InvalidAnnotation as error:
                return await self.mender.mend(request, error, report)
            report.remove_conditions(*withdrawn_conditions(extensions))
            policy = await self.policies.policy_for(ks, extensions)
            if ks.spec.suspend:
                return await self.planner.plan(request, policy, report) if extensions.plan else Suspended()
            self.credentials.check(ks)
            return await self.reconciler.reconcile(request, policy, report)
        except (Gone, Superseded, Interrupted):
            raise
        except Exception as error:
            return Failed(error)

    async def _conclude(self, request: ReconcileRequest, outcome: Outcome, report: Reporter) -> Retry:
        await self._note_files(request, outcome, report)
        is_held_up = _is_kept_from_applying(outcome, report) and not request.kustomization.is_deleting
        if is_held_up and (entries := entries_left_to(request.kustomization, self.kustomizations)):
            # Their old owner goes after its timeout, and they must not end up in no inventory.
            report.inventory.add(entries)
        try:
            with tracing.span("report"):
                await report.finish(outcome, retry := self._retry(request, outcome))
        except InventoryTooLarge as error:
            # Only the write itself can tell. The failure is then reported beside the inventory that is stored.
            outcome = Failed(error, outcome.pruned if isinstance(outcome, Succeeded | Failed | Waiting) else None)
            await report.finish(outcome, retry := self._retry(request, outcome))
        if self.states.get(request.key) is request.state:
            self.wakeups.cancel(request.key)
            if wake_on := _wake_on(outcome):
                self.wakeups.wait(request.key, wake_on)
        if isinstance(outcome, Waiting) and outcome.until:
            report.only_waits()
            return replace(retry, requeue=await outcome.until())
        return retry

    async def _note_files(self, request: ReconcileRequest, outcome: Outcome, report: Reporter) -> None:
        """Records the digest of its files where status is going to show that it is stuck before or in its render."""
        ks = request.kustomization
        failed = isinstance(outcome, Failed) and not isinstance(outcome.error, ArtifactError)
        if (failed or (isinstance(outcome, Waiting) and outcome.reason)) and not (
            report.has_rendered or ks.is_deleting
        ):
            try:
                revision = report.revision or await self.reconciler.source.resolve(request)
            except ReconcileError:
                return
            report.inventory.saw_files(await self.reconciler.render.files_digest(request, revision), revision.position)

    def _retry(self, request: ReconcileRequest, outcome: Outcome) -> Retry:
        jitter = random.uniform(-1, 1)
        return next_retry(
            outcome, request.kustomization, request.state.retry, self.settings, request.work.priority, jitter
        )


def _why_it_began(request: ReconcileRequest) -> tracing.Attributes:
    return {
        "kustos.name": request.key.name,
        "kustos.namespace": request.key.namespace,
        "kustos.cause": "request" if request.forced else request.work.cause,
        "kustos.priority": request.work.priority.name.lower(),
    }


def _note_outcome(span: tracing.Span, outcome: Outcome, report: Reporter) -> None:
    span.set(
        {"kustos.outcome": type(outcome).__name__, "kustos.revision": report.revision.name if report.revision else ""}
    )
    if isinstance(outcome, Failed):
        span.fail(outcome.error.reason if isinstance(outcome.error, ReconcileError) else type(outcome.error).__name__)
    elif isinstance(outcome, Waiting) and outcome.reason:
        span.set({"kustos.reason": str(outcome.reason)})


def _is_kept_from_applying(outcome: Outcome, report: Reporter) -> bool:
    """Whether a gate was closed, or the apply of a finished render failed."""
    if isinstance(outcome, Waiting):
        return bool(outcome.reason) and outcome.pruned is None
    return isinstance(outcome, Failed) and report.has_rendered and outcome.pruned is None


def _wake_on(outcome: Outcome) -> WakeOn | None:
    if isinstance(outcome, Waiting) and outcome.wake_on:
        return outcome.wake_on
    return outcome.pruned.wake_on if isinstance(outcome, Succeeded | Failed | Waiting) and outcome.pruned else None
