"""`kubeConfig.configMapRef` with the generic provider, between two control planes."""

import pytest

from kustos.api.errors import ReconcileError
from kustos.kube.client import Cluster
from kustos.localcluster.plane import ControlPlane
from tests.support import manifests
from tests.support.api import Api
from tests.support.cloud_stand_ins import claims_of
from tests.support.manifests import config_map, manifest, service_account

GATE = "--feature-gates=ObjectLevelWorkloadIdentity=true"
REMOTE = {"configMapRef": {"name": "remote"}}


@pytest.fixture(scope="module")
def trusting_plane(plane, tmp_path_factory):
    """A cluster that has the first one review the tokens whose audience is its own address."""
    folder, flags = tmp_path_factory.mktemp("trusting"), []
    reviewer = folder / "reviewer.kubeconfig"
    reviewer.write_text(plane.kubeconfig_text(server=f"{plane.server}/apis/authentication.k8s.io/v1/tokenreviews"))
    trusting = ControlPlane(folder, controller_manager=False, apiserver_flags=flags)
    flags += [
        f"--api-audiences={trusting.server}",
        f"--authentication-token-webhook-config-file={reviewer}",
        "--authentication-token-webhook-version=v1",
        "--authentication-token-webhook-cache-ttl=0",
    ]
    with trusting:
        yield trusting


@pytest.fixture
def remote(api, trusting_plane):
    """There, the ServiceAccount `deployer` of the test's namespace is an administrator."""
    body = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": f"system:serviceaccount:{api.namespace}:deployer"}],
    }
    api.apply(service_account("deployer"))
    with Api(trusting_plane, api.namespace) as remote:
        remote.create(manifests.namespace(api.namespace))
        remote.create(manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", api.namespace, body))
        yield remote


@pytest.fixture
def point_at_remote(api, remote):
    def write(**fields):
        located = {"provider": "generic", "address": remote.plane.server, "ca.crt": remote.plane.ca_file.read_text()}
        api.apply(config_map("remote", located | fields))

    return write


async def token_of(config):
    [(_, bearer)] = await config.headers()
    return bearer.removeprefix("Bearer ")


@pytest.mark.parity
def test_applies_and_prunes_as_the_default_account(flux, api, remote, point_at_remote):
    flux.start_controller(GATE, "--default-kubeconfig-service-account=deployer")
    point_at_remote()
    ks = flux.deploy({"a.yaml": config_map("a"), "b.yaml": config_map("b")}, kubeConfig=REMOTE, wait=True)
    assert remote.names("ConfigMap") == {"a", "b"}
    assert not api.find("ConfigMap", "a")

    api.apply(service_account("stranger"))
    point_at_remote(serviceAccountName="stranger")
    ks.source.update({"b.yaml": None})
    ks.wait_reason("ReconciliationFailed", f"system:serviceaccount:{api.namespace}:stranger")
    assert remote.find("ConfigMap", "b")

    point_at_remote()
    ks.reconcile()
    remote.wait_gone("ConfigMap", "b")
    ks.delete()
    remote.wait_gone("ConfigMap", "a")


async def test_token_is_cached_for_the_account_that_it_was_issued_to(in_process, api, point_at_remote):
    point_at_remote(serviceAccountName="deployer")
    config = await in_process.cluster_config()
    token = await token_of(config)
    assert await in_process.cluster_config() is config
    assert await token_of(config) == token

    api.delete("ServiceAccount", "deployer")
    with pytest.raises(ReconcileError, match="cannot read ServiceAccount"):
        await in_process.cluster_config()
    uid = api.create(service_account("deployer"))["metadata"]["uid"]
    assert await in_process.cluster_config() is config
    assert claims_of(await token_of(config))["kubernetes.io"]["serviceaccount"]["uid"] == uid


@pytest.mark.parametrize("rejected", [False, True], ids=["expired", "rejected"])
async def test_token_is_renewed_behind_an_open_client(rejected, in_process, point_at_remote):
    in_process.configure(token_cache_max_duration=3600 if rejected else 0)
    point_at_remote(serviceAccountName="deployer")
    config = await in_process.cluster_config()
    first = await token_of(config)
    if rejected:
        config.on_unauthorized()
    assert await token_of(config) != first
    async with Cluster(config) as cluster:
        assert b"NamespaceList" in await cluster.client.request("GET", "/api/v1/namespaces")


async def test_audiences(in_process, point_at_remote):
    point_at_remote(serviceAccountName="deployer", audiences=" one\n\ntwo\n")
    assert claims_of(await token_of(await in_process.cluster_config()))["aud"] == ["one", "two"]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"provider": "other"}, "'other' is not a known provider"),
        ({"address": ""}, "needs the cluster's 'address'"),
        ({"address": "http://127.0.0.1"}, "only over HTTPS"),
        ({"ca.crt": "nonsense"}, "not a PEM certificate"),
        ({"serviceAccountName": "../other"}, "invalid name"),
        ({"serviceAccountName": ""}, "the controller runs as 'kustomize-controller', which is not a service account"),
        *(
            ({"provider": cloud, "address": "", "cluster": "x"}, "'cluster' must have the form")
            for cloud in ("aws", "azure", "gcp")
        ),
    ],
)
async def test_bad_config_map(fields, problem, in_process, api, point_at_remote):
    point_at_remote(**{"serviceAccountName": "deployer"} | fields)
    with pytest.raises(ReconcileError, match=f"ConfigMap '{api.namespace}/remote': .*{problem}"):
        await in_process.cluster_config()


async def test_service_account_needs_the_gate(in_process, point_at_remote):
    in_process.configure(object_level_identity=False)
    point_at_remote(serviceAccountName="deployer")
    with pytest.raises(ReconcileError, match="--feature-gates=ObjectLevelWorkloadIdentity=true"):
        await in_process.cluster_config()
