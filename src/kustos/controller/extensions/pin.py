"""`kustos/pin`: applies a kept revision in place of the source's."""

import contextlib
from dataclasses import dataclass

from kustos.api.change_log import ChangeLog
from kustos.api.errors import ArtifactError
from kustos.api.kustomization import Kustomization
from kustos.api.names import PINNED, Reason
from kustos.controller.model import DesiredState, ReconcileRequest
from kustos.controller.phases.kept import KeptPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.reporting.reporter import Reporter


@dataclass(frozen=True)
class Pin:
    kept_id: str
    by: str
    source: SourcePhase
    kept: KeptPhase

    async def __call__(self, request: ReconcileRequest, report: Reporter) -> DesiredState:
        """Returns the pinned objects. The source only tells how far behind they are, so it may be broken or gone."""
        with contextlib.suppress(ArtifactError):
            report.resolved(await self.source.resolve(request))
        desired = await self.kept.build(request, self.kept_id, report.revision)
        message = self._describe(request.kustomization, desired.revision.name, report.changes.log)
        report.condition(PINNED, True, Reason.PINNED, message)
        report.warn(Reason.PINNED, [message])
        return desired

    def _describe(self, ks: Kustomization, revision: str, log: ChangeLog) -> str:
        origin = log.origin_of(self.kept_id)
        message = f"Pinned to revision {revision}" + (f" by {self.by}" if self.by else "")
        if origin and origin.ordinal and (behind := log.seen - origin.ordinal):
            message += f", {behind} revision{'s' if behind > 1 else ''} behind the source, which is at {log.source}"
        elif log.source:
            message += f"; the source is at {log.source}"
        return f"{message}. `kustos unpin {ks.key.name} -n {ks.key.namespace}` returns to the source"
