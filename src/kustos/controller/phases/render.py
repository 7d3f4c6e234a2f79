"""Turns a revision into the objects to apply."""

import asyncio

from kustos.api.backoff import backoff
from kustos.api.errors import ArtifactError, BuildFailed
from kustos.api.names import READY
from kustos.api.prune_record import deferred_entries, prune_record
from kustos.api.tracing import traced
from kustos.artifacts import Unpacked
from kustos.controller.cache.peers import Peers
from kustos.controller.cache.state import Wait
from kustos.controller.inputs.artifacts import Artifacts
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.model import DesiredState, ReconcileRequest, SourceRevision, Waiting
from kustos.render import Renderer
from kustos.scheduler import Priority, Requeue

RELEASE_AFTER = 1.0
# A download or build may go on for this long once it is outdated, and twice as long each time in a row.
OUTDATED_GRACE = 2.0
LONGEST_GRACE = 2048.0
PARENT_WAIT = 30.0
FILES_DIGEST_TIMEOUT = 3.0


class RenderPhase:
    def __init__(self, artifacts: Artifacts, inputs: RenderInputsReader, renderer: Renderer, peers: Peers) -> None:
        self._artifacts = artifacts
        self._inputs = inputs
        self._renderer = renderer
        self._peers = peers

    @traced("render")
    async def build(self, request: ReconcileRequest, revision: SourceRevision) -> DesiredState | Waiting:
        """Returns the render, or a wait for the download or for a parent. Raises ReconcileError."""
        grace = backoff(request.state.retry.interruptions, OUTDATED_GRACE, LONGEST_GRACE)
        async with request.work.interruptible(grace=grace), self._artifacts.open(request, revision) as unpacked:
            if unpacked is None:
                return Waiting(Requeue(request.kustomization.timeout, request.work.priority))
            try:
                return await self._render(request, revision, unpacked)
            except (ArtifactError, BuildFailed):
                if pause := self._pause_for_parent(request, revision):
                    return Waiting(Requeue(pause, Priority.CHANGE))
                raise

    async def files_digest(self, request: ReconcileRequest, revision: SourceRevision) -> str:
        """Returns the digest of the files of a Kustomization that did not get as far as a render.

        Only siblings ask for it, so it is empty where the source has no other user. It is empty too where it is known
        already, or cannot be had in a moment.
        """
        ks = request.kustomization
        files, ready = prune_record(ks).files, ks.status.condition(READY)
        same_spec = ready is not None and ready.observed_generation == ks.metadata.generation
        known = files is not None and same_spec and files.last.is_same_artifact(revision.position)
        if known or not request.shares_source:
            return ""
        try:
            async with (
                request.work.release_worker(after=0.5, peer=revision.artifact.url),
                self._artifacts.store.open(
                    revision.source_uid, revision.artifact, timeout=FILES_DIGEST_TIMEOUT
                ) as unpacked,
                asyncio.timeout(FILES_DIGEST_TIMEOUT),
            ):
                return await self._renderer.files_digest(unpacked.root, ks.spec)
        except (ArtifactError, TimeoutError):
            return ""

    async def _render(self, request: ReconcileRequest, revision: SourceRevision, unpacked: Unpacked) -> DesiredState:
        ks = request.kustomization
        inputs, unwrap = await self._inputs.read(ks)
        async with request.work.release_worker(after=RELEASE_AFTER):
            rendered = await self._renderer.render(
                ks.metadata.uid,
                unpacked.root,
                unpacked.index,
                inputs,
                timeout=ks.timeout,
                unwrap=unwrap,
                fresh=request.forced,
            )
        request.state.secrets.add(rendered.masker)
        return DesiredState(
            revision,
            rendered.objects,
            rendered.digest,
            rendered.files_digest,
            request.state.secrets.masker(ks),
            rendered.warnings,
            rendered.digest,
            rendered.reads,
        )

    def _pause_for_parent(self, request: ReconcileRequest, revision: SourceRevision) -> float:
        """Returns how long to wait before a failed build is reported. Zero where it is to be reported now.

        The commit that removed or moved a folder has often removed or edited its Kustomization too, and the parent
        that applies that change may just not have come to it yet.
        """
        ks, deadlines = request.kustomization, request.state.deadlines
        ready, parent = ks.status.condition(READY), next(self._peers.kustomizations.ancestors_of(ks), None)
        newly_failing = revision.is_new and (ready is None or ready.status != "False")
        if not newly_failing or request.forced or parent is None:
            return 0
        subject = revision.name, revision.artifact.digest
        being_pruned = ks.ref.id in deferred_entries(parent)
        if being_pruned or self._peers.has_busy_ancestor(ks):
            deadlines.clear(Wait.PARENT_FINISHED)
            waited = deadlines.waited(Wait.PARENT, subject)
            remaining = (ks.timeout if being_pruned else PARENT_WAIT) - waited
            # Ever longer, or hundreds of failing builds would hold up the very parent that they wait for.
            return max(min(max(waited / 2, 1), remaining, PARENT_WAIT), 0)
        # One more look, for what the parent did to reach us through the watch.
        return 1 if deadlines.waited(Wait.PARENT_FINISHED, subject) < 1 else 0
