"""The only way to change a Kustomization's objects."""

from collections.abc import Container

from kustos.api.meta import Json, Key
from kustos.api.names import FIELD_MANAGER
from kustos.apply.change import Change
from kustos.kube.client import TenantClient
from kustos.kube.resource import Resource


class Writer:
    """Writes as a tenant, and creates nothing that the inventory lacks.

    A TenantClient can only read and dry-run. A reconciliation gets its Writer from `Reporter.write_ahead`, which saves
    the inventory first, so a crash never leaves a new object untracked.
    """

    def __init__(self, reader: TenantClient, inventory: Container[str]) -> None:
        self.reader = reader
        self._client = reader.for_writing()
        self._inventory = inventory

    async def apply(self, change: Change) -> Json:
        assert change.resource
        if change.creates and change.ref.id not in self._inventory:
            raise RuntimeError(f"{change.ref} must be in the inventory before it is created")
        body = change.body or change.desired.body
        return await self._client.apply(change.resource, change.ref.key, body, manager=FIELD_MANAGER)

    async def patch(self, resource: Resource, key: Key, operations: list[Json]) -> None:
        await self._client.patch(resource, key, operations, manager=FIELD_MANAGER)

    async def delete(self, resource: Resource, key: Key, *, uid: str, resource_version: str) -> None:
        await self._client.delete(resource, key, uid=uid, resource_version=resource_version)
