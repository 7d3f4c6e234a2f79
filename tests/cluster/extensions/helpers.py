from tests.support.manifests import config_map, manifest


def maps(names, value="value"):
    return {f"{name}.yaml": config_map(name, {"key": value}) for name in names}


def present(api, namespace=None):
    """The ConfigMaps with one-letter names, as a word."""
    return "".join(sorted(name for name in api.names("ConfigMap", namespace) if len(name) == 1))


def value_of(api, name):
    return api.get("ConfigMap", name)["data"]["key"]


def edit(api, name, value="edited", manager="meddler"):
    api.patch("ConfigMap", name, {"data": {"key": value}}, manager=manager)


def grant(api, verbs, resource="configmaps", names=None, role="tenant"):
    """Creates or replaces a Role, bound to the ServiceAccount `tenant`."""
    group = "rbac.authorization.k8s.io"
    rule = {"apiGroups": [""], "resources": [resource], "verbs": verbs, "resourceNames": list(names or ())}
    binding = {
        "roleRef": {"apiGroup": group, "kind": "Role", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": api.namespace}],
    }
    api.apply(manifest(f"{group}/v1", "Role", role, {"rules": [rule]}))
    api.apply(manifest(f"{group}/v1", "RoleBinding", role, binding))
