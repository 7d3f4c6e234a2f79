"""Lets a commit correct the bad annotation of a Kustomization that applies itself. Nobody else would apply it."""

import contextlib
from dataclasses import dataclass

import msgspec

from kustos.api.errors import InvalidAnnotation, ReconcileError
from kustos.api.extensions import LIMIT_TO_NAMESPACE, confined_to, extension_annotations, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.names import Reason
from kustos.apply.confine import confine
from kustos.apply.dry_run import dry_run
from kustos.apply.execute import execute
from kustos.apply.writer import Writer
from kustos.cache.kustomizations import LOCAL, cluster_of
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.model import AT_ONCE, DesiredState, Failed, Outcome, ReconcileRequest, Waiting
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.reporting.reporter import Reporter
from kustos.controller.settings import Settings
from kustos.kube.errors import KubeError


@dataclass(frozen=True)
class Mender:
    source: SourcePhase
    render: RenderPhase
    clusters: Clusters
    settings: Settings

    async def mend(self, request: ReconcileRequest, error: InvalidAnnotation, report: Reporter) -> Outcome:
        """Applies the Kustomization's own manifest and nothing else, if that makes its annotations valid."""
        ks = request.kustomization
        if ks.spec.suspend or cluster_of(ks) != LOCAL or ks.ref.id not in ks.status.versions:
            return Failed(error)
        try:
            return await self._apply_own_manifest(request, report) or Failed(error)
        except (ReconcileError, KubeError) as cause:
            # Unlike the annotation itself, this may pass with no edit, and so is retried.
            message = f"{error}\nIts own manifest, which may correct that, cannot be applied: {cause}"
            return Failed(_Unmended(message, transient=cause.transient))

    async def _apply_own_manifest(self, request: ReconcileRequest, report: Reporter) -> Waiting | None:
        ks = _with_valid_annotations(request.kustomization)
        request = ReconcileRequest(ks, request.work, request.state)
        desired = await self.render.build(request, await self.source.resolve(request))
        if isinstance(desired, Waiting):
            return desired
        try:
            return await self._apply(request, desired, report)
        except InvalidAnnotation:
            return None
        except (ReconcileError, KubeError) as error:
            raise ReconcileError(desired.masker.mask(str(error)), transient=error.transient) from None

    async def _apply(self, request: ReconcileRequest, desired: DesiredState, report: Reporter) -> Waiting | None:
        """Applies the Kustomization's own manifest, if it would change.

        Raises InvalidAnnotation, and applies nothing, if the annotations would still be bad.
        """
        ks = request.kustomization
        options = self.settings.apply_options(ks, desired.masker)
        namespace = confined_to(ks)
        own = [each for each in desired.objects if each.ref in (ks.ref, ks.ref._replace(namespace=""))]
        async with self.clusters.connect(ks, request.work) as cluster:
            for manifest in await confine(cluster.client, own, namespace) if namespace else own:
                change, _, merged = await dry_run(cluster.client, manifest, options)
                if merged and change.action.mutates and not change.creates:
                    extensions_of(msgspec.convert(merged, Kustomization))
                    report.require_current_spec()
                    await execute(Writer(cluster.client, ()), change, options)
                    report.event(Reason.PROGRESSING, str(change))
                    return Waiting(AT_ONCE)
        return None


class _Unmended(ReconcileError):
    reason = Reason.INVALID_ANNOTATION


def _with_valid_annotations(ks: Kustomization) -> Kustomization:
    """Returns it without its bad annotations. A confinement with a bad value counts as on."""

    def having(annotations: dict[str, str]) -> Kustomization:
        return msgspec.structs.replace(ks, metadata=msgspec.structs.replace(ks.metadata, annotations=annotations))

    valid = {LIMIT_TO_NAMESPACE: "true"} if LIMIT_TO_NAMESPACE in extension_annotations(ks) else {}
    for name, value in (ks.metadata.annotations or {}).items():
        with contextlib.suppress(InvalidAnnotation):
            extensions_of(having(valid | {name: value}))
            valid[name] = value
    return having(valid)
