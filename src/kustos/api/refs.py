"""An object's identity across API versions, and its spelling in an inventory."""

from typing import NamedTuple

from kustos.api.meta import Json, Key, split_api_version
from kustos.api.names import GROUP, KIND

RBAC_GROUP = "rbac.authorization.k8s.io"
_RBAC_KINDS = frozenset({"Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"})


class ObjectRef(NamedTuple):
    namespace: str
    name: str
    group: str
    kind: str

    @classmethod
    def of(cls, obj: Json) -> "ObjectRef":
        metadata = obj["metadata"]
        return cls(
            metadata.get("namespace") or "", metadata["name"], split_api_version(obj["apiVersion"])[0], obj["kind"]
        )

    @classmethod
    def parse(cls, inventory_id: str) -> "ObjectRef":
        namespace, _, rest = inventory_id.partition("_")
        parts = rest.rsplit("_", 2)
        if len(parts) != 3 or not parts[0] or not parts[2]:
            raise ValueError(f"inventory entry {inventory_id!r} is not of the form namespace_name_group_Kind")
        name, group, kind = parts
        if group == RBAC_GROUP and kind in _RBAC_KINDS:
            name = name.replace("__", ":")
        return cls(namespace, name, group, kind)

    @property
    def id(self) -> str:
        name = self.name.replace(":", "__") if self.group == RBAC_GROUP and self.kind in _RBAC_KINDS else self.name
        return f"{self.namespace}_{name}_{self.group}_{self.kind}"

    @property
    def has_ambiguous_id(self) -> bool:
        """Whether another name has the same id: in an RBAC name, both `:` and `__` are written `__`."""
        return self.group == RBAC_GROUP and self.kind in _RBAC_KINDS and "__" in self.name.replace(":", "__")

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


NAMESPACE_KIND = ("", "Namespace")
CRD_KIND = ("apiextensions.k8s.io", "CustomResourceDefinition")
KUSTOMIZATION_KIND = (GROUP, KIND)


def describe_entry(inventory_id: str) -> str:
    """Returns an inventory id as people read it, or as it is if it cannot be parsed."""
    try:
        return str(ObjectRef.parse(inventory_id))
    except ValueError:
        return inventory_id
