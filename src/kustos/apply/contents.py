"""The objects that would go with a Namespace or a CRD."""

from kustos.api.meta import Json
from kustos.api.names import OWNER_NAME
from kustos.api.objects import OPTED_OUT, marks_of
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource

# What a Namespace or a CRD contains: the objects in a namespace, or those of a group and kind.
Container = str | tuple[str, str]

_LISTS_AT_ONCE = 8


def container_of(ref: ObjectRef, obj: Json) -> Container | None:
    """Returns what an object takes along when it is deleted. Only a CRD's body is read."""
    if ref.group_kind == CRD_KIND:
        spec = obj.get("spec") or {}
        return spec.get("group", ""), (spec.get("names") or {}).get("kind", "")
    return ref.name if ref.group_kind == NAMESPACE_KIND else None


def containers_of(ref: ObjectRef) -> tuple[Container, Container]:
    """Returns the containers that an object is in."""
    return ref.namespace, ref.group_kind


async def opted_out_contents(client: TenantClient, container: Container) -> list[ObjectRef]:
    """Lists the objects in a container that a Kustomization once applied, and that have opted out of deletion.

    They may be in no inventory any more, so the cluster itself is asked. Kinds that the client may not list are passed
    over. The caller refreshes discovery first.
    """
    found: list[ObjectRef] = []

    async def search(resource: Resource) -> None:
        namespace = container if isinstance(container, str) else ""
        try:
            items = await client.list_all(resource, namespace, selector=OWNER_NAME, metadata_only=True)
        except ApiError as error:
            # A 404 with no reason may be that of a gateway which has lost its way to the server.
            if error.code not in (403, 405) and error.reason != "NotFound":
                raise
            return
        found.extend(
            ObjectRef(each["metadata"].get("namespace", ""), each["metadata"]["name"], resource.group, resource.kind)
            for each in items
            if marks_of(each) & OPTED_OUT and "deletionTimestamp" not in each["metadata"]
        )

    if isinstance(container, str):
        await for_each(client.discovery.namespaced_resources(), search, _LISTS_AT_ONCE)
    elif resource := client.discovery.known(*container):
        await search(resource)
    return sorted(found)
