"""The one writer of a reconciliation's status, Events and log lines. It masks secrets in all that leaves it."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Mapping, Sequence

from msgspec.structs import replace

from kustos.api.clock import Clock
from kustos.api.duration import format_duration
from kustos.api.errors import (
    ArtifactError,
    ArtifactMissing,
    InventoryTooLarge,
    ReconcileError,
    SourceMissing,
    Stalled,
    StalledByFlag,
)
from kustos.api.extensions import extension_settings
from kustos.api.names import (
    EVENT_COMMIT_STATUS,
    EVENT_ORIGIN_REVISION,
    EVENT_REVISION,
    HEALTHY,
    PLANNED,
    PRUNE_DEFERRED,
    READY,
    RECONCILING,
    STALLED,
    WARNINGS_KEY,
    Reason,
)
from kustos.api.prune_record import prune_record
from kustos.api.sources import Artifact
from kustos.apply.writer import Writer
from kustos.controller.cache.seal import SEAL_KEY
from kustos.controller.cache.state import Progress, Wait
from kustos.controller.model import (
    ChangeSet,
    DesiredState,
    Failed,
    Finalized,
    Gone,
    Health,
    Outcome,
    Pruned,
    ReconcileRequest,
    SourceRevision,
    Succeeded,
    Superseded,
    Suspended,
    Waiting,
)
from kustos.controller.reporting import messages
from kustos.controller.reporting.announcer import Announcer
from kustos.controller.reporting.changes import ChangeRecorder
from kustos.controller.reporting.inventory import InventoryDraft
from kustos.controller.reporting.retry import Retry
from kustos.controller.reporting.status import KustomizationWriter, NotSaved, StatusDraft, fit
from kustos.controller.settings import Settings
from kustos.events import Recorder
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError, is_outage
from kustos.prune.facts import Candidate
from kustos.scheduler import NO_REQUEUE

# A deferral in the normal course of a move is warned of only if it outlasts this many reconciliations.
QUIET_DEFERRALS = 4

SLOW_BUILD = 10.0

_WAITING = "waiting"


class Reporter:
    """Reports the steps of one reconciliation. It keeps them in a draft, and writes as seldom as it can.

    A reconciliation that changes nothing writes status once, at its end. One that does change something writes before
    its first change as well, and one that must wait for health writes before the wait.
    """

    def __init__(
        self,
        request: ReconcileRequest,
        writer: KustomizationWriter,
        recorder: Recorder,
        settings: Settings,
        clock: Clock,
    ) -> None:
        self._ks = ks = request.kustomization
        self._request = request
        self._state = request.state
        self._writer = writer
        self._settings = settings
        self._clock = clock
        self._started = clock.monotonic()
        self._draft = StatusDraft(ks, clock)
        self.inventory = InventoryDraft(ks)
        self.changes = ChangeRecorder(ks, clock)
        self._artifact = Artifact(revision=ks.status.last_applied_revision if ks.is_deleting else "")
        self.revision: SourceRevision | None = None
        self._desired: DesiredState | None = None
        self._out = Announcer(ks, recorder)
        # What it is doing with the revision. Empty until it is past the gates.
        self._activity = ""
        self._mutated = False
        self._state.progress = Progress()

    @property
    def elapsed(self) -> float:
        return self._clock.monotonic() - self._started

    @property
    def has_rendered(self) -> bool:
        return self._desired is not None

    # The steps, in their order

    async def add_finalizer(self) -> None:
        await self._writer.set_finalizer(True)

    def resolved(self, revision: SourceRevision) -> None:
        self.revision = revision
        self._artifact = artifact = revision.artifact
        self._state.progress = Progress((revision.source_uid, artifact.revision, artifact.digest))
        self.changes.saw_source(artifact.revision)

    def attempting(self) -> None:
        """Notes that the gates are open, so that a failure from here on is the revision's."""
        self._activity = "Building manifests"

    @contextlib.asynccontextmanager
    async def showing_if_slow(self) -> AsyncIterator[None]:
        """Shows in status that a build is under way, if it takes long and there is no verdict on this spec yet."""
        ready, done = self._ks.status.condition(READY), asyncio.Event()
        if ready and ready.observed_generation == self._ks.metadata.generation:
            yield
            return

        async def show() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SLOW_BUILD):
                    await done.wait()
            if not done.is_set():
                self._mark_progress(self._activity)
                with contextlib.suppress(KubeError, ReconcileError, Superseded, Gone):  # The next write reports it.
                    await self.save()

        task = asyncio.create_task(show())
        try:
            yield
        finally:
            done.set()
            await task

    def rendered(self, desired: DesiredState) -> None:
        """Takes a render, or a transform of it. Its secrets are masked from here on."""
        self._desired, self._out = desired, replace(self._out, masker=desired.masker)
        self._artifact = desired.revision.artifact
        for reason, lines in messages.build_warnings(desired.warnings).items():
            self.warn(reason, lines)
        if self._activity:
            self._activity = "Detecting drift"
            self._draft.update(last_attempted_revision=desired.revision.name)
            self.inventory.saw_files(desired.files_digest, desired.revision.position)

    async def write_ahead(self, client: TenantClient, entries: Mapping[str, str]) -> Writer:
        """Adds entries to the inventory, saves it, and only then returns the means to change objects."""
        self.require_current_spec()
        if entries:
            self.inventory.add(entries)
        if not self._ks.is_deleting:
            self._mark_progress("Applying changes")
            self.changes.about_to_write()
            await self._save_ahead()
            self.require_current_spec()
        elif self.inventory.record.children:
            await self._save_ahead()
        self._mutated = True
        return Writer(client, self.inventory.entries)

    def require_current_spec(self) -> None:
        """Raises Superseded if the spec or an extension has been edited since the reconciliation began."""
        ks, latest = self._ks, self._writer.latest
        if latest.metadata.generation != ks.metadata.generation or extension_settings(latest) != extension_settings(ks):
            raise Superseded

    def applied(self, changes: ChangeSet) -> None:
        self.changes.applied(changes)
        if changes.complete:
            # Only now do objects that existed before enter the inventory.
            self.inventory.add({ref.id: version for ref, version in changes.listed.items()})
        if changes.applied:
            lines = self._out.masker.mask("\n".join(map(str, changes.applied)))
            output = messages.change_log(lines, grouped=self._settings.group_change_log)
            self._out.log("info", "server-side apply completed", output=output, revision=self._artifact.revision)
            self.event(Reason.PROGRESSING, lines)

    async def spend(self, annotation: str, value: str) -> None:
        """Removes an annotation that serves once, such as an approval."""
        await self._writer.remove_annotation(annotation, value)

    def pruned(self, pruned: Pruned) -> None:
        self.inventory.decided(pruned.record)
        self.inventory.reset(pruned.inventory)
        self.changes.pruned(pruned)
        for candidate, release in pruned.decision.release.items():
            self._out.log("info", f"{candidate.ref} is not pruned: {release.reason}")
        if pruned.warnings:
            self.warn(Reason.PRUNE_REFUSED, pruned.warnings)
        # A further look finds those again that a deleted Kustomization tracks until they have gone.
        is_further_look = self._ks.is_deleting and prune_record(self._ks).deferrals
        self.deleted([each for each in pruned.deleted if not (each.terminating and is_further_look)])
        self._report_deferrals(pruned)

    def deleted(self, objects: Sequence[Candidate]) -> None:
        if lines := "\n".join(f"{each.ref} deleted" for each in objects):
            self._out.log("info", f"garbage collection completed: {lines}")
            self.event(Reason.PROGRESSING, lines)

    def only_waits(self) -> None:
        """Notes that nothing more will be applied or pruned, which those who wait for this Kustomization can see."""
        self._state.progress = replace(self._state.progress, only_waits=True)

    async def awaiting_health(self) -> None:
        self._mark_progress("Running health checks")
        self._draft.set(HEALTHY, None, Reason.PROGRESSING, self._progress_message())
        await self.save()

    def checked_health(self, health: Health | None) -> None:
        """Takes the result of the health check, or None if there is nothing to check."""
        if health is None:
            self._draft.remove(HEALTHY)
        elif health.problem:
            self._activity = "Running health checks"
            self.condition(HEALTHY, False, Reason.HEALTH_CHECK_FAILED, health.problem)
        else:
            message = f"Health check passed in {format_duration(health.seconds)}"
            self.condition(HEALTHY, True, Reason.SUCCEEDED, message)
            if not self._ks.status.is_true(HEALTHY) or (self._is_new_revision and self._mutated):
                self.event(Reason.PROGRESSING, message)

    async def finish(self, outcome: Outcome, retry: Retry) -> None:
        """Writes the outcome to status, and then announces it. If the write fails, the draft is as it was before."""
        before = self._draft.status
        self.changes.end(outcome)
        try:
            match outcome:
                case Succeeded(seal=seal):
                    await self._succeed(retry, seal)
                case Failed(error=error):
                    await self._fail(error, retry)
                case Waiting(reason=reason) if reason:
                    await self._wait(outcome, reason)
                case Suspended():
                    await self._suspend(outcome)
                case Finalized():
                    await self._writer.set_finalizer(False)
        except InventoryTooLarge:
            self._draft.status = before
            raise

    def close(self) -> None:
        self._state.progress = replace(self._state.progress, only_waits=False)

    # For any step, and for extensions

    def condition(self, name: str, value: bool | None, reason: str, message: str) -> None:
        self._draft.set(name, value, reason, self._out.masker.mask(message))

    def remove_conditions(self, *names: str) -> None:
        self._draft.remove(*names)
        self._state.events.clear(*names)  # A warning of that name is news again when it returns.

    def event(
        self, reason: str, message: str, *, error: bool = False, metadata: Mapping[str, str] | None = None
    ) -> None:
        """Emits an Event about the revision."""
        revisions = {EVENT_REVISION: self._artifact.revision, EVENT_ORIGIN_REVISION: self._artifact.origin_revision}
        self._out.emit(
            reason, message, error=error, metadata={**(metadata or {}), **{key: v for key, v in revisions.items() if v}}
        )

    def blame(self, revision: str, reason: str, message: str) -> None:
        """Emits a failure about an earlier revision than the one that is being reconciled."""
        self._out.emit(reason, message, error=True, metadata={EVENT_REVISION: revision})

    def warn(self, reason: Reason, lines: Sequence[str]) -> None:
        """Emits a warning once, until its lines change."""
        message = "\n".join(lines)
        if not lines:
            self._state.events.clear(reason)
        elif self._state.events.should_emit(reason, message):
            self._out.log("warning", message, reason=str(reason))
            self._out.emit(reason, message, error=True)

    def alert(self, reason: Reason, message: str) -> None:
        """Logs and emits an error that does not end the reconciliation."""
        self._out.log("error", message)
        self.event(reason, message, error=True)

    def not_saved(self, error: Exception) -> None:
        self._out.log("error", "failed to update status", error=str(error))

    async def save(self, *, final: bool = False) -> None:
        """Writes the draft, if it differs from what is stored. An inventory that has proved too large is left out."""
        draft, record = self._draft, self.inventory.record
        draft.update(inventory=self.inventory.to_store(self._writer.latest))
        if not self._request.needs_positions:
            record = replace(record, applied=None, files=None)
        draft.set_record(record, essential=bool(record.deferrals or (final and record.files)))
        draft.set_log(self.changes.log, always=self._request.needs_positions)
        try:
            await self._writer.save(draft.status)
        except InventoryTooLarge:
            self.inventory.proved_too_large()
            raise

    # The outcomes

    async def _succeed(self, retry: Retry, seal: str) -> None:
        ks, artifact = self._ks, self._artifact
        self._conclude(True, Reason.RECONCILIATION_SUCCEEDED, f"Applied revision: {artifact.revision}")
        self._draft.update(
            observed_generation=ks.metadata.generation,
            last_applied_revision=artifact.revision,
            last_applied_origin_revision=artifact.origin_revision,
        )
        self._add_to_history(Reason.RECONCILIATION_SUCCEEDED, seal)
        await self._save_outcome()
        self._state.events.clear(_WAITING)
        self._state.deadlines.clear(Wait.ALERT)
        if retry.quiet and ks.is_ready and not (self._mutated or self._is_new_revision or self._request.forced):
            return
        took, interval = format_duration(self.elapsed), format_duration(ks.interval)
        message = f"Reconciliation finished in {took}, next run in {interval}"
        self._out.log("info", message, revision=artifact.revision)
        self.event(Reason.RECONCILIATION_SUCCEEDED, message, metadata={EVENT_COMMIT_STATUS: "update"})

    async def _fail(self, error: Exception, retry: Retry) -> None:
        reason = error.reason if isinstance(error, ReconcileError) else Reason.RECONCILIATION_FAILED
        message = self._out.masker.mask(messages.failure(error))
        self._conclude(False, reason, message)
        if isinstance(error, Stalled):
            self._draft.set(STALLED, True, reason, message)
            if not isinstance(error, StalledByFlag):
                self._draft.update(observed_generation=self._ks.metadata.generation)
        elif self._ks.is_deleting:
            # By this its parent tells a server that fails from one that denies.
            if is_outage(error) or (isinstance(error, ReconcileError) and error.inconclusive):
                self._draft.set(RECONCILING, True, Reason.PROGRESSING_WITH_RETRY, "Deleting its objects")
        elif self._activity:
            self._draft.set(RECONCILING, True, Reason.PROGRESSING_WITH_RETRY, self._progress_message())
            if isinstance(error, ReconcileError) and not isinstance(error, ArtifactError):
                self._draft.update(last_attempted_revision=self._artifact.revision)
        self._add_to_history(reason)
        await self._save_outcome()

        is_new = self._state.events.should_emit(_WAITING, message)
        if isinstance(error, ArtifactMissing | SourceMissing):
            if is_new:
                self._out.log("info", message)
            return
        outlook = (
            "" if retry.requeue == NO_REQUEUE else f", next try in {format_duration(round(retry.requeue.delay, 3))}"
        )
        self._out.log(
            "error",
            f"Reconciliation failed after {format_duration(self.elapsed)}{outlook}",
            error=fit(message),
            revision=self._artifact.revision,
            exc_info=None if isinstance(error, ReconcileError | KubeError) else error,
        )
        if self._is_alert_due(reason, quiet=retry.quiet and not self._request.forced):
            self.event(reason, fit(message), error=True)

    def _is_alert_due(self, reason: str, *, quiet: bool) -> bool:
        """Whether to announce a failure. A `quiet` one must be new, or have had no alert for `retryInterval`."""
        deadlines, failure = self._state.deadlines, (reason, self._artifact.revision, self._ks.metadata.generation)
        is_repeat = quiet and deadlines.is_waiting(Wait.ALERT, failure)
        if is_repeat and deadlines.waited(Wait.ALERT, failure) < (self._ks.retry_interval or math.inf):
            return False
        deadlines.restart(Wait.ALERT, failure)
        return True

    async def _wait(self, waiting: Waiting, reason: Reason) -> None:
        ks, message = self._ks, self._out.masker.mask(waiting.message)
        ready = waiting.stays_ready and ks.is_ready
        if ready:
            message = f"Applied revision: {ks.status.last_applied_revision}. {message}"
        self._conclude(ready, reason, message)
        await self._save_outcome()
        if self._state.events.should_emit(_WAITING, f"{message}{waiting.overdue}"):
            self._out.log("info", message)
            self.event(reason, messages.waiting_event(reason, message), error=waiting.overdue)

    async def _suspend(self, suspended: Suspended) -> None:
        ks, draft = self._ks, self._draft
        ready = ks.status.condition(READY)
        if ready and (ready.status == "Unknown" or ready.reason == Reason.INVALID_ANNOTATION):
            self._conclude(False, Reason.SUSPENDED, "Reconciliation was suspended before it had finished")
        if draft.status.is_true(READY):
            draft.update(observed_generation=ks.metadata.generation)
        error = suspended.error
        if not (suspended.plan or error):
            await self._save_outcome()
            self._out.log("info", "Reconciliation is suspended for this object")
            return
        reason = Reason.PLAN_FAILED if error else Reason.PLAN_SUCCEEDED
        message = self._out.masker.mask(messages.failure(error) if error else suspended.plan)
        draft.set(PLANNED, error is None, reason, message)
        await self._save_outcome()
        if draft.status.condition(PLANNED) != ks.status.condition(PLANNED):
            self._out.log("info", message.partition("\n")[0])
            self._out.emit(reason, message, error=error is not None)

    # The rest

    @property
    def _is_new_revision(self) -> bool:
        return self._artifact.revision != self._ks.status.last_applied_revision

    def _conclude(self, ready: bool, reason: Reason, message: str) -> None:
        self._draft.remove(RECONCILING, STALLED)
        self._draft.set(READY, ready, reason, message)

    def _mark_progress(self, activity: str) -> None:
        self._activity = activity
        self._draft.remove(STALLED)
        self._draft.set(READY, None, Reason.PROGRESSING, "Reconciliation in progress")
        self._draft.set(RECONCILING, True, Reason.PROGRESSING, self._progress_message())

    def _progress_message(self) -> str:
        timeout = format_duration(self._ks.timeout)
        return f"{self._activity} for revision {self._artifact.revision} with a timeout of {timeout}"

    def _add_to_history(self, reason: str, seal: str = "") -> None:
        if self._desired:
            metadata = {"revision": self._artifact.revision} | ({SEAL_KEY: seal} if seal else {})
            if self._artifact.origin_revision:
                metadata["originRevision"] = self._artifact.origin_revision
            if warned := [why for why, lines in messages.build_warnings(self._desired.warnings).items() if lines]:
                metadata[WARNINGS_KEY] = ",".join(warned)
            self._draft.add_to_history(self._desired.digest, reason, self.elapsed, metadata)

    async def _save_ahead(self) -> None:
        self.inventory.fix_baseline(self._settings.prune_options.limit_for(self._ks))
        try:
            await self.save()
        except InventoryTooLarge:
            # The old entries and the new ones do not fit together. If the new ones fit alone, they are stored
            # once the old ones are pruned, as upstream always does.
            if not self.inventory.fits_once_pruned(self._desired.objects if self._desired else ()):
                raise
            await self.save()
        except NotSaved:
            self.inventory.revert(self._writer.latest)
            raise

    async def _save_outcome(self) -> None:
        """Makes the last write, which also tells `flux reconcile` that its request is done."""
        if self._ks.requested_at:
            self._draft.update(last_handled_reconcile_at=self._ks.requested_at)
        await self.save(final=True)

    def _report_deferrals(self, pruned: Pruned) -> None:
        lines = messages.deferrals(pruned.deferred)
        if lines:
            self.condition(PRUNE_DEFERRED, True, pruned.deferred[next(iter(lines))].cause, "\n".join(lines.values()))
        else:
            self._draft.remove(PRUNE_DEFERRED)
        # A failure and a prune that awaits approval have an Event of their own.
        entries = {each.entry for each in pruned.decision.defer}
        if entries and not self._state.retry.deferrals:
            self._out.log("info", "\n".join(line for entry, line in lines.items() if entry in entries))
        worrying = entries if self._state.retry.deferrals >= QUIET_DEFERRALS else entries - pruned.routine
        if worrying or not entries:
            self.warn(Reason.PRUNE_DEFERRED, [line for entry, line in lines.items() if entry in worrying])
