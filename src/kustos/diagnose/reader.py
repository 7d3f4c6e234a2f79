"""Reads as the user, and remembers what was read, so that a live view knows what to watch."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.diagnose.access import Access
from kustos.kube.client import Cluster
from kustos.kube.errors import KubeError
from kustos.kube.resource import EVENTS, KUSTOMIZATIONS, Resource

# Stands among an interest's names for a list.
ANY_NAME = ""


class Interest(NamedTuple):
    cluster: Cluster
    resource: Resource
    namespace: str
    selector: str = ""
    field_selector: str = ""


Interests = defaultdict[Interest, set[str]]


class Event(msgspec.Struct, frozen=True):
    time: str
    warning: bool
    reason: str
    message: str
    count: int


def as_kustomization(obj: Json) -> Kustomization:
    try:
        return msgspec.convert(obj, Kustomization)
    except msgspec.ValidationError as error:
        raise KubeError(f"Kustomization {obj['metadata'].get('name')} cannot be read: {error}") from error


class Reader:
    """One look at a cluster: a Kustomization is read once, however often it is asked for."""

    def __init__(self, access: Access, cluster: Cluster | None = None, interests: Interests | None = None) -> None:
        self.access = access
        self.cluster = cluster or access.local
        self.interests: Interests = defaultdict(set) if interests is None else interests
        self._kustomizations: dict[Key, Json | None] = {}

    async def target_of(self, ks: Kustomization) -> "Reader":
        """Returns a reader of the cluster that has the Kustomization's objects."""
        cluster = await self.access.cluster_of(ks)
        return self if cluster is self.cluster else Reader(self.access, cluster, self.interests)

    async def kustomization_json(self, key: Key) -> Json | None:
        if key not in self._kustomizations:
            self._kustomizations[key] = await self.find(KUSTOMIZATIONS, key)
        return self._kustomizations[key]

    async def kustomization(self, key: Key) -> Kustomization | None:
        obj = await self.kustomization_json(key)
        return as_kustomization(obj) if obj else None

    async def find(self, resource: Resource, key: Key, *, metadata_only: bool = False) -> Json | None:
        self.note(resource, key)
        obj = await self.cluster.client.find(resource, key, metadata_only=metadata_only)
        return _typed(obj, resource) if obj else None

    def note(self, resource: Resource, key: Key) -> None:
        self.interests[Interest(self.cluster, resource, key.namespace if resource.namespaced else "")].add(key.name)

    async def select(
        self, resource: Resource, namespace: str, *, selector: str = "", fields: str = "", metadata_only: bool = False
    ) -> list[Json]:
        self.interests[Interest(self.cluster, resource, namespace, selector, fields)].add(ANY_NAME)
        pages = self.cluster.client.pages(
            resource, namespace, selector=selector, field_selector=fields, metadata_only=metadata_only
        )
        return [_typed(msgspec.json.decode(item), resource) async for page in pages for item in page.items or ()]

    async def events(self, namespace: str, uid: str) -> list[Event]:
        """Returns an object's Events, newest first. Those of an object with no namespace are in `default`."""
        found = await self.select(EVENTS, namespace or "default", fields=f"involvedObject.uid={uid}")
        # Times are whole seconds; the version orders the events of one second.
        found.sort(key=lambda each: (_time_of(each), each["metadata"]["resourceVersion"].zfill(20)), reverse=True)
        return [
            Event(
                _time_of(each),
                each.get("type") == "Warning",
                each.get("reason", ""),
                each.get("message", "").strip(),
                each.get("count") or 1,
            )
            for each in found
        ]


def _time_of(event: Json) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])


def _typed(obj: Json, resource: Resource) -> Json:
    """Adds the API version and kind, which neither the items of a list nor bare metadata have."""
    return obj | {"apiVersion": resource.api_version, "kind": resource.kind}
