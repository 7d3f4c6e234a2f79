"""The floor for a real repository: it learns what each commit changes from snapshots of another cluster."""

from typing import NamedTuple

from benchmarks.contenders import CONCURRENT
from benchmarks.rig import without_allocations
from kustos.api.names import FIELD_MANAGER, KIND, OWNER_NAME, Reason
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.kube.client import JSON_PATCH
from kustos.kube.resource import EVENTS, KUSTOMIZATIONS


class Snapshot(NamedTuple):
    # By resource and key, less what the server picks or stamps.
    objects: dict
    statuses: dict


EMPTY = Snapshot({}, {})


async def take_snapshot(client):
    """Reads the status of each Kustomization, and the objects that they have applied."""
    statuses = {ObjectRef.of(each).key: each["status"] for each in await client.list_all(KUSTOMIZATIONS)}
    entries = (entry for status in statuses.values() for entry in status.get("inventory", {}).get("entries", ()))
    objects = {}
    for kind in {(*ObjectRef.parse(entry["id"]).group_kind, entry["v"]) for entry in entries}:
        resource = await client.discovery.find(*kind)
        for obj in await client.list_all(resource, selector=OWNER_NAME):
            metadata = {part: obj["metadata"].get(part) for part in ("name", "namespace", "labels", "annotations")}
            obj |= {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
            obj |= {"spec": without_allocations(obj["spec"])} if resource.kind == "Service" else {}
            obj.pop("status", None)
            objects[resource, ObjectRef.of(obj).key] = obj
    return Snapshot(objects, statuses)


async def write_difference(rig, before, after):
    """Applies and deletes what differs. Each Kustomization that has moved on gets one status and one Event."""

    async def send(method, path, **options):
        rig.contender.requests += 1
        await rig.client.request(method, path, **options)

    async def apply(place):
        rig.contender.requests += 1
        await rig.client.apply(*place, after.objects[place], manager=FIELD_MANAGER)

    async def report(key):
        patch = [{"op": "add", "path": "/status", "value": after.statuses[key]}]
        await send("PATCH", KUSTOMIZATIONS.path(*key, "status"), body=patch, content_type=JSON_PATCH)
        event = {"metadata": {"generateName": key.name}, "involvedObject": {"kind": KIND, **key._asdict()}}
        await send("POST", EVENTS.path(key.namespace), body=event | {"reason": Reason.RECONCILIATION_SUCCEEDED})

    changed = [place for place, obj in after.objects.items() if before.objects.get(place) != obj]
    if containers := [each for each in changed if (each[0].group, each[0].kind) in (CRD_KIND, NAMESPACE_KIND)]:
        await for_each(containers, apply, CONCURRENT)
        await rig.quiet()  # A new kind is not served at once.
    await for_each([each for each in changed if each not in containers], apply, CONCURRENT)
    gone = [resource.path(*key) for resource, key in before.objects.keys() - after.objects.keys()]
    await for_each(gone, lambda path: send("DELETE", path), CONCURRENT)
    moved = [key for key, status in after.statuses.items() if _gist(status) != _gist(before.statuses.get(key, {}))]
    await for_each(moved, report, CONCURRENT)


def _gist(status):
    return status.get("lastAppliedRevision"), status.get("inventory")
