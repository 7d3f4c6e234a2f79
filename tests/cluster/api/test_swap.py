"""kustos and upstream take over from each other. KUSTOS_TEST_PEER_CONTROLLER is the path of upstream's binary."""

import os
from pathlib import Path

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.controller import KUSTOS, OTHER_PROGRAM
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, manifest, secret
from tests.support.waiting import eventually

PEER = os.environ.get("KUSTOS_TEST_PEER_CONTROLLER") or OTHER_PROGRAM
pytestmark = pytest.mark.skipif(not PEER, reason="KUSTOS_TEST_PEER_CONTROLLER is not set")
both_ways = pytest.mark.parametrize(("first", "second"), [(PEER, KUSTOS), (KUSTOS, PEER)], ids=["to-kustos", "to-peer"])


def repository(flux):
    group = flux.unique("example.com")
    kustomization = {
        "resources": ["workloads.yaml", "custom.yaml"],
        "configMapGenerator": [{"name": "settings", "literals": ["mode=fast"]}],
        "secretGenerator": [{"name": "token", "literals": ["token=abc"]}],
    }
    custom = manifest(f"{group}/v1", "Swapped", "thing", {"spec": {"empty": "", "none": {}, "ratio": 1.0, "on": "yes"}})
    return {
        "app/kustomization.yaml": kustomization,
        "app/workloads.yaml": Path(__file__).with_name("swap_workloads.yaml").read_text(),
        "app/custom.yaml": [schemaless_crd("Swapped", group), custom],
        "addon/a.yaml": [config_map("addon"), config_map("leaves-later"), secret("addon", {"a": "b"})],
    }


def snapshot(api, kustomizations):
    """Every object of the inventories, whole: a resourceVersion shows any write at all."""
    objects = {}
    for entry in (entry for ks in kustomizations for entry in ks.inventory):
        namespace, name, group, kind = entry.replace("system__", "system:").split("_")
        objects[entry] = api.get(f"{kind}.{group}" if group else kind, name, namespace)
    return objects


def record(ks):
    obj = ks.get()
    return obj["metadata"]["finalizers"], obj["spec"], obj["status"]["inventory"], obj["status"]["lastAppliedRevision"]


@both_ways
def test_a_swap_and_the_way_back_write_no_object(flux, api, first, second):
    controller = flux.start_controller(program=first)
    source = flux.source(repository(flux))
    app = flux.kustomization(
        source,
        path="app",
        images=[{"name": "web", "newTag": "2"}],
        patches=[{"patch": "- {op: add, path: /spec/minReadySeconds, value: 5}", "target": {"kind": "Deployment"}}],
        commonMetadata={"labels": {"team": "blue"}, "annotations": {"owner": "platform"}},
        postBuild={"substitute": {"REPLICAS": "2", "CPU": "0.25", "SUFFIX": flux.namespace}},
    )
    addon = flux.kustomization(source, name="addon", path="addon", dependsOn=[{"name": "app"}], wait=True)
    both = [app, addon]
    for ks in both:
        ks.wait_ready()
    objects, records = snapshot(api, both), list(map(record, both))
    first_build = app.status["history"][0]["digest"]
    assert len(objects) == 20

    for program in (second, first):
        assert controller.stop() == 0
        controller = flux.start_controller(program=program)
        for ks in both:
            ks.reconcile()
            ks.wait_ready()
        assert snapshot(api, both) == objects
        assert list(map(record, both)) == records
        assert first_build in [entry["digest"] for entry in app.status["history"]]
    addon.delete()
    app.delete()


@both_ways
def test_the_successor_updates_prunes_and_finalizes(flux, api, first, second):
    controller = flux.start_controller(program=first)
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "system:reader")
    ks = flux.deploy({"a.yaml": config_map("a", {"old": "1"}), "b.yaml": [config_map("b"), role]})
    deleted = flux.deploy({"c.yaml": config_map("c")}, name="deleted")
    controller.stop()

    ks.source.commit({"a.yaml": config_map("a", {"new": "2"})})
    deleted.delete(wait=False)
    flux.start_controller(program=second)
    ks.wait_ready()
    api.wait_gone(KIND, "deleted")
    assert api.get("ConfigMap", "a")["data"] == {"new": "2"}
    assert (api.names("ConfigMap") & {"b", "c"}, api.names("Role")) == (set(), set())
    assert len(ks.status["history"]) == 2


@both_ways
def test_the_successor_clears_the_conditions_of_a_failure(flux, first, second):
    controller = flux.start_controller(program=first)
    ks = flux.kustomization(flux.source({"a.yaml": "a: ["}))
    ks.wait_reason("BuildFailed")
    controller.stop()
    ks.source.commit({"a.yaml": config_map("a")})
    flux.start_controller(program=second)
    ks.wait_ready()
    eventually(lambda: [condition["type"] for condition in ks.status["conditions"]] == ["Ready"])
