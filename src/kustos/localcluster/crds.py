"""Stand-ins for the CRDs of Flux's other controllers: the names and the status subresource, with any content."""

import re
import time
from collections.abc import Sequence

from kustos.api.names import SOURCE_GROUP
from kustos.localcluster.admin import Admin, Object
from kustos.localcluster.errors import LocalClusterError

SOURCE_PLURALS = {
    "GitRepository": "gitrepositories",
    "OCIRepository": "ocirepositories",
    "Bucket": "buckets",
    "ExternalArtifact": "externalartifacts",
}

# The controller reads none of these, but a Flux repository takes them for granted.
OTHER_FLUX_KINDS = {
    (SOURCE_GROUP, "v1"): ("HelmRepository", "HelmChart"),
    ("source.extensions.fluxcd.io", "v1beta1"): ("ArtifactGenerator",),
    ("helm.toolkit.fluxcd.io", "v2"): ("HelmRelease",),
    ("notification.toolkit.fluxcd.io", "v1"): ("Receiver",),
    ("notification.toolkit.fluxcd.io", "v1beta3"): ("Alert", "Provider"),
    ("image.toolkit.fluxcd.io", "v1"): ("ImageRepository", "ImagePolicy", "ImageUpdateAutomation"),
}


def schemaless_crd(kind: str, group: str, plural: str = "", scope: str = "Namespaced", version: str = "v1") -> Object:
    plural = plural or re.sub("(?<![aeiou])y$", "ie", kind.lower()) + "s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [served]},
    }


def source_crds() -> list[Object]:
    return [schemaless_crd(kind, SOURCE_GROUP, plural) for kind, plural in SOURCE_PLURALS.items()]


def other_flux_crds() -> list[Object]:
    return [
        schemaless_crd(kind, group, version=version)
        for (group, version), kinds in OTHER_FLUX_KINDS.items()
        for kind in kinds
    ]


def install_crds(admin: Admin, crds: Sequence[Object], timeout: float = 60) -> None:
    """Applies the CRDs, and waits until their kinds are served."""
    for crd in crds:
        admin.apply(crd)
    deadline = time.monotonic() + timeout
    for crd in crds:
        while not admin.serves(f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"):
            if time.monotonic() > deadline:
                raise LocalClusterError(f"the CRD {crd['metadata']['name']} was not served after {timeout:g}s")
            time.sleep(0.1)
