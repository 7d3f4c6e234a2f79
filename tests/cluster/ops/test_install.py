"""`kustos install`, on a cluster that has nothing of Flux."""

import pytest
import yaml
from click.testing import CliRunner

from kustos.cli.main import group
from kustos.localcluster.crds import install_crds, source_crds
from kustos.localcluster.errors import RequestFailed
from kustos.localcluster.plane import ControlPlane
from tests.support.api import Api
from tests.support.controller import Controller
from tests.support.flux import Flux
from tests.support.manifests import config_map, manifest, namespace, service_account
from tests.support.waiting import eventually

NAME = "kustomize-controller"
RBAC = "rbac.authorization.k8s.io"


def install(*arguments):
    return CliRunner().invoke(group, ["install", *arguments])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("install"), controller_manager=False) as plane:
        with Api(plane) as api:
            api.create(namespace("taken"))
            install_crds(api, source_crds())
        result = install("--apply", f"--kubeconfig={plane.kubeconfig}", "--image=registry.test/kustos:1")
        assert result.exit_code == 0, result.output
        with Api(plane) as api:
            eventually(lambda: api.serves("Kustomization"))
        yield plane


@pytest.fixture
def flux(installed, artifact_server, tmp_path, request):
    flux = Flux(
        installed, artifact_server, Controller(tmp_path / "unused", installed.kubeconfig), tmp_path, request.node.name
    )
    yield flux
    flux.close()


def start_as_deployed(flux, tmp_path, receiver, *flags):
    """With the Deployment's arguments and identity."""
    container = flux.api.get("Deployment", NAME, "flux-system")["spec"]["template"]["spec"]["containers"][0]
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(flux.plane.kubeconfig_text(token=flux.api.service_account_token(NAME, "flux-system")))
    arguments = [f"--events-addr={receiver.url}" if "--events-addr" in each else each for each in container["args"]]
    return flux.start_controller(*arguments, *flags, kubeconfig=kubeconfig)


def test_applying_again_changes_nothing_and_the_printed_objects_are_the_same(flux, api):
    objects = list(yaml.safe_load_all(install("--image=registry.test/kustos:1").output))

    def versions():
        found = (api.get(obj["kind"], obj["metadata"]["name"], "flux-system") for obj in objects)
        return [(obj["metadata"].get("generation"), obj.get("rules"), obj.get("subjects")) for obj in found]

    before = versions()
    assert install("--apply", f"--kubeconfig={flux.plane.kubeconfig}", "--image=registry.test/kustos:1").exit_code == 0
    for obj in objects:
        path = f"{api.path(obj['kind'], 'flux-system')}/{obj['metadata']['name']}"
        query = "fieldManager=kustos-install&fieldValidation=Strict"
        api.request("PATCH", f"{path}?{query}", obj, {"Content-Type": "application/apply-patch+yaml"})
    assert versions() == before
    for kind in ("Deployment", "CustomResourceDefinition"):
        assert len(api.list(kind, "flux-system", labelSelector="app.kubernetes.io/part-of=flux")) == 1


def test_the_pod_meets_the_restricted_standard(api):
    restricted = f"{api.namespace}-restricted"
    api.create(namespace(restricted, labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    api.create(service_account(NAME, namespace=restricted))
    spec = api.get("Deployment", NAME, "flux-system")["spec"]["template"]["spec"]
    assert api.create(manifest("v1", "Pod", "pod", {"spec": spec}, namespace=restricted))["metadata"]["uid"]


def test_an_installation_by_something_else_is_left_whole(flux, api):
    theirs = list(yaml.safe_load_all(install("--namespace=taken", "--image=upstream:1").output))[-1]
    api.apply(theirs, manager="flux")
    result = install("--apply", f"--kubeconfig={flux.plane.kubeconfig}", "--namespace=taken")
    assert result.exit_code == 1
    assert f"nothing was changed: Deployment/taken/{NAME}: something else manages it" in result.output
    assert api.find("ServiceAccount", NAME, "taken") is None


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [("--image=kustos", "has no tag"), ("--namespace=A/b", "not the name"), ("-- --concurent=1", "unknown flag")],
)
def test_bad_input(arguments, problem):
    result = install(*arguments.split())
    assert result.exit_code != 0
    assert problem in result.output


def test_the_crd_validates_and_fills_in_defaults(flux, api):
    source = {"kind": "Bucket", "name": "b"}
    for spec, problem in [({"interval": "1d"}, "spec.interval"), ({"kubeConfig": {}}, "exactly one of")]:
        with pytest.raises(RequestFailed, match=problem):
            api.create(flux.manifest(source, **spec))
    created = api.create(flux.manifest(source))
    assert (created["spec"]["force"], created["status"]) == (False, {"observedGeneration": -1})


def test_it_works_under_its_rbac(flux, api, tmp_path, receiver):
    controller = start_as_deployed(flux, tmp_path, receiver)
    app = flux.deploy({"a.yaml": config_map("a")})
    app.wait_event("created")
    app.delete()
    assert api.names("ConfigMap") == set()
    assert controller.stop() == 0
    assert controller.logs(level="error") == []


def test_tenants_alone_need_no_cluster_admin(flux, api, tmp_path, receiver, request):
    api.delete("ClusterRoleBinding", "kustos-reconciler-flux-system")
    request.addfinalizer(
        lambda: install("--apply", f"--kubeconfig={flux.plane.kubeconfig}", "--image=registry.test/kustos:1")
    )
    api.create(service_account("tenant"))
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "tenant", "namespace": flux.namespace}],
    }
    api.create(manifest(f"{RBAC}/v1", "RoleBinding", "tenant", binding))
    controller = start_as_deployed(flux, tmp_path, receiver, "--default-service-account=tenant")
    app = flux.deploy({"a.yaml": [service_account("a"), manifest(f"{RBAC}/v1", "Role", "a")]}, wait=True)
    api.delete("Role", "a")
    app.reconcile()
    assert api.names("Role") == {"a"}
    app.wait_event("created")
    app.delete()
    assert api.names("Role") == set()
    assert controller.stop() == 0
    assert controller.logs(level="error") == []
