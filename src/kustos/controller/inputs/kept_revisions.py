"""Stores and renders kept revisions. They are Secrets in the controller's own namespace, which no tenant can reach."""

from dataclasses import dataclass

import msgspec

from kustos.api.errors import KeptRevisionError
from kustos.api.kustomization import Kustomization
from kustos.artifacts import ArtifactStore
from kustos.artifacts.kept import FORMAT, Manifest, Packer, read_kept
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.model import DesiredState
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError, is_outage
from kustos.kube.resource import SECRETS
from kustos.render import Rendered, Renderer


@dataclass(frozen=True)
class KeptRevisions:
    client: Client
    namespace: str
    artifacts: ArtifactStore
    packer: Packer
    inputs: RenderInputsReader
    renderer: Renderer

    async def store(self, ks: Kustomization, desired: DesiredState, revision: str, *, timeout: float) -> str:
        """Stores the files of a render as those of `revision`, and returns their id."""
        if not self.namespace:
            raise KeptRevisionError("the controller has no namespace of its own; set RUNTIME_NAMESPACE")
        artifact = desired.revision.artifact
        origin = artifact.origin_revision if revision == artifact.revision else ""
        manifest = Manifest(FORMAT, revision, origin, ks.spec.path, ks.spec.components)
        async with self.artifacts.open(desired.revision.source_uid, artifact, timeout=timeout) as unpacked:
            kept = await self.packer.pack(unpacked, desired.reads, manifest)
        try:
            await self.client.request("POST", SECRETS.path(self.namespace), body=kept.as_secret(ks), timeout=timeout)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        return kept.id

    async def render(self, ks: Kustomization, kept_id: str, *, fresh: bool = False) -> tuple[Manifest, Rendered]:
        """Renders a kept revision with today's spec, variables and keys. Raises ReconcileError."""
        try:
            kept = await read_kept(self.client, self.namespace, ks, kept_id)
        except KubeError as error:
            message = f"the kept revision {kept_id} cannot be read: {error}"
            raise KeptRevisionError(message, transient=is_outage(error)) from error
        inputs, unwrap = await self.inputs.read(msgspec.structs.replace(ks, spec=kept.spec_for(ks)))
        async with self.packer.unpack(kept) as files:
            key = _cache_key(ks.metadata.uid)
            return kept.manifest, await self.renderer.render(
                key, files.root, files.index, inputs, timeout=ks.timeout, unwrap=unwrap, fresh=fresh
            )

    def forget(self, uid: str) -> None:
        self.renderer.forget(_cache_key(uid))


def _cache_key(uid: str) -> str:
    """Returns the key of a kept revision's render. It is not the source's, since a rollback needs both."""
    return f"kept {uid}"
