"""Stand-ins for source-controller's CRDs: the names and the status subresource, with any content."""

import time
from collections.abc import Sequence

from kustos.api.names import SOURCE_GROUP
from kustos.sandbox.admin import Admin, Object
from kustos.sandbox.errors import SandboxError

SOURCE_PLURALS = {
    "GitRepository": "gitrepositories",
    "OCIRepository": "ocirepositories",
    "Bucket": "buckets",
    "ExternalArtifact": "externalartifacts",
}


def schemaless_crd(kind: str, group: str, plural: str = "", scope: str = "Namespaced") -> Object:
    plural = plural or f"{kind.lower()}s"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]},
    }


def source_crds() -> list[Object]:
    return [schemaless_crd(kind, SOURCE_GROUP, plural) for kind, plural in SOURCE_PLURALS.items()]


def install_crds(admin: Admin, crds: Sequence[Object], timeout: float = 60) -> None:
    """Applies the CRDs, and waits until their kinds are served."""
    for crd in crds:
        admin.apply(crd)
    deadline = time.monotonic() + timeout
    for crd in crds:
        while not admin.serves(f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"):
            if time.monotonic() > deadline:
                raise SandboxError(f"the CRD {crd['metadata']['name']} was not served after {timeout:g}s")
            time.sleep(0.1)
