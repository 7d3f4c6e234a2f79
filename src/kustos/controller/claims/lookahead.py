"""The look-ahead for moves: who else is about to apply an object that one Kustomization is about to delete?

A commit that moves an object from one folder to another changes two Kustomizations, which are reconciled in any order.
If the old owner came first and simply pruned, the object would be deleted and created again. So before anything is
deleted, the other Kustomizations of the same source are rendered at its current artifact, and so are the ones that
they are about to create or edit. Most need no render, since they have applied that artifact already or their files are
untouched. Any Kustomization whose inventory has the object is rendered as well, whatever its source, since an
inventory may be outdated. The answers are kept for a minute, so that all who prune at one commit share the work.
"""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Set

import structlog

from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.extensions import pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.refs import ObjectRef
from kustos.api.sources import Source
from kustos.cache.kustomizations import LOCAL, KustomizationCache, cluster_of
from kustos.controller.background import Background
from kustos.controller.cache.sources import Sources
from kustos.controller.claims.examiner import Examiner
from kustos.controller.claims.index import ClaimIndex, Finding
from kustos.kube.errors import is_missing, is_outage
from kustos.prune.outlook import Outlook, Unrenderable, Want

# Variables and keys change what a sibling renders too, and nothing tells us.
LIFETIME = 60.0
# How long one reconciliation waits. The work goes on in the background after that.
PATIENCE = 10.0
# A render that takes longer than this makes room for the next.
SLOW_AFTER = 1.0
# How long a failing download or API server, or rights that a parent may be about to grant, can delay a deletion.
GRACE = 15.0

_log = structlog.get_logger()
_NOTHING = Finding()
_RENDERING = "the other Kustomizations of its source are still being rendered"
_API_FAILED = "the API server failed while the other Kustomizations of its source were rendered"
_DOWNLOAD_FAILED = "the artifact that the other Kustomizations of its source build cannot be downloaded"
_WATCH_FAILED = "the controller has lost touch with the other Kustomizations"


class ClaimLookahead:
    def __init__(
        self,
        kustomizations: KustomizationCache,
        is_cache_trusted: Callable[[], bool],
        sources: Sources,
        examiner: Examiner,
        tasks: Background,
        concurrency: int,
        clock: Clock,
    ) -> None:
        self._kustomizations = kustomizations
        self._is_cache_trusted = is_cache_trusted
        self._sources = sources
        self._examiner = examiner
        self._tasks = tasks
        self._concurrency = concurrency
        self._clock = clock
        self._indexes: dict[tuple[str, Key], ClaimIndex] = {}

    async def outlook(self, ks: Kustomization, refs: Collection[ObjectRef], powerless: Set[Key]) -> Outlook:
        """Tells who renders objects of these kinds and names in the cluster of `ks`, and who cannot be rendered."""
        cluster = cluster_of(ks)
        own = await self._index_of(ks)
        if own and not own.covers_all:
            own.covers_all = True
            own.todo = {each.key: False for each in self._kustomizations.users_of(*ks.source_key)} | own.todo
        if own and ks.key not in own.rendering_tried and self._examiner.is_overtaken(ks, own.artifact):
            # A revert leaves its files untouched, and yet wants back what it is about to prune.
            own.todo[ks.key] = True
        indexes = await self._complete(ks, cluster, refs, own, powerless)
        if indexes is None:
            return Outlook(pending=_RENDERING)
        # No await from here on, so that the answer is of one moment.
        now, names = self._clock.monotonic(), self._kustomizations.names_of(cluster)
        troubled = [each for index in indexes if now < index.failing_since + GRACE for each in index.troubled.values()]
        if not self._is_cache_trusted():
            return Outlook(pending=_WATCH_FAILED)
        # After the grace, one that is hidden by such a failure counts as broken.
        if any(each.api_failed for each in troubled):
            return Outlook(pending=_API_FAILED)
        # A Kustomization that cannot download an artifact cannot take anything over either.
        if own and now < own.failing_since + GRACE and any(each.download_failed for each in own.troubled.values()):
            return Outlook(pending=_DOWNLOAD_FAILED)
        wants = [
            want if own and now < own.started_at + GRACE else Want(want.claimant, want.ref)
            for ref in {ObjectRef("", each.name, "", each.kind) for each in refs}
            for index in indexes
            for name in names
            for want in index.wants(name, ref)
        ]
        for ref in refs:
            wants += (Want(each, ref) for each in self._claimants(ks, cluster, [ref]) if self._is_unknown(each))
        broken = (each for finding in (own.troubled.values() if own else ()) for each in finding.unrenderable)
        unrenderable = [each for each in broken if cluster_of(each.kustomization) in names]
        return Outlook(wants, unrenderable, artifact=own.artifact if own else None)

    async def successor_lists(self, ks: Kustomization) -> frozenset[ObjectRef]:
        """Returns the objects that a deleted Kustomization will apply once it is back, if a parent renders it again."""
        if (own := await self._index_of(ks)) is None:
            return frozenset()
        # Its own source's index finds a parent that has not applied the revert yet.
        indexes = await self._complete(ks, LOCAL, [ks.ref], own, frozenset()) or ()
        if not any(
            want.ref == ks.ref and want.claimant.key != ks.key for each in indexes for want in each.wants(LOCAL, ks.ref)
        ):
            return frozenset()
        finding = await self._examiner.examine(ks, own.source_uid, own.artifact, render=True)
        return frozenset(want.ref for want in finding.wants if want.claimant.key == ks.key)

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        """Has a Kustomization examined again once it is edited, or has itself rendered something else."""
        moved_on = old is not None and new is not None and _last_result(old) != _last_result(new)
        if new is None or (moved_on and new.is_ready):
            self._examiner.forget(key)
        index = self._indexes.get(old.source_key) if old else None
        if old and new and _identity(old) == _identity(new) and not (moved_on and index and key in index.findings):
            return
        if index:
            index.drop(key)
            index.rendering_tried.discard(key)
        if new and (index := self._indexes.get(new.source_key)) and index.covers_all:
            index.todo.setdefault(key, False)

    def expire(self) -> None:
        before = self._clock.monotonic() - LIFETIME
        self._indexes = {key: each for key, each in self._indexes.items() if each.finished_at > before}

    def _claimants(self, ks: Kustomization, cluster: str, refs: Collection[ObjectRef]) -> list[Kustomization]:
        found = {each.key: each for ref in refs for each in self._kustomizations.claimants_of(cluster, ref.id)}
        return [each for each in found.values() if each.key != ks.key and not each.is_deleting]

    def _is_unknown(self, claimant: Kustomization) -> bool:
        """Whether a Kustomization has a source, but no render to show that its inventory is outdated."""
        if not self._sources.may_read(claimant) or self._sources.cached(claimant) is None:
            return False
        index = self._indexes.get(claimant.source_key)
        finding = index.findings.get(claimant.key) if index else None
        return finding is None or not finding.rendered

    async def _index_of(self, ks: Kustomization) -> ClaimIndex | None:
        """Returns the index of the current artifact of a Kustomization's source. None if there is no artifact."""
        source: Source | None
        try:
            # The watch may not yet have brought the commit that gives the objects to another.
            source = await self._sources.read(ks, live=True)
        except ReconcileError as error:
            if is_outage(error):
                raise
            # Any other refusal, such as a gateway's 404, does not show that the source is gone.
            is_gone = is_missing(error.__cause__) or not self._sources.may_read(ks)
            source = None if is_gone else self._sources.cached(ks)
        if source is None or source.status.artifact is None:
            return None
        index = self._indexes.get(ks.source_key)
        if index is None or (index.source_uid, index.artifact) != (source.metadata.uid, source.status.artifact):
            index = self._indexes[ks.source_key] = ClaimIndex(source, self._clock.monotonic())
        return index

    async def _complete(
        self, ks: Kustomization, cluster: str, refs: Collection[ObjectRef], own: ClaimIndex | None, powerless: Set[Key]
    ) -> list[ClaimIndex] | None:
        """Examines the `own` source's users, and whoever has the objects in an inventory. None if it takes too long."""
        indexes = {ks.source_key: own} if own else {}
        asked = set(powerless)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                if own:
                    await self._retry_failures(own)
                # While some are examined, others may apply an object and so come to have it in their inventory.
                while True:
                    claimants = [each for each in self._claimants(ks, cluster, refs) if each.key not in asked]
                    unfinished = [each for each in indexes.values() if not each.complete]
                    if any(self._indexes.get(key) is not each for key, each in indexes.items()):
                        return None
                    if not claimants and not unfinished:
                        return list(indexes.values())
                    for claimant in claimants:
                        asked.add(claimant.key)
                        if theirs := indexes.get(claimant.source_key) or await self._index_of(claimant):
                            if claimant.source_key not in indexes:
                                indexes[claimant.source_key] = theirs
                                await self._retry_failures(theirs)
                            if claimant.key not in theirs.rendering_tried:
                                theirs.todo[claimant.key] = True
                    for key, index in indexes.items():
                        if index.todo and (index.task is None or index.task.done()):
                            index.task = self._tasks.spawn(self._work_through(key, index))
                    if running := [each.task for each in indexes.values() if each.task and not each.task.done()]:
                        await asyncio.wait(running)
        return None

    async def _retry_failures(self, index: ClaimIndex) -> None:
        # One short try stands for all, or a server that hangs would keep the index from ever being complete.
        if index.download_failed and await self._examiner.can_download(index.source_uid, index.artifact):
            index.download_failed = False
        for key, finding in index.troubled.items():
            if finding.api_failed or (finding.download_failed and not index.download_failed):
                index.todo.setdefault(key, key in index.rendering_tried)

    async def _work_through(self, source_key: tuple[str, Key], index: ClaimIndex) -> None:
        async def lane() -> None:
            count = 0
            while index.todo and self._indexes.get(source_key) is index:
                key, render = index.todo.popitem()
                ks = self._kustomizations.get(key)
                if ks and not ks.is_deleting and (render or not self._examiner.is_up_to_date(ks, index.artifact)):
                    await asyncio.wait([group.create_task(self._examine(index, ks, render))], timeout=SLOW_AFTER)
                elif (count := count + 1) % 100 == 0:
                    await asyncio.sleep(0)  # Thousands that need no render would hog the loop.

        async with asyncio.TaskGroup() as group:
            for _ in range(self._concurrency):
                group.create_task(lane())
        index.finished_at = min(index.finished_at, self._clock.monotonic())

    async def _examine(self, index: ClaimIndex, ks: Kustomization, render: bool) -> None:
        started, finding = self._clock.monotonic(), Finding(download_failed=True)
        try:
            if not index.download_failed:
                finding = await self._examiner.examine(ks, index.source_uid, index.artifact, render=render)
                index.download_failed |= finding.download_failed
        except Exception:  # One Kustomization's files must not end the controller.
            _log.exception("failed to look ahead", name=ks.key.name, namespace=ks.key.namespace)
            finding = Finding(unrenderable=[Unrenderable(ks, "", None)])
        if finding.download_failed or finding.api_failed:
            index.failing_since = min(index.failing_since, started)
        latest = self._kustomizations.get(ks.key)
        if latest is None or _identity(latest) != _identity(ks):
            return
        if render or finding.rendered or finding.unrenderable:
            index.rendering_tried.add(ks.key)
        if render or finding != _NOTHING:
            index.add(ks.key, finding)
        elif ks.key in index.troubled:
            index.drop(ks.key)
            index.rendering_tried.discard(ks.key)


def _identity(ks: Kustomization) -> tuple[str, int, str]:
    return ks.metadata.uid, ks.metadata.generation, pin_of(ks)


def _last_result(ks: Kustomization) -> tuple[bool, str]:
    return ks.is_ready, ks.status.history[0].digest if ks.status.history else ""
