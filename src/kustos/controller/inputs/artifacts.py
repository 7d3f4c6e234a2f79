"""Lets one reconciliation download a source's new artifact, while the source's other users are requeued.

They would otherwise take every worker, and lose their order. Once the files are here, it is known which
Kustomizations the revision touches, and those go first.
"""

import contextlib
from collections.abc import AsyncIterator

from kustos.api import tracing
from kustos.api.errors import ArtifactError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.sources import Artifact
from kustos.artifacts import ArtifactStore, Unpacked
from kustos.cache.kustomizations import KustomizationCache
from kustos.controller.cache.wakeups import Wakeups
from kustos.controller.model import ReconcileRequest, SourceRevision
from kustos.render import Renderer
from kustos.scheduler import Priority, Scheduler

RELEASE_AFTER = 0.5


class Artifacts:
    def __init__(
        self,
        store: ArtifactStore,
        renderer: Renderer,
        kustomizations: KustomizationCache,
        scheduler: Scheduler,
        wakeups: Wakeups,
    ) -> None:
        self.store = store
        self._renderer = renderer
        self._kustomizations = kustomizations
        self._scheduler = scheduler
        self._wakeups = wakeups
        # The digest last downloaded, by the source's UID.
        self._present: dict[str, str] = {}
        self._followers: dict[tuple[str, Artifact], dict[Key, Priority]] = {}
        # A failed download, for each follower to report as its own.
        self._failures: dict[Key, tuple[Artifact, ArtifactError]] = {}

    def forget_source(self, uid: str) -> None:
        self._present.pop(uid, None)
        self.store.forget(uid)

    def forget(self, key: Key) -> None:
        self._failures.pop(key, None)

    @contextlib.asynccontextmanager
    async def open(self, request: ReconcileRequest, revision: SourceRevision) -> AsyncIterator[Unpacked | None]:
        """Yields the files, or None if another reconciliation is downloading them. That one then triggers this one."""
        ks, work, source_uid, artifact = request.kustomization, request.work, revision.source_uid, revision.artifact
        what = Artifact(artifact.url, digest=artifact.digest)
        failed, error = self._failures.pop(ks.key, (None, None))
        if error and failed == what and work.priority is not Priority.REQUEST:
            raise type(error)(str(error), transient=error.transient)
        if (followers := self._followers.get((source_uid, what))) is not None:
            followers[ks.key] = min(work.priority, followers.get(ks.key, work.priority))
            yield None
            return
        async with contextlib.AsyncExitStack() as stack:
            leading = self._present.get(source_uid) != artifact.digest
            async with (
                work.release_worker(after=RELEASE_AFTER, peer=artifact.url),
                self._lead(source_uid, what) if leading else contextlib.nullcontext(),
            ):
                with tracing.span("download") if leading else tracing.NO_SPAN:
                    unpacked = await stack.enter_async_context(
                        self.store.open(source_uid, artifact, timeout=ks.timeout)
                    )
            if leading:
                self._put_touched_first(ks, artifact.revision, unpacked)
            yield unpacked

    @contextlib.asynccontextmanager
    async def _lead(self, source_uid: str, artifact: Artifact) -> AsyncIterator[None]:
        followers = self._followers[source_uid, artifact] = {}
        try:
            yield
            self._present[source_uid] = artifact.digest
        except ArtifactError as error:
            self._failures |= {key: (artifact, error) for key in followers if self._kustomizations.get(key)}
            raise
        finally:
            del self._followers[source_uid, artifact]
            for key, priority in followers.items():
                if self._scheduler.schedule.state(key):
                    self._scheduler.trigger(key, priority, "artifact downloaded")

    def _put_touched_first(self, leader: Kustomization, revision: str, unpacked: Unpacked) -> None:
        for ks in self._kustomizations.users_of(*leader.source_key):
            due = ks.status.last_applied_revision != revision
            if due and not self._renderer.cached(ks.metadata.uid, unpacked.index):
                self._scheduler.schedule.promote(ks.key, Priority.CHANGE)
                self._wakeups.promote(ks.key, Priority.CHANGE)
