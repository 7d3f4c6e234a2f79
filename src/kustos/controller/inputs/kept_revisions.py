"""The kept revisions of all Kustomizations: Secrets in the controller's own namespace, which no tenant can reach."""

import asyncio
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import msgspec
import structlog

from kustos.api.change_log import change_log, stored_log
from kustos.api.clock import Clock
from kustos.api.errors import KeptRevisionError
from kustos.api.extensions import pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.artifacts import ArtifactStore
from kustos.artifacts.kept import FORMAT, OWNER_ANNOTATION, OWNER_LABEL, KeptRevision, Manifest, read_kept
from kustos.controller.background import Background
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.model import DesiredState
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError, has_code
from kustos.kube.resource import KUSTOMIZATIONS, SECRETS
from kustos.render import Rendered, Renderer
from kustos.tree.pack import PackedTree

SWEEP_INTERVAL = 3600.0
# A revision is stored before status names it, so a sweep leaves a young one alone.
YOUNG = 600.0

_log = structlog.get_logger()


class KeptRevisions:
    def __init__(
        self,
        client: Client,
        namespace: str,
        artifacts: ArtifactStore,
        inputs: RenderInputsReader,
        renderer: Renderer,
        tasks: Background,
        clock: Clock,
    ) -> None:
        self.namespace = namespace
        self._client = client
        self._artifacts = artifacts
        self._inputs = inputs
        self._renderer = renderer
        self._tasks = tasks
        self._clock = clock

    async def store(self, ks: Kustomization, desired: DesiredState, revision: str, *, timeout: float) -> str:
        """Stores the files of a render as those of `revision`, and returns their id."""
        if not self.namespace:
            raise KeptRevisionError("the controller has no namespace of its own; set RUNTIME_NAMESPACE")
        artifact = desired.revision.artifact
        origin = artifact.origin_revision if revision == artifact.revision else ""
        manifest = Manifest(FORMAT, revision, origin, ks.spec.path, ks.spec.components)

        def pack(root: Path) -> KeptRevision:
            with PackedTree(root) as tree:
                return KeptRevision.of(tree, desired.reads, manifest)

        async with self._artifacts.open(desired.revision.source_uid, artifact, timeout=timeout) as unpacked:
            kept = await asyncio.to_thread(pack, unpacked.root)
        try:
            path, body = SECRETS.path(self.namespace), kept.as_secret(ks)
            await self._client.request("POST", path, body=body, timeout=timeout, attempts=1)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        return kept.id

    async def render(self, ks: Kustomization, kept_id: str, *, fresh: bool = False) -> tuple[Manifest, Rendered]:
        """Renders a kept revision with today's spec, variables and keys. Raises ReconcileError."""
        try:
            kept = await read_kept(self._client, self.namespace, ks, kept_id)
        except KubeError as error:
            message = f"the kept revision {kept_id} cannot be read: {error}"
            raise KeptRevisionError(message, transient=error.transient) from error
        inputs, unwrap = await self._inputs.read(msgspec.structs.replace(ks, spec=kept.spec_for(ks)))
        with tempfile.TemporaryDirectory(prefix="kustos-kept-") as folder:
            files = await asyncio.to_thread(kept.unpack_in, Path(folder))
            key = _cache_key(ks.metadata.uid)
            return kept.manifest, await self._renderer.render(
                key, files.root, files.index, inputs, timeout=ks.timeout, unwrap=unwrap, fresh=fresh
            )

    def forget(self, uid: str) -> None:
        self._renderer.forget(_cache_key(uid))

    def changed(self, key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        """Deletes the revisions that a Kustomization has stopped naming, and all of one that is gone."""
        if old is None or not self.namespace:
            return
        is_same = new is not None and new.metadata.uid == old.metadata.uid
        if new and is_same and (stored_log(old), pin_of(old)) == (stored_log(new), pin_of(new)):
            return
        if dropped := _needed_by(old) - (_needed_by(new) if new and is_same else set()):
            selector = f"{OWNER_LABEL}={old.metadata.uid}"
            self._tasks.spawn(self._collect(selector, lambda secret: _id_of(secret) in dropped))

    async def sweep(self) -> None:
        """Deletes, now and then, what was missed: by a crash, or while upstream ran."""

        def is_old(secret: Json) -> bool:
            return self._clock.wall() - datetime.fromisoformat(secret["creationTimestamp"]).timestamp() > YOUNG

        while self.namespace:
            await self._collect(OWNER_LABEL, is_old)
            await asyncio.sleep(SWEEP_INTERVAL)

    async def _collect(self, selector: str, may_go: Callable[[Json], bool]) -> None:
        """Deletes the selected Secrets whose Kustomization is gone, and those that `may_go` if it has no need of them.

        Each Kustomization is read live, since no cache can prove that it is gone.
        """
        owners: dict[Key, Kustomization | None] = {}
        try:
            listed = await self._client.list_all(SECRETS, self.namespace, selector=selector, metadata_only=True)
            for secret in (each["metadata"] for each in listed):
                namespace, _, name = (secret.get("annotations") or {}).get(OWNER_ANNOTATION, "").partition("/")
                if not name:
                    continue
                if (key := Key(namespace, name)) not in owners:
                    live = await self._client.find(KUSTOMIZATIONS, key)
                    owners[key] = msgspec.convert(live, Kustomization) if live else None
                ks = owners[key]
                if (
                    ks is None
                    or ks.metadata.uid != secret["labels"][OWNER_LABEL]
                    or (may_go(secret) and _id_of(secret) not in _needed_by(ks))
                ):
                    await self._delete(secret)
        except (KubeError, msgspec.ValidationError) as error:
            _log.info("unused kept revisions are left for the next sweep", error=str(error))

    async def _delete(self, secret: Json) -> None:
        try:
            key = Key(self.namespace, secret["name"])
            await self._client.delete(SECRETS, key, uid=secret["uid"], resource_version=secret["resourceVersion"])
        except ApiError as error:
            if not has_code(error, 404, 409):
                raise


def _needed_by(ks: Kustomization) -> set[str]:
    return (change_log(ks).kept_ids | {pin_of(ks)}) - {""}


def _id_of(secret: Json) -> str:
    return str(secret["name"]).rpartition("-")[2]


def _cache_key(uid: str) -> str:
    """Apart from the source's render, since a Kustomization that is rolled back needs both."""
    return f"kept {uid}"
