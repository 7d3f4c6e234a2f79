"""A kind as the API serves it, and the ones that the controller itself reads."""

import functools
from typing import NamedTuple
from urllib.parse import quote

from kustos.api.names import GROUP, KIND, SOURCE_GROUP
from kustos.api.sources import SOURCE_PLURALS
from kustos.kube.errors import KubeError


class Resource(NamedTuple):
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        path = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        if self.namespaced and namespace:
            path += f"/namespaces/{_segment(namespace)}"
        path += f"/{self.plural}"
        if name:
            path += f"/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path


@functools.lru_cache(256)
def _segment(name: str) -> str:
    """Returns a name as one part of a path.

    Names come from users' files, and must not be able to address something else.
    """
    if name in (".", "..") or "/" in name or "%" in name:
        raise KubeError(f"invalid name {name!r}: it may not be '.' or '..', or contain '/' or '%'")
    return quote(name, safe=":")


KUSTOMIZATIONS = Resource(GROUP, "v1", KIND, "kustomizations")
SOURCES = {kind: Resource(SOURCE_GROUP, "v1", kind, plural) for kind, plural in SOURCE_PLURALS.items()}
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
SECRETS = Resource("", "v1", "Secret", "secrets")
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts")
EVENTS = Resource("", "v1", "Event", "events")
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
