import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import manifest, service_account
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"
ALL_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete")


@pytest.fixture(scope="session")
def custom_group():
    return "api-tests.example.com"


@pytest.fixture
def custom(api, custom_group):
    """Makes manifests of the custom kinds Widget and Gadget."""
    for kind in ("Widget", "Gadget"):
        if not api.serves(f"{kind}.{custom_group}"):
            api.install_crd(schemaless_crd(kind, custom_group))

    def make(kind, name, **metadata):
        return manifest(f"{custom_group}/v1", kind, name, {"spec": {"size": 1}}, **metadata)

    return make


@pytest.fixture
def grant(api):
    """Creates a ServiceAccount, and sets all that it may do in its namespace. Returns once that is in force."""

    def grant(name, *resources, verbs=ALL_VERBS, cluster=api):
        rules = [{"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)}]
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
        }
        cluster.apply(service_account(name))
        cluster.apply(manifest(f"{RBAC}/v1", "Role", name, {"rules": rules}))
        cluster.apply(manifest(f"{RBAC}/v1", "RoleBinding", name, binding))

        def may(verb):
            spec = {
                "user": f"system:serviceaccount:{cluster.namespace}:{name}",
                "resourceAttributes": {"namespace": cluster.namespace, "resource": resources[0], "verb": verb},
            }
            path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
            return cluster.request("POST", path, {"spec": spec})["status"]["allowed"]

        eventually(lambda: set(filter(may, ALL_VERBS)) == set(verbs), what=f"the rights of {name}")

    return grant
