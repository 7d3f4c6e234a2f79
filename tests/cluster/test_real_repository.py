"""A real repository is applied, changed and restarted over, and exactly the right objects go.

KUSTOS_TEST_HOME_OPS is the path of a checkout of onedr0p/home-ops. It names charts and images, so run this with
`.ci/offline`.
"""

import contextlib
import os
from pathlib import Path

import pytest
import yaml

from kustos.localcluster.errors import RequestFailed
from kustos.localcluster.plane import ControlPlane
from tests.cluster.deletion.helpers import FLUX, wait_deleted
from tests.support.controller import Controller
from tests.support.flux import Flux, install_flux
from tests.support.kustomization import KIND, Kustomization, condition_of
from tests.support.stand_in_crds import NO_WAITS, install_stand_ins
from tests.support.waiting import TIMEOUT, eventually

REPOSITORY = os.environ.get("KUSTOS_TEST_HOME_OPS")
pytestmark = [pytest.mark.skipif(not REPOSITORY, reason="KUSTOS_TEST_HOME_OPS is not set"), pytest.mark.timeout(900)]

REQUESTED = "reconcile.fluxcd.io/requestedAt"
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
APPS = "kubernetes/apps/default"
# One needs a Secret that an operator makes, and one a kind of a later Kubernetes. They are the broken siblings.
MAY_FAIL = {"cloudflare-tunnel", "grafana-instance"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """The repository has namespaces and CRDs of fixed names, which no other test should meet."""
    with ControlPlane(
        tmp_path_factory.mktemp("plane"), apiserver_flags=["--feature-gates=HPAScaleToZero=true"]
    ) as plane:
        install_flux(plane)
        yield plane


@pytest.fixture
def flux(plane, artifact_server, tmp_path, request):
    controller = Controller(tmp_path / "controller", plane.controller_kubeconfig)
    flux = Flux(plane, artifact_server, controller, tmp_path, request.node.name)
    yield flux
    try:
        controller.check()
    finally:
        controller.kill()


def settle(api, source):
    """Waits until every Kustomization has done all that it can at the last commit."""

    def settled():
        for obj in api.list(KIND, ""):
            name, status, ready = obj["metadata"]["name"], obj["status"], condition_of(obj)
            assert "deletionTimestamp" not in obj["metadata"], name
            assert not condition_of(obj, "PruneDeferred"), (name, status["conditions"])
            assert ready["observedGeneration"] == obj["metadata"]["generation"], name
            assert status.get("lastHandledReconcileAt") == obj["metadata"].get("annotations", {}).get(REQUESTED), name
            applied = ready["status"] == "True" and status["lastAppliedRevision"] == source.revision
            assert applied or (name in MAY_FAIL and ready["status"] == "False"), (name, ready)
        return True

    eventually(settled, 4 * TIMEOUT, "the repository to be applied")


def objects(api):
    """The UID and the owner of every object that carries owner labels, whatever the inventories say."""
    found = {}
    for root in ("/api", "/apis"):
        for group in api.request("GET", root, headers={"Accept": DISCOVERY})["items"]:
            served = {each["resource"]: (v["version"], each) for v in group["versions"] for each in v["resources"]}
            for plural, (version, resource) in served.items():
                if "list" not in resource["verbs"] or plural == "componentstatuses":
                    continue
                path = "/".join(filter(None, (root, group["metadata"].get("name"), version, plural)))
                for item in api.request("GET", f"{path}?labelSelector={FLUX}/name")["items"]:
                    metadata = item["metadata"]
                    if "deletionTimestamp" not in metadata:
                        name = f"{resource['responseKind']['kind']}/{metadata.get('namespace', '')}/{metadata['name']}"
                        found[name] = metadata["uid"], metadata["labels"][f"{FLUX}/name"]
    return found


def edited(source, path, old, new):
    text = source.files[path].decode()
    assert old in text
    return {path: text.replace(old, new).encode()}


def test_an_app_is_moved_another_is_removed_and_the_controller_restarts(flux, api):
    folder = Path(REPOSITORY)
    install_stand_ins(api, folder)
    paths = [each for each in (folder / "kubernetes").rglob("*") if each.is_file()]
    files = {each.relative_to(folder).as_posix(): each.read_bytes() for each in paths}
    source = flux.source(files, name="flux-system", namespace="flux-system")
    root = yaml.safe_load(files["kubernetes/flux/cluster/ks.yaml"])
    root["spec"]["patches"].append(NO_WAITS)
    api.create(root)
    controller = flux.controller
    Kustomization(api, "cluster-apps", "flux-system", source).wait_ready()
    settle(api, source)
    expected = objects(api)
    assert len(expected) > 400

    # The app's folder and its Kustomization get new names, and its objects keep theirs.
    moved = {path: content for path, content in source.files.items() if path.startswith(f"{APPS}/atuin/")}
    changes = dict.fromkeys(moved) | {path.replace("/atuin/", "/history/"): text for path, text in moved.items()}
    new = moved[f"{APPS}/atuin/ks.yaml"].replace(b"name: atuin", b"name: history").replace(b"/atuin/", b"/history/")
    changes |= {f"{APPS}/history/ks.yaml": new} | edited(source, f"{APPS}/kustomization.yaml", "/atuin/", "/history/")
    source.update(changes)
    settle(api, source)
    found = objects(api)
    del expected["Kustomization/default/atuin"]
    expected = {name: (uid, "history" if owner == "atuin" else owner) for name, (uid, owner) in expected.items()}
    expected["Kustomization/default/history"] = found["Kustomization/default/history"]
    assert found == expected
    assert found["PersistentVolumeClaim/default/atuin"][1] == "history"

    # The controller is killed as soon as it has begun to remove the other app.
    removed = dict.fromkeys(path for path in source.files if path.startswith(f"{APPS}/bazarr/"))
    source.update(removed | edited(source, f"{APPS}/kustomization.yaml", "  - ./bazarr/ks.yaml\n", ""))
    wait_deleted(api, KIND, "bazarr", "default")
    controller.restart()
    for each in api.list(KIND, ""):
        with contextlib.suppress(RequestFailed):
            Kustomization(api, each["metadata"]["name"], each["metadata"]["namespace"]).request_reconcile()
    settle(api, source)
    gone = {name for name, (_, owner) in expected.items() if owner == "bazarr"} | {"Kustomization/default/bazarr"}
    assert {"HelmRelease/default/bazarr", "PersistentVolumeClaim/default/bazarr"} < gone
    assert objects(api) == {name: value for name, value in expected.items() if name not in gone}
