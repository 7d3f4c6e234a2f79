"""Finds the role bindings that refer to a role, so that it is known whose rights its deletion would take."""

from collections.abc import Iterable

from kustos.api.meta import Json
from kustos.api.refs import RBAC_GROUP, ObjectRef
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError
from kustos.kube.resource import Resource

_ROLE_KINDS = ((RBAC_GROUP, "Role"), (RBAC_GROUP, "ClusterRole"))
_ROLE_BINDINGS = Resource(RBAC_GROUP, "v1", "RoleBinding", "rolebindings")
_CLUSTER_ROLE_BINDINGS = Resource(RBAC_GROUP, "v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


def role_of(ref: ObjectRef, binding: Json) -> ObjectRef:
    role = binding["roleRef"]
    return ObjectRef(ref.namespace if role["kind"] == "Role" else "", role["name"], RBAC_GROUP, role["kind"])


async def bindings_of_roles(client: TenantClient, objects: Iterable[ObjectRef]) -> dict[ObjectRef, Json]:
    """Returns the live bindings of the roles among these objects, as far as they may be listed. Raises KubeError."""
    roles = {ref for ref in objects if ref.group_kind in _ROLE_KINDS}
    namespaces = {ref.namespace for ref in roles}
    scopes = [(_ROLE_BINDINGS, each) for each in sorted(namespaces)]
    if "" in namespaces:
        scopes = [(_ROLE_BINDINGS, ""), (_CLUSTER_ROLE_BINDINGS, "")]
    found = {}
    for resource, namespace in scopes:
        try:
            # Few tenants may list bindings, and they learn only which of their own roles are bound to them.
            items = await client.impersonating("").list_all(resource, namespace)
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            continue
        for item in items:
            ref = ObjectRef(item["metadata"].get("namespace", ""), item["metadata"]["name"], RBAC_GROUP, resource.kind)
            if role_of(ref, item) in roles:
                found[ref] = item
    return found
