from datetime import UTC, datetime

from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.manifests import config_map, manifest

KEEP = "kustos/keep-revisions"
ON_FAILURE = {"kustos/rollback": "on-failure"}
# A ConfigMap is healthy, or has failed, by its value alone.
CHECKED = {
    "wait": True,
    "healthCheckExprs": [
        {"apiVersion": "v1", "kind": "ConfigMap", "current": "data.key != 'bad'", "failed": "data.key == 'bad'"}
    ],
}


def shut():
    """A window that is hours away."""
    return f"0 {(datetime.now(UTC).hour + 12) % 24} * * * 1h UTC"


def kept_secrets(ks):
    found = ks.api.list("Secret", RUNTIME_NAMESPACE, labelSelector="kustos/revision-of")
    return [
        each for each in found if each["metadata"]["annotations"]["kustos/kustomization"] == f"{ks.namespace}/{ks.name}"
    ]


def maps(names, value="value"):
    return {f"{name}.yaml": config_map(name, {"key": value}) for name in names}


def present(api, namespace=None):
    """The ConfigMaps with one-letter names, as a word."""
    return "".join(sorted(name for name in api.names("ConfigMap", namespace) if len(name) == 1))


def value_of(api, name):
    return api.get("ConfigMap", name)["data"]["key"]


def edit(api, name, value="edited", manager="meddler"):
    api.patch("ConfigMap", name, {"data": {"key": value}}, manager=manager)


def grant(api, verbs, resource="configmaps", names=None, role="tenant", api_group=""):
    """Creates or replaces a Role, bound to the ServiceAccount `tenant`."""
    group = "rbac.authorization.k8s.io"
    rule = {"apiGroups": [api_group], "resources": [resource], "verbs": verbs, "resourceNames": list(names or ())}
    binding = {
        "roleRef": {"apiGroup": group, "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": api.namespace}],
    }
    api.apply(manifest(f"{group}/v1", "Role", role, {"rules": [rule]}))
    api.apply(manifest(f"{group}/v1", "RoleBinding", role, binding))
