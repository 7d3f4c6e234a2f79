"""Which kinds have a namespace, as far as that can be told with no cluster."""

from collections.abc import Iterable

from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, ObjectRef

# Kubernetes's own groups, each with its kinds that have no namespace.
_CLUSTER_SCOPED = {
    "": "Namespace Node PersistentVolume ComponentStatus",
    "admissionregistration.k8s.io": (
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
    ),
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass IPAddress ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodSecurityPolicy",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    **dict.fromkeys(("apps", "autoscaling", "batch", "coordination.k8s.io", "discovery.k8s.io"), ""),
}


class Scopes:
    """Knows the kinds of Kubernetes and Flux, and those of the CRDs among `objects`."""

    def __init__(self, objects: Iterable[DesiredObject] = ()) -> None:
        self._custom: dict[tuple[str, str], bool] = {}
        for each in objects:
            if each.ref.group_kind == CRD_KIND:
                match each.decode().get("spec"):
                    case {"group": str(group), "names": {"kind": str(kind)}, "scope": scope}:
                        self._custom[group, kind] = scope == "Namespaced"

    def is_namespaced(self, ref: ObjectRef) -> bool | None:
        """Returns None for an unknown kind."""
        if ref.group in _CLUSTER_SCOPED:
            return ref.kind not in _CLUSTER_SCOPED[ref.group].split()
        return self._custom.get(ref.group_kind, True if ref.group.endswith(".toolkit.fluxcd.io") else None)

    def identity(self, ref: ObjectRef) -> ObjectRef:
        """Returns the reference without the namespace that a cluster-scoped object may have been given."""
        return ref._replace(namespace="") if ref.namespace and self.is_namespaced(ref) is False else ref
