"""Renders another Kustomization in order to learn which objects it wants."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from kustos.api.change_log import Via, change_log
from kustos.api.errors import ArtifactError, ReconcileError
from kustos.api.extensions import confined_to, pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import FIELD_MANAGER
from kustos.api.objects import DesiredObject, Mark
from kustos.api.prune_record import prune_record, short_hash
from kustos.api.refs import KUSTOMIZATION_KIND
from kustos.api.sources import Artifact
from kustos.apply.confine import confine_object
from kustos.apply.server import require_ready_server
from kustos.artifacts import ArtifactStore, Unpacked
from kustos.cache.kustomizations import LOCAL, child_keys, cluster_of
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.sources import Sources
from kustos.controller.claims.index import Finding
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.kube.errors import KubeError, has_code, is_missing
from kustos.kube.resource import KUSTOMIZATIONS
from kustos.prune.outlook import Unrenderable, Want
from kustos.render import Rendered, Renderer

# The longest that a sibling's render can delay a deletion, and the same for one that was too slow the last time.
RENDER_TIMEOUT = 20.0
KNOWN_SLOW_TIMEOUT = 2.0
DOWNLOAD_TIMEOUT = 10.0
RETRIED_DOWNLOAD_TIMEOUT = 2.0
DEEPEST_NESTING = 16


@dataclass
class _Examination:
    """The examination of one existing Kustomization, while it is under way."""

    root: Kustomization
    unpacked: Unpacked
    settled: bool
    wants: list[Want] = field(default_factory=list)
    # Each with whether it was too slow.
    failed: list[tuple[Kustomization, bool]] = field(default_factory=list)
    rendered: bool = False
    api_failed: bool = False


class Examiner:
    def __init__(
        self,
        peers: Peers,
        sources: Sources,
        store: ArtifactStore,
        renderer: Renderer,
        inputs: RenderInputsReader,
        clusters: Clusters,
        kept: KeptRevisions,
    ) -> None:
        self._peers = peers
        self._kustomizations = peers.kustomizations
        self._sources = sources
        self._store = store
        self._renderer = renderer
        self._inputs = inputs
        self._clusters = clusters
        self._kept = kept
        self._slow: set[Key] = set()

    def forget(self, key: Key) -> None:
        self._slow.discard(key)

    def is_up_to_date(self, ks: Kustomization, artifact: Artifact) -> bool:
        """Whether its inventory, and those of its children, already show what it wants at this artifact."""
        return _has_applied(ks, artifact) and not self._has_unknown_child(ks)

    def is_overtaken(self, ks: Kustomization, artifact: Artifact) -> bool:
        """Whether its reconciliation began with another artifact than this one."""
        return self._peers.artifact_of(ks) not in (None, (artifact.revision, artifact.digest))

    async def can_download(self, source_uid: str, artifact: Artifact) -> bool:
        """Whether an artifact that failed to download can be had in a moment now."""
        try:
            async with self._store.open(source_uid, artifact, timeout=RETRIED_DOWNLOAD_TIMEOUT):
                return True
        except ArtifactError:
            return False

    async def examine(self, ks: Kustomization, source_uid: str, artifact: Artifact, *, render: bool) -> Finding:
        """Returns what a Kustomization wants. Without `render`, that is left out if its files have not changed."""
        if not self._sources.may_read(ks):
            return Finding(rendered=True)
        try:
            async with self._store.open(source_uid, artifact, timeout=DOWNLOAD_TIMEOUT) as unpacked:
                if not render and not self._has_unknown_child(ks) and await self._is_untouched(ks, unpacked):
                    return Finding()
                examination = _Examination(ks, unpacked, _has_applied(ks, artifact))
                await self._explore(examination, ks, ())
                digest = await self._renderer.files_digest(unpacked.root, ks.spec) if examination.failed else ""
        except ArtifactError:
            return Finding(download_failed=True)
        seen = prune_record(ks).files
        unrenderable = [
            Unrenderable(each, digest, seen, slow or each.spec.suspend) for each, slow in examination.failed
        ]
        return Finding(
            examination.wants, unrenderable, examination.rendered, examination.api_failed, unpacked.index.damaged
        )

    def _has_unknown_child(self, ks: Kustomization) -> bool:
        """Whether its inventory lists a Kustomization that the cache lacks.

        The watch may not yet have brought the children of a parent that has just finished.
        """
        return any(self._kustomizations.get(key) is None for key in child_keys(ks))

    async def _is_untouched(self, ks: Kustomization, unpacked: Unpacked) -> bool:
        """Whether it has applied the very files that this artifact has for it."""
        if not ks.is_ready or ks.spec.suspend or not ks.status.history or _is_off_its_source(ks):
            return False
        cached = self._renderer.cached(ks.metadata.uid, unpacked.index)
        if cached and cached.digest == ks.status.history[0].digest:
            return True
        record = prune_record(ks)
        if not (record.files and record.applied) or record.files.first.is_after(record.applied):
            return False
        return record.files.digest == await self._renderer.files_digest(unpacked.root, ks.spec)

    async def _explore(self, examination: _Examination, ks: Kustomization, ancestors: Sequence[Key]) -> None:
        try:
            objects, later = await self._render(examination.root, ks, examination.unpacked)
        except ArtifactError:
            objects, later = [], []  # Its folder is gone, so it wants nothing.
        except (ReconcileError, TimeoutError) as error:
            examination.api_failed |= isinstance(error, ReconcileError) and error.transient
            examination.failed.append((ks, isinstance(error, TimeoutError)))
            return
        examination.rendered |= not ancestors
        rights_pending = bool(ancestors) or self._peers.has_busy_ancestor(ks)
        examination.wants += (Want(ks, each.ref, rights_pending) for each in (*objects, *later))
        if cluster_of(ks) != LOCAL or ks.spec.suspend or len(ancestors) >= DEEPEST_NESTING:
            return
        # It edits no child before it returns to its source, so those that exist speak for themselves.
        for each in (*objects, *(each for each in later if self._kustomizations.get(each.ref.key) is None)):
            is_child = each.ref.group_kind == KUSTOMIZATION_KIND and each.ref.key not in (ks.key, *ancestors)
            if is_child and (child := await self._future_child(examination, ks, each)):
                await self._explore(examination, child, (*ancestors, ks.key))

    async def _future_child(
        self, examination: _Examination, parent: Kustomization, desired: DesiredObject
    ) -> Kustomization | None:
        """Returns a child of the same source, as its parent is about to create or edit it. None if it is not."""
        try:
            child = msgspec.json.decode(desired.body, type=Kustomization)
        except msgspec.ValidationError:
            examination.failed.append((parent, False))
            return None
        existing = self._kustomizations.get(child.key)
        if existing and not existing.is_deleting:
            applied = examination.settled and parent is examination.root
            if applied or pin_of(existing) or existing.spec == child.spec or desired.marks & Mark.IF_NOT_PRESENT:
                return None
        if child.source_key != parent.source_key or not self._sources.may_read(child):
            return None
        # Rendering it reads Secrets of its namespace as the controller. That is allowed only if it can come to exist.
        try:
            async with self._clusters.connect(parent) as cluster:
                try:
                    await cluster.client.dry_run_apply(KUSTOMIZATIONS, child.key, desired.body, manager=FIELD_MANAGER)
                except KubeError as error:
                    if has_code(error, 403):
                        await require_ready_server(cluster.client)
                    raise
        except KubeError as error:
            # The server looks for the namespace after it has checked the right, and a new one has nothing to read.
            if not is_missing(error):
                examination.api_failed |= error.transient
                examination.failed += [] if has_code(error, 403) else [(parent, False)]
                return None
        # A UID written in a file must not reach another Kustomization's cache.
        return msgspec.structs.replace(child, metadata=msgspec.structs.replace(child.metadata, uid=""))

    async def _render(
        self, root: Kustomization, ks: Kustomization, unpacked: Unpacked
    ) -> tuple[list[DesiredObject], list[DesiredObject]]:
        """Returns the objects that it would apply, and if it has gone back, the further ones that its source has."""
        try:
            async with asyncio.timeout(KNOWN_SLOW_TIMEOUT if root.key in self._slow else RENDER_TIMEOUT):
                now, later = await self._renders(ks, unpacked)
        except TimeoutError:
            self._slow.add(root.key)
            raise
        objects = _applicable(ks, now)
        if later is None:
            return objects, []
        refs = {each.ref for each in objects}
        return objects, [each for each in _applicable(ks, later) if each.ref not in refs]

    async def _renders(self, ks: Kustomization, unpacked: Unpacked) -> tuple[Rendered, Rendered | None]:
        """Returns the render to apply, and the source's where that is another."""
        if pin := pin_of(ks):
            _, pinned = await self._kept.render(ks, pin)
            try:
                return pinned, await self._render_source(ks, unpacked)
            except ReconcileError as error:
                if error.transient:
                    raise
                return pinned, None  # It may be pinned for this very failure, which must not hold up its siblings.
        rendered, rejected = await self._render_source(ks, unpacked), change_log(ks).rejected
        if rejected and rejected.digest == rendered.digest:
            _, earlier = await self._kept.render(ks, rejected.target)
            return earlier, rendered
        return rendered, None

    async def _render_source(self, ks: Kustomization, unpacked: Unpacked) -> Rendered:
        uid = ks.metadata.uid or f"future {ks.key}"
        try:
            inputs, unwrap = await self._inputs.read(ks)
            return await self._renderer.render(
                uid, unpacked.root, unpacked.index, inputs, timeout=2 * RENDER_TIMEOUT, unwrap=unwrap
            )
        finally:
            if not ks.metadata.uid:
                self._renderer.forget(uid)


def _applicable(ks: Kustomization, rendered: Rendered) -> list[DesiredObject]:
    """Returns the objects of a render after the Kustomization's confinement, and without ignored ones."""
    objects = [each for each in rendered.objects if not each.marks & Mark.IGNORE]
    if not (namespace := confined_to(ks)):
        return objects
    confined = []
    for each in objects:
        with contextlib.suppress(ValueError):
            confined.append(confine_object(each, namespace))
    return confined


def _is_off_its_source(ks: Kustomization) -> bool:
    """Whether it is pinned, or has yet to return from a kept revision."""
    newest = change_log(ks).newest
    return bool(pin_of(ks)) or (newest is not None and newest.via is not Via.SOURCE)


def _has_applied(ks: Kustomization, artifact: Artifact) -> bool:
    # A suspended one is Ready whatever its spec has become.
    if (
        ks.spec.suspend
        or not ks.is_ready
        or ks.status.last_applied_revision != artifact.revision
        or _is_off_its_source(ks)
    ):
        return False
    # Files can change under one revision, as when a repository that the source includes does.
    applied = prune_record(ks).applied
    return applied is None or applied.digest == short_hash(artifact.digest)
