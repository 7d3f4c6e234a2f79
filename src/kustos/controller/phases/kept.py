"""Turns a kept revision into the objects to apply."""

from kustos.api.names import ORIGIN_REVISION
from kustos.api.prune_record import Position, prune_record, short_hash
from kustos.api.sources import Artifact
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.model import DesiredState, ReconcileRequest, SourceRevision
from kustos.controller.phases.render import RELEASE_AFTER


class KeptPhase:
    def __init__(self, kept: KeptRevisions) -> None:
        self._kept = kept

    async def build(self, request: ReconcileRequest, kept_id: str, source: SourceRevision | None) -> DesiredState:
        """Returns the render, to be applied in place of the `source`'s revision. Raises ReconcileError."""
        ks = request.kustomization
        async with request.work.release_worker(after=RELEASE_AFTER):
            manifest, rendered = await self._kept.render(ks, kept_id, fresh=request.forced)
        origin = {ORIGIN_REVISION: manifest.origin_revision} if manifest.origin_revision else None
        # It does not move on in the source's history, so what siblings change from here on counts as changed since.
        applied = prune_record(ks).applied
        revision = SourceRevision(
            source.source_uid if source else "",
            Artifact(revision=manifest.revision, metadata=origin),
            Position(short_hash(manifest.revision), short_hash(kept_id), applied.version if applied else 0),
            is_new=manifest.revision != ks.status.last_applied_revision,
            kept=kept_id,
            in_place_of=source.artifact if source else None,
        )
        request.state.secrets.add(rendered.masker)
        masker = request.state.secrets.masker(ks)
        # With no digest of files: the one in status tells siblings about the source's files, and these are not.
        return DesiredState(revision, rendered.objects, rendered.digest, "", masker, rendered.warnings, rendered.digest)
