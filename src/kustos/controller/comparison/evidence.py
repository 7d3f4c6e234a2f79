"""Further questions, which are asked only where a forecast and upstream's outcome are not the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from kustos.api.errors import ReconcileError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.artifacts import ArtifactStore
from kustos.controller.cache.sources import Sources
from kustos.controller.comparison import upstream
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.model import DesiredState, SourceRevision
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import CONFIG_MAPS, KUSTOMIZATIONS, SECRETS, SOURCES
from kustos.render import Renderer

_MOVED = "it kept changing while it was compared"


class Build(NamedTuple):
    # Whether the digest in upstream's history proves that it built the very same objects.
    is_upstreams: bool = False
    warnings: Sequence[str] = ()
    used_remote_bases: bool = False


class Inputs(NamedTuple):
    # One that has changed since upstream last read it.
    newer: str = ""
    # An optional one that is not there. Nothing tells since when.
    absent: str = ""


@dataclass(frozen=True)
class Evidence:
    client: Client
    sources: Sources
    store: ArtifactStore
    inputs: RenderInputsReader
    renderer: Renderer

    async def build(self, ks: Kustomization, desired: DesiredState) -> Build:
        """Renders once more, for the digest that upstream would have recorded."""
        recorded = ks.status.history[0].digest if ks.status.history else ""
        if recorded == desired.digest:  # The controller is another kustos.
            return Build(True)
        revision, uid = desired.revision, f"compared {ks.metadata.uid}"
        try:
            inputs, unwrap = await self.inputs.read(ks)
            inputs = msgspec.structs.replace(inputs, for_comparison=True)
            async with self.store.open(revision.source_uid, revision.artifact, timeout=ks.timeout) as files:
                built = await self.renderer.render(
                    uid, files.root, files.index, inputs, timeout=ks.timeout, unwrap=unwrap
                )
        except ReconcileError:
            return Build()
        finally:
            self.renderer.forget(uid)
        return Build(built.digest == recorded, built.warnings, built.used_remote_bases)

    async def changed_inputs(self, ks: Kustomization) -> Inputs:
        """Names the inputs that upstream has not seen as they are now, or may not have. Raises KubeError."""
        began, absent = upstream.last_run_began(ks), ""
        kind, key = ks.source_key
        if kind in SOURCES and (source := await self.client.find(SOURCES[kind], key)):
            # Files can change under one revision. Times are whole seconds, so within one the order of writes decides.
            updated = ((source.get("status") or {}).get("artifact") or {}).get("lastUpdateTime")
            at = upstream.seconds_of(updated) if updated else 0
            if at > began + 1 or (at >= began and upstream.is_written_after(source["metadata"], ks)):
                return Inputs(newer=f"the artifact of {kind}/{key}")
        named = [(each.kind, each.name) for each in ks.spec.post_build.substitute_from] if ks.spec.post_build else []
        if ks.spec.decryption and ks.spec.decryption.secret_ref:
            named.append(("Secret", ks.spec.decryption.secret_ref.name))
        for kind, name in named:
            key = Key(ks.key.namespace, name)
            found = await self.client.find(SECRETS if kind == "Secret" else CONFIG_MAPS, key, metadata_only=True)
            if found is None:
                absent = f"{kind}/{key}"
            elif upstream.is_written_after(found["metadata"], ks) or upstream.last_edit(found["metadata"]) > began:
                return Inputs(newer=f"{kind}/{key}")
        return Inputs(absent=absent)

    async def why_outdated(self, ks: Kustomization, revision: SourceRevision | None) -> str:
        """Says why a comparison may be out of date. Empty if upstream and the source have stood still."""
        try:
            now = await self.client.find(KUSTOMIZATIONS, ks.key)
            if now is None or upstream.outcome_of(msgspec.convert(now, Kustomization)) != upstream.outcome_of(ks):
                return _MOVED
            if revision and (await self.sources.read(ks, live=True)).status.artifact != revision.artifact:
                return _MOVED
        except (KubeError, ReconcileError) as error:
            return f"it could not be read again: {error}"
        return ""
