"""One run of one Kustomization: its opening snapshot, and what its steps have found so far."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import structlog

from kustos.api.duration import format_duration
from kustos.api.extensions import NO_EXTENSIONS, extension_settings
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.names import EVENT_ORIGIN_REVISION, EVENT_REVISION, READY, RECONCILING, STALLED, Reason
from kustos.api.sources import Artifact
from kustos.controller.catalog import LOCAL, cluster_of
from kustos.controller.memo import Memo
from kustos.controller.outcomes import Postponed
from kustos.controller.services import Services
from kustos.controller.status import NotSaved, Status
from kustos.controller.targets import Target
from kustos.scheduler import Next, Priority, Turn

REMOTE_PATIENCE = 0.5

_NO_SECRETS = Masker()
_log = structlog.get_logger()


class Run:
    def __init__(self, services: Services, turn: Turn, ks: Kustomization, memo: Memo) -> None:
        self.services = services
        self.settings = services.settings
        self.turn = turn
        self.ks = ks
        self.memo = memo
        self.status = Status(services.client, services.catalog.store, ks)
        self.requested = bool(ks.requested_at) and ks.requested_at != ks.status.last_handled_reconcile_at
        self.extensions = NO_EXTENSIONS
        self.source_uid = ""
        self.artifact = Artifact()
        # Past its dependencies, and at work on the revision.
        self.attempting = False
        self.render_digest = ""
        self.masker = _NO_SECRETS
        self.mutated = False
        self._started = asyncio.get_running_loop().time()

    @property
    def elapsed(self) -> float:
        return asyncio.get_running_loop().time() - self._started

    @property
    def is_new_revision(self) -> bool:
        return self.artifact.revision != self.ks.status.last_applied_revision

    @contextlib.asynccontextmanager
    async def target(self) -> AsyncIterator[Target]:
        cluster = cluster_of(self.ks)
        patience = (
            contextlib.nullcontext() if cluster == LOCAL else self.turn.aside(after=REMOTE_PATIENCE, peer=cluster)
        )
        async with patience, self.services.targets.open(self.ks) as target:
            yield target

    def progress_message(self, activity: str) -> str:
        return f"{activity} for revision {self.artifact.revision} with a timeout of {format_duration(self.ks.timeout)}"

    def mark_progress(self, activity: str) -> None:
        self.status.remove(STALLED)
        self.status.set(READY, None, Reason.PROGRESSING, "Reconciliation in progress")
        self.status.set(RECONCILING, True, Reason.PROGRESSING, self.progress_message(activity))

    async def begin_mutation(self) -> None:
        """Saves the inventory, and takes Ready away, before the cluster is touched."""
        first = not self.mutated
        if first:
            self.require_current_spec()
        self.mark_progress("Applying changes")
        try:
            await self.status.save()
        except NotSaved:
            # Nothing new has been applied, and an inventory too large to store would keep the error from status too.
            self.status.update(inventory=self.status.latest.status.inventory)
            raise
        if first:
            # The write's reply is a live read, which even a lost watch event cannot hide an edit from.
            self.require_current_spec()
        self.mutated = True

    def require_current_spec(self) -> None:
        latest = self.status.latest
        if latest.metadata.generation != self.ks.metadata.generation or (
            extension_settings(latest) != extension_settings(self.ks)
        ):
            raise Postponed(Next(0, Priority.CHANGE))

    def event(self, reason: str, message: str, *, error: bool = False, metadata: dict[str, str] | None = None) -> None:
        revisions = {EVENT_REVISION: self.artifact.revision, EVENT_ORIGIN_REVISION: self.artifact.origin_revision}
        metadata = {**(metadata or {}), **{key: value for key, value in revisions.items() if value}}
        severity = "error" if error else "info"
        self.services.recorder.emit(
            self.ks, severity=severity, reason=reason, message=self.masker.mask(message), metadata=metadata
        )

    def warn(self, reason: Reason, lines: list[str]) -> None:
        """Once, until the lines change. With no revision, so that it marks no commit as failed."""
        message = self.masker.mask("\n".join(lines))
        if not lines:
            self.memo.close(reason)
        elif self.memo.is_news(reason, message):
            _log.warning(message, reason=str(reason))
            self.services.recorder.emit(self.ks, severity="error", reason=reason, message=message)
