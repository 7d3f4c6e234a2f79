"""Lets one run wait for a source's new artifact, while its other users step back into the schedule.

They would otherwise fill every slot, and lose their order: once the files are here, it is known which
Kustomizations the revision touches, and those go first.
"""

import contextlib
from collections.abc import AsyncIterator

from kustos.api.errors import ArtifactError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.sources import Artifact
from kustos.artifacts import ArtifactStore, Unpacked
from kustos.controller.catalog import Catalog
from kustos.controller.outcomes import Postponed
from kustos.controller.wakeups import Wakeups
from kustos.render import Renderer
from kustos.scheduler import Next, Priority, Scheduler, Turn

PATIENCE = 0.5


class Downloads:
    def __init__(
        self, store: ArtifactStore, renderer: Renderer, catalog: Catalog, scheduler: Scheduler, wakeups: Wakeups
    ) -> None:
        self.store = store
        self._renderer = renderer
        self._catalog = catalog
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
    async def open(self, turn: Turn, ks: Kustomization, source_uid: str, artifact: Artifact) -> AsyncIterator[Unpacked]:
        what = Artifact(artifact.url, digest=artifact.digest)
        failed, error = self._failures.pop(ks.key, (None, None))
        if error and failed == what and turn.priority is not Priority.REQUEST:
            raise type(error)(str(error))
        if (followers := self._followers.get((source_uid, what))) is not None:
            followers[ks.key] = min(turn.priority, followers.get(ks.key, turn.priority))
            raise Postponed(Next(ks.timeout, turn.priority))
        async with contextlib.AsyncExitStack() as stack:
            leading = self._present.get(source_uid) != artifact.digest
            async with (
                turn.aside(after=PATIENCE, peer=artifact.url),
                self._lead(source_uid, what) if leading else contextlib.nullcontext(),
            ):
                unpacked = await stack.enter_async_context(self.store.open(source_uid, artifact, timeout=ks.timeout))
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
            self._failures |= {key: (artifact, error) for key in followers if self._catalog.get(key)}
            raise
        finally:
            del self._followers[source_uid, artifact]
            for key, priority in followers.items():
                if self._scheduler.schedule.state(key):
                    self._scheduler.trigger(key, priority)

    def _put_touched_first(self, leader: Kustomization, revision: str, unpacked: Unpacked) -> None:
        for ks in self._catalog.users_of(*leader.source_key):
            due = ks.status.last_applied_revision != revision
            if due and not self._renderer.cached(ks.metadata.uid, unpacked.index):
                self._scheduler.schedule.promote(ks.key, Priority.CHANGE)
                self._wakeups.promote(ks.key, Priority.CHANGE)
