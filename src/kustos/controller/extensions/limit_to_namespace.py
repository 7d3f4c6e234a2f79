"""`kustos/limit-to-namespace`: applies nothing outside one namespace."""

import hashlib
from dataclasses import dataclass

from msgspec.structs import replace

from kustos.apply.confine import confine
from kustos.controller.inputs.clusters import ClusterConnection
from kustos.controller.model import DesiredState


@dataclass(frozen=True)
class Confine:
    namespace: str

    async def __call__(self, desired: DesiredState, cluster: ClusterConnection) -> DesiredState:
        objects = await confine(cluster.client, desired.objects, self.namespace)
        # The limit changes what is applied, so turning it on must not pass for a drift.
        digest = hashlib.sha256(f"confined {desired.digest}".encode()).hexdigest()
        return replace(desired, objects=objects, digest=f"sha256:{digest}")
