"""Finds the revision to apply."""

from kustos.api.duration import format_duration
from kustos.api.errors import ArtifactMissing
from kustos.api.prune_record import Position
from kustos.api.tracing import traced
from kustos.controller.cache.sources import Sources, source_name
from kustos.controller.model import ReconcileRequest, SourceRevision
from kustos.controller.settings import Settings


class SourcePhase:
    def __init__(self, sources: Sources, settings: Settings) -> None:
        self._sources = sources
        self._settings = settings

    @traced("source")
    async def resolve(self, request: ReconcileRequest) -> SourceRevision:
        """Returns the source's current artifact. Raises ReconcileError if there is none, or it may not be read."""
        ks = request.kustomization
        source = await self._sources.read(ks, live=request.forced)
        request.work.absorb(source_name(*ks.source_key))
        artifact = source.status.artifact
        if artifact is None:
            delay = format_duration(self._settings.requeue_dependency)
            raise ArtifactMissing(f"Source artifact not found, retrying in {delay}")
        is_new = artifact.revision != ks.status.last_applied_revision
        return SourceRevision(source.metadata.uid, artifact, Position.of(source), is_new)
