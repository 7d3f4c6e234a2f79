"""Deletes the kept revisions that no Kustomization names any more."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import msgspec
import structlog

from kustos.api.change_log import change_log, stored_log
from kustos.api.clock import Clock
from kustos.api.extensions import pin_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.artifacts.kept import OWNER_ANNOTATION, OWNER_LABEL
from kustos.controller.background import Background
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError, has_code
from kustos.kube.resource import KUSTOMIZATIONS, SECRETS

SWEEP_INTERVAL = 3600.0
# A revision is stored before status names it, so a sweep leaves a young one alone.
YOUNG = 600.0

_log = structlog.get_logger()


@dataclass(frozen=True)
class KeptCleanup:
    client: Client
    namespace: str
    tasks: Background
    clock: Clock

    def changed(self, _key: Key, old: Kustomization | None, new: Kustomization | None) -> None:
        """Deletes the revisions that a Kustomization has stopped naming, and all of one that is gone."""
        if old is None or not self.namespace:
            return
        if new and new.metadata.uid != old.metadata.uid:
            new = None
        if new and (stored_log(old), pin_of(old)) == (stored_log(new), pin_of(new)):
            return
        if dropped := _needed_by(old) - (_needed_by(new) if new else set()):
            selector = f"{OWNER_LABEL}={old.metadata.uid}"
            self.tasks.spawn(self._collect(selector, lambda secret: _id_of(secret) in dropped))

    async def sweep(self) -> None:
        """Deletes, now and then, what was missed: by a crash, or while upstream ran."""

        def is_old(secret: Json) -> bool:
            return self.clock.wall() - datetime.fromisoformat(secret["creationTimestamp"]).timestamp() > YOUNG

        while self.namespace:
            await self._collect(OWNER_LABEL, is_old)
            await asyncio.sleep(SWEEP_INTERVAL)

    async def _collect(self, selector: str, may_go: Callable[[Json], bool]) -> None:
        """Deletes the selected Secrets whose Kustomization is gone, and the unnamed ones that `may_go`."""
        owners: dict[str, Kustomization | None] = {}
        try:
            listed = await self.client.list_all(SECRETS, self.namespace, selector=selector, metadata_only=True)
            for secret in (each["metadata"] for each in listed):
                if not (owner := (secret.get("annotations") or {}).get(OWNER_ANNOTATION)):
                    continue
                if owner not in owners:
                    owners[owner] = await self._read(owner)
                ks = owners[owner]
                if (
                    ks is None
                    or ks.metadata.uid != secret["labels"][OWNER_LABEL]
                    or (may_go(secret) and _id_of(secret) not in _needed_by(ks))
                ):
                    await self._delete(secret)
        except (KubeError, msgspec.ValidationError) as error:
            _log.info("unused kept revisions are left for the next sweep", error=str(error))

    async def _read(self, owner: str) -> Kustomization | None:
        """Reads it live, since no cache can prove that it is gone."""
        namespace, _, name = owner.partition("/")
        live = await self.client.find(KUSTOMIZATIONS, Key(namespace, name))
        return msgspec.convert(live, Kustomization) if live else None

    async def _delete(self, secret: Json) -> None:
        try:
            key = Key(self.namespace, secret["name"])
            await self.client.delete(SECRETS, key, uid=secret["uid"], resource_version=secret["resourceVersion"])
        except ApiError as error:
            if not has_code(error, 404, 409):
                raise


def _needed_by(ks: Kustomization) -> set[str]:
    return (change_log(ks).kept_ids | {pin_of(ks)}) - {""}


def _id_of(secret: Json) -> str:
    return str(secret["name"]).rpartition("-")[2]
