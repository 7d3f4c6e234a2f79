"""The objects that the simulation's repositories hold."""

from kustos.api.names import API_VERSION, GROUP
from kustos.api.refs import RBAC_GROUP
from tests.support.manifests import manifest, namespace, service_account

HOME = "flux"
INTERVAL = 120
TIMEOUT = 60
OPT_OUT = {f"{GROUP}/prune": "disabled"}


def kustomization(name, path=None, namespace=HOME, annotations=None, depends_on=(), **spec):
    """Its path is its name, unless one is given. `depends_on` takes manifests."""
    spec = {
        "sourceRef": {"kind": "GitRepository", "name": "repo", "namespace": HOME},
        "path": path or name,
        "prune": True,
        "interval": f"{INTERVAL}s",
        "retryInterval": "40s",
        "timeout": f"{TIMEOUT}s",
        "dependsOn": [{field: each["metadata"][field] for field in ("name", "namespace")} for each in depends_on],
        **spec,
    }
    return manifest(API_VERSION, "Kustomization", name, {"spec": spec}, **_metadata(namespace, annotations))


def config_map(name, namespace=HOME, annotations=None):
    return manifest("v1", "ConfigMap", name, {"data": {"value": "first"}}, **_metadata(namespace, annotations))


def crd(kind):
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    body = {
        "spec": {
            "group": "example.com",
            "names": names,
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True}],
        }
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{names['plural']}.example.com", body)


def custom(kind, name, namespace=HOME, annotations=None):
    return manifest("example.com/v1", kind, name, {"data": {"value": "first"}}, **_metadata(namespace, annotations))


def tenant(name, role="admin"):
    """A Namespace with the ServiceAccount `tenant`, and a binding of that to a role of the API model, if any."""
    body = {
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": name}],
    }
    binding = manifest(f"{RBAC_GROUP}/v1", "RoleBinding", "tenant", body, namespace=name)
    return [namespace(name), service_account("tenant", namespace=name), *([binding] if role else [])]


def _metadata(namespace, annotations):
    return {"namespace": namespace} | ({"annotations": dict(annotations)} if annotations else {})
